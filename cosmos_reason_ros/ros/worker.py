"""The thread on which inference runs, so that the executor never waits for a model."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import Any


class Worker:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="worker", daemon=True).start()

    def post(self, function: Callable[..., object], /, *arguments: Any, **keywords: Any) -> None:
        """Call it on the worker, after everything posted before."""
        self._loop.call_soon_threadsafe(partial(function, *arguments, **keywords))
