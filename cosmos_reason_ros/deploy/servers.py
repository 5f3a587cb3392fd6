"""Starts, watches and stops model servers. Each has a record and a log, named after its port.

A server's processes inherit a lock on its log, so it runs exactly as long as that lock is held. A process id from
before a reboot is therefore never signalled, and a Jetson's clock, which jumps, is never consulted.
"""

import contextlib
import ctypes
import dataclasses
import errno
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from cosmos_reason_ros.core.errors import BadRequestError, ReasonError
from cosmos_reason_ros.core.imports import require
from cosmos_reason_ros.deploy.deployment import Server
from cosmos_reason_ros.deploy.executables import docker, locate
from cosmos_reason_ros.deploy.store import home, make_folder

Report = Callable[[str], object]

# `ros2 launch` gives its children 5 s to stop.
_GRACE_SEC = 3.0
_PROGRESS_SEC = 10.0
_LOG_BYTES = 50_000_000
_PR_SET_PDEATHSIG = 1
_FIXES = {
    "out of memory|less than desired GPU memory|No available memory|failed to allocate|NvMapMemAlloc": (
        "Memory is short. Close other programs, run `sudo sysctl -w vm.drop_caches=3`, or take a smaller checkpoint."
    ),
    "unrecognized arguments|invalid argument|No such option": "This release lacks a flag. Check server_args.",
    "address already in use|couldn't bind": "Its port is taken. Choose another with --port.",
    "No space left on device": "The disk is full. Make room on it.",
}


@dataclass(frozen=True)
class Started:
    server: Server
    pid: int

    def file(self, kind: str) -> Path:
        return _file(self.server.port, kind)

    @property
    def alive(self) -> bool:
        try:
            with self.file("log").open("rb") as log:
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return self._current
        except FileNotFoundError:
            pass
        return False

    @property
    def ready(self) -> bool:
        # The older Edge-LLM server may lack the route, but listens only once it has loaded.
        return self.alive and health(self.server) in (200, 404)

    @property
    def _current(self) -> bool:
        """Not stopped, nor replaced by a restart."""
        return _read(self.file("json")) == self

    def wait_until_ready(self, timeout_sec: float, report: Report) -> None:
        start = reported = time.monotonic()
        while not self.ready:
            now = time.monotonic()
            if not self.alive:
                raise self.failure("ended before it was ready")
            if now - start > timeout_sec:
                raise self.failure(f"was not ready in {timeout_sec:g} s", "If it was still loading, raise --timeout.")
            if now - reported >= _PROGRESS_SEC:
                report(f"Loading, {now - start:.0f} s: {log_tail(self.file('log'), 1)[:160]}")
                reported = now
            time.sleep(0.1)

    @property
    def refused_drafting(self) -> bool:
        """Of one that has ended: its release is too old for those flags."""
        refused = re.findall(r"(?:invalid|while handling) argument\W+?(--[\w-]+)", log_tail(self.file("log"), 200))
        return not self.alive and any(flag in self.server.drafting for flag in refused)

    def watch(self) -> None:
        """Return when someone stops the server; raise if it dies."""
        while self.alive:
            with contextlib.suppress(FileNotFoundError):
                # A server logs each request, and a robot runs for weeks.
                if self.file("log").stat().st_size > _LOG_BYTES:
                    os.truncate(self.file("log"), 0)
            time.sleep(0.2)
        if self._current and not self.file("stopping").exists():
            raise self.failure("died")

    def stop(self) -> None:
        if not self._current:
            return
        self.file("stopping").touch()
        self._signal(signal.SIGTERM)
        # Docker's client hands that signal on, but its container would outlive a kill.
        if self.file("cid").exists() and (container := self.file("cid").read_text().strip()):
            removed = docker("rm", "--force", container)
            if removed.returncode and not re.search("No such container|already in progress", removed.stderr):
                raise ReasonError(f"Docker did not stop the container {container[:12]}: {removed.stderr.strip()}")
        self._signal(signal.SIGKILL)
        if self.alive:
            raise ReasonError(f"The server, process {self.pid}, does not end. Wait, and run `serve stop` again.")
        for kind in ("json", "cid"):
            self.file(kind).unlink(missing_ok=True)

    def failure(self, what: str, otherwise: str = "") -> ReasonError:
        log = self.file("log")
        recent = log_tail(log, 200)
        fix = next((fix for words, fix in _FIXES.items() if re.search(words, recent, re.IGNORECASE)), otherwise)
        return ReasonError(f"The server {what}. The end of {log}:\n{log_tail(log, 20)}\n{fix}".rstrip())

    def _signal(self, number: signal.Signals) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)
        deadline = time.monotonic() + _GRACE_SEC
        while self.alive and time.monotonic() < deadline:
            time.sleep(0.02)


