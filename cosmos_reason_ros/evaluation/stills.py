"""The small copy that a run keeps of each frame, so that reports and comparisons need no bag."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from cosmos_reason_ros.core.frame import Frame, Pixels
from cosmos_reason_ros.frames.decode import decode
from cosmos_reason_ros.frames.resize import resized
from cosmos_reason_ros.records.reading import from_record, read_result
from cosmos_reason_ros.render.overlay import draw_overlay

_SIDE = 640
_QUALITY = 80


def still_of(frame: Frame) -> bytes:
    """Raises `NoFrameError`."""
    if still_of not in frame.memo:
        scale = min(1.0, _SIDE / max(1, *frame.size))
        frame.memo[still_of] = _jpeg(decode(frame, _scaled(frame.width, frame.height, scale)))
    still: bytes = frame.memo[still_of]
    return still


def annotated(still: bytes, record: Mapping[str, Any], truth: Mapping[str, Any] | None = None) -> bytes:
    """Empty if there is no still, or a kill left only part of it."""
    pixels: Any = cv2.imdecode(np.frombuffer(still, np.uint8), cv2.IMREAD_COLOR) if still else None
    if pixels is None:
        return b""
    height, width = pixels.shape[:2]
    pixels = resized(pixels, _scaled(width, height, _SIDE / max(width, height)))  # A tiny one has no room for tags.
    return _jpeg(draw_overlay(pixels, from_record(record), truth=read_result(truth) if truth else None))


def _scaled(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(1, round(width * scale)), max(1, round(height * scale))


def _jpeg(pixels: Pixels) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
