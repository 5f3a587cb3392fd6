"""conda-forge's Ollama, serving the tiny Qwen3-VL from a GGUF file and its projector."""

import asyncio
import json
import os
import subprocess

import pytest

from cosmos_reason_ros import Status
from cosmos_reason_ros.backends.protocol import Chat, ContextOverflowError
from cosmos_reason_ros.backends.registry import create_backend
from cosmos_reason_ros.core.settings import Settings
from test.backends import real
from test.backends.harness import COUNT_SCHEMA, free_port, infer_each, request
from test.support import llama

pytestmark = real.OPT_IN

SMALL = {"size": (256, 256), "max_tokens": 12}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    program, home, port = (
        real.installed("install-server", "ollama") / "ollama",
        tmp_path_factory.mktemp("ollama"),
        free_port(),
    )
    env = {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    [projector], [model] = (list(llama.tiny_gguf().glob(pattern)) for pattern in ("mmproj*.gguf", "model*.gguf"))
    with real.running([program, "serve"], env, port, "/api/version") as url:
        for name, files in {"blind": [model], "tiny": [model, projector]}.items():
            lines = [f"FROM {file}" for file in files] + ["RENDERER qwen3-vl-instruct", "PARAMETER num_thread 1"]
            (home / "Modelfile").write_text("\n".join(lines))
            subprocess.run([program, "create", name], cwd=home, env=os.environ | env, capture_output=True, check=True)
        yield {"backend": "ollama", "base_url": url, "model": "tiny", "timeout_sec": 300}


def test_answer_depends_on_the_picture_and_the_family_is_found(settings):
    box, again, empty = infer_each([request(**SMALL), request(**SMALL), request(box=None, **SMALL)], **settings)
    assert (box.status, box.completion_tokens) == (Status.TRUNCATED, 12), box.message
    assert box.answer == again.answer != empty.answer
    assert box.extras["family"] == "qwen3_vl"


def test_each_frame_of_a_clip_reaches_the_model(settings):
    two, three = infer_each([request(times=times, **SMALL) for times in ((0, 1), (0, 1, 2))], **settings)
    assert three.prompt_tokens - two.prompt_tokens >= 64, three.message


def test_thinking_and_sampling_are_taken(settings):
    [inference] = infer_each([request(**SMALL, think=True, seed=1, top_k=2, repetition_penalty=1.1)], **settings)
    assert inference.completion_tokens == 12, inference.message


def test_schema_is_enforced(settings):
    [inference] = infer_each([request((256, 256), json_schema=COUNT_SCHEMA, max_tokens=200)], **settings)
    assert inference.status is Status.OK, inference.message
    assert json.loads(inference.answer)["n"] in (1, 2)


def reply(settings, chat):
    async def ask():
        backend = create_backend(Settings(**settings))
        try:
            await backend.connect()
            return [chunk async for chunk in backend.generate(chat)]
        finally:
            await backend.close()

    return asyncio.run(ask())


def test_logprobs_arrive(settings):
    chunks = reply(settings, Chat(parts=("Hello",), max_tokens=1, top_logprobs=5))
    [token] = (token for chunk in chunks for token in chunk.tokens)
    assert len(token.alternatives) == 5


def test_prompt_beyond_the_context_is_refused_rather_than_cut(settings):
    with pytest.raises(ContextOverflowError):
        reply(settings | {"context_tokens": 2048}, Chat(parts=("x" * 3000,), max_tokens=1))


def test_model_without_its_projector_and_a_wrong_backend_are_named(settings):
    assert "cannot see images" in infer_each([request()], **settings | {"model": "blind"})[0].message
    assert "Set backend to ollama" in infer_each([request()], **settings | {"backend": "vllm"})[0].message
