"""Carries boxes from image to image. Flow proposes each move, and the object's first look corrects and scores it."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from cosmos_reason_ros.core.frame import Pixels
from cosmos_reason_ros.core.geometry import Box
from cosmos_reason_ros.spatial.motion import Motion, motions

_SIDE = 24
"""A look is this many samples wide and high."""
_REACH = 5
"""It is searched for this many samples around."""
_FAR_REACH = 16
_MARGIN = 1.15
"""A plain object shows only against what surrounds it."""
_SMALLEST = 14.0
_AROUND_POINT = 28.0
_PLAIN = 5.0
"""A region whose values deviate less holds nothing to follow."""
_LIKE_FIRST = 0.3
_LIKE_LAST = 0.5
_CLEARLY_BETTER = 0.06
_SLIPPING = 0.02
_NEARLY = 0.15
_SCALES = (0.96, 1.04)
_IN_PICTURE = 0.4
_SAME = {True: 0.2, False: 0.5}
"""The overlap at which two tracks are one object, by whether their labels agree."""


@dataclass(frozen=True, kw_only=True)
class Track:
    """In pixels of the images that it is followed through."""

    box: Box
    region: Box
    """What is followed: the box, or more where that is too small or too plain."""
    id: str = ""
    score: float = 1.0
    """How like its first look it still is. 0: lost."""
    velocity: tuple[float, float] = (0.0, 0.0)
    """How far it went in the last step."""
    first: Any = field(repr=False, compare=False)
    last: Any = field(repr=False, compare=False)

    def moved(self, motion: Motion) -> "Track":
        return dataclasses.replace(self, box=motion.apply(self.box), region=motion.apply(self.region))


def start(image: Pixels, box: Box) -> Track:
    least = _SMALLEST if box.width or box.height else _AROUND_POINT
    region = Box.around(*box.center, max(box.width, least), max(box.height, least))
    while cv2.meanStdDev(look := _look(image, region))[1].max() < _PLAIN and region.width < image.shape[1] / 3:
        region = Box.around(*box.center, 1.5 * region.width, 1.5 * region.height)
    return Track(box=box, region=region, first=look, last=look)


def follow(tracks: Sequence[Track], before: Pixels, after: Pixels) -> list[Track]:
    """The tracks in the next image. A lost one stays lost, where it was last seen."""
    alive = [track.region for track in tracks if track.score]
    moves = iter(motions(before, after, alive) if alive else ())
    return [_step(track, next(moves), after) if track.score else track for track in tracks]


def identify(new: Sequence[Track], old: Sequence[Track], fresh_ids: Iterator[str]) -> list[Track]:
    """The new tracks, each with the id of the old one in its place, if there is one."""
    pairs = [
        (alike, overlap, index, other.id)
        for index, track in enumerate(new)
        for other in old
        if (overlap := track.region.iou(other.region)) >= _SAME[alike := track.box.label == other.box.label]
    ]
    ids: dict[int, str] = {}
    for _, _, index, name in sorted(pairs, reverse=True):
        if index not in ids and name not in ids.values():
            ids[index] = name
    return [dataclasses.replace(track, id=ids.get(index) or next(fresh_ids)) for index, track in enumerate(new)]


def clipped(box: Box, image: Pixels) -> Box:
    height, width = image.shape[:2]
    x1, y1, x2, y2 = (min(max(value, 0), limit) for value, limit in zip(box.xyxy, 2 * (width, height), strict=True))
    return Box(x1, y1, x2, y2, box.label)


def _step(track: Track, motion: Motion, image: Pixels) -> Track:
    moved = _settled(track.moved(motion), image)
    if moved.score < track.score - _SLIPPING:
        # Flow is misled where the object is plain and the background is not. It may have gone on as before.
        others = (_settled(track.moved(_onward(track, scale)), image) for scale in _SCALES)
        moved = max(moved, *others, key=lambda other: other.score + _SLIPPING * (other is moved))
    if moved.score < track.score - _NEARLY:
        # After dropped frames it may be far off. There it must look as it did, so as not to jump to something else.
        far = _settled(track, image, _FAR_REACH)
        moved = far if far.score >= track.score - _NEARLY else moved
    # What is taken away or covered changes at once, even where the background keeps the likeness up.
    sudden = cv2.matchTemplate(moved.last, track.last, cv2.TM_CCOEFF_NORMED)[0, 0] < _LIKE_LAST
    if moved.score < _LIKE_FIRST or sudden or not _in_picture(moved.box, image):
        return dataclasses.replace(track, score=0.0)
    (x, y), (last_x, last_y) = moved.region.center, track.region.center
    return dataclasses.replace(moved, velocity=(x - last_x, y - last_y))


def _onward(track: Track, scale: float) -> Motion:
    (x, y), (across, down) = track.region.center, track.velocity
    return Motion(across + x * (1 - scale), down + y * (1 - scale), scale)


def _settled(track: Track, image: Pixels, reach: int = _REACH) -> Track:
    """Scored where it is, or shifted to where it is clearly more like its first look."""
    around = _look(image, track.region, reach)
    likeness = cv2.matchTemplate(around, track.first, cv2.TM_CCOEFF_NORMED)
    _, best, _, (column, row) = cv2.minMaxLoc(likeness)
    if best - likeness[reach, reach] > _CLEARLY_BETTER:
        across, down = _pitch(track.region)
        track = track.moved(Motion((column - reach) * across, (row - reach) * down))
    else:
        column = row = reach
    look = around[row : row + _SIDE, column : column + _SIDE]
    return dataclasses.replace(track, score=min(float(likeness[row, column]), 1.0), last=look)


def _in_picture(box: Box, image: Pixels) -> bool:
    inside = clipped(box, image)
    return inside == box or inside.iou(box) >= _IN_PICTURE


def _pitch(region: Box) -> tuple[float, float]:
    return _MARGIN * region.width / _SIDE, _MARGIN * region.height / _SIDE


def _look(image: Pixels, region: Box, reach: int = 0) -> Any:
    """The region as a small square. It is sampled twice as densely and then averaged, against aliasing."""
    side, (x, y) = 2 * (_SIDE + 2 * reach), region.center
    across, down = (pitch / 2 for pitch in _pitch(region))
    half = (side - 1) / 2
    places = np.array([[across, 0, x - 0.5 - half * across], [0, down, y - 0.5 - half * down]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    dense = cv2.warpAffine(image, places, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(dense, (side // 2, side // 2), interpolation=cv2.INTER_AREA)
