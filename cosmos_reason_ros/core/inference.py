"""A request, and the record of what came of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum

from cosmos_reason_ros.core.errors import Status
from cosmos_reason_ros.core.frame import Frame, Header, Picture
from cosmos_reason_ros.core.geometry import Box, Box3D, Point
from cosmos_reason_ros.core.settings import Query

View = tuple[Frame, ...]
"""What one camera shows: a frame, or a clip with its oldest frame first."""


class Output(Enum):
    """The type of a task's result, by the message that carries it."""

    CAPTION = "cosmos_reason_ros/msg/Caption"
    DETECTIONS = "vision_msgs/msg/Detection2DArray"
    TRAJECTORY = "cosmos_reason_ros/msg/Trajectory"
    PLAN = "cosmos_reason_ros/msg/Plan"
    VERDICT = "cosmos_reason_ros/msg/Verdict"
    EVENTS = "cosmos_reason_ros/msg/EventArray"


class Verdict(IntEnum):
    """The states of `Verdict.msg`."""

    UNKNOWN = 0
    NO = 1
    YES = 2

    def __bool__(self) -> bool:
        # As plain numbers, NO would be true.
        return self is Verdict.YES


@dataclass(frozen=True)
class Event:
    """Times are seconds from the inference's `clip_start_ns`."""

    start: float
    end: float
    caption: str = ""


@dataclass(frozen=True)
class Region:
    id: str
    box: Box
    category: str = ""
    caption: str = ""


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a task read from an answer. A field that the task does not fill is None."""

    boxes: tuple[Box, ...] | None = None
    points: tuple[Point, ...] | None = None
    next_action: str | None = None
    steps: tuple[str, ...] | None = None
    verdict: Verdict | None = None
    probability: float = math.nan
    events: tuple[Event, ...] | None = None
    regions: tuple[Region, ...] | None = None
    boxes_3d: tuple[Box3D, ...] | None = None

    @property
    def objects(self) -> tuple[Box, ...]:
        """The boxes, or the points as boxes of size 0. An object's `id` in messages is its index here."""
        return self.boxes or tuple(Box(p.x, p.y, p.x, p.y, p.label) for p in self.points or ())


@dataclass(frozen=True, kw_only=True)
class Request:
    query: Query
    views: tuple[View, ...] = ()
    """Geometry refers to the first. With none, the question is text only."""
    cameras: tuple[str, ...] = ()
    regions: tuple[Box, ...] = ()
    request_id: str = ""
    stream: str = ""
    queue_sec: float = 0.0
    """How much of the deadline is already spent."""

    @property
    def frame(self) -> Frame | None:
        """The frame that the result is about."""
        return self.views[0][-1] if self.views else None


@dataclass(frozen=True, kw_only=True)
class Inference:
    status: Status
    message: str = ""
    result: Result | None = None
    """None unless there is something to act on; only then does the typed topic get a message."""
    output: Output = Output.CAPTION
    answer: str = ""
    reasoning: str = ""
    header: Header = field(default_factory=Header)
    frames: tuple[Header, ...] = ()
    clip_start_ns: int = 0
    image_width: int = 0
    image_height: int = 0
    cameras: tuple[str, ...] = ()
    request_id: str = ""
    stream: str = ""
    task: str = ""
    prompt: str = ""
    model: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    queue_sec: float = 0.0
    first_token_sec: float = math.nan
    latency_sec: float = 0.0
    extras: Mapping[str, str] = field(default_factory=dict)
    pictures: tuple[Picture, ...] = field(default=(), repr=False, compare=False)
    """The frames as the model saw them. Never published or recorded."""

    @property
    def ok(self) -> bool:
        return self.status is Status.OK
