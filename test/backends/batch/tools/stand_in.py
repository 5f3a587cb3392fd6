"""The model behind the stand-in tools. Words in a prompt make it misbehave."""

import json
import os
import sys
import time
from pathlib import Path

from PIL import Image

NOTES = Path(os.environ["STAND_IN_NOTES"])


def record(given):
    with (NOTES / "runs.jsonl").open("a") as runs:
        print(json.dumps({"pid": os.getpid(), "flags": sys.argv[1:], "given": given}), file=runs)


def answer(prompt, images):
    while "stall" in prompt and not (NOTES / "go").exists():
        time.sleep(0.01)
    if "crash" in prompt:
        sys.exit("CUDA error: out of memory")
    if "refuse" in prompt:
        raise ValueError("this prompt is refused")
    red = any(Image.open(image).getchannel("R").getextrema()[1] > 200 for image in images)
    if "yes or no" in prompt:
        return "Yes" if red else "No"
    return f"{prompt} {'Red' if red else 'Blue'} in {len(images)}."
