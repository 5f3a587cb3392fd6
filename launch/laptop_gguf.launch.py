"""For a computer with no GPU, with Cosmos-Reason2-2B in Q4_K_M on llama.cpp."""

from cosmos_reason_ros.ros.launching import launch_description


def generate_launch_description():
    return launch_description("laptop_gguf")
