"""For any machine, with a server that runs elsewhere; set base_url, and backend unless it is vLLM."""

from cosmos_reason_ros.ros.launching import launch_description


def generate_launch_description():
    return launch_description("remote")
