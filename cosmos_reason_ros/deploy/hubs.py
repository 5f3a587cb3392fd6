"""Asks, before a long download, whether it can succeed and how large it is."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from cosmos_reason_ros.core.errors import BadRequestError, ReasonError
from cosmos_reason_ros.core.imports import require
from cosmos_reason_ros.deploy.checkpoints import GGUF_TYPE, Checkpoint

_LOG_IN = "run `hf auth login` or set $HF_TOKEN"


def has_hub_token() -> bool:
    return bool(require("huggingface_hub").get_token())


def check_ngc_key() -> None:
    folder = Path(os.environ.get("NGC_CLI_HOME") or "~").expanduser() / ".ngc"
    if not os.environ.get("NGC_CLI_API_KEY") and not (folder / "config").exists():
        raise ReasonError(
            "NGC needs an API key with access to the nim organisation. Run `ngc config set`, or set $NGC_CLI_API_KEY. "
            "To do without NGC, give --checkpoint nvidia/Cosmos-Reason2-2B:fp8."
        )


def hub_files(checkpoint: Checkpoint, patterns: Sequence[str]) -> dict[str, int]:
    """The files that a download must bring, with their sizes, or 0 where a mirror gives none."""
    hub = require("huggingface_hub")
    name, revision = checkpoint.source, checkpoint.revision or None
    try:
        listed = hub.HfApi().model_info(name, revision=revision, files_metadata=True, timeout=30).siblings
        files = {file.rfilename: file.size or 0 for file in listed if not re.search(r"(^|/)\.", file.rfilename)}
        if patterns:
            files = _chosen(name, files, patterns)
        # Anyone may list a gated model; only asking for its weights shows whether we may have them.
        weights = max(files, key=lambda file: files[file])
        hub.get_hf_file_metadata(hub.hf_hub_url(name, weights, revision=revision), timeout=30)
    except ReasonError:
        raise
    # Its releases raise the errors of different HTTP libraries.
    except Exception as error:
        raise _explained(checkpoint, error) from error
    return files


def _chosen(name: str, files: dict[str, int], patterns: Sequence[str]) -> dict[str, int]:
    model, projector = patterns
    models = [file for file in files if file.endswith(".gguf") and not fnmatchcase(file, projector)]
    if not any(fnmatchcase(file, model) for file in models):
        kinds = sorted({kind for file in models for kind in re.findall(GGUF_TYPE, file.upper())})
        raise BadRequestError(f"{name} has no such quantization. It has: {', '.join(kinds) or 'none'}.")
    if not any(fnmatchcase(file, projector) for file in files):
        raise BadRequestError(f"{name} has no mmproj file, so the model could not see. Choose another checkpoint.")
    return {file: size for file, size in files.items() if any(fnmatchcase(file, pattern) for pattern in patterns)}


def _explained(checkpoint: Checkpoint, error: Exception) -> ReasonError:
    name, kind = checkpoint.source, type(error).__name__
    status = getattr(getattr(error, "response", None), "status_code", None)
    if kind == "RevisionNotFoundError":
        return BadRequestError(f"{name} has no revision {checkpoint.revision}. Check what follows the @.")
    if kind == "RepositoryNotFoundError" or status == 404:
        return BadRequestError(f"Hugging Face has no model {name}. Check the name; if it is private, {_LOG_IN}.")
    if status in (401, 403):
        token = "your token does not open it" if has_hub_token() else "there is no token"
        return ReasonError(
            f"{name} is gated or refused, and {token}. Accept its licence at https://huggingface.co/{name}, "
            f"then {_LOG_IN}."
        )
    return ReasonError(
        f"Cannot reach Hugging Face for {name} ({status or kind}). Check the network, "
        "or run `prepare --stage host` on a machine that has one."
    )
