"""Depth images and calibrations as drivers send them, written without the product's help."""

import array
import struct

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

FORMS = ("16UC1", "32FC1", "16UC1; compressedDepth png", "32FC1; compressedDepth png")


def depth_message(metres, form="16UC1", frame_id="optical", *, big_endian=False, padding=0):
    """NaN in `metres` is a hole."""
    known = np.isfinite(metres)
    samples = metres if form.startswith("32F") else np.where(known, np.round(metres * 1000), 0)
    if "compressed" in form:
        scale = 100.0 * 101.0
        offset = 1 - scale / 10.0
        if form.startswith("32F"):
            samples = np.where(known, scale / metres + offset, 0)
        data = struct.pack("<iff", 0, scale, offset) + cv2.imencode(".png", samples.astype(np.uint16))[1].tobytes()
        message = CompressedImage(format=form, data=array.array("B", data))
    else:
        kind = (">" if big_endian else "<") + ("f4" if form.startswith("32F") else "u2")
        rows = np.pad(samples.astype(kind).view(np.uint8), ((0, 0), (0, padding)))
        message = Image(height=metres.shape[0], width=metres.shape[1], encoding=form, step=rows.shape[1])
        message.is_bigendian, message.data = int(big_endian), array.array("B", rows.tobytes())
    message.header.frame_id = frame_id
    return message


def camera_info(width=640, height=480, focal=500.0, center=None, frame_id="optical", **fields):
    x, y = center or ((width - 1) / 2, (height - 1) / 2)
    fields = {"distortion_model": "plumb_bob", "d": [0.0] * 5} | fields
    info = CameraInfo(width=width, height=height, k=[focal, 0.0, x, 0.0, focal, y, 0.0, 0.0, 1.0], **fields)
    info.header.frame_id = frame_id
    return info


def stamped(message, stamp_ns):
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
    return message
