"""The bodies of Ollama's own chat API, as pure functions.

Its OpenAI-style API can neither set the context nor forbid truncation, and makes a turn of each part of a message.
"""

from collections.abc import Mapping
from typing import Any

from cosmos_reason_ros.backends import wire
from cosmos_reason_ros.backends.dialects import Dialect
from cosmos_reason_ros.backends.protocol import Capabilities, Chat, Chunk
from cosmos_reason_ros.core.frame import Picture


def request_body(chat: Chat, server: Capabilities, dialect: Dialect) -> dict[str, Any]:
    turn = {
        "role": "user",
        "content": "".join(part if isinstance(part, str) else "[img]" for part in chat.parts),
        "images": [wire.encoded(part) for part in chat.parts if isinstance(part, Picture)],
    }
    options = {"num_ctx": server.context, "num_predict": chat.max_tokens, **wire.sampling(chat.sampling, dialect)}
    body = {"model": server.model, "messages": wire.messages(chat, turn), "options": options, **dialect.fixed}
    # It refuses `true` for a model that it does not know to think, and assumes it for the others.
    if not chat.think:
        body["think"] = False
    if chat.top_logprobs:
        body |= {"logprobs": True, "top_logprobs": chat.top_logprobs}
    if chat.json_schema is not None:
        body["format"] = chat.json_schema
    return body


def read_chunk(data: Mapping[str, Any], max_tokens: int) -> Chunk:
    message = data["message"]
    choice = {
        "delta": {"content": message.get("content"), "reasoning": message.get("thinking")},
        "logprobs": {"content": data.get("logprobs")},
        "finish_reason": data.get("done_reason"),
    }
    usage = {"prompt_tokens": data.get("prompt_eval_count"), "completion_tokens": data.get("eval_count")}
    return wire.read_chunk({"choices": [choice], "usage": usage}, max_tokens)
