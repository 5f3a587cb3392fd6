"""One measured figure, with what it is compared to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """The bounds apply to `ours / baseline`, or to `ours` where there is no baseline or `absolute` is set."""

    name: str
    ours: float
    unit: str = ""
    baseline: float | None = None
    at_most: float = math.inf
    at_least: float = -math.inf
    absolute: bool = False

    @property
    def judged(self) -> float:
        return self.ours if self.baseline is None or self.absolute else self.ours / self.baseline

    @property
    def met(self) -> bool:
        return self.at_least <= self.judged <= self.at_most

    def __str__(self) -> str:
        text = f"{self.name}: {self.ours:.4g} {self.unit}".rstrip()
        if self.baseline is not None:
            text += f" against {self.baseline:.4g}" + ("" if self.absolute else f" ({self.judged:.2f} times)")
        bounds = {"at most": self.at_most, "at least": self.at_least}
        goals = [f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound)]
        return f"{text}  [{' and '.join(goals)}: {'met' if self.met else 'MISSED'}]" if goals else text


def show(figures: Iterable[Figure]) -> int:
    """Print the figures; the exit status is 1 if any missed its target."""
    figures = list(figures)
    for figure in figures:
        print(figure, flush=True)
    return int(not all(figure.met for figure in figures))
