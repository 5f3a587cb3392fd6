"""What `doctor` finds out about this machine."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cosmos_reason_ros.core.errors import ReasonError
from cosmos_reason_ros.core.imports import install_hint, require
from cosmos_reason_ros.deploy.deployment import Deployment
from cosmos_reason_ros.deploy.executables import check_docker, locate
from cosmos_reason_ros.deploy.hubs import check_ngc_key, has_hub_token
from cosmos_reason_ros.deploy.preparation import pending
from cosmos_reason_ros.deploy.targets import Target, load_target, target_names

_GB = 1e9
_JETPACKS = {32: 4, 34: 5, 35: 5, 36: 6}
"""By the release of Jetson Linux; later ones are JetPack 7."""
_SPARE_GB = 0.5
_GATED = "nvidia/cosmos-reason2"


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warn", "FAIL", "skip"]
    text: str
    """For a warning or a failure, the cause and then the fix."""


def attempt(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except ReasonError as error:
        return Finding("FAIL", str(error))
    except ImportError as error:
        return Finding("FAIL", install_hint(error))


def check_board(target: Target | None, root: Path = Path("/")) -> Finding:
    model = _read(root / "sys/firmware/devicetree/base/model")
    jetson = bool(re.search("Jetson|Orin|Thor", model))
    if target and target.board and target.board not in model:
        # The Orin NX takes the Nano's software, and has no target of its own.
        level: Literal["warn", "FAIL"] = "warn" if "Orin" in target.board and "Orin" in model else "FAIL"
        return Finding(level, f"{target.name} is for a Jetson {target.board}. This is {_suited(model, jetson)}")
    if target is None and jetson:
        return Finding("ok", _suited(model, jetson))
    return Finding("ok", model if jetson else "not a Jetson")


def check_jetpack(root: Path = Path("/")) -> Finding:
    release = re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", _read(root / "etc/nv_tegra_release"))
    if not release:
        return Finding("skip", "no Jetson Linux here")
    jetpack = _JETPACKS.get(int(release[1]), 7)
    text = f"JetPack {jetpack}, Jetson Linux {release[1]}.{release[2]}"
    if jetpack < 6:
        return Finding("FAIL", f"{text}. The servers' containers need JetPack 6 or later. Flash that.")
    return Finding("ok", text)


def check_memory(target: Target | None, *, serving: bool, root: Path = Path("/")) -> Finding:
    """A server that answers has its memory already."""
    sizes = {name: int(kib) * 1024 / _GB for name, kib in re.findall(r"(\w+): +(\d+)", _read(root / "proc/meminfo"))}
    if not sizes:
        return Finding("skip", "not known on this system")
    total, available = sizes["MemTotal"], sizes["MemAvailable"]
    text = f"{available:.1f} of {total:.1f} GB available"
    needed = 0.0
    if target and not serving:
        share = re.search(r"--gpu-memory-utilization ([\d.]+)", target.flags) if target.board else None
        needed = float(share[1]) * total if share else target.memory_gb
    fix = "Close other programs or the desktop (sudo init 3), or take a smaller checkpoint."
    if available < needed:
        return Finding("FAIL", f"{text}, and the server takes about {needed:.1f}. {fix}")
    if available < needed + _SPARE_GB:
        return Finding("warn", f"{text}, which leaves the robot very little. {fix}")
    if target and target.board and sizes["MemFree"] < needed:
        fix = "Before the server starts, run: sudo sysctl -w vm.drop_caches=3"
        return Finding("warn", f"{text}, but much of it holds cached files, which CUDA counts as taken. {fix}")
    return Finding("ok", text)


def check_docker_for(deployment: Deployment) -> Finding:
    if not deployment.image:
        return Finding("skip", f"the server runs as a process: {locate(deployment.executable)}")
    check_docker()
    return Finding("ok", "running, with the nvidia runtime")


def check_token(deployment: Deployment) -> Finding:
    checkpoint = deployment.checkpoint
    if not any(step.fetches for step in pending(deployment.chain.steps)):
        return Finding("skip", "nothing is left to download")
    if checkpoint.origin == "ngc":
        check_ngc_key()
        return Finding("ok", "NGC is set up")
    return check_hub_token(checkpoint.source)


def check_hub_token(model: str) -> Finding:
    if has_hub_token():
        return Finding("ok", "there is a Hugging Face token")
    if model.lower().startswith(_GATED) and not _is_cached(model):
        fix = f"Accept its licence at https://huggingface.co/{model}, then run `hf auth login` or set $HF_TOKEN."
        return Finding("FAIL", f"{model} is gated, and there is no Hugging Face token. {fix}")
    return Finding("ok", "no Hugging Face token, which only a gated model needs")


def check_prepared(deployment: Deployment) -> Finding:
    deployment.check_model()
    if deployment.image and attempt(lambda: check_docker_for(deployment)).level == "ok":
        deployment.check_program()
    return Finding("ok", str(deployment.chain.result))


def _is_cached(model: str) -> bool:
    return isinstance(require("huggingface_hub").try_to_load_from_cache(model, "config.json"), str)


def _suited(model: str, jetson: bool) -> str:
    targets = [load_target(name) for name in target_names()]
    kind = model.replace("Orin NX", "Orin Nano")
    names = [each.name for each in targets if ((each.board and each.board in kind) if jetson else not each.board)]
    return f"{model if jetson else 'not a Jetson'}. Targets for it: {', '.join(names) or 'remote'}."


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""
