"""Numbered marks that tell the model which regions to describe."""

from collections.abc import Sequence

import cv2

from cosmos_reason_ros.core.frame import Pixels
from cosmos_reason_ros.core.geometry import Box

_COLOURS = ((60, 60, 230), (200, 120, 0), (40, 150, 40), (180, 50, 170), (0, 120, 230), (130, 130, 0))


def mark_regions(pixels: Pixels, regions: Sequence[Box]) -> Pixels:
    """A copy with each region outlined and numbered from 1."""
    canvas = pixels.copy()
    for index, box in enumerate(regions):
        colour, number = _COLOURS[index % len(_COLOURS)], str(index + 1)
        x1, y1, x2, y2 = map(round, box.xyxy)
        (width, height), _ = cv2.getTextSize(number, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 2)
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, 2)
        cv2.rectangle(canvas, (x1, y1), (x1 + width + 8, y1 + height + 8), colour, cv2.FILLED)
        cv2.putText(canvas, number, (x1 + 4, y1 + height + 4), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    return canvas
