"""Stands in for what the worker uses of vLLM. The real one is tried by `make test-servers`."""

import argparse
import io
import math
import sys
from types import SimpleNamespace as Some

from stand_in import answer, record


class EngineArgs:
    @staticmethod
    def add_cli_args(parser):
        for flag in ("--model", "--dtype", "--revision", "--gpu-memory-utilization"):
            parser.add_argument(flag)
        parser.add_argument("--max-model-len", type=int)
        parser.add_argument("--trust-remote-code", action="store_true")
        return parser

    from_cli_args = staticmethod(lambda parsed: parsed)


class LLM:
    def __init__(self, *, model, max_model_len, **_):
        print("INFO vLLM logs to standard output")
        if "absent" in model:
            raise OSError(f"{model} is not a local folder")
        limits = Some(get_limit_per_prompt=lambda _: 1)
        config = Some(architectures=["Qwen3VL"], max_model_len=max_model_len, multimodal_config=limits)
        self.llm_engine = Some(model_config=config)

    def generate(self, prompts, samplings, *, use_tqdm):
        videos = [about for prompt in prompts for _, about in prompt["multi_modal_data"].get("video", ())]
        record({"requests": samplings, "videos": videos})
        return [_result(prompt, sampling) for prompt, sampling in zip(prompts, samplings, strict=True)]


def _result(prompt, sampling):
    files = [io.BytesIO() for _ in prompt["multi_modal_data"].get("image", ())]
    for file, image in zip(files, prompt["multi_modal_data"].get("image", ()), strict=True):
        image.save(file, "BMP")
    text = answer(prompt["prompt"], files)
    odds = {text: 0.9, "No" if text == "Yes" else "Yes": 0.1}
    step = dict(enumerate(Some(decoded_token=token, logprob=math.log(p)) for token, p in odds.items()))
    finish = "length" if len(text.split()) > sampling["max_tokens"] else "stop"
    output = Some(text=text, token_ids=[0], logprobs=[step] if sampling["logprobs"] else None, finish_reason=finish)
    return Some(outputs=[output], prompt_token_ids=[0] * 100)


SamplingParams = dict
sampling_params = Some(StructuredOutputsParams=dict)
_processor = Some(
    tokenizer=Some(all_special_tokens=["<|im_end|>"]),
    apply_chat_template=lambda turns, **_: turns[-1]["content"][-1]["text"],
)
sys.modules["vllm.utils.argparse_utils"] = Some(FlexibleArgumentParser=argparse.ArgumentParser)
sys.modules["transformers"] = Some(AutoProcessor=Some(from_pretrained=lambda *_, **__: _processor))
