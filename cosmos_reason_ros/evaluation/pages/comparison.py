"""The page that sets runs side by side."""

from pathlib import Path

from cosmos_reason_ros.evaluation.comparison import Comparison, Row, disputed
from cosmos_reason_ros.evaluation.pages.page import Card, write_page
from cosmos_reason_ros.evaluation.pages.plot import latency_plot


def write_comparison(comparison: Comparison, limit: int, path: Path) -> None:
    """With at most `limit` frames of each stream."""

    def cards(row: Row) -> list[Card]:
        scores = row.scores or [None] * len(row.records)
        return [
            Card(run.folder, r, row.truth, s) for run, r, s in zip(comparison.runs, row.records, scores, strict=True)
        ]

    streams = {}
    for name, rows in comparison.rows.items():
        places = {id(row): at for at, row in enumerate(rows)}
        streams[name] = {
            "plot": latency_plot(list(zip(*(row.records for row in rows), strict=True))),
            "rows": [(places[id(row)], _outcome(row), cards(row)) for row in disputed(rows)[:limit]],
        }
    write_page("comparison.html", {"summary": comparison.summary, "streams": streams}, path)


def _outcome(row: Row) -> str:
    """Of the other runs, against the first. Any that is worse decides."""
    if not row.scores:
        return "unlabelled"
    first, *others = (score.error for score in row.scores)
    return "worse" if max(others) > first else "better" if min(others) < first else "equal"
