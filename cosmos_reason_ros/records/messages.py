"""An inference as ROS messages, whichever library makes them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from cosmos_reason_ros.core.errors import Status
from cosmos_reason_ros.core.frame import SECOND, Header
from cosmos_reason_ros.core.geometry import Box, Box3D
from cosmos_reason_ros.core.inference import Inference, Output, Result, Verdict

INFERENCE = "cosmos_reason_ros/msg/Inference"
TEXT_FIELDS = ("request_id", "stream", "task", "prompt", "model", "message", "answer", "reasoning")
COUNT_FIELDS = ("image_width", "image_height", "prompt_tokens", "completion_tokens")
TIMING_FIELDS = ("queue_sec", "first_token_sec", "latency_sec")


class Messages:
    def __init__(self, make: Callable[[str, dict[str, Any]], Any]) -> None:
        """`make` builds a message from its type's name and some of its fields; the others take their defaults."""
        self._make = make

    def new(self, name: str, /, **fields: Any) -> Any:
        package, _, kind = name.partition("/")
        return self._make(f"{package}/msg/{kind}", {key: sendable(value) for key, value in fields.items()})

    def result(self, inference: Inference) -> Any:
        """The message for the task's own topic."""
        return _BUILDERS[inference.output](self, inference, inference.result or Result())

    def inference(self, inference: Inference) -> Any:
        result = inference.result or Result()
        typed = {"verdict": self.new("cosmos_reason_ros/Verdict", probability=math.nan)}
        if inference.output in _FIELDS and (inference.result or inference.output is Output.VERDICT):
            typed[_FIELDS[inference.output]] = self.result(inference)
        if result.boxes_3d is not None:
            typed["detections_3d"] = self.detections_3d(inference.header, result.boxes_3d)
        clip = {"clip_start_ns": str(inference.clip_start_ns)} if result.events is not None else {}
        return self.new(
            "cosmos_reason_ros/Inference",
            header=self.header(inference.header),
            frames=[self.header(header) for header in inference.frames],
            cameras=list(inference.cameras),
            status=int(inference.status),
            events=self._event_list(inference, result),
            regions=[
                self.new(
                    "cosmos_reason_ros/Region", id=r.id, category=r.category, caption=r.caption, bbox=self.box(r.box)
                )
                for r in result.regions or ()
            ],
            extras=self.key_values({**inference.extras, **clip}.items()),
            **{name: getattr(inference, name) for name in (*TEXT_FIELDS, *COUNT_FIELDS)},
            **{name: float(getattr(inference, name)) for name in TIMING_FIELDS},
            **typed,
        )

    def key_values(self, pairs: Iterable[tuple[str, object]]) -> list[Any]:
        return [self.new("diagnostic_msgs/KeyValue", key=key, value=str(value)) for key, value in pairs]

    def time(self, stamp_ns: int) -> Any:
        return self.new("builtin_interfaces/Time", sec=stamp_ns // SECOND, nanosec=stamp_ns % SECOND)

    def header(self, header: Header) -> Any:
        return self.new("std_msgs/Header", stamp=self.time(header.stamp_ns), frame_id=header.frame_id)

    def detections(self, header: Header, boxes: Iterable[tuple[str, Box, float]]) -> Any:
        """From each box's id, place and score."""
        stamped = self.header(header)
        found = [
            self.new(
                "vision_msgs/Detection2D",
                header=stamped,
                id=name,
                bbox=self.box(box),
                results=self._label(box.label, score),
            )
            for name, box, score in boxes
        ]
        return self.new("vision_msgs/Detection2DArray", header=stamped, detections=found)

    def detections_3d(self, header: Header, boxes: Iterable[Box3D]) -> Any:
        stamped, found = self.header(header), []
        for box in boxes:
            pose = self.pose(box.center)
            bbox = self.new("vision_msgs/BoundingBox3D", center=pose, size=self.xyz("Vector3", box.size))
            results = self._label(box.label, 1.0, pose=self.new("geometry_msgs/PoseWithCovariance", pose=pose))
            found.append(self.new("vision_msgs/Detection3D", header=stamped, id=box.id, bbox=bbox, results=results))
        return self.new("vision_msgs/Detection3DArray", header=stamped, detections=found)

    def xyz(self, kind: str, values: Iterable[float]) -> Any:
        return self.new(f"geometry_msgs/{kind}", **dict(zip("xyz", map(float, values), strict=True)))

    def pose(self, position: Iterable[float]) -> Any:
        upright = self.new("geometry_msgs/Quaternion", w=1.0)
        return self.new("geometry_msgs/Pose", position=self.xyz("Point", position), orientation=upright)

    def _label(self, label: str, score: float, **more: Any) -> list[Any]:
        hypothesis = self.new("vision_msgs/ObjectHypothesis", class_id=label, score=float(score))
        return [self.new("vision_msgs/ObjectHypothesisWithPose", hypothesis=hypothesis, **more)]

    def _point(self, x: float, y: float) -> Any:
        return self.new("vision_msgs/Point2D", x=float(x), y=float(y))

    def box(self, box: Box) -> Any:
        center = self.new("vision_msgs/Pose2D", position=self._point(*box.center))
        return self.new("vision_msgs/BoundingBox2D", center=center, size_x=float(box.width), size_y=float(box.height))

    def _own(self, kind: str, inference: Inference, **fields: Any) -> Any:
        return self.new(f"cosmos_reason_ros/{kind}", header=self.header(inference.header), **fields)

    def _caption(self, inference: Inference, _: Result) -> Any:
        mark = "…" if inference.status is Status.TRUNCATED else ""
        return self._own("Caption", inference, prompt=inference.prompt, text=inference.answer + mark)

    def _detections(self, inference: Inference, result: Result) -> Any:
        return self.detections(inference.header, ((str(index), box, 1.0) for index, box in enumerate(result.objects)))

    def _trajectory(self, inference: Inference, result: Result) -> Any:
        points = [self._point(point.x, point.y) for point in result.points or ()]
        size = {"image_width": inference.image_width, "image_height": inference.image_height}
        return self._own("Trajectory", inference, goal=inference.prompt, points=points, **size)

    def _plan(self, inference: Inference, result: Result) -> Any:
        steps = list(result.steps or ())
        return self._own("Plan", inference, goal=inference.prompt, next_action=result.next_action or "", steps=steps)

    def _verdict(self, inference: Inference, result: Result) -> Any:
        state = Verdict.UNKNOWN if result.verdict is None else result.verdict
        why = inference.message if state is Verdict.UNKNOWN else ""
        probability = float(result.probability)
        return self._own(
            "Verdict", inference, question=inference.prompt, state=int(state), probability=probability, message=why
        )

    def _events(self, inference: Inference, result: Result) -> Any:
        return self._own("EventArray", inference, events=self._event_list(inference, result))

    def _event_list(self, inference: Inference, result: Result) -> list[Any]:
        def at(seconds: float) -> Any:
            return self.time(inference.clip_start_ns + round(seconds * SECOND))

        return [
            self.new("cosmos_reason_ros/Event", start=at(event.start), end=at(event.end), caption=event.caption)
            for event in result.events or ()
        ]


_BUILDERS = {
    Output.CAPTION: Messages._caption,
    Output.DETECTIONS: Messages._detections,
    Output.TRAJECTORY: Messages._trajectory,
    Output.PLAN: Messages._plan,
    Output.VERDICT: Messages._verdict,
    Output.EVENTS: Messages._events,
}
_FIELDS = {
    Output.DETECTIONS: "detections",
    Output.TRAJECTORY: "trajectory",
    Output.PLAN: "plan",
    Output.VERDICT: "verdict",
}
"""Where `Inference.msg` holds each kind of result."""


def read_stamp(time: Any) -> int:
    return int(time.sec) * SECOND + int(time.nanosec)


def read_header(header: Any) -> Header:
    return Header(read_stamp(header.stamp), header.frame_id)


def read_box(bbox: Any, label: str = "") -> Box:
    return Box.around(bbox.center.position.x, bbox.center.position.y, bbox.size_x, bbox.size_y, label)


def sendable(value: Any) -> Any:
    """A model can write a NUL or half a surrogate pair, and the middleware takes neither."""
    if isinstance(value, list):
        return [sendable(item) for item in value]
    return value.encode(errors="replace").decode().replace("\0", "") if isinstance(value, str) else value
