"""The settings as ROS parameters."""

import array
import logging
from collections.abc import Callable, Mapping
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult

from cosmos_reason_ros.backends.registry import check_live
from cosmos_reason_ros.core.errors import BadRequestError, ReasonError
from cosmos_reason_ros.core.parameters import Declaration, declarations, unknown
from cosmos_reason_ros.core.settings import CameraSettings, Settings, StreamSettings
from cosmos_reason_ros.streams.stream import resolve_streams

log = logging.getLogger(__name__)

_GROUPS = {"": Settings, "camera": CameraSettings, "stream": StreamSettings}


class Parameters:
    def __init__(self, node: Any) -> None:
        """Reads and declares them. Raises `BadRequestError`, with nothing declared, if one is wrong."""
        self._node = node
        self.changed: Callable[[str, StreamSettings], None] = lambda *_: None
        # Which parameters exist depends on the values of others, so the overrides are read before any is declared.
        given = {name: _plain(parameter.value) for name, parameter in node._parameter_overrides.items()}
        self.settings = Settings.from_parameters(given, log.warning)
        check_live(self.settings.backend)
        self.streams = self._checked(self.settings)
        for name, value in self.settings.to_parameters().items():
            node.declare_parameter(name, value, _descriptor(name), ignore_override=True)
        node.add_on_set_parameters_callback(self._set)

    def _checked(self, settings: Settings) -> dict[str, StreamSettings]:
        for name, topic in settings.to_parameters().items():
            if name.endswith("_topic") and (topic or name.endswith(("image_topic", "goal_topic"))):
                try:
                    self._node.resolve_topic_name(topic)
                except Exception as error:  # Each distribution has its own class for this.
                    raise BadRequestError(f"{name} must be a valid topic name, not {topic!r}.") from error
        return resolve_streams(settings)

    def _set(self, parameters: list[Any]) -> Any:
        try:
            self._apply({parameter.name: _plain(parameter.value) for parameter in parameters})
        except ReasonError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply(self, values: Mapping[str, object]) -> None:
        current = self.settings.to_parameters()
        for name in values.keys() - current.keys():
            if not self._node.has_parameter(name) and not name.startswith("qos_overrides."):
                raise unknown("parameter", name, current)
        if changes := {name: value for name, value in values.items() if name.startswith("stream.")}:
            settings = Settings.from_parameters(current | changes)
            self.settings, self.streams = settings, self._checked(settings)
            for stream in {name.split(".")[1] for name in changes}:
                self.changed(stream, self.streams[stream])


def _plain(value: object) -> object:
    return list(value) if isinstance(value, array.array) else value


def _descriptor(name: str) -> Any:
    group, key = name.partition(".")[0] if "." in name else "", name.rpartition(".")[2]
    declared: Declaration = declarations(_GROUPS[group])[key]
    descriptor = ParameterDescriptor(
        description=declared.description,
        additional_constraints=declared.allowed,
        read_only=group != "stream" or key == "task",
        dynamic_typing=True,  # So that 2 is taken for 2.0, and a value can be unset.
    )
    if declared.bounds:
        low, high = map(declared.kind, declared.bounds)
        if declared.kind is int:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
