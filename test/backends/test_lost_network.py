"""A server whose machine vanishes without closing its connections."""

import sys
import threading

import pytest

from cosmos_reason_ros.backends import connection
from cosmos_reason_ros.core.errors import Status
from test.backends.harness import request, with_engine
from test.support.server import Say, look


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's socket filters")
def test_request_ends_long_before_its_deadline_and_the_next_one_works(server, monkeypatch):
    monkeypatch.setattr(connection, "_LOST_SEC", 2)
    monkeypatch.setattr(connection, "is_loopback", lambda _: False)
    monkeypatch.setenv("no_proxy", "*")

    async def lose_and_regain(engine):
        server.answer = lambda _: Say(["So", threading.Event()])
        lost = await engine.infer(request(), lambda *_: server.vanish())
        server.answer = look
        return lost.status, (await engine.infer(request())).status

    assert with_engine(lose_and_regain, base_url=server.url, timeout_sec=30) == (Status.NOT_READY, Status.OK)