def started() -> list[Started]:
    """The servers that we started and have not stopped, dead ones too."""
    return [record for path in sorted((home() / "servers").glob("*.json")) if (record := _read(path))]


def started_on(port: int) -> Started | None:
    return _read(_file(port, "json"))


def logs() -> dict[int, Path]:
    """By port. A log outlasts its server."""
    return {int(path.stem): path for path in (home() / "servers").glob("*.log") if path.stem.isdigit()}


def start(server: Server, *, attached: bool = False, drafting: bool = True) -> Started:
    """An attached server is told to end if this process is killed."""
    if (earlier := started_on(server.port)) and not earlier.alive:
        earlier.stop()
    check_port(server)
    program, *arguments = server.command if drafting else server.plain_command
    command = [locate(program), *arguments]
    environment = environment_of(server)
    make_folder(home() / "servers")
    if server.in_docker:
        # Docker would make a missing folder itself, owned by root.
        make_folder(home() / "caches")
        command[2:2] = ["--cidfile", str(_file(server.port, "cid"))]
    with _file(server.port, "log").open("ab") as log:
        try:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise ReasonError(f"A server is starting on port {server.port}. See `serve status`.") from error
        log.truncate(0)
        for kind in ("cid", "stopping"):
            _file(server.port, kind).unlink(missing_ok=True)
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_end_with_parent if attached and sys.platform == "linux" else None,  # noqa: PLW1509
            )
        except OSError as error:
            raise ReasonError(f"Cannot run {command[0]}: {error.strerror}. Install it again.") from error
        record = Started(server, process.pid)
        record.file("json").write_text(json.dumps(dataclasses.asdict(record), indent=1))
    return record


def environment_of(server: Server) -> dict[str, str]:
    environment = os.environ | server.environment
    for theirs, ours in server.secrets.items():
        environment[theirs] = os.environ.get(ours, "").strip()
        if not environment[theirs]:
            raise BadRequestError(f"This server is to ask for an API key, but ${ours} is empty. Set it.")
    return environment


def health(server: Server) -> int | None:
    """The HTTP status of whatever listens at the server's address."""
    with contextlib.closing(HTTPConnection(server.root.removeprefix("http://"), timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status
        except (OSError, HTTPException):
            return None


def check_port(server: Server) -> None:
    family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((server.host, server.port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise BadRequestError(
                    f"Cannot listen on {server.host}:{server.port}: {error.strerror}. Check the host and the port."
                ) from error
            raise ReasonError(
                f"Port {server.port} is in use by {_listener(server.port)}. "
                "Stop that, or choose another port with --port and in base_url."
            ) from error


def log_tail(log: Path, lines: int) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 1000 * (lines + 20)))
        text = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", file.read().decode(errors="replace"))
    return "\n".join([line for line in text.splitlines() if line.strip()][::-1][:lines][::-1])


def _file(port: int, kind: str) -> Path:
    return home() / "servers" / f"{port}.{kind}"


def _read(path: Path) -> Started | None:
    try:
        record = json.loads(path.read_bytes())
        return Started(Server(**record["server"]), record["pid"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def _listener(port: int) -> str:
    psutil = require("psutil")
    with contextlib.suppress(psutil.Error):
        for connection in psutil.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port and connection.pid:
                return f"{psutil.Process(connection.pid).name()} (process {connection.pid})"
    return "another program"
