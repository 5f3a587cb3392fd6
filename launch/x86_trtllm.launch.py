"""For a workstation, with Cosmos3-Edge on TensorRT-LLM."""

from cosmos_reason_ros.ros.launching import launch_description


def generate_launch_description():
    return launch_description("x86_trtllm")
