"""The overlay that `cosmos-reason ask --out` keeps."""

import cv2

from cosmos_reason_ros.cli.main import main
from cosmos_reason_ros.render.overlay import colour_of
from test.support.scenes import scene


def test_box_is_drawn_on_the_image_at_its_full_size(server, tmp_path):
    cv2.imwrite(str(image := tmp_path / "box.png"), scene(1920, 1080))
    assert main(["ask", str(image), "--task", "detect", "--base-url", server.url, "--out", str(tmp_path / "out")]) == 0
    overlay = cv2.imread(str(tmp_path / "out" / "overlay.jpg"))
    assert overlay.shape == (1080, 1920, 3)
    assert abs(overlay[800:820, 720] - [colour_of("red box")]).max(axis=1).min() < 40
