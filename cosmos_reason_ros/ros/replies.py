"""Mends two ways in which rclpy leaves the caller of a service without a reply."""

import logging
import warnings
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState

log = logging.getLogger(__name__)

_TRIES = 20


def ensure_replies(node: Any) -> None:
    for service in node.services:
        service.send_response = partial(_send, service.send_response)
        if service.srv_type is ChangeState:
            service.callback = partial(_change_state, service.callback)


def _send(send: Any, response: Any, header: Any) -> None:
    """Fast DDS waits 0.1 s to discover a new caller's end. After that rclpy drops the reply, with just a warning."""
    for _ in range(_TRIES):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            send(response, header)
        if not any("failed to send response" in str(warning.message) for warning in caught):
            return
    log.warning("A caller could not be reached with its reply. Check the network between the two.")


def _change_state(change: Any, request: Any, response: Any) -> Any:
    """Before Kilted, a transition that the present state lacks raises in the executor and so ends the node."""
    try:
        return change(request, response)
    except RuntimeError:
        log.warning("Refused a lifecycle transition that the present state lacks. See `ros2 lifecycle list`.")
        return response
