"""The thread on which inference runs, so that the executor never waits for a model."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

_STOP_SEC = 0.5


class Worker:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="worker", daemon=True)
        self._thread.start()

    def post(self, function: Callable[..., object], /, *arguments: Any, **keywords: Any) -> None:
        """Call it on the worker, after everything posted before."""
        self._loop.call_soon_threadsafe(partial(function, *arguments, **keywords))

    def repeat(self, function: Callable[[], object], period_sec: float) -> None:
        def again() -> None:
            self._loop.call_later(period_sec, again)
            function()

        self.post(again)

    def stop(self) -> None:
        self.post(self._loop.stop)
        self._thread.join(_STOP_SEC)
