"""Real answers of Cosmos Reason and Qwen3-VL, against their model-labelled parses."""

import json

import pytest

from cosmos_reason_ros.core.errors import UnparseableError
from cosmos_reason_ros.core.geometry import Box
from test.support.data import DATA, needs_data
from test.tasks.reading import read, split

SAMPLES = list(map(json.loads, (DATA / "outputs.jsonl").read_text().splitlines())) if DATA.is_dir() else [{"id": ""}]
REGIONS = (Box(0, 0, 10, 10),) * 5


@needs_data
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["id"])
@pytest.mark.parametrize("piece", [1, 100_000])
def test_published_answer_parses_as_expected(sample, piece):
    text, expected = sample["text"], sample["expected"]
    reply = split(*(text[at : at + piece] for at in range(0, len(text), piece)), reasoning=sample.get("reasoning", ""))
    assert not reply.looping
    found = {
        "answer_prefix": reply.answer[: len(expected.get("answer_prefix", ""))],
        "has_reasoning": bool(reply.reasoning),
    }
    try:
        reading = read(sample["task"], reply.answer, regions=REGIONS)
    except UnparseableError:
        found["verdict"] = "unknown"
    else:
        assert not reading.truncated
        result = reading.result
        labelled = all(box[4] for box in expected.get("boxes", ()))
        found |= {
            "boxes": [[*box.xyxy, box.label if labelled else None] for box in result.boxes or ()],
            "points": [[point.x, point.y] for point in result.points or ()],
            "steps": list(result.steps or ()),
            "events": [[event.start, event.end] for event in result.events or ()],
            "regions": [[region.id, region.category] for region in result.regions or ()],
            "verdict": result.verdict is not None and result.verdict.name.lower(),
        }
    assert {key: found.get(key) for key in expected} == expected
