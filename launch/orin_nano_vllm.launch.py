"""For Jetson Orin Nano, with Cosmos-Reason2-2B in FP8 on vLLM, in 768 tokens and one image."""

from cosmos_reason_ros.ros.launching import launch_description


def generate_launch_description():
    return launch_description("orin_nano_vllm")
