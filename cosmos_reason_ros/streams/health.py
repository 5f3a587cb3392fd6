"""The state of the backend, each camera and each stream, for diagnostics and for the log."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from cosmos_reason_ros.core.errors import Status
from cosmos_reason_ros.streams.camera import Camera
from cosmos_reason_ros.streams.live import LiveStream
from cosmos_reason_ros.streams.runtime import Runtime

log = logging.getLogger(__name__)

_QUIET_SEC = 10.0


class Level(IntEnum):
    """As in `DiagnosticStatus`."""

    OK = 0
    WARN = 1
    ERROR = 2


@dataclass(frozen=True)
class Health:
    name: str
    level: Level
    message: str
    values: Mapping[str, object] = field(default_factory=dict)
    news: bool = True
    """Worth a line in the log when it changes."""


def survey(runtime: Runtime) -> Iterator[Health]:
    yield _backend(runtime)
    if not runtime.halted:
        yield from map(_camera, runtime.cameras.values())
        yield from (_stream(stream, runtime.clock()) for stream in runtime.streams.values())


class Journal:
    """Logs each change of health once, and a subject that flaps no more often than every few seconds."""

    def __init__(self) -> None:
        self._said: dict[str, tuple[str, float]] = {}

    def note(self, health: Health, now: float) -> None:
        gist = re.sub(r"\d+", "", health.message)
        said, at = self._said.get(health.name, ("", -math.inf))
        if health.news and gist != said and now - at >= _QUIET_SEC:
            self._said[health.name] = gist, now if health.level else -math.inf
            log.log((logging.INFO, logging.WARNING, logging.ERROR)[health.level], "%s: %s", health.name, health.message)


def _backend(runtime: Runtime) -> Health:
    link = runtime.link
    if runtime.halted or link is None:
        return Health("backend", Level.WARN if link else Level.ERROR, runtime.halted)
    values: dict[str, object] = {
        "backend": runtime.settings.backend,
        "in_flight": len(runtime.scheduler.running),
        "waiting_requests": sum(not place.done() for place in runtime.scheduler.calls),
    }
    if (found := link.engine.capabilities) is None:
        level = Level.ERROR if link.failed else Level.WARN
        return Health("backend", level, link.problem or "Connecting.", values, news=bool(link.problem))
    values |= {"model": found.model, "family": link.engine.family, "context_tokens": found.context or "unknown"}
    return Health("backend", Level.OK, f"Ready: {found.model} on {link.engine.where}.", values)


def _camera(camera: Camera) -> Health:
    name, topic = f"camera {camera.name}", camera.settings.image_topic
    if camera.problem:
        return Health(name, Level.ERROR, camera.problem, {"topic": topic})
    if (frame := camera.latest) is None:
        return Health(name, Level.WARN, f"Waiting for a frame on {topic}.", {"topic": topic}, news=False)
    size = f"{frame.width}x{frame.height}"
    values = {"topic": topic, "size": size, "encoding": frame.encoding, "rate_hz": f"{1 / camera.period:.1f}"}
    return Health(name, Level.OK, f"Receiving {size} {frame.encoding} on {topic}.", values)


def _stream(stream: LiveStream, now: float) -> Health:
    name, last = f"stream {stream.name}", stream.last
    values: dict[str, object] = {"task": stream.settings.task, "skipped": stream.skipped}
    values |= {status.name.lower(): count for status, count in stream.counts.items()}
    if last:
        values |= {"last_status": last.status.name.lower(), "latency_sec": f"{last.latency_sec:.3f}"}
    if not stream.active:
        return Health(
            name, Level.OK, "Off." if stream.settings.run == "never" else "Idle: no subscriber.", values, False
        )
    if stream.waits_for_goal:
        topic = stream.settings.goal_topic
        message = f"Waiting for a goal. Publish a std_msgs/String on {topic}, or set stream.{stream.name}.prompt."
        return Health(name, Level.WARN, message, values)
    if problem := stream.silence(now):
        # The backend's own entry already tells the log.
        return Health(name, Level.ERROR, problem, values, news=not last or last.status is not Status.NOT_READY)
    if last and last.status is Status.TRUNCATED:
        return Health(name, Level.WARN, last.message, values)
    return Health(name, Level.OK, "Running.", values)
