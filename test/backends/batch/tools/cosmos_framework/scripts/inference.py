"""Stands in for Cosmos Framework's inference script, with the bounds of its reasoner arguments."""

import argparse
import json
from pathlib import Path

from stand_in import answer, record

ALLOWED = {
    "name": lambda value: value,
    "model_mode": lambda value: value == "reasoner",
    "prompt": str.strip,
    "vision_path": lambda value: Path(value).is_absolute(),
    "enable_sound": lambda value: value is False,
    "max_new_tokens": lambda value: value > 0,
    "do_sample": lambda value: isinstance(value, bool),
    "temperature": lambda value: 0 < value <= 100,
    "top_k": lambda value: value is None or value > 0,
    "top_p": lambda value: 0 < value <= 1,
    "repetition_penalty": lambda value: value > 0,
    "presence_penalty": lambda value: isinstance(value, float),
    "seed": lambda value: isinstance(value, int | None),
}

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("-i", type=Path, required=True)
parser.add_argument("-o", type=Path, required=True)
parser.add_argument("--checkpoint-path", choices=["Cosmos3-Edge", "Cosmos3-Nano", "Cosmos3-Super"], required=True)
parser.add_argument("--parallelism-preset", choices=["latency", "throughput"])
parser.add_argument("--keep-going", action="store_true")
parser.add_argument("--no-guardrails", action="store_true")
flags = parser.parse_args()

assert flags.i.suffix == ".jsonl"
samples = [json.loads(line) for line in flags.i.read_text().splitlines()]
record({"requests": samples})
assert all(ALLOWED[key](value) for sample in samples for key, value in sample.items())
assert all("enable_sound" in sample for sample in samples)
for sample in samples:
    (flags.o / sample["name"]).mkdir(parents=True)
    try:
        text = answer(sample["prompt"], [sample["vision_path"]] if "vision_path" in sample else [])
        (flags.o / sample["name"] / "reasoner_text.txt").write_text(text, "utf-8")
    except ValueError as error:
        if not flags.keep_going:
            raise
        print(f"Error generating sample '{sample['name']}': {error}")
