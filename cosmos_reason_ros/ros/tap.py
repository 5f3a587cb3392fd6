"""A subscription whose messages stay with the middleware, at no cost to us, until they are wanted."""

import threading
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation


class _NeverExecuted(ReentrantCallbackGroup):
    def can_execute(self, _entity: Any) -> bool:
        return False


class Tap:
    """Takes on a thread of its own, with the calls of `rclpy.wait_for_message`.

    The executor would rebuild its whole wait set three times for each message, and put it behind waiting calls.
    """

    def __init__(
        self,
        node: Any,
        kind: Any,
        topic: str,
        qos: Any,
        receive: Callable[[Any], None],
        *,
        is_open: Callable[[], bool],
        raw: bool = False,
    ) -> None:
        """Whoever turns `is_open` true must call `wake`."""
        self._node, self._receive, self._is_open = node, receive, is_open
        self._subscription = node.create_subscription(
            kind, topic, receive, qos, callback_group=_NeverExecuted(), raw=raw
        )
        self._signal = GuardCondition(None, None, context=node.context)
        self._closed = False
        self._thread = threading.Thread(target=self._run, name=f"tap {topic}", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def wake(self) -> None:
        self._signal.trigger()

    def close(self) -> None:
        self._closed = True
        self.wake()
        self._thread.join()
        self._node.destroy_subscription(self._subscription)

    def _run(self) -> None:
        subscription = self._subscription
        waiting = rclpy_implementation.WaitSet(1, 1, 0, 0, 0, 0, self._node.context.handle)
        while not self._closed:
            waiting.clear_entities()
            waiting.add_guard_condition(self._signal.handle)
            if self._is_open():
                waiting.add_subscription(subscription.handle)
            waiting.wait(-1)
            if self._is_open() and (taken := subscription.handle.take_message(subscription.msg_type, subscription.raw)):
                self._receive(taken[0])
