"""A JSON record or an `Inference` message, back to the inference that it was made from."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from cosmos_reason_ros.core.errors import Status
from cosmos_reason_ros.core.frame import SECOND, Header
from cosmos_reason_ros.core.geometry import Box, Point
from cosmos_reason_ros.core.inference import Event, Inference, Output, Region, Result, Verdict
from cosmos_reason_ros.records.messages import (
    COUNT_FIELDS,
    TEXT_FIELDS,
    TIMING_FIELDS,
    read_box,
    read_header,
    read_stamp,
)
from cosmos_reason_ros.tasks.table import TASKS

_READERS: dict[str, Any] = {
    "boxes": lambda boxes: tuple(_box(box["xyxy"], box["label"]) for box in boxes),
    "points": lambda points: tuple(Point(x, y) for x, y in points),
    "next_action": str,
    "steps": tuple,
    "regions": lambda regions: tuple(Region(r["id"], _box(r["xyxy"]), r["category"], r["caption"]) for r in regions),
    "events": lambda events: tuple(Event(**event) for event in events),
    "verdict": lambda word: Verdict[word.upper()],
    "probability": float,
}


def from_record(record: Mapping[str, Any]) -> Inference:
    """What `to_record` leaves out keeps its default."""
    inference = Inference(
        status=Status[record["status"].upper()],
        output=_output(record["task"]),
        header=Header(record["stamp_ns"], record["frame_id"]),
        clip_start_ns=record.get("clip_start_ns", 0),
        extras=record["extras"],
        **{name: record[name] for name in (*TEXT_FIELDS, *COUNT_FIELDS)},
        **{name: math.nan if record[name] is None else record[name] for name in TIMING_FIELDS},  # type: ignore[arg-type]
    )
    return _with_result(inference, read_result(record))


def read_result(keys: Mapping[str, Any]) -> Result:
    """The reverse of `result_keys`."""
    return Result(**{name: read(keys[name]) for name, read in _READERS.items() if keys.get(name) is not None})


def from_message(message: Any) -> Inference:
    """From rclpy's `Inference` or that of rosbags. Boxes in metres are left out."""
    extras = {pair.key: pair.value for pair in message.extras}
    frames = tuple(map(read_header, message.frames))
    inference = Inference(
        status=Status(message.status),
        output=_output(message.task),
        header=read_header(message.header),
        frames=frames,
        clip_start_ns=int(extras.pop("clip_start_ns", min((frame.stamp_ns for frame in frames), default=0))),
        cameras=tuple(message.cameras),
        extras=extras,
        **{name: getattr(message, name) for name in (*TEXT_FIELDS, *COUNT_FIELDS, *TIMING_FIELDS)},
    )
    return _with_result(inference, _message_result(message, inference))


def _message_result(message: Any, inference: Inference) -> Result:
    def since(time: Any) -> float:
        return (read_stamp(time) - inference.clip_start_ns) / SECOND

    boxes = tuple(read_box(d.bbox, d.results[0].hypothesis.class_id) for d in message.detections.detections)
    regions = tuple(Region(r.id, read_box(r.bbox), r.category, r.caption) for r in message.regions)
    results = {
        Output.CAPTION: Result(regions=regions or None),
        Output.DETECTIONS: Result(points=tuple(Point(*box.center, box.label) for box in boxes))
        if message.task == "point"
        else Result(boxes=boxes),
        Output.TRAJECTORY: Result(points=tuple(Point(point.x, point.y) for point in message.trajectory.points)),
        Output.PLAN: Result(next_action=message.plan.next_action, steps=tuple(message.plan.steps)),
        Output.VERDICT: Result(verdict=Verdict(message.verdict.state), probability=message.verdict.probability),
        Output.EVENTS: Result(events=tuple(Event(since(e.start), since(e.end), e.caption) for e in message.events)),
    }
    return results[inference.output]


def _with_result(inference: Inference, result: Result) -> Inference:
    """Of a cut-off answer, only prose and the whole members of a list are a result."""
    partial = inference.answer if inference.output is Output.CAPTION else result.objects or result.events
    usable = inference.ok or (inference.status is Status.TRUNCATED and partial)
    return dataclasses.replace(inference, result=result) if usable else inference


def _output(task: str) -> Output:
    return TASKS[task].output if task in TASKS else Output.CAPTION


def _box(xyxy: list[float], label: str = "") -> Box:
    x1, y1, x2, y2 = xyxy
    return Box(x1, y1, x2, y2, label)
