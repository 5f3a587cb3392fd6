"""conda-forge's Ollama, serving SmolVLM. Its Qwen3-VL code crashes on the tiny model."""

import json
import os
import subprocess

import pytest
import skimage.data

from cosmos_reason_ros import Reasoner, Status, Verdict
from test.backends import real
from test.backends.harness import COUNT_SCHEMA, infer_each, request
from test.support import llama
from test.support.server import free_port

pytestmark = real.OPT_IN

TEMPLATE = "<|im_start|>{{ range .Messages }}User:{{ .Content }}<end_of_utterance>\n{{ end }}Assistant:"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    program, home = real.installed("install-server", "ollama") / "ollama", tmp_path_factory.mktemp("ollama")
    port, folder = free_port(), llama.smolvlm_gguf()
    env = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    [projector], [model] = folder.glob("mmproj*.gguf"), folder.glob("model*.gguf")
    with real.running([program, "serve"], env, port, "/api/version") as url:
        for name, files in {"blind": [model], "smolvlm": [model, projector]}.items():
            lines = [*(f"FROM {file}" for file in files), f'TEMPLATE """{TEMPLATE}"""', "PARAMETER num_thread 1"]
            (home / "Modelfile").write_text("\n".join([*lines, "PARAMETER num_ctx 2048"]))
            subprocess.run([program, "create", name], cwd=home, env=os.environ | env, capture_output=True, check=True)
        yield {"backend": "ollama", "base_url": url, "model": "smolvlm", "timeout_sec": 600}


def test_ask_and_watch_see_the_cat(settings):
    cat = skimage.data.chelsea()[..., ::-1].copy()
    with Reasoner(**settings) as reasoner:
        named = reasoner.ask(cat, prompt="What animal is this?", max_tokens=16)
        yes, no = (reasoner.ask(cat, task="watch", prompt=f"Is there a {it}?").result for it in ("cat", "rocket"))
    assert "cat" in named.answer.lower(), named.message
    assert (yes.verdict, no.verdict) == (Verdict.YES, Verdict.NO)
    assert 0 < no.probability < 0.4 < 0.6 < yes.probability < 1


def test_each_frame_of_a_clip_reaches_the_model(settings):
    one, two = infer_each([request((256, 256), times, max_tokens=1) for times in ((0,), (0, 1))], **settings)
    assert two.prompt_tokens - one.prompt_tokens >= 64, two.message


def test_thinking_sampling_and_a_schema_are_taken(settings):
    text = {"times": (), "task": "ask", "prompt": "Count."}
    asked = [request(**text, think=True, seed=1, top_k=2, repetition_penalty=1.1, max_tokens=4)]
    thought, counted = infer_each([*asked, request(**text, json_schema=COUNT_SCHEMA, max_tokens=40)], **settings)
    assert thought.completion_tokens, thought.message
    assert counted.status is Status.OK, counted.message
    assert json.loads(counted.answer)["n"] in (1, 2)


def test_prompt_beyond_the_context_is_refused_rather_than_cut(settings):
    # A digit is a token, which is far more than the first estimate allows for.
    [inference] = infer_each([request(times=(), task="ask", prompt="7" * 3000, max_tokens=1)], **settings)
    assert (inference.status, inference.answer) == (Status.BAD_REQUEST, "")


def test_model_without_its_projector_and_a_wrong_backend_are_named(settings):
    assert "cannot see images" in infer_each([request()], **settings | {"model": "blind"})[0].message
    assert "Set backend to ollama" in infer_each([request()], **settings | {"backend": "vllm"})[0].message
