"""Tells whether anything happened between two frames."""

import cv2

from cosmos_reason_ros.core.frame import Frame, Pixels
from cosmos_reason_ros.frames.decode import decode
from cosmos_reason_ros.frames.resize import within

_PIXELS = 160 * 120
_PATCH = (4, 4)


def thumbnail(frame: Frame) -> Pixels:
    if thumbnail not in frame.memo:
        frame.memo[thumbnail] = decode(frame, within(frame.size, _PIXELS)).copy()
    pixels: Pixels = frame.memo[thumbnail]
    return pixels


def change(before: Pixels, after: Pixels) -> float:
    """From 0 to 1: how far the mean colour moved in the patch where it moved most.

    Noise cancels within a patch, and a small object fills one, so neither is judged by the whole image.
    """
    if before.shape != after.shape:
        return 1.0
    return float(abs(cv2.blur(cv2.subtract(after, before, dtype=cv2.CV_32F), _PATCH)).max()) / 255
