"""Checkpoints that load, and those that are refused with a reason."""

import asyncio
import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file

from cosmos_reason_ros.backends.local import backend
from cosmos_reason_ros.backends.local.devices import Placement, place
from cosmos_reason_ros.backends.local.loading import load, plan_load
from cosmos_reason_ros.core.errors import BadRequestError, NotReadyError
from cosmos_reason_ros.core.settings import Settings
from test.backends.local.harness import Loaded, chat_of, noise


def refusal(model, **settings):
    with pytest.raises(NotReadyError) as caught, Loaded(model, **settings):
        pass
    return str(caught.value)


def amend(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def loaded_model(folder, **settings):
    return load(plan_load(Settings(model=str(folder), device="cpu", **settings)))[0]


def quantize(folder, scale_key):
    """Rewrites the weights as ModelOpt does, and returns what they stand for."""
    weights, meant = load_file(folder / "model.safetensors"), {}
    for key in [key for key in weights if key.endswith("proj.weight") and "language_model" in key]:
        scale = weights[key].abs().max() / 448
        weights[key] = (weights[key] / scale).to(torch.float8_e4m3fn)
        meant[key] = weights[key].float() * scale
        weights[key.removesuffix("weight") + scale_key] = scale
        weights[key.removesuffix("weight") + "input_scale"] = torch.tensor(0.1)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return meant


@pytest.mark.parametrize(
    ("device", "generations", "expected"),
    [
        ("auto", [], Placement((), torch.float32)),
        ("auto", [8], Placement((0,), torch.bfloat16)),
        ("auto", [9, 7], Placement((0, 1), torch.float16)),
        ("cuda:1", [7, 9], Placement((1,), torch.bfloat16)),
        ("cpu", [9], Placement((), torch.float32)),
    ],
)
def test_device_and_precision_follow_the_gpus(monkeypatch, device, generations, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(generations))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(generations))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (generations[gpu], 0))
    assert place(Settings(device=device)) == expected


def test_wrong_device_is_named(tiny_model):
    assert "device is cuda:99, but torch" in refusal(tiny_model, device="cuda:99")
    with pytest.raises(BadRequestError, match=r"device must be auto, cpu, cuda or cuda:N, not .*gpu"):
        Loaded(tiny_model, device="gpu")


def test_dtype_is_applied_and_answers(tiny_model):
    assert loaded_model(tiny_model, dtype="bfloat16").dtype == torch.bfloat16
    with Loaded(tiny_model, dtype="bfloat16") as loaded:
        assert loaded.text(chat_of(noise(), "What?", max_tokens=3))


def test_checkpoints_own_sampling_is_ignored(copy, tiny):
    amend(copy / "generation_config.json", do_sample=True, temperature=2.0, repetition_penalty=2.0, num_beams=2)
    with Loaded(copy) as loaded:
        assert loaded.text(chat_of("What?")) == tiny.text(chat_of("What?"))


def test_model_too_large_for_the_memory_is_refused_before_loading(tiny_model, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    assert "GB on the CPU in float32, and 0.0 GB is free" in refusal(tiny_model)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("config.json", "has no config.json"),
        ("chat_template.jinja", "lacks its chat template"),
        ("model.safetensors", "Cannot load"),
    ],
)
def test_missing_file_is_named(copy, name, words):
    (copy / name).unlink()
    assert words in refusal(copy)


def test_cut_off_weights_are_refused(copy):
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:100_000])
    assert "Check that its files are whole" in refusal(copy)


def test_missing_weights_are_never_made_up(copy):
    weights = load_file(copy / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, copy / "model.safetensors", {"format": "pt"})
    assert "lacks 1 of its weights, such as lm_head.weight" in refusal(copy)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "gpt2"}, "Set model to a vision-language model"),
        ({"model_type": "from_the_future"}, "pip install -U transformers"),
        ({"quantization_config": {"quant_method": "novel"}}, "cannot read the novel weights"),
        ({"quantization_config": {"quant_method": "modelopt", "quant_algo": "NVFP4"}}, "ModelOpt NVFP4 checkpoint"),
    ],
)
def test_other_kind_of_checkpoint_is_refused(copy, config, words):
    amend(copy / "config.json", **config)
    assert words in refusal(copy)


def test_checkpoints_code_runs_only_when_trusted(copy, monkeypatch, tmp_path):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    (copy / "own.py").write_text("raise RuntimeError('its code ran')")
    amend(copy / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})
    assert "set trust_remote_code to true" in refusal(copy)
    assert "its code ran" in refusal(copy, trust_remote_code=True)


def test_failed_load_is_tried_again_after_a_pause(tiny_model, tmp_path, monkeypatch):
    patient, eager = Loaded(tmp_path), Loaded(tmp_path)
    for loaded, pause in ((patient, 600), (eager, 0)):
        monkeypatch.setattr(backend, "RETRY_SEC", pause)
        with pytest.raises(NotReadyError):
            asyncio.run(loaded.backend.connect())
    shutil.copytree(tiny_model, tmp_path, dirs_exist_ok=True)
    with eager, pytest.raises(NotReadyError):
        asyncio.run(patient.backend.connect())


@pytest.mark.parametrize("form", ["exported", "exported by an old release", "compressed"])
def test_modelopt_fp8_weights_get_their_scales(copy, form):
    meant = quantize(copy, "weight_quantizer._scale" if form == "compressed" else "weight_scale")
    if form == "exported":
        amend(copy / "config.json", quantization_config={"quant_method": "modelopt", "quant_algo": "FP8"})
    elif form == "compressed":
        (copy / "modelopt_state.pth").write_bytes(b"A pickle, which is never opened.")
    else:
        (copy / "hf_quant_config.json").write_text(json.dumps({"quantization": {"quant_algo": "FP8"}}))
    weights = loaded_model(copy).state_dict()
    assert len(meant) == 14
    for key, weight in meant.items():
        torch.testing.assert_close(weights[key], weight)
    assert {weight.dtype for weight in weights.values()} == {torch.float32}
    with Loaded(copy) as loaded:
        assert loaded.text(chat_of(noise(), "What?"))


def test_fp8_weights_without_scales_are_refused(copy):
    quantize(copy, "some_other_scale")
    (copy / "modelopt_state.pth").touch()
    assert "have no scale" in refusal(copy)
