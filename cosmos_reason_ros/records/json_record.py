"""An inference as the JSON record that `ask --json` prints and `eval` stores."""

import math
from typing import Any

from cosmos_reason_ros.core.inference import Inference, Result
from cosmos_reason_ros.records.messages import COUNT_FIELDS, TEXT_FIELDS, TIMING_FIELDS

SCHEMA_VERSION = 1


def to_record(inference: Inference) -> dict[str, Any]:
    record = {
        "schema_version": SCHEMA_VERSION,
        "stamp_ns": inference.header.stamp_ns,
        "frame_id": inference.header.frame_id,
        "status": inference.status.name.lower(),
        **{name: getattr(inference, name) for name in (*TEXT_FIELDS, *COUNT_FIELDS)},
        **{name: _number(getattr(inference, name), 4) for name in TIMING_FIELDS},
        "extras": dict(inference.extras),
    }
    if inference.result and inference.result.events is not None:
        record["clip_start_ns"] = inference.clip_start_ns
    return record | (result_keys(inference.result) if inference.result else {})


def result_keys(result: Result) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if result.boxes is not None:
        keys["boxes"] = [{"label": box.label, "xyxy": _pixels(*box.xyxy)} for box in result.boxes]
    if result.points is not None:
        keys["points"] = [_pixels(point.x, point.y) for point in result.points]
    if result.next_action is not None:
        keys["next_action"] = result.next_action
    if result.steps:
        keys["steps"] = list(result.steps)
    if result.regions is not None:
        keys["regions"] = [
            {"id": region.id, "category": region.category, "caption": region.caption, "xyxy": _pixels(*region.box.xyxy)}
            for region in result.regions
        ]
    if result.events is not None:
        keys["events"] = [{"start": event.start, "end": event.end, "caption": event.caption} for event in result.events]
    if result.verdict is not None:
        keys |= {"verdict": result.verdict.name.lower(), "probability": _number(result.probability, 6)}
    return keys


def _number(value: float, digits: int) -> float | None:
    return round(value, digits) if math.isfinite(value) else None


def _pixels(*values: float) -> list[float]:
    return [round(value, 2) for value in values]
