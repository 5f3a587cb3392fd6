"""Late imports that say how to install what is missing."""

import importlib
import shlex
import sys
from typing import Any

from cosmos_reason_ros.core.errors import ReasonError

_PACKAGES = {"cv2": "opencv-python-headless", "PIL": "pillow", "yaml": "pyyaml", "skimage": "scikit-image"}
_FROM_ROS = ("rclpy", "launch", "launch_ros", "cosmos_reason_ros")


def install_hint(error: ImportError) -> str:
    """The message for a failed import, with the command that mends it."""
    module = (error.name or "").partition(".")[0]
    if not module or not isinstance(error, ModuleNotFoundError):
        return f"An import failed: {error}"
    if module in _FROM_ROS or module.endswith("_msgs"):
        return f"{error}. Run `rosdep install --from-paths src -yi` and `colcon build`, then source install/setup.bash."
    return f"{error}. Install it: {shlex.quote(sys.executable)} -m pip install {_PACKAGES.get(module, module)}"


def require(module: str) -> Any:
    """Import an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ReasonError(install_hint(error)) from error
