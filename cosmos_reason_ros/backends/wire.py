"""The bodies of chat requests and replies, as pure functions."""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Any

from cosmos_reason_ros.backends.dialects import Dialect
from cosmos_reason_ros.backends.protocol import Chat, Chunk, Clip, Part, Token
from cosmos_reason_ros.core.families import Sampling
from cosmos_reason_ros.core.frame import Picture

# vLLM takes a frame's time as index / fps, so at this rate an index is a time in milliseconds.
_CLIP_RATE = 1000


def request_body(chat: Chat, model: str, dialect: Dialect) -> dict[str, Any]:
    system = [{"role": "system", "content": chat.system}] if chat.system else []
    body = {
        "model": model,
        "messages": [*system, {"role": "user", "content": [_content(part) for part in chat.parts]}],
        "max_tokens": chat.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
        **_sampling(chat.sampling, dialect),
        **dialect.fixed,
    }
    if dialect.thinking_switch:
        body["chat_template_kwargs"] = {"enable_thinking": chat.think}
    if chat.top_logprobs:
        body |= {"logprobs": True, "top_logprobs": chat.top_logprobs}
    if chat.json_schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": chat.json_schema}}
    for clip in (part for part in chat.parts if isinstance(part, Clip)):
        indices = [round(time * _CLIP_RATE) for time in clip.times]
        # Without num_frames, vLLM silently keeps only the oldest 32.
        video = {"fps": _CLIP_RATE, "num_frames": -1, "frames_indices": indices, "total_num_frames": indices[-1] + 1}
        body["media_io_kwargs"] = {"video": video}
    return body


def read_chunk(data: Mapping[str, Any]) -> Chunk:
    """One streamed event, or a whole reply from a server that does not stream."""
    choice = (data.get("choices") or [{}])[0]
    delta = choice.get("delta") or choice.get("message") or {}
    usage, timings = data.get("usage") or {}, data.get("timings") or {}
    finish = choice.get("finish_reason")
    if finish not in (None, "", "stop", "length"):
        raise ValueError(f"generation ended with {finish!r}")
    return Chunk(
        text=_text(delta.get("content")),
        reasoning=_text(delta.get("reasoning") or delta.get("reasoning_content")),
        tokens=tuple(_token(entry) for entry in (choice.get("logprobs") or {}).get("content") or ()),
        finish=finish or None,
        prompt_tokens=_count(usage.get("prompt_tokens") or timings.get("prompt_n", 0) + timings.get("cache_n", 0)),
        completion_tokens=_count(usage.get("completion_tokens") or timings.get("predicted_n", 0)),
    )


def _sampling(sampling: Sampling, dialect: Dialect) -> dict[str, Any]:
    values = dataclasses.asdict(sampling) | {"top_k": sampling.top_k or None}
    return {dialect.renamed.get(key, key): values[key] for key in dialect.sampling if values[key] is not None}


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Picture):
        return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{_base64(part)}"}}
    frames = ",".join(map(_base64, part.pictures))
    return {"type": "video_url", "video_url": {"url": f"data:video/jpeg;base64,{frames}"}}


def _base64(picture: Picture) -> str:
    return base64.b64encode(picture.jpeg).decode("ascii")


def _text(value: object) -> str:
    if not isinstance(value, str | None):
        raise TypeError(f"text of type {type(value).__name__}")
    return value or ""


def _count(value: int) -> int:
    return min(max(int(value), 0), 2**32 - 1)


def _token(entry: Mapping[str, Any]) -> Token:
    listed = [entry, *(entry.get("top_logprobs") or ())]
    alternatives = {_text(item["token"]): float(item["logprob"]) for item in listed if item.get("logprob") is not None}
    return Token(_text(entry["token"]), alternatives)
