"""llama-server as `serve` starts it against `--no-draft`: SmolVLM on clips at 2 frames a second.

SmolVLM cannot draw boxes, so a schema makes it write a list of their form. VIDEOS names the clips.
"""

import json
import sys
import urllib.request
from collections import Counter

from benchmarks.clips import clips
from benchmarks.figure import Figure, show
from cosmos_reason_ros.backends import wire
from cosmos_reason_ros.backends.dialects import DIALECTS
from cosmos_reason_ros.backends.protocol import Capabilities, Chat
from cosmos_reason_ros.frames.decode import picture
from test.support.llama import llama_server, smolvlm_gguf

NUMBERS = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 999}, "minItems": 4, "maxItems": 4}
BOX = {"bbox_2d": NUMBERS, "label": {"type": "string", "maxLength": 16}}
BOXES = {
    "type": "array",
    "items": {"type": "object", "properties": BOX, "required": list(BOX), "additionalProperties": False},
    "minItems": 3,
    "maxItems": 3,
}
QUESTIONS = {
    "One sentence": ("Caption the image in one sentence.", None),
    "In detail": ("Caption the image in detail.", None),
    "Three boxes": ('Locate each main object. Return a json list with "bbox_2d" and "label".', BOXES),
}


def ask(url, shown, prompt, schema) -> dict:
    chat = Chat(parts=(shown, prompt), max_tokens=128, json_schema=schema)
    body = wire.request_body(chat, Capabilities(model=""), DIALECTS["llamacpp"]) | {"stream": False}
    with urllib.request.urlopen(f"{url}/chat/completions", json.dumps(body).encode()) as reply:
        return json.load(reply)


def measure() -> list[Figure]:
    steps, seconds, differing, model = Counter(), Counter(), 0, smolvlm_gguf()
    with (
        llama_server(model, build="optimised") as drafting,
        llama_server(model, build="optimised", draft=False) as plain,
    ):
        for frames in clips().values():
            for index, frame in enumerate(frames):
                for name, question in QUESTIONS.items():
                    replies = [ask(url, picture(frame, (512, 288)), *question) for url in (drafting, plain)]
                    if len(texts := {reply["choices"][0]["message"]["content"] for reply in replies}) > 1:
                        differing += 1
                        print("These differ:", *texts, sep="\n", file=sys.stderr)
                    for side, timings in enumerate(reply["timings"] for reply in replies if index):
                        steps[name, side] += timings["predicted_n"] - timings.get("draft_n_accepted", 0)
                        seconds[name, side] += timings["predicted_ms"] / 1000
    return [
        *(
            Figure(f"{name}: {what}", counts[name, 0], unit, counts[name, 1])
            for name in QUESTIONS
            for what, counts, unit in (("decode steps", steps, ""), ("time in those steps", seconds, "s"))
            if counts
        ),
        Figure("Answers that differ", differing),
    ]


if __name__ == "__main__":
    sys.exit(show(measure()))
