"""How regions moved between two images, by optical flow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from cosmos_reason_ros.core.frame import Pixels
from cosmos_reason_ros.core.geometry import Box

_CORNERS = 24
_FLOW: dict[str, Any] = {
    "winSize": (11, 11),
    "maxLevel": 3,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
}
_ROUND_TRIP = 1.0
"""A corner that misses its start by more pixels when it is followed back has slipped."""
_FURTHEST = 48
"""Flow looks no further from the regions, which spares it most of the image."""
_GROWTH = (0.85, 1.18)


@dataclass(frozen=True)
class Motion:
    """Takes a place p to `scale * p + (x, y)`."""

    x: float = 0.0
    y: float = 0.0
    scale: float = 1.0

    def apply(self, box: Box) -> Box:
        grown = box.scaled(self.scale, self.scale)
        return Box(grown.x1 + self.x, grown.y1 + self.y, grown.x2 + self.x, grown.y2 + self.y, box.label)


def motions(before: Pixels, after: Pixels, regions: Sequence[Box]) -> list[Motion]:
    """Each region moves as most of its corners do. One with none to go by stays."""
    edges = np.array([region.xyxy for region in regions])
    origin = np.clip(edges[:, :2].min(axis=0) - _FURTHEST, 0, np.subtract(before.shape[1::-1], 1)).astype(int)
    (left, top), (right, bottom) = origin, np.maximum(edges[:, 2:].max(axis=0) + _FURTHEST, origin + 1).astype(int)
    first, second = (cv2.cvtColor(image[top:bottom, left:right], cv2.COLOR_BGR2GRAY) for image in (before, after))
    corners = [_corners(first, Motion(-left, -top).apply(region)) for region in regions]
    if not any(map(len, corners)):
        return [Motion()] * len(regions)
    flow: Any = cv2.calcOpticalFlowPyrLK
    starts = np.concatenate(corners)
    ends, found, _ = flow(first, second, starts, None, **_FLOW)
    back, found_back, _ = flow(second, first, ends, None, **_FLOW)
    good = (found & found_back).ravel().astype(bool) & (np.abs(back - starts).max(axis=1) < _ROUND_TRIP)
    starts, ends = (points + origin.astype(np.float32) for points in (starts, ends))
    owners = np.repeat(np.arange(len(regions)), [len(some) for some in corners])
    return [_fit(starts[own], ends[own]) for own in (good & (owners == index) for index in range(len(regions)))]


def _corners(grey: Any, region: Box) -> Any:
    # A plain object has corners only on its outline.
    left, top = max(0, int(region.x1) - 2), max(0, int(region.y1) - 2)
    area = grey[top : max(0, int(region.y2) + 3), left : max(0, int(region.x2) + 3)]
    found = None
    if min(area.shape) > 2:
        found = cv2.goodFeaturesToTrack(area, _CORNERS, 0.02, max(2.0, (area.size / _CORNERS) ** 0.5 / 1.5))
    return np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2) + np.array([left, top], np.float32)


def _fit(starts: Any, ends: Any) -> Motion:
    if not len(starts):
        return Motion()
    # As complex numbers, so that a distance is one operation.
    before, after = (points.view(np.complex64).ravel() for points in (starts, ends))
    spans = np.abs(before[:, None] - before)
    apart = spans > max(4.0, spans.mean())
    scale = 1.0
    if len(before) >= 4 and apart.any():
        scale = min(max(_middle(np.abs(after[:, None] - after)[apart] / spans[apart]), _GROWTH[0]), _GROWTH[1])
    shifts = after + (0.5 + 0.5j) - scale * (before + (0.5 + 0.5j))  # From pixels' centres to their corners.
    return Motion(_middle(shifts.real), _middle(shifts.imag), scale)


def _middle(values: Any) -> float:
    """The median, at a fifth of what NumPy's costs for so few."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
