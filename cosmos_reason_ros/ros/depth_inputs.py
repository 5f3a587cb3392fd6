"""Subscribes to a camera's depth and calibration."""

from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo

from cosmos_reason_ros.ros.feed import Feed
from cosmos_reason_ros.ros.tap import Tap
from cosmos_reason_ros.ros.worker import Worker
from cosmos_reason_ros.streams.depth import QUEUE, Depth

_LIVE = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class DepthInputs:
    def __init__(self, node: Any, worker: Worker, depth: Depth) -> None:
        self._node, self._worker, self._depth = node, worker, depth
        settings = depth.camera.settings
        self._feed = Feed(
            node,
            worker,
            settings.depth_topic,
            depth.offer,
            reliable=settings.reliable,
            is_open=lambda: depth.wants_depth,
            queue=QUEUE,
        )
        self._info: Tap | None = None
        self._qos: Any = None
        depth.wake = self._wake

    def refresh(self, *, active: bool) -> None:
        depth = self._depth
        if not active:
            self._feed.close()
            self._subscribe(None)
            return
        if depth.silent or not self._feed.running:
            depth.hint = self._feed.discover()
            depth.published = bool(self._node.get_publishers_info_by_topic(depth.camera.settings.depth_topic))
        if depth.wants_info or self._info is None:
            # Some drivers send their calibration once, which only a durable subscriber hears later.
            offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(depth.info_topic)]
            kinds = {(offer.durability, offer.reliability) for offer in offers}
            self._subscribe(_LATCHED if kinds == {(_LATCHED.durability, _LATCHED.reliability)} else _LIVE)

    def _subscribe(self, qos: Any) -> None:
        if qos is self._qos:
            return
        if self._info:
            self._info.close()
        self._qos, self._info = qos, None
        if qos is not None:
            depth = self._depth
            self._info = Tap(
                self._node, CameraInfo, depth.info_topic, qos, self._take, is_open=lambda: depth.wants_info
            )
            self._wake()  # Until now, that did not reach it.

    def _wake(self) -> None:
        self._feed.wake()
        if info := self._info:
            info.wake()

    def _take(self, info: Any) -> None:
        self._worker.post(self._depth.offer_info, info)
