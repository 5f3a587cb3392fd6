"""Subscribes to the cameras and the goals on behalf of the runtime."""

import logging
from functools import partial
from typing import Any

from std_msgs.msg import String

from cosmos_reason_ros.core import limits
from cosmos_reason_ros.frames.serialized import read_frame
from cosmos_reason_ros.ros.feed import Feed
from cosmos_reason_ros.ros.worker import Worker
from cosmos_reason_ros.streams.camera import Camera
from cosmos_reason_ros.streams.runtime import Runtime

log = logging.getLogger(__name__)

_SILENT_SEC = 1.5


class Inputs:
    def __init__(self, node: Any, worker: Worker, runtime: Runtime) -> None:
        self._node, self._worker, self._runtime = node, worker, runtime
        self._feeds = {camera: self._feed(camera) for camera in runtime.cameras.values()}
        self._goals: dict[str, Any] = {}

    @property
    def searching(self) -> bool:
        return any(camera.age > _SILENT_SEC for camera in self._feeds)

    def refresh(self, *, active: bool) -> None:
        """Bring the subscriptions in line with the graph and the settings."""
        for camera, feed in self._feeds.items():
            if not active:
                feed.close()
            elif camera.age > _SILENT_SEC:
                camera.hint = f"{feed.discover()} Check the camera, or set camera.{camera.name}.image_topic."
        topics = {stream.settings.goal_topic for stream in self._runtime.streams.values() if stream.task.goal}
        for topic in self._goals.keys() - topics:
            self._node.destroy_subscription(self._goals.pop(topic))
        for topic in topics - self._goals.keys():
            self._goals[topic] = self._subscribe_to_goal(topic)

    def _subscribe_to_goal(self, topic: str) -> Any:
        return self._node.create_subscription(
            String, topic, lambda message: self._worker.post(self._set_goal, topic, message.data), 10
        )

    def _feed(self, camera: Camera) -> Feed:
        settings, receiver = camera.settings, partial(self._receive, camera)
        feed = Feed(
            self._node,
            self._worker,
            settings.image_topic,
            receiver,
            reliable=settings.reliable,
            is_open=lambda: camera.listening,
        )
        camera.wake = feed.wake
        return feed

    def _receive(self, camera: Camera, message: bytes, type_name: str, taken: float) -> None:
        camera.offer(partial(read_frame, message, type_name, self._node.get_clock().now().nanoseconds), taken)
        self._runtime.step()

    def _set_goal(self, topic: str, goal: str) -> None:
        if len(goal) > limits.TEXT_CHARS:
            log.error("The goal on %s has over %d characters, so the goal is cleared.", topic, limits.TEXT_CHARS)
            goal = ""
        for name, stream in self._runtime.streams.items():
            if stream.task.goal and stream.settings.goal_topic == topic:
                self._runtime.update(name, goal=goal)
