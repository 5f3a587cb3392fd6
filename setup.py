"""Packs the targets and message definitions beside the code; all else is in pyproject.toml."""

from setuptools import find_namespace_packages, setup

SHARED = {f"cosmos_reason_ros.share.{folder}": folder for folder in ("config", "msg")}

setup(
    packages=[*find_namespace_packages(include=["cosmos_reason_ros*"], exclude=["*__pycache__"]), *SHARED],
    package_dir=SHARED,
    package_data={"": ["*.yaml", "*.msg", "*.html", "*.css", "*.js", "py.typed"]},
)
