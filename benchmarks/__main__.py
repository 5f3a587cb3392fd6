"""Runs the benchmarks in turn, and prints each figure beside its baseline."""

import argparse
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

from benchmarks.figure import show

FOLDER = Path(__file__).parent
NAMES = [
    m.name for m in pkgutil.iter_modules([str(FOLDER)]) if "\ndef measure(" in (FOLDER / f"{m.name}.py").read_text()
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Some of {', '.join(NAMES)}. Default: all.")
    parser.add_argument("--base-url", help="Measure the frame path alone, against this server of your own.")
    parser.add_argument("--backend", default="vllm", help="That server's kind.")
    arguments = parser.parse_args()
    if wrong := set(arguments.names) - set(NAMES):
        parser.error(f"There is no benchmark {min(wrong)}. Choose from {', '.join(NAMES)}.")
    if arguments.base_url:
        model = {"base_url": arguments.base_url, "backend": arguments.backend}
        return show(importlib.import_module("benchmarks.frame_path").measure(model))
    missed = 0
    for name in arguments.names or NAMES:
        print(f"\n{name}", flush=True)
        # A process each, so that one's threads and memory do not weigh on the next.
        missed |= subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode != 0
    return missed


sys.exit(main())
