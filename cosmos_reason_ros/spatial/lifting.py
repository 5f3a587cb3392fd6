"""Lifts boxes and points into metres. Where depth does not show the object, there is no answer rather than a guess."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosmos_reason_ros.core.geometry import Box, Box3D, Size
from cosmos_reason_ros.spatial.lens import Lens

Metres = NDArray[np.float32]
"""Depth along the optical axis; NaN where there is none."""

_SAMPLES = 48
_RING = 8
"""Samples across a box, and beyond each side of it."""
_LAYER = 0.04
"""Depths within this fraction of each other are one surface."""
_LEAST_SEEN = 0.08
_HOLE_REACH = 0.006
"""How far, in widths of the image, a point in a hole looks for depth."""

_ALONG = (np.arange(-_RING, _SAMPLES + _RING) + 0.5) / _SAMPLES
_TENT = np.where((_ALONG > 0) & (_ALONG < 1), 1.25 - np.abs(2 * _ALONG - 1), 0.0)
_INSIDE = np.outer(_TENT, _TENT) / _TENT.sum() ** 2
"""The weight of each sample: most at the centre, and none in the ring."""


def lift(name: str, box: Box, size: Size, depth: Metres, lens: Lens) -> Box3D | None:
    """`box` is in an image of this size, which `depth` covers at any resolution."""
    (x, y), place = box.center, box.scaled(depth.shape[1] / size[0], depth.shape[0] / size[1])
    middle, left, right, top, bottom = lens.rays([(x, y), (box.x1, y), (box.x2, y), (x, box.y1), (x, box.y2)], size)
    width, height = abs(right[0] - left[0]), abs(bottom[1] - top[1])
    found = _surface(depth, place, max(width, height)) if box.width or box.height else _spot(depth, *place.center)
    if found is None:
        return None
    z, thickness = found
    center = float(middle[0] * z), float(middle[1] * z), z
    return Box3D(name, box.label, center, (float(width * z), float(height * z), thickness))


def _surface(depth: Metres, box: Box, span: float) -> tuple[float, float] | None:
    """The depth and thickness of what fills the box and does not go on around it. `span` is its size at 1 m."""
    rows, columns = np.floor(box.y1 + _ALONG * box.height), np.floor(box.x1 + _ALONG * box.width)
    within = np.outer((rows >= 0) & (rows < depth.shape[0]), (columns >= 0) & (columns < depth.shape[1]))
    samples = depth.take(rows.astype(int), 0, mode="clip").take(columns.astype(int), 1, mode="clip")
    seen, ring = within & np.isfinite(samples), within & (_INSIDE == 0)
    order = np.argsort(samples[seen & ~ring])
    inside, weights = samples[seen & ~ring][order], _INSIDE[seen & ~ring][order]
    if weights.sum() < _LEAST_SEEN:
        return None
    around, running = np.sort(samples[seen & ring]), np.concatenate([[0.0], np.cumsum(weights)])
    near, far = inside * (1 - _LAYER), inside * (1 + _LAYER)
    filled = running[np.searchsorted(inside, far)] - running[np.searchsorted(inside, near)]
    surrounding = (np.searchsorted(around, far) - np.searchsorted(around, near)) / max(1, len(around))
    best = int(np.argmax(filled * (1 - 0.8 * surrounding)))
    # Glass and black things leave a hole, and what is left in their box is the background.
    if weights.sum() < 0.5 * len(around) / max(1, ring.sum()) and _goes_on(inside, around):
        return None
    reach = min(max(span / 2, _LAYER), 0.2) * inside[best]
    first, last = np.searchsorted(inside, (inside[best] - reach, inside[best] + reach))
    front, middle, back = np.interp((0.05, 0.5, 0.95), _shares(weights[first:last]), inside[first:last])
    return float(middle), float(back - front)


def _shares(weights: Any) -> Any:
    return (np.cumsum(weights) - weights / 2) / weights.sum()


def _goes_on(inside: Any, around: Any) -> bool:
    """Whether the box's usual depth lies among those of its surroundings."""
    near, far = np.quantile(around, (0.2, 0.8))
    return bool(near * (1 - _LAYER) < np.median(inside) < far * (1 + _LAYER))


def _spot(depth: Metres, x: float, y: float) -> tuple[float, float] | None:
    """The pixel's own surface. In a hole or on a speck, that of its neighbours if they agree."""
    row, column = min(max(int(y), 0), depth.shape[0] - 1), min(max(int(x), 0), depth.shape[1] - 1)

    def neighbours(reach: int) -> Any:
        area = depth[max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1]
        return area[np.isfinite(area)]

    close = neighbours(1)
    apart = np.abs(close / depth[row, column] - 1)
    if (apart < _LAYER).sum() >= min(3, depth.size):
        return float(np.median(close[apart < _LAYER / 2])), 0.0
    wide = neighbours(max(2, math.ceil(_HOLE_REACH * depth.shape[1])))
    if len(wide) < 4:
        return None
    near, middle, far = np.quantile(wide, (0.05, 0.5, 0.95))
    return (float(middle), 0.0) if far - near < _LAYER * middle else None
