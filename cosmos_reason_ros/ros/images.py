"""Pixels as image messages."""

import array
from typing import Any

from cosmos_reason_ros.core.frame import Header, Pixels
from cosmos_reason_ros.frames.decode import encode
from cosmos_reason_ros.ros.messages import MESSAGES


def raw_image(pixels: Pixels, header: Header) -> Any:
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "encoding": "bgr8", "step": 3 * width}
    return _message("Image", header, pixels.tobytes(), **layout)


def compressed_image(pixels: Pixels, header: Header) -> Any:
    return _message("CompressedImage", header, encode(pixels).jpeg, format="bgr8; jpeg compressed bgr8")


def _message(kind: str, header: Header, data: bytes, **fields: Any) -> Any:
    # rclpy checks any other sequence byte by byte.
    return MESSAGES.new(f"sensor_msgs/{kind}", header=MESSAGES.header(header), data=array.array("B", data), **fields)
