"""For Jetson Thor, with Cosmos-Reason2-2B in FP8 on vLLM."""

from cosmos_reason_ros.ros.launching import launch_description


def generate_launch_description():
    return launch_description("thor_fp8")
