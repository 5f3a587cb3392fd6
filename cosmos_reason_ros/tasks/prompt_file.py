"""Prompt files in NVIDIA's format: user_prompt, system_prompt and sampling_params."""

import dataclasses
from typing import Any

from cosmos_reason_ros.core.errors import BadRequestError
from cosmos_reason_ros.core.parameters import declarations, unknown
from cosmos_reason_ros.core.settings import Query, StreamSettings
from cosmos_reason_ros.core.text_files import parse_yaml, read_text

_KEYS = ("user_prompt", "system_prompt", "sampling_params")
_SAMPLING = ("max_tokens", "temperature", "top_p", "top_k", "repetition_penalty", "presence_penalty", "seed")
_NEUTRAL = {"n": 1, "frequency_penalty": 0, "min_p": 0}
"""NVIDIA's format allows these; they are accepted where they change nothing."""


def with_prompt_file(settings: StreamSettings) -> StreamSettings:
    """The settings with their prompt file read in. What is set explicitly beats the file."""
    if not (path := settings.prompt_file):
        return settings
    content = parse_yaml(read_text(path), path)
    try:
        values = _values(content)
    except BadRequestError as error:
        raise BadRequestError(f"prompt_file {path}: {error}") from error
    unset = {key: value for key, value in values.items() if key == "template" or getattr(settings, key) is None}
    return dataclasses.replace(settings, **unset)


def _values(content: object) -> dict[str, Any]:
    given = _members(content, "key", _KEYS)
    known = declarations(Query)
    template = known["prompt"].check("user_prompt", given.get("user_prompt")).strip()
    if not template:
        raise BadRequestError("It has no user_prompt. Add one.")
    sampling = _members(given.get("sampling_params") or {}, "sampling parameter", (*_SAMPLING, *_NEUTRAL))
    for key, neutral in _NEUTRAL.items():
        if sampling.pop(key, None) not in (None, neutral):
            raise BadRequestError(f"{key} can only be {neutral}. Remove it.")
    values = {"system_prompt": given.get("system_prompt"), **sampling}
    return {"template": template} | {key: known[key].check(key, value) for key, value in values.items()}


def _members(content: object, what: str, known: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise BadRequestError(f"Expected `key: value` lines, with keys from {', '.join(known)}.")
    members = {str(key).strip().lower(): value for key, value in content.items()}
    for key in members.keys() - set(known):
        raise unknown(what, key, known)
    return members
