"""The backend as users meet it: in the installed node, the demo and the Python API."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cosmos_reason_ros import Reasoner, ReasonError

DEMO = Path(__file__).parents[3] / "tools/demo.py"


def demo(out, *arguments):
    pytest.importorskip("rclpy", reason="needs ROS 2")
    command = [sys.executable, DEMO, "--out", out, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=170)


def test_reasoner_streams_an_answer_about_an_array(tiny_model):
    pieces = []
    with Reasoner(backend="transformers", model=str(tiny_model)) as reasoner:
        image = np.zeros((480, 640, 3), np.uint8)
        inference = reasoner.ask(image, prompt="What?", max_tokens=6, on_text=lambda _, text: pieces.append(text))
    assert (inference.extras["family"], inference.completion_tokens) == ("qwen3_vl", 6)
    assert inference.prompt_tokens > 300
    assert "".join(pieces).strip() == inference.answer != ""


def test_reasoner_names_a_folder_that_is_no_checkpoint(tmp_path):
    with Reasoner(backend="transformers", model=str(tmp_path)) as reasoner, pytest.raises(ReasonError, match="config"):
        reasoner.ask(prompt="Hello?")


def test_node_answers_about_its_camera_and_ends_cleanly_in_the_middle_of_an_answer(robot, tiny_model):
    node = robot.start(backend="transformers", model=str(tiny_model), streams=[""])
    from test.support.robot import options

    camera = robot.camera()
    robot.ready(120)
    inference = robot.ask(prompt="What?", options=options(max_tokens=5)).inference
    assert (inference.model, inference.completion_tokens) == (str(tiny_model), 5), inference.message
    assert inference.header.stamp.sec * 10**9 + inference.header.stamp.nanosec in camera.stamps
    queued = [robot.ask_async(prompt="Go on", options=options(temperature=2, top_k=60, seed=n)) for n in range(100)]
    robot.result(queued[0])
    assert not queued[-1].done()
    assert node.stop() == 0


def test_process_ends_with_its_own_status_while_torch_is_being_imported():
    script = """
import asyncio, sys
from cosmos_reason_ros.backends.registry import create_backend
from cosmos_reason_ros.core.settings import Settings
async def main():
    loading = asyncio.ensure_future(create_backend(Settings(backend="transformers", model="/absent")).connect())
    while "torch.library" not in sys.modules and not loading.done():
        await asyncio.sleep(0.01)
asyncio.run(main())
sys.exit(7)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False, timeout=60)
    assert (done.returncode, done.stderr) == (7, "")


def test_demo_refuses_an_unreadable_video_before_it_looks_for_a_model(tmp_path):
    done = demo(tmp_path, "--video", tmp_path / "absent.mp4", "--model", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "absent.mp4: there is no such file" in done.stderr
