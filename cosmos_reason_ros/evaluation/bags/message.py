"""A message as a bag holds it."""

from typing import NamedTuple


class Topic(NamedTuple):
    name: str
    type: str
    ros1_definition: str = ""
    """Empty for ROS 2."""


class Message(NamedTuple):
    topic: Topic
    time_ns: int
    """When it was recorded."""
    data: bytes
