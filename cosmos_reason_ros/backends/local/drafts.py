"""Guesses how an answer goes on, from the stream's earlier answers. A wrong guess costs time and changes nothing."""

from collections.abc import Sequence

STREAMS = 64
HISTORY_TOKENS = 4096
LONGEST_DRAFT = 16
_LONGEST_MATCH = 32

# Tokens are kept as the characters of a string, whose search is far quicker than a loop over lists.
_BREAK = chr(0x10FFFF)
"""Stands before each answer, so that the start of one is matched like any other place."""


def _spelt(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))


class Drafter:
    """One stream's memory, and how far its drafts have lately been followed."""

    def __init__(self) -> None:
        self._history = ""
        self._followed = LONGEST_DRAFT / 4

    def propose(self, written: Sequence[int], skeleton: Sequence[int] = ()) -> list[int]:
        """What came after the longest and latest earlier match of the end of `written`."""
        answer = _BREAK + _spelt(written)
        known = _BREAK + _spelt(skeleton) + self._history + answer
        start = 0
        for length in range(1, min(len(answer), _LONGEST_MATCH) + 1):
            found = known.rfind(answer[-length:], 0, -1)
            if found < 0:
                break
            start = found + length
        if not start:
            return []
        size = min(LONGEST_DRAFT, 1 + round(3 * self._followed))
        return [ord(token) for token in known[start : start + size].partition(_BREAK)[0]]

    def rate(self, accepted: int) -> None:
        self._followed += (accepted - self._followed) / 4

    def remember(self, answer: Sequence[int]) -> None:
        if answer:
            self._history = (self._history + _BREAK + _spelt(answer))[-HISTORY_TOKENS:]


class Drafters:
    """The drafters of the streams that ran last."""

    def __init__(self) -> None:
        self._by_stream: dict[str, Drafter] = {}

    def of(self, stream: str) -> Drafter:
        drafter = self._by_stream.pop(stream, None) or Drafter()
        if stream:
            self._by_stream[stream] = drafter
        if len(self._by_stream) > STREAMS:
            del self._by_stream[next(iter(self._by_stream))]
        return drafter
