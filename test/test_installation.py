"""The wheel, away from the checkout and from ROS."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2

from test.frames.test_clips import write_video
from test.support.scenes import scene

ROOT = Path(__file__).resolve().parent.parent
WITHOUT_ROS = """
import sys
sys.modules.update(dict.fromkeys(["rclpy", "sensor_msgs", "std_msgs", "vision_msgs", "torch"]))
from cosmos_reason_ros.cli.main import main
sys.exit(main())
"""


def test_wheel_runs_ask_and_eval_with_its_own_targets_and_templates(tmp_path, server):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "install", "log", "out"))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    shutil.rmtree(source)
    cv2.imwrite(str(tmp_path / "box.png"), scene())
    write_video(tmp_path / "clip.mp4", 11, 10)

    def run(*words):
        command = [sys.executable, "-c", WITHOUT_ROS, *words, "--target", "thor_fp8", "--base-url", server.url]
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("ask", "box.png", "--task", "detect") == "red box: 160 240 320 360\n"
    run("eval", "clip.mp4", "--out", "run", "--write-bag")
    assert json.loads((tmp_path / "run/summary.json").read_text())["streams"]["detections"]["frames"] == 2
    assert "<html" in (tmp_path / "run/report.html").read_text()
