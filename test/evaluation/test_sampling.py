"""Which frames each stream looks at, and with what in flight."""

import asyncio
import random
import threading

import pytest

from cosmos_reason_ros.backends.protocol import Capabilities, Chunk
from test.evaluation.bags import BOX, SECOND, START, TOPIC, frames, image, text, write_bag, write_labels
from test.support.scenes import find_box
from test.support.server import Raw, Say, look

WATCH = ("--task", "watch", "--prompt", "Is there a box?")


def shifted(index):
    """A box whose place tells the server which frame it sees."""
    return index / 20, 0.25, index / 20 + 0.25, 0.75


def index_of(seen):
    return round(find_box(seen.images[-1])[0] * 20)


def test_given_no_task_it_captions_and_detects_once_a_second_with_a_seed(evaluate, server, tmp_path):
    ran = evaluate(write_bag(tmp_path / "drive", frames([BOX] * 45, 15)))
    assert list(ran.summary["streams"]) == ["caption", "detections"]
    assert ran.column("frame_index", "detections") == [0, 15, 30]
    assert ran.column("stamp_ns", "caption") == [START, START + SECOND, START + 2 * SECOND]
    assert {(record["bag"], record["topic"]) for record in ran.records} == {("drive", TOPIC)}
    assert {seen.body["seed"] for seen in server.requests} == {0}
    assert ran.summary["settings"]["model"] == server.model


