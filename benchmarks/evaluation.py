"""How much faster than real time `eval` samples a 15 Hz 1080p JPEG bag at 1 Hz, and whether its memory stays level."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import skimage.data

from benchmarks.figure import Figure, show
from test.evaluation.bags import SECOND, START, TOPIC, image, write_bag
from test.support.server import FakeServer, Say

RATE_HZ = 15
SHORT_SEC, LONG_SEC = 60, 600
BOXES = '[{"bbox_2d": [250, 500, 500, 750], "label": "motorcycle"}]'
# A child's ru_maxrss begins at its parent's size, so the child reads its own high-water mark.
EVAL = (
    "import sys; from cosmos_reason_ros.cli.main import main; status = main(sys.argv[1:]);"
    "print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1]); sys.exit(status)"
)


def pictures() -> list[bytes]:
    """A pan over a photograph, with a sensor's noise, so that the frames are as large as a camera's."""
    wide = cv2.resize(skimage.data.stereo_motorcycle()[0][..., ::-1], (2080, 1080))
    noise = np.random.default_rng(0).normal(0, 3, (1080, 1920, 1))
    views = ((wide[:, 10 * step :][:, :1920] + noise).clip(0, 255).astype(np.uint8) for step in range(16))
    return [cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes() for view in views]


def evaluate(seconds: int, jpegs: list[bytes], server: FakeServer) -> tuple[float, float, float]:
    """The whole command's wall time, its CPU time, and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as name:
        folder, stamps = Path(name), [START + index * SECOND // RATE_HZ for index in range(seconds * RATE_HZ)]
        write_bag(folder / "bag", ((TOPIC, t, image(t, jpegs[i % len(jpegs)])) for i, t in enumerate(stamps)))
        label = {"boxes": [{"label": "motorcycle", "xyxy": [480, 540, 960, 810]}]}
        (folder / "labels").write_text("\n".join(json.dumps({"stamp_ns": t, **label}) for t in stamps[::RATE_HZ]))
        flags = ["eval", "bag", "--labels", "labels", "--rate", "1", "--base-url", server.url, "--out", "run"]
        started, before = time.monotonic(), os.times()
        ran = subprocess.run([sys.executable, "-c", EVAL, *flags], cwd=folder, check=True, capture_output=True)
        wall, cpu = time.monotonic() - started, sum(os.times()[2:4]) - sum(before[2:4])
        streams = json.loads((folder / "run/summary.json").read_text())["streams"]
        assert [(each["frames"], each["failed"]) for each in streams.values()] == [(seconds, 0)] * 2, streams
        return wall, cpu, int(ran.stdout.split()[-1]) / 1024


def measure() -> list[Figure]:
    jpegs = pictures()
    with closing(FakeServer()) as server:
        server.answer = lambda seen: server.requests.clear() or Say([BOXES if "bbox_2d" in seen.prompt else "A bike."])
        *_, short_peak = evaluate(SHORT_SEC, jpegs, server)
        wall, cpu, long_peak = evaluate(LONG_SEC, jpegs, server)
    about = f"{LONG_SEC} s of {sum(map(len, jpegs)) // len(jpegs) // 1000} kB frames, two streams, with the report"
    return [
        Figure(f"eval: times faster than the bag plays ({about})", LONG_SEC / wall, at_least=30),
        Figure("eval: CPU time for each second of the bag", 1000 * cpu / LONG_SEC, "ms"),
        Figure("eval: peak memory at ten times the length", long_peak, "MB", baseline=short_peak, at_most=1.2),
    ]


if __name__ == "__main__":
    sys.exit(show(measure()))
