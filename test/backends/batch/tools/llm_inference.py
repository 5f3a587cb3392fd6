"""Stands in for TensorRT-Edge-LLM's llm_inference, with the checks of its request file parser."""

import argparse
import json
import math
import sys
from pathlib import Path

from stand_in import answer, record

HEADER = {"batch_size", "temperature", "top_p", "top_k", "max_generate_length", "enable_thinking", "guided_decoding"}

parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in ("--engineDir", "--multimodalEngineDir", "--inputFile", "--outputFile"):
    parser.add_argument(flag, type=Path, required=True)
parser.add_argument("--warmup", type=int)
flags = parser.parse_args()
assert (flags.engineDir / "llm.engine").exists(), "Failed to load the LLM engine"
assert (flags.multimodalEngineDir / "visual.engine").exists(), "Failed to load the visual engine"

given = json.loads(flags.inputFile.read_text())
record(given)
assert given.keys() <= HEADER | {"requests"}
assert given["requests"]
assert given["max_generate_length"] > 0
assert given.get("guided_decoding", {}).keys() <= {"json_schema"}

responses = []
for index, request in enumerate(given["requests"]):
    assert request.keys() <= {"messages", "num_logprobs", "sampling_seed"}
    assert 0 <= request["num_logprobs"] <= 50
    parts = request["messages"][-1]["content"]
    assert len(parts) <= 18, "Input rejected: too many content items"
    assert all(part.keys() == {"type", part["type"]} and part["type"] in ("text", "image") for part in parts)
    response = {"request_idx": index, "batch_idx": 0}
    try:
        text = answer(parts[-1]["text"], [part["image"] for part in parts if "image" in part])
        cut = len(text.split()) > given["max_generate_length"]
        response |= {"output_text": text, "finish_reason": "max-length" if cut else "end-of-sequence"}
        if request["num_logprobs"]:
            odds = {text: 0.9, "No" if text == "Yes" else "Yes": 0.1}
            response["logprobs"] = [[{"token": token, "logprob": math.log(p)} for token, p in odds.items()]]
    except ValueError as error:
        print(f"[ERROR] {error}")
        response |= {"output_text": "TensorRT Edge LLM cannot handle this request. Fails.", "finish_reason": "error"}
    responses.append(response)
flags.outputFile.write_text(json.dumps({"input_file": str(flags.inputFile), "responses": responses}))
sys.exit(any(response["finish_reason"] == "error" for response in responses))
