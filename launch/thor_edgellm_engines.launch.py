"""For Jetson Thor, with TensorRT engines for edgellm_batch and the older Edge-LLM server."""

from cosmos_reason_ros.ros.launching import launch_description


def generate_launch_description():
    return launch_description("thor_edgellm_engines")
