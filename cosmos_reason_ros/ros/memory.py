"""Tunes the process for a stream of buffers that are megabytes each."""

import ctypes
import gc
import threading
import time
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_REUSED_BYTES = 32 << 20
_STARTUP_SEC = 5.0
_TRIM_SEC = 20.0


def tune_memory() -> None:
    """Call it before the imports: collecting garbage during them finds none, and slows the start."""
    gc.disable()
    libc = ctypes.CDLL(None)
    if glibc := hasattr(libc, "malloc_trim"):
        # Otherwise each frame gets new pages from the kernel, which costs several times more than filling them.
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _REUSED_BYTES)
    threading.Thread(target=_keep_house, args=(libc if glibc else None,), name="memory", daemon=True).start()


def _keep_house(libc: Any) -> None:
    time.sleep(_STARTUP_SEC)
    gc.enable()
    while libc:  # What a burst left free goes back to the system, where the robot needs it.
        libc.malloc_trim(0)
        time.sleep(_TRIM_SEC)
