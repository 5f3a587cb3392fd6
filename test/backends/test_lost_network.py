"""A server whose machine vanishes without closing its connections. Run as a module, this is that scene."""

import fcntl
import socket
import struct
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from cosmos_reason_ros.backends import connection
from test.backends.harness import request, with_engine
from test.support.server import FakeServer, Say, look

OWN_NETWORK = ["unshare", "--user", "--map-root-user", "--net"]
SIOCSIFFLAGS = 0x8914


def test_request_ends_long_before_its_deadline_and_the_next_one_works():
    if subprocess.run(["env", *OWN_NETWORK, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs a network namespace of its own")
    command = [*OWN_NETWORK, sys.executable, "-m", __name__]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["NOT_READY", "OK"], done.stderr


def set_loopback(up):
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", up))


async def lose_and_regain(engine, server):
    server.answer = lambda _: Say(["So", threading.Event()])
    print((await engine.infer(request(), lambda *_: set_loopback(False))).status.name)
    set_loopback(True)
    server.answer = look
    print((await engine.infer(request())).status.name)


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "not a network of its own"
    connection._LOST_SEC = 2
    set_loopback(True)
    with closing(FakeServer()) as fake:
        # Spelt so that it is taken for another machine.
        url = fake.url.replace("127.0.0.1", "127.1")
        with_engine(lambda engine: lose_and_regain(engine, fake), base_url=url, timeout_sec=30)
