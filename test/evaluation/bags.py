"""Bags with known truth, written with rosbags alone."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from test.support.scenes import BOX, jpeg, pixels_of, scene

ROOT = Path(__file__).resolve().parents[2]
SECOND = 10**9
START = 1_700_000_000 * SECOND
TOPIC = "/camera/image_raw/compressed"
SIZE = (320, 200)
COMPRESSED, RAW = "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/Image"


@cache
def store(ros1=False):
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for package, folder in {} if ros1 else {"vision_msgs": "tools/vision_msgs/msg", "cosmos_reason_ros": "msg"}.items():
        for path in (ROOT / folder).glob("*.msg"):
            types.register(get_types_from_msg(path.read_text(), f"{package}/msg/{path.stem}"))
    return types


def header(stamp_ns, ros1=False):
    types = store(ros1).types
    time = types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, SECOND))
    return types["std_msgs/msg/Header"](stamp=time, frame_id="optical", **({"seq": 0} if ros1 else {}))


def image(stamp_ns, content=BOX, *, raw=False, ros1=False):
    """`content` is a box in fractions, None for an empty scene, pixels, or the bytes of a file."""
    kind, stamped = store(ros1).types[RAW if raw else COMPRESSED], header(stamp_ns, ros1)
    pixels = content if isinstance(content, np.ndarray | bytes) else scene(*SIZE, content)
    if raw:
        return kind(stamped, *pixels.shape[:2], "bgr8", 0, pixels.shape[1] * 3, pixels.ravel())
    return kind(stamped, "jpeg", np.frombuffer(pixels if isinstance(pixels, bytes) else jpeg(pixels), np.uint8))


def text(words):
    return store().types["std_msgs/msg/String"](words)


def frames(contents, rate_hz=1, topic=TOPIC, start=START, **form):
    """Topic, bag time and message."""
    stamps = (start + round(index * SECOND / rate_hz) for index in range(len(contents)))
    return [(topic, stamp, image(stamp, content, **form)) for stamp, content in zip(stamps, contents, strict=True)]


def write_bag(path, messages, storage="mcap", compression=None):
    ros1 = storage == "ros1"
    if ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        writer.set_compression(rosbag2.CompressionMode[compression or "NONE"], rosbag2.CompressionFormat.ZSTD)
    serialize, connections = store(ros1).serialize_ros1 if ros1 else store().serialize_cdr, {}
    with writer:
        for topic, time_ns, message in (
            sorted(messages, key=lambda each: each[1]) if isinstance(messages, list) else messages
        ):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store(ros1))
            writer.write(connections[topic], time_ns, serialize(message, message.__msgtype__))
    return path


def read_bag(path):
    with rosbag2.Reader(path) as reader:
        return [(c.topic, time_ns, store().deserialize_cdr(data, c.msgtype)) for c, time_ns, data in reader.messages()]


def box_label(box=BOX, label="red box"):
    return {"label": label, "xyxy": list(pixels_of(box, *SIZE))}


def write_labels(path, labels, rate_hz=1):
    """A line for each frame in turn; None leaves a frame out."""
    lines = (
        {"stamp_ns": START + round(i * SECOND / rate_hz), **keys} for i, keys in enumerate(labels) if keys is not None
    )
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path
