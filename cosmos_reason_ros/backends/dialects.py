"""How the OpenAI-style servers differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_COMMON = ("temperature", "top_p", "seed", "presence_penalty")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    health: str
    """Path from the server's root that answers 200 once the model is loaded. Empty: the model list serves."""
    owner: str = ""
    """The `owned_by` of its models, which gives away a wrongly chosen backend."""
    sampling: tuple[str, ...] = (*_COMMON, "top_k", "repetition_penalty")
    """The sampling fields that may be sent."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Sent with every request."""
    thinking_switch: bool = True
    """Takes `chat_template_kwargs.enable_thinking`."""
    overflow: str = "maximum context length|maximum model length|max_model_len"
    """Matches its error for a prompt that is too long."""
    video_since: tuple[int, ...] | None = None
    """The first version whose JPEG frame lists keep true frame times."""


DIALECTS = {
    "vllm": Dialect(
        health="/health",
        owner="vllm",
        # Running totals, so that the token counts survive when we stop an answer early.
        fixed={"stream_options": {"include_usage": True, "continuous_usage_stats": True}},
        video_since=(0, 30),
    ),
    "llamacpp": Dialect(
        health="/health",
        owner="llamacpp",
        renamed={"repetition_penalty": "repeat_penalty"},
        # Its min_p defaults to 0.05, and it splits reasoning by guessing from the template.
        fixed={"min_p": 0, "reasoning_format": "none", "timings_per_token": True},
        overflow="exceed_context_size|exceeds the available context",
    ),
}
