"""The line to one server, through the `openai` client. Whatever goes wrong on it becomes a `ReasonError`."""

import json
import os
import re
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from cosmos_reason_ros.core import limits
from cosmos_reason_ros.core.errors import BackendError, BadRequestError, NotReadyError, ReasonError
from cosmos_reason_ros.core.imports import require
from cosmos_reason_ros.core.network import is_loopback

_PROBE_SEC = 3.0
_LOST_SEC = 10
"""Another machine that acknowledges nothing for this long is gone."""
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class RefusedError(ReasonError):
    """The server answered with an error of its own."""

    def __init__(self, url: str, code: int, detail: str) -> None:
        super().__init__(f"The server at {url} answered {code}: {detail}")
        self.code, self.detail = code, detail

    @property
    def no_such_page(self) -> bool:
        return self.code in (404, 405, 501)


class Connection:
    def __init__(self, base_url: str, api_key_env: str) -> None:
        self.root, self.url = _addresses(base_url)
        self._key = os.environ.get(api_key_env, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise BadRequestError(f"${api_key_env} holds characters that no API key has. Set it again.")
        self._openai: Any = None
        self._httpx: Any = None
        self._client: Any = None

    @property
    def is_open(self) -> bool:
        return self._client is not None

    def open(self) -> None:
        """Blocks for as long as the import takes."""
        self._openai = openai = require("openai")
        # httpx or httpx2, by the client's version.
        base = next(kind for kind in openai.DefaultAsyncHttpxClient.__mro__ if kind.__name__ == "AsyncClient")
        self._httpx = require(base.__module__.partition(".")[0])
        # A proxy named in the environment cannot reach this machine's own server.
        local = is_loopback(urlsplit(self.url).hostname or "")
        transport = openai.DefaultAsyncHttpxClient(
            trust_env=not local,
            # Loading the certificates is slow, and of no use without TLS. An empty store trusts nobody.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if local and self.url.startswith("http:") else True,
            follow_redirects=False,
            event_hooks={"request": [] if local else [_keep_alive], "response": [_bound]},
        )
        # The engine owns deadlines, and a retry would answer about an old frame.
        self._client = openai.AsyncOpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(None, connect=_PROBE_SEC),
            http_client=transport,
        )

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    async def read(self, url: str, body: object = None) -> str:
        """A quick GET, or a POST if there is a body."""
        options = {"timeout": _PROBE_SEC}
        if body is None:
            return str(await self._client.get(url, cast_to=str, options=options))
        return str(await self._client.post(url, body=body, cast_to=str, options=options))

    async def page(self, path: str, body: object = None) -> dict[str, Any]:
        """A JSON page below the root; empty if this server has none such."""
        try:
            with self.translated():
                return dict(json.loads(await self.read(self.root + path, body)))
        except RefusedError as error:
            if error.no_such_page:
                return {}
            raise

    async def events(self, url: str, body: object) -> AsyncGenerator[Any, None]:
        """Server-sent events, lines of JSON, or one whole reply. Closing the generator hangs up."""
        # `chat.completions.create` would walk the whole body and build a model of each event, for nothing.
        stream = await self._client.post(
            url, body=body, cast_to=object, stream=True, stream_cls=self._openai.AsyncStream[object]
        )
        async with stream:
            kind = stream.response.headers.get("content-type", "")
            if "event-stream" in kind:
                async for data in stream:
                    yield data
            elif "ndjson" in kind:
                async for line in _lines(stream.response):
                    yield self._unless_error(json.loads(line))
            else:
                yield self._unless_error(json.loads(await stream.response.aread()))

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Errors are not chained, because a server may quote the API key in its own."""
        try:
            yield
        except self._openai.APIStatusError as error:
            raise self._refused(error.body, error.status_code) from None
        except (self._openai.APIConnectionError, self._httpx.RequestError):
            raise NotReadyError(
                f"No answer from the server at {self.url}. Start it (`cosmos-reason serve`), or set base_url."
            ) from None
        except self._openai.APIError as error:
            raise self._refused(error.body) from None
        except _MALFORMED as error:
            raise BackendError(
                f"The server at {self.url} sent an unusable reply: {self.quote(error)} Check base_url and backend."
            ) from None

    def quote(self, detail: object) -> str:
        """The server's words as one short sentence."""
        text = str(detail or "no reason given")
        text = text.replace(self._key, "<key>") if self._key else text
        return " ".join(text[:400].split()).rstrip(".") + "."

    def _unless_error(self, data: Any) -> Any:
        if data.get("error"):
            raise self._refused(data["error"])
        return data

    def _refused(self, body: object, code: int = 0) -> RefusedError:
        """An error in the middle of a reply has its code in its body, if anywhere."""
        fields = body if isinstance(body, dict) else {}
        code = code or (fields["code"] if isinstance(fields.get("code"), int) else 500)
        return RefusedError(self.url, code, self.quote(fields.get("message") or fields.get("detail") or body))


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


async def _lines(response: Any) -> AsyncIterator[bytes]:
    """httpx's own `aiter_lines` also splits at Unicode line ends, which JSON may hold."""
    held = bytearray()
    async for data in response.aiter_bytes():
        held += data
        if b"\n" in data:
            *whole, held = held.split(b"\n")
            for line in filter(bytearray.strip, whole):
                yield bytes(line)
    if held.strip():
        yield bytes(held)


async def _keep_alive(request: Any) -> None:
    """A machine that loses power or its network closes no connection, so a request would wait out its deadline."""

    async def on_event(name: str, details: dict[str, Any]) -> None:
        if name.endswith("connect_tcp.complete") and hasattr(socket, "TCP_USER_TIMEOUT"):
            line = details["return_value"].get_extra_info("socket")
            line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _LOST_SEC)

    request.extensions["trace"] = on_event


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
