"""What the benchmarks of the running node share."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import psutil
from skimage import data

from test.support.robot import Process, Robot


@contextmanager
def new_robot() -> Iterator[Robot]:
    with tempfile.TemporaryDirectory() as folder, closing(Robot(Path(folder))) as robot:
        yield robot


def photograph(width: int = 1920, height: int = 1080) -> np.ndarray:
    """With a little sensor noise, so that it compresses like a camera's frame."""
    image = cv2.resize(data.coffee()[..., ::-1], (width, height), interpolation=cv2.INTER_CUBIC)
    return (image + np.random.default_rng(0).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def cpu_sec(process: Process) -> float:
    return sum(psutil.Process(process.popen.pid).cpu_times()[:2])


def own_memory_mb(process: Process) -> float:
    """RssAnon, since resident memory also counts the middleware's shared segments."""
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6
