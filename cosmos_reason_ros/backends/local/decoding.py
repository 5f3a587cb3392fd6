"""Two ways to run the model until an answer is finished: transformers' own loop, and a quicker one."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from transformers import DynamicLayer

from cosmos_reason_ros.backends.local.answer import Answer
from cosmos_reason_ros.backends.local.drafts import Drafter


class UnsupportedError(Exception):
    """The model cannot run in `Decoder`. Raised before any token is chosen."""


def decode_stock(model: Any, inputs: dict[str, Any], answer: Answer) -> None:
    def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        forced = torch.full_like(logits, -torch.inf)
        # On a GPU, `generate` may run one step past the end.
        forced[0, answer.tokens[-1] if answer.finish else answer.extend(logits[0])] = 0
        return forced

    model.generate(**inputs, max_new_tokens=answer.limit, logits_processor=transformers.LogitsProcessorList([choose]))


class Decoder:
    """Checks a draft in each step, and keeps the last prompt's keys and values for the next question.

    `generate` still prepares the call, because only the model knows where its image tokens lie: Qwen3-VL numbers them
    in three dimensions, and the text after them does not count on from their number.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        names = ("image_token_id", "video_token_id")
        self._media_tokens = {getattr(model.config, name, None) for name in names}
        self.forget()

    def forget(self) -> None:
        self._cache: Any = None
        self._prompt: list[int] = []
        """The tokens that the cache is known to hold."""
        self._media: object = None
        self._encoded: dict[str, Any] = {}
        """What the vision encoder made of `_media`."""

    def decode(
        self, inputs: dict[str, Any], media: object, answer: Answer, drafter: Drafter | None, skeleton: Sequence[int]
    ) -> None:
        """`media` stands for the pictures, and is equal only where they are the same."""
        if media == self._media:
            inputs = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
        else:
            self.forget()
        prompt = inputs["input_ids"][0].tolist()
        arguments = self._model.generate(**inputs, max_new_tokens=answer.limit, custom_generate=_prepared)
        cache_name = _cache_name(arguments)
        if media != self._media:
            self._media = media
            self._encoded = {k: v for k, v in arguments.items() if k.startswith(("pixel_", "mm_encoder_outputs"))}
        done = self._reusable(prompt)
        self._prompt = prompt[:done]
        if not done:
            self._cache = arguments[cache_name]
        # Text goes on by one in every dimension of the positions.
        positions = arguments["position_ids"]
        later = positions[..., -1:] + torch.arange(1, answer.limit + 1, device=positions.device)
        positions = torch.cat([positions, later], dim=-1)
        pending = prompt[done:]
        extras = {} if done else {k: v for k, v in inputs.items() if k.endswith("_grid_thw")} | self._encoded
        while not answer.finish:
            room = answer.limit - len(answer.tokens) - 1
            draft = drafter.propose(answer.tokens, skeleton) if drafter else []
            draft = list(itertools.takewhile(lambda token: token not in self._media_tokens, draft[:room]))
            self._crop(done)
            logits = self._model(
                input_ids=inputs["input_ids"].new_tensor([pending + draft]),
                position_ids=positions[..., done : done + len(pending) + len(draft)],
                use_cache=True,
                logits_to_keep=len(draft) + 1,
                **{cache_name: self._cache},
                **extras,
            ).logits[0]
            self._prompt = prompt
            accepted = _follow(draft, logits, answer)
            if drafter and draft:
                drafter.rate(accepted)
            done, pending, extras = done + len(pending) + accepted, answer.tokens[-1:], {}

    def _reusable(self, prompt: list[int]) -> int:
        """How much of the prompt is in the cache: with all of its pictures, or nothing. The last token must be run."""
        pairs = zip(self._prompt, prompt[:-1], strict=False)
        shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        return shared if self._media_tokens.isdisjoint(prompt[shared:]) else 0

    def _crop(self, length: int) -> None:
        # Layer by layer, because a cancelled step has reached only some of them.
        for layer in self._cache.layers:
            if (excess := layer.get_seq_length() - length) > 0:
                layer.crop(-excess)


def _follow(draft: list[int], logits: torch.Tensor, answer: Answer) -> int:
    """Choose each token as if there were no draft, for as long as the choice is the drafted one."""
    accepted = 0
    while [answer.extend(logits[accepted])] == draft[accepted : accepted + 1] and not answer.finish:
        accepted += 1
    return accepted


def _prepared(_model: Any, _input_ids: torch.Tensor, **arguments: Any) -> dict[str, Any]:
    return arguments


def _cache_name(arguments: dict[str, Any]) -> str:
    """The name under which this transformers passes the cache, if `Decoder` can work with what it prepared."""
    name = "cache" if "cache" in arguments else "past_key_values"
    layers = getattr(arguments.get(name), "layers", [None])
    if any(type(layer) is not DynamicLayer for layer in layers):
        raise UnsupportedError("its cache cannot be rolled back")
    if arguments.get("position_ids") is None or "logits_to_keep" not in arguments:
        raise UnsupportedError(f"transformers {transformers.__version__} does not give its position ids")
    if arguments.keys() & {"token_type_ids", "cross_attention_mask"}:
        raise UnsupportedError("it attends to pictures in a way of its own")
    return name
