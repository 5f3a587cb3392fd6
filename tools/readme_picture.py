"""Makes docs/images/overlay.jpg: the node's own overlay, with DETR answering in place of Cosmos.

The photograph and its depth are Motorcycle from the Middlebury 2014 stereo data (Scharstein et al., GCPR 2014), which
scikit-image ships. Run: tools/run python -m tools.readme_picture
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from sensor_msgs.msg import CompressedImage

from benchmarks.depth import start, stereo_pair
from benchmarks.tracking_clips import DETECTOR, detect
from test.support.depth import depth_message
from test.support.robot import ROOT, Robot
from test.support.server import FakeServer

PICTURE = ROOT / "docs" / "images" / "overlay.jpg"


def answer(seen) -> str:
    [image] = seen.images
    boxes = [box.scaled(1000 / image.shape[1], 1000 / image.shape[0]) for box in detect(image)]
    return json.dumps([{"bbox_2d": [round(value) for value in box.xyxy], "label": box.label} for box in boxes])


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(FakeServer(DETECTOR)) as server,
        closing(Robot(Path(folder))) as robot,
    ):
        server.answer = answer
        image, depth = stereo_pair()
        stream = {"detections": {"overlay": True, "rate_hz": 0.001, "timeout_sec": 600}}
        start(robot, server, image, [depth_message(depth)], model_family="reason2", stream=stream)
        overlay = robot.listen(CompressedImage, "detections/overlay/compressed").first(timeout=600)
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_bytes(overlay.data)


if __name__ == "__main__":
    main()
