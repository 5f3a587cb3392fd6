"""An image topic whose type is found from the graph, and whose messages stay serialized."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy

from cosmos_reason_ros.frames.serialized import COMPRESSED_IMAGE, IMAGE
from cosmos_reason_ros.ros.messages import message_class
from cosmos_reason_ros.ros.tap import Tap
from cosmos_reason_ros.ros.worker import Worker

_TYPES = (IMAGE, COMPRESSED_IMAGE)

Receiver = Callable[[bytes, str, float], None]
"""Gets a serialized message, its type and the steady time at which it was taken."""


class Feed:
    def __init__(
        self,
        node: Any,
        worker: Worker,
        topic: str,
        receiver: Receiver,
        *,
        reliable: bool,
        is_open: Callable[[], bool],
        queue: int = 1,
    ) -> None:
        """`receiver` is called on the worker. Whoever turns `is_open` true must call `wake`."""
        self._node, self._worker, self._topic, self._receiver = node, worker, topic, receiver
        self._is_open = is_open
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self._qos = QoSProfile(depth=queue, reliability=reliability)
        self._tap: Tap | None = None
        self._type = ""
        self._mailbox: deque[tuple[bytes, str, float]] = deque(maxlen=queue)  # Nothing piles up for a busy worker.

    @property
    def running(self) -> bool:
        return self._tap is not None and self._tap.running

    def discover(self) -> str:
        """Subscribe with the type that is published now. Returns what the graph says about a silence."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        types = {publisher.topic_type for publisher in publishers}
        if not (self._type in types and self.running) and (usable := types.intersection(_TYPES)):
            self.close()
            self._type = min(usable)
            kind = message_class(self._type)
            self._tap = Tap(self._node, kind, self._topic, self._qos, self._take, is_open=self._is_open, raw=True)
            self.wake()  # Until now, that reached nobody.
        if self._type not in types:
            graph = self._node.get_topic_names_and_types()
            seen = [name for name, kinds in graph if set(kinds) & set(_TYPES) and self._node.count_publishers(name)]
            others = [name for name in seen if not name.endswith(("/overlay", "/overlay/compressed"))]
            wrong = f"It carries {min(types)}, which is no image. " if types else ""
            return f"{wrong}Image topics seen: {', '.join(sorted(others)[:20]) or 'none'}."
        offered = {publisher.qos_profile.reliability for publisher in publishers}
        if self._qos.reliability == ReliabilityPolicy.RELIABLE and ReliabilityPolicy.RELIABLE not in offered:
            return "Its publisher is best effort, so reliable must be false."
        return "It has a publisher; if that is sending, large images may be getting lost (see docs/robot.md)."

    def wake(self) -> None:
        if tap := self._tap:
            tap.wake()

    def close(self) -> None:
        if self._tap:
            self._tap.close()
        self._tap, self._type = None, ""

    def _take(self, message: bytes) -> None:
        self._mailbox.append((message, self._type, time.monotonic()))
        self._worker.post(self._deliver)

    def _deliver(self) -> None:
        if self._mailbox:
            self._receiver(*self._mailbox.popleft())
