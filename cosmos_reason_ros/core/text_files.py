"""Reads text and YAML as people save and type it."""

import codecs
import re
import shlex
from pathlib import Path
from typing import Any

import yaml

from cosmos_reason_ros.core import limits
from cosmos_reason_ros.core.errors import BadRequestError


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as ROS does."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def read_text(path: str | Path) -> str:
    """UTF-8 or UTF-16 with or without a mark, or Windows' own encoding; any line ending."""
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise BadRequestError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
        try:
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError:
            continue
    raise BadRequestError(f"{path} is not text. Save it as UTF-8.")


def parse_yaml(text: str, source: str) -> Any:
    """One YAML document; `source` names it in errors."""
    try:
        # Text pasted from a page has no-break spaces, which nobody can see and YAML takes for letters.
        documents = [item for item in yaml.load_all(text.replace("\xa0", " "), _Loader) if item is not None]
    except Exception as error:  # A value that belies its tag, such as `!!bool x`, fails in many ways.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or type(error).__name__
        raise BadRequestError(f"{source} is not valid YAML{place}: {problem}. Check indents and quotes.") from error
    if len(documents) > 1:
        raise BadRequestError(f"{source} holds {len(documents)} YAML documents. Remove the --- lines between them.")
    return documents[0] if documents else None


def parse_value(text: str, source: str) -> Any:
    """A scalar or a short list from an untrusted caller, who could otherwise multiply it with aliases."""
    if len(text) > limits.OPTION_CHARS or "*" in text:
        raise BadRequestError(f"{source} must be a plain value of at most {limits.OPTION_CHARS} characters.")
    return parse_yaml(text, source)


def split_flags(text: str, source: str) -> list[str]:
    """Flags as a shell would split them, with nothing expanded."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadRequestError(f"{source} cannot be split into flags: {error}. Check its quotes.") from error


def natural(name: str) -> str:
    """A key that sorts 10.png after 9.png."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name.lower())