def test_jitter_drops_no_frame_of_a_camera_at_the_streams_rate(evaluate, tmp_path):
    times = [START + index * SECOND + random.Random(index).randrange(SECOND // 10) for index in range(12)]
    bag = write_bag(tmp_path / "drive", [(TOPIC, time_ns, image(time_ns)) for time_ns in times])
    assert evaluate(bag, "--task", "caption").column("stamp_ns") == times


def test_a_rate_that_does_not_divide_the_cameras_holds_on_average(evaluate, tmp_path):
    bag = write_bag(tmp_path / "drive", frames([BOX] * 50, 10))
    assert evaluate(bag, "--task", "caption", "--rate", 4).stream("caption")["frames"] == 20


def test_frames_with_no_stamp_get_their_bag_time(evaluate, tmp_path):
    bag = write_bag(tmp_path / "drive", [(TOPIC, START + index * SECOND, image(0)) for index in range(2)])
    assert evaluate(bag, "--task", "caption").column("stamp_ns") == [START, START + SECOND]


def test_each_stream_of_a_parameter_file_keeps_its_own_rate_and_clip(evaluate, server, tmp_path):
    stream = {
        "detections": {"rate_hz": 2, "seed": 7},
        "moves": {"task": "events", "window_sec": 1, "fps": 4},
        "off": {"task": "caption", "run": "never"},
    }
    ran = evaluate(write_bag(tmp_path / "drive", frames([BOX] * 24, 8)), streams=list(stream), stream=stream)
    assert ran.column("frame_index", "detections") == [0, 4, 8, 12, 16, 20]
    assert ran.column("frame_index", "moves") == [1, 9, 17]
    assert sorted(len(seen.images) for seen in server.requests if "time depiction" in seen.prompt) == [2, 4, 4]
    assert {seen.body["seed"] for seen in server.requests if "bbox_2d" in seen.prompt} == {7}
    assert "off" not in ran.summary["streams"]


def test_a_second_camera_shows_its_newest_frame_until_that_is_too_old(evaluate, server, tmp_path):
    bag = write_bag(tmp_path / "drive", frames([BOX] * 5) + frames([None], topic="/wrist", start=START - 1000))
    cameras = {"main": {"image_topic": "/camera/image_raw"}, "wrist": {"image_topic": "/wrist"}}
    ran = evaluate(
        bag, cameras=list(cameras), camera=cameras, streams=["caption"], stream={"caption": {"cameras": list(cameras)}}
    )
    assert ran.column("status") == ["ok", "ok", "no_frame", "no_frame", "no_frame"]
    assert [find_box(each) is None for each in server.requests[0].images] == [False, True]


def test_a_goal_stream_follows_the_goals_in_the_bag(evaluate, tmp_path):
    goals = [("/cosmos/goal", START + at * SECOND - 5, text(goal)) for at, goal in ((1, "Lift"), (3, "Drop"), (4, ""))]
    ran = evaluate(write_bag(tmp_path / "drive", frames([BOX] * 6) + goals), "--task", "plan")
    assert ran.column("prompt") == ["Lift", "Lift", "Drop"]


def test_a_goal_stream_with_no_goals_is_skipped_by_name(evaluate, tmp_path):
    bag = write_bag(tmp_path / "drive", frames([BOX]))
    ran = evaluate(bag, streams=["caption", "plan"])
    assert list(ran.summary["streams"]) == ["caption"]
    assert "The stream plan is skipped" in ran.err
    assert "Give --prompt" in evaluate(bag, "--task", "plan", out="alone", code=2).err


def test_an_undecodable_frame_is_counted_and_the_next_one_taken(evaluate, tmp_path):
    contents = [b"junk" if index in (5, 6, 8) else BOX for index in range(15)]
    ran = evaluate(write_bag(tmp_path / "drive", frames(contents, 5)), "--task", "caption")
    assert [(r["frame_index"], r["status"]) for r in ran.records] == [(0, "ok"), (5, "no_frame"), (7, "ok"), (10, "ok")]
    assert ran.summary["bags"]["drive"]["undecodable"] == 2
    assert ran.stream("caption")["failed"] == 1


def test_an_unchanged_frame_is_scored_on_the_last_answer_without_asking(evaluate, server, tmp_path):
    bag = write_bag(tmp_path / "drive", frames([BOX, BOX, BOX, None, None]))
    ran = evaluate(bag, streams=["box"], stream={"box": {"task": "watch", "prompt": "A box?", "min_change": 0.1}})
    assert ran.column("verdict") == ["yes", "yes", "yes", "no", "no"]
    assert (len(server.requests), ran.stream("box")["unchanged"]) == (2, 3)


def test_a_failure_is_not_held_for_unchanged_frames(evaluate, server, tmp_path):
    server.answer = lambda seen: look(seen) if server.requests[1:] else Raw("Oops", 500)
    ran = evaluate(
        write_bag(tmp_path / "drive", frames([BOX] * 3)), streams=["caption"], stream={"caption": {"min_change": 0.1}}
    )
    assert ran.column("status") == ["backend_error", "ok", "ok"]
    assert len(server.requests) == 2


def test_hysteresis_follows_bag_order_however_many_requests_are_in_flight(evaluate, server, tmp_path):
    odds = [0.5, 0.9, 0.5, 0.5, 0.1, 0.5, 0.9, 0.45]
    answered = [threading.Event() for _ in odds]

    def in_reverse(seen):
        index = index_of(seen)
        assert index == 7 or answered[index + 1].wait(20)
        answered[index].set()
        return Say(["Yes"], "length", yes=odds[index])

    bag = write_bag(tmp_path / "drive", frames([shifted(index) for index in range(8)]))
    server.answer = in_reverse
    many = evaluate(bag, *WATCH, "--max-concurrency", 8)
    assert many.column("verdict") == ["unknown", "yes", "yes", "yes", "no", "no", "yes", "yes"]
    assert evaluate(bag, *WATCH, "--max-concurrency", 1, out="one").timeless == many.timeless


def test_four_requests_are_in_flight_unless_told(evaluate, server, tmp_path):
    together = threading.Barrier(4, timeout=20)
    server.answer = lambda seen: f"Number {together.wait()}."
    ran = evaluate(write_bag(tmp_path / "drive", frames([BOX] * 8)), "--task", "caption")
    assert ran.stream("caption")["statuses"] == {"ok": 8}


def test_time_spent_behind_our_own_requests_makes_no_timeout(evaluate, server, tmp_path):
    first, never = set(), threading.Event()

    def slow_in_a_crowd(seen):
        index = index_of(seen)
        stalls = index == 0 or index not in first
        first.add(index)
        return Say([never]) if stalls else "Fine."

    server.answer = slow_in_a_crowd
    bag = write_bag(tmp_path / "drive", frames([shifted(0), shifted(1)]))
    assert evaluate(bag, "--task", "caption", "--timeout-sec", 1).column("status") == ["timeout", "ok"]


def test_a_busy_server_is_asked_again(evaluate, server, tmp_path):
    server.answer = lambda seen: look(seen) if server.requests[2:] else Raw("Busy", 429)
    assert (
        evaluate(write_bag(tmp_path / "drive", frames([BOX] * 3)), "--task", "caption").column("status") == ["ok"] * 3
    )


def test_labelled_only_runs_exactly_the_labelled_frames(evaluate, tmp_path):
    bag = write_bag(tmp_path / "drive", frames([BOX] * 30, 30))
    labels = write_labels(
        tmp_path / "labels.jsonl", [{"boxes": []} if i in (3, 4, 17) else None for i in range(30)], 30
    )
    ran = evaluate(bag, "--labels", labels, "--labelled-only")
    assert [(r["stream"], r["frame_index"]) for r in ran.records] == [("detections", index) for index in (3, 4, 17)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--rate", "0"], "--rate must be"),
        (["--tolerance", "nan"], "--tolerance must be"),
        (["--labelled-only"], "needs --labels"),
        (["--task", "detcet"], "Did you mean detect?"),
        (["--stream", "detection"], "Did you mean detections?"),
        (["--task", "events"], "needs a clip"),
        (["--ray-workers", "2"], "needs --ray"),
        (["--recorded"], "as it stands"),
        (["--require", "f1>0.5"], "must look like"),
        (["--require", "detections.f1>0.5"], "needs labels"),
        (["--require", "detections.precison>0.5"], "Did you mean precision?"),
        (["--require", "boxes.f1>0.5"], "Unknown stream"),
    ],
)
def test_a_mistake_in_the_flags_shows_before_the_model_is_asked(evaluate, server, tmp_path, flags, words):
    assert words in evaluate(write_bag(tmp_path / "drive", frames([BOX])), *flags, code=2).err
    assert not server.requests


def test_a_batch_backend_gets_all_frames_of_all_bags_at_once_and_no_deadline(evaluate, monkeypatch, tmp_path):
    class Batch:
        calls, full = 0, asyncio.Event()

        async def connect(self):
            return Capabilities(model="nvidia/Cosmos-Reason2-2B")

        async def generate(self, chat):
            self.calls += 1
            if self.calls == 40:
                self.full.set()
            await asyncio.wait_for(self.full.wait(), 30)
            yield Chunk(text="Done.", finish="stop")

        async def close(self):
            pass

    monkeypatch.setattr("cosmos_reason_ros.engine.engine.create_backend", lambda _: Batch())
    bags = [write_bag(tmp_path / name, frames([BOX] * 20)) for name in ("one", "two")]
    ran = evaluate(*bags, "--task", "caption", backend="vllm_offline", timeout_sec=0.001, max_concurrency=1)
    assert ran.stream("caption")["statuses"] == {"ok": 40}
