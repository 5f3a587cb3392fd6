"""Depth images, raw or from the compressedDepth transport, as metres."""

import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from cosmos_reason_ros.core.errors import NoFrameError
from cosmos_reason_ros.core.frame import Frame
from cosmos_reason_ros.frames.compressed import check_size, compressed_frame
from cosmos_reason_ros.frames.serialized import COMPRESSED_IMAGE, CdrReader, read_frame

_UNITS = {"16uc1": ("u2", 0.001), "mono16": ("u2", 0.001), "32fc1": ("f4", 1.0)}
"""Each encoding's samples, and their length in metres."""
_TRANSPORT = struct.Struct("<iff")
"""What compressedDepth puts before its PNG: a format, and two numbers that quantize inverse depth."""
_PNG = b"\x89PNG"


def read_depth(message: bytes, type_name: str) -> NDArray[np.float32]:
    """From a serialized message; NaN where there is no measurement. Raises `NoFrameError`."""
    depth = _compressed(message) if type_name == COMPRESSED_IMAGE else _raw(read_frame(message, type_name))
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32("nan"))


def _raw(frame: Frame) -> Any:
    if frame.encoding.lower() not in _UNITS:
        raise NoFrameError(f"Its encoding is {frame.encoding!r}. Use depth in 16UC1 or 32FC1.")
    check_size(frame.size)
    code, unit = _UNITS[frame.encoding.lower()]
    kind = np.dtype((">" if frame.big_endian else "<") + code)
    length = frame.width * kind.itemsize
    step = frame.step or length
    if step < length or len(frame.data) < step * (frame.height - 1) + length:
        raise NoFrameError(f"Its {len(frame.data)} bytes do not make {frame.width}x{frame.height}. Check the driver.")
    samples = np.ndarray((frame.height, frame.width), kind, frame.data, strides=(step, kind.itemsize))
    return samples.astype(np.float32) * np.float32(unit)


def _compressed(message: bytes) -> Any:
    reader = CdrReader(message)
    header, form, data = reader.header(), reader.text(), reader.data()
    bare = data[: len(_PNG)] == _PNG
    png = data if bare else data[_TRANSPORT.size :]
    inverse = form.lower().startswith("32f")
    samples = None
    if png[: len(_PNG)] == _PNG and not (bare and inverse):
        compressed_frame(png, header)  # Checks the size before it is allocated.
        samples = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None or samples.dtype != np.uint16 or samples.ndim != 2:
        raise NoFrameError(f"It is no 16-bit PNG (format {form!r}). Use the raw topic, or compressedDepth set to png.")
    values = samples.astype(np.float32)
    if not inverse:
        return values * np.float32(0.001)
    _, scale, offset = _TRANSPORT.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(samples, scale / (values - offset), np.float32(0))
