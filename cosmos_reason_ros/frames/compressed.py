"""JPEG, PNG and other image files held in memory."""

import io
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cosmos_reason_ros.core import limits
from cosmos_reason_ros.core.errors import NoFrameError
from cosmos_reason_ros.core.frame import COMPRESSED, Frame, Header
from cosmos_reason_ros.core.geometry import Size
from cosmos_reason_ros.frames.resize import resized

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")
_REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_ORIENTATION = 0x0112


@dataclass(frozen=True)
class Facts:
    size: Size
    jpeg: bool
    upright: bool
    """No tag tells a reader to turn it."""


def compressed_frame(data: bytes | memoryview, header: Header, arrival_ns: int = 0) -> Frame:
    """A frame of an image file's bytes. Only the file's header is read."""
    facts = _inspect(bytes(data))
    width, height = facts.size
    frame = Frame(header=header, data=data, encoding=COMPRESSED, width=width, height=height, arrival_ns=arrival_ns)
    frame.memo[Facts] = facts
    return frame


def facts_of(frame: Frame) -> Facts:
    if Facts not in frame.memo:
        frame.memo[Facts] = _inspect(bytes(frame.data))
    facts: Facts = frame.memo[Facts]
    return facts


def check_size(size: Size) -> None:
    if not 0 < size[0] * size[1] <= limits.IMAGE_PIXELS:
        raise NoFrameError(f"The image is {size[0]}x{size[1]}. It must have from 1 to {limits.IMAGE_PIXELS} pixels.")


def decode_compressed(frame: Frame, size: Size) -> Any:
    """JPEG is decoded at a half, quarter or eighth of its size where that is enough."""
    facts = facts_of(frame)
    spare = min(facts.size[0] // size[0], facts.size[1] // size[1]) if facts.jpeg else 1
    flag = next((flag for factor, flag in _REDUCED.items() if factor <= spare), cv2.IMREAD_COLOR)
    # Coordinates refer to the rows as they are stored.
    image = cv2.imdecode(np.frombuffer(frame.data, np.uint8), flag | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise NoFrameError("The image's data is corrupt. Check the camera or the file.")
    return resized(image, size)


def _inspect(data: bytes) -> Facts:
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            jpeg = image.format in ("JPEG", "MPO")
            facts = Facts(image.size, jpeg, upright=not jpeg or image.getexif().get(_ORIENTATION, 1) == 1)
    except Image.DecompressionBombError as error:
        raise NoFrameError(f"The image has more than {limits.IMAGE_PIXELS} pixels. Reduce it.") from error
    except Exception as error:  # Pillow's readers fail in many ways on damaged headers.
        raise NoFrameError(f"The {len(data)} bytes are not an image. Use {', '.join(_FORMATS)}.") from error
    check_size(facts.size)
    # A decoder would silently fill the missing part with grey. The last scan must be followed by the end marker.
    if jpeg and data.find(b"\xff\xd9", data.find(b"\xff\xda", _after_metadata(data))) < 0:
        raise NoFrameError("The JPEG image is cut off. Check the camera's cable and bandwidth, or the file.")
    return facts


def _after_metadata(data: bytes) -> int:
    """Past the leading segments, where a thumbnail may hold markers of its own."""
    position = 2
    while data[position : position + 1] == b"\xff" and b"\xe0" <= data[position + 1 : position + 2] <= b"\xfe":
        position += 2 + int.from_bytes(data[position + 2 : position + 4], "big")
    return position
