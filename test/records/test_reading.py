"""Records and messages, back to inferences."""

import dataclasses

import pytest

from cosmos_reason_ros.core.errors import Status
from cosmos_reason_ros.core.frame import Header
from cosmos_reason_ros.core.geometry import Box, Point
from cosmos_reason_ros.core.inference import Event, Inference, Region, Result, Verdict
from cosmos_reason_ros.evaluation.bags.types import MESSAGES, serialize, typestore
from cosmos_reason_ros.records.json_record import to_record
from cosmos_reason_ros.records.messages import INFERENCE
from cosmos_reason_ros.records.reading import from_message, from_record
from cosmos_reason_ros.tasks.table import TASKS

RESULTS = {
    "caption": Result(),
    "detect": Result(boxes=(Box(1, 2, 3, 4, "cup"),)),
    "point": Result(points=(Point(1, 2),)),
    "trajectory": Result(points=(Point(1, 2), Point(3, 4))),
    "plan": Result(next_action="Reach.", steps=("Reach.", "Grasp.")),
    "next_action": Result(next_action="Reach.", steps=()),
    "watch": Result(verdict=Verdict.NO, probability=0.25),
    "events": Result(events=(Event(0.5, 1.25, "It falls."),)),
    "describe": Result(regions=(Region("1", Box(1, 2, 3, 4), "cup", "It is red."),)),
}
CASES = [
    *((task, Status.OK, result) for task, result in RESULTS.items()),
    *((task, Status.TIMEOUT, None) for task in RESULTS),
    *((task, Status.TRUNCATED, RESULTS[task]) for task in ("caption", "detect", "events")),
    *((task, Status.TRUNCATED, None) for task in ("detect", "plan", "watch")),
    ("detect", Status.OK, Result(boxes=())),
]


@pytest.mark.parametrize(("task", "status", "result"), CASES)
def test_a_record_and_a_message_read_back_to_what_was_written(task, status, result):
    inference = Inference(status=status, task=task, output=TASKS[task].output, header=Header(7 * 10**9, "optical"))
    inference = dataclasses.replace(inference, result=result, answer="Text", clip_start_ns=5 * 10**9, extras={"a": "b"})
    record = to_record(inference)
    message = typestore().deserialize_cdr(serialize(MESSAGES.inference(inference)), INFERENCE)
    for back in (from_record(record), from_message(message)):
        assert (to_record(back), back.result is None, back.output) == (record, result is None, inference.output)
