"""Every OpenAI-style server, through the `openai` client."""

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from cosmos_reason_ros.backends.dialects import DIALECTS
from cosmos_reason_ros.backends.protocol import (
    Capabilities,
    CapabilitiesChangedError,
    Chat,
    Chunk,
    ContextOverflowError,
)
from cosmos_reason_ros.backends.wire import read_chunk, request_body
from cosmos_reason_ros.core import limits
from cosmos_reason_ros.core.errors import BackendError, BadRequestError, BusyError, NotReadyError, ReasonError
from cosmos_reason_ros.core.imports import require
from cosmos_reason_ros.core.settings import Settings

_PROBE_SEC = 3.0
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class HttpBackend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dialect = DIALECTS[settings.backend]
        self._root, self._url = _addresses(settings.base_url)
        self._key = os.environ.get(settings.api_key_env, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise BadRequestError(f"${settings.api_key_env} holds characters that no API key has. Set it again.")
        self._openai: Any = None
        self._client: Any = None
        self._model = ""
        self._served: set[str] = set()
        self._video: bool | None = None

    async def connect(self) -> Capabilities:
        if self._client is None:
            await asyncio.to_thread(self._open)
        try:
            with self._translated():
                if self._dialect.health:
                    await self._get(self._root + self._dialect.health, str)
                models = (await self._get("/models"))["data"]
                entry = self._choose(models)
                self._served = {model["id"] for model in models}
                self._model = str(entry["id"])
                if self._video is None:
                    self._video = await self._takes_video()
                context = entry.get("max_model_len") or (entry.get("meta") or {}).get("n_ctx")
                return Capabilities(
                    model=self._model,
                    aliases=(str(entry.get("root") or ""),),
                    context=int(context) if context else None,
                    video=self._video,
                )
        except ReasonError as error:
            self._video = None  # It may come back as another version.
            raise NotReadyError(str(error)) from error

    async def generate(self, chat: Chat) -> AsyncGenerator[Chunk, None]:
        # `chat.completions.create` would walk the whole body and build a model of each event, for nothing.
        body = request_body(chat, self._model, self._dialect)
        with self._translated():
            stream = await self._client.post(
                "/chat/completions", body=body, cast_to=object, stream=True, stream_cls=self._openai.AsyncStream[object]
            )
            async with stream:
                finished = False
                async for data in _events(stream):
                    if self._dialect.owner and data.get("model", self._model) not in self._served:
                        raise CapabilitiesChangedError(f"The server at {self._url} changed model mid-request.")
                    chunk = read_chunk(data)
                    finished |= chunk.finish is not None
                    yield chunk
        if not finished:
            raise BackendError(f"The reply from {self._url} broke off. See the server's log.")

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    def _open(self) -> None:
        self._openai = openai = require("openai")
        # A proxy named in the environment cannot reach this machine's own server.
        local = urlsplit(self._url).hostname in ("127.0.0.1", "localhost", "::1")
        transport = openai.DefaultAsyncHttpxClient(
            trust_env=not local, follow_redirects=False, event_hooks={"response": [_bound]}
        )
        # The engine owns deadlines, and a retry would answer about an old frame.
        self._client = openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(None, connect=_PROBE_SEC),
            http_client=transport,
        )

    async def _get(self, path: str, kind: type = object) -> Any:
        return await self._client.get(path, cast_to=kind, options={"timeout": _PROBE_SEC})

    def _choose(self, models: list[dict[str, Any]]) -> dict[str, Any]:
        wanted = self._settings.model
        matching = [entry for entry in models if not wanted or wanted in (entry["id"], *entry.get("aliases", ()))]
        if not matching:
            served = ", ".join(entry["id"] for entry in models[:20]) or "none"
            raise NotReadyError(f"The server at {self._url} has no model {wanted!r}. It serves: {served}. Set model.")
        owner = matching[0].get("owned_by")
        for name, dialect in DIALECTS.items():
            if self._dialect.owner and owner == dialect.owner != self._dialect.owner:
                raise NotReadyError(
                    f"The server at {self._url} is not {self._settings.backend}. Set backend to {name}."
                )
        return matching[0]

    async def _takes_video(self) -> bool:
        if self._dialect.video_since is None:
            return False
        try:
            version = (await self._get(f"{self._root}/version"))["version"]
        except self._openai.APIStatusError:
            return False
        return tuple(map(int, re.findall(r"\d+", version)[:2])) >= self._dialect.video_since

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Errors are not chained, because a server may quote the API key in its own."""
        try:
            yield
        except self._openai.APIStatusError as error:
            raise self._refusal(error.status_code, error.body) from None
        except self._openai.APIConnectionError:
            raise NotReadyError(
                f"No answer from the server at {self._url}. Start it (`cosmos-reason serve`), or set base_url."
            ) from None
        except self._openai.APIError as error:
            raise self._refusal(500, error.body) from None
        except _MALFORMED as error:
            raise BackendError(
                f"The server at {self._url} sent an unusable reply ({self._quote(error)}). Check base_url and backend."
            ) from None

    def _refusal(self, code: int, body: object) -> ReasonError:
        detail = self._quote(body.get("message", body) if isinstance(body, dict) else body)
        said = f"The server at {self._url} answered {code}: {detail}"
        if self._video and "media_io_kwargs" in detail:
            self._video = False
            return CapabilitiesChangedError(said)
        if re.search(self._dialect.overflow, detail):
            return ContextOverflowError(f"{said} Shorten the prompt, or lower max_image_tokens or window_sec.")
        if re.match(r"At most \d+", detail):
            return BadRequestError(f"{said} Lower window_sec or fps, use fewer cameras, or raise the server's limit.")
        kind, fix = {
            400: (BadRequestError, "Check the request, and that backend names this server."),
            401: (NotReadyError, f"Put its API key in ${self._settings.api_key_env}."),
            403: (NotReadyError, f"Put its API key in ${self._settings.api_key_env}."),
            404: (CapabilitiesChangedError, "Check base_url, backend and model."),
            422: (BadRequestError, "Check the request, and that backend names this server."),
            429: (BusyError, "Lower max_concurrency or rate_hz."),
            503: (NotReadyError, "It may still be loading its model."),
        }.get(code, (BackendError, "See the server's log."))
        return kind(f"{said} {fix}")

    def _quote(self, detail: object) -> str:
        text = str(detail or "no reason given")
        text = text.replace(self._key, "<key>") if self._key else text
        return " ".join(text[:400].split()).rstrip(".") + "."


def _addresses(base_url: str) -> tuple[str, str]:
    """The server's root, and its API below that."""
    try:
        parts = urlsplit(base_url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise BadRequestError("base_url must look like http://127.0.0.1:8010/v1.")
    if parts.username or parts.password or parts.query:
        raise BadRequestError(
            "base_url must hold no password or query. Put the key in the variable named by api_key_env."
        )
    url = base_url.rstrip("/").removesuffix("/chat/completions")
    url += "" if urlsplit(url).path else "/v1"
    return url.removesuffix("/v1"), url


async def _events(stream: Any) -> AsyncIterator[Any]:
    if "event-stream" in stream.response.headers.get("content-type", ""):
        async for data in stream:
            yield data
    else:
        yield json.loads(await stream.response.aread())


async def _bound(response: Any) -> None:
    """The client buffers a line however long it grows, so bytes are counted beneath it."""
    unbounded = response.aiter_bytes

    async def bounded(*arguments: Any) -> AsyncIterator[bytes]:
        total = 0
        async for data in unbounded(*arguments):
            total += len(data)
            if total > limits.REPLY_BYTES:
                raise ValueError(f"more than {limits.REPLY_BYTES} bytes")
            yield data

    response.aiter_bytes = bounded
