"""The reasoner node: wires the runtime to ROS and follows the lifecycle."""

import itertools
from typing import Any

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from cosmos_reason_ros.core.errors import ReasonError
from cosmos_reason_ros.core.settings import Settings, StreamSettings
from cosmos_reason_ros.engine.engine import Engine
from cosmos_reason_ros.ros.depth_inputs import DepthInputs
from cosmos_reason_ros.ros.inputs import Inputs
from cosmos_reason_ros.ros.logs import forward_logs
from cosmos_reason_ros.ros.outputs import Outputs
from cosmos_reason_ros.ros.parameters import Parameters
from cosmos_reason_ros.ros.replies import ensure_replies
from cosmos_reason_ros.ros.requests import Requests
from cosmos_reason_ros.ros.worker import Worker
from cosmos_reason_ros.streams.health import Journal, survey
from cosmos_reason_ros.streams.refiners import Refiners
from cosmos_reason_ros.streams.runtime import Runtime

_TICKS_PER_SECOND = 5


class Reasoner(LifecycleNode):
    def __init__(self) -> None:
        # Undeclared parameters are let through to `Parameters`, whose refusal names them; rclpy's does not.
        super().__init__("reasoner", namespace="/cosmos", allow_undeclared_parameters=True)
        forward_logs(self.get_logger())
        self._worker, self._journal, self._ticks = Worker(), Journal(), itertools.count()
        self._running = False
        self._refusal = ""
        try:
            parameters = Parameters(self)
            parameters.changed = self._change
            settings, streams = parameters.settings, parameters.streams
        except ReasonError as error:
            self._refusal = f"{error} Then start the node again."
            settings, streams = Settings(cameras=(), streams=()), dict[str, StreamSettings]()
        self._outputs = Outputs(self, settings, streams)
        self._runtime = Runtime(settings, streams, self._outputs, lambda: self.get_clock().now().nanoseconds)
        self._runtime.halted = self._refusal or self._runtime.halted
        self._inputs = Inputs(self, self._worker, self._runtime)
        self._refiners = Refiners(self._runtime, lambda name: self._outputs.extras[name].publish_tracks)
        self._depths = [DepthInputs(self, self._worker, depth) for depth in self._refiners.depths.values()]
        self.requests = Requests(self, self._worker, self._runtime)
        ensure_replies(self)

    def start(self) -> None:
        if self._runtime.settings.autostart and self.trigger_configure() == TransitionCallbackReturn.SUCCESS:
            self.trigger_activate()
        self._refresh()
        self._worker.repeat(self._tick, 1 / _TICKS_PER_SECOND)

    def destroy_node(self) -> None:
        """rclpy destroys neither the action server nor the state machine, so our shared memory would outlive us."""
        self._worker.stop()
        self.requests.action.destroy()
        super().destroy_node()
        self._state_machine.destroy_when_not_in_use()

    def on_configure(self, _state: Any) -> Any:
        try:
            if not self._refusal:
                self._worker.post(self._runtime.open, Engine(self._runtime.settings))
                return TransitionCallbackReturn.SUCCESS
        except ReasonError as error:
            self._runtime.halted = self._refusal = f"{error} Then start the node again."
        return TransitionCallbackReturn.FAILURE

    def on_activate(self, _state: Any) -> Any:
        self._running = True
        self._worker.post(self._runtime.activate)
        self._worker.post(self._rewire)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _state: Any) -> Any:
        if self._running:
            self._worker.post(self._runtime.deactivate)
            self._worker.post(self._refiners.follow, ())
        self._running = False
        self._refresh()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _state: Any) -> Any:
        self._worker.post(self._runtime.close)
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> Any:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def _change(self, name: str, stream: StreamSettings) -> None:
        self._outputs.extras[name].stream = stream
        self._worker.post(self._runtime.update, name, settings=stream)
        self._worker.post(self._rewire)

    def _rewire(self) -> None:
        self.executor.create_task(self._refresh)

    def _refresh(self) -> None:
        """On the executor, which alone makes and destroys subscriptions and publishers."""
        self._inputs.refresh(active=self._running)
        for depth in self._depths:
            depth.refresh(active=self._running)
        for extras in self._outputs.extras.values():
            extras.refresh()

    def _tick(self) -> None:
        """On the worker, since waking the executor is costly. Humble reports no new subscriber, so demand is polled."""
        if self._running and (self._inputs.searching or self._depths):
            self._rewire()
        subscribed = self._outputs.subscribed()
        for name, stream in self._runtime.streams.items():
            stream.subscribed = name in subscribed
        self._refiners.follow([name for name, below in subscribed.items() if "tracks" in below])
        self._runtime.step()
        if next(self._ticks) % _TICKS_PER_SECOND == 0:
            healths = [*survey(self._runtime), *self._refiners.survey()]
            self._outputs.diagnose(healths)
            for health in healths:
                self._journal.note(health, self._runtime.clock())
