"""The report of one run."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cosmos_reason_ros.evaluation.folder import RunFolder
from cosmos_reason_ros.evaluation.pages.page import Card, write_page
from cosmos_reason_ros.evaluation.pages.plot import latency_plot
from cosmos_reason_ros.evaluation.summary import Entry


def write_report(
    folder: RunFolder, summary: Mapping[str, Any], scored: Mapping[str, Sequence[Entry]], limit: int, path: Path
) -> None:
    """With at most `limit` frames of each stream."""
    streams = {
        name: {
            "plot": latency_plot([[entry.record for entry in entries]]),
            "cards": _worst_first([Card(folder, e.record, e.truth, e.score) for e in entries], limit),
        }
        for name, entries in scored.items()
    }
    write_page("report.html", {"name": folder.path.resolve().name, "summary": summary, "streams": streams}, path)


def _worst_first(cards: Sequence[Card], limit: int) -> list[tuple[int, Card]]:
    """With each one's place in the run. Where only some equals fit, they are spread over the whole run."""
    stride = math.ceil(len(cards) / max(limit, 1))

    def badness(card: Card) -> tuple[float, bool]:
        return card.score.error if card.score else 0.25 * (card.outcome == "failed"), card.score is not None

    chosen = sorted(enumerate(cards), key=lambda each: (badness(each[1]), -(each[0] % stride)), reverse=True)[:limit]
    return sorted(sorted(chosen, key=lambda each: each[0]), key=lambda each: badness(each[1]), reverse=True)
