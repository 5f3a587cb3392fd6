"""Separates reasoning from the answer while a reply streams in."""

import re

from cosmos_reason_ros.backends.protocol import Chunk, Token

_TAG = re.compile(r"<(/?(?:think|answer))\\?>")
_PARTIAL_TAG = re.compile(r"</?[a-z]{0,6}\\?$")
_LOOP_CHARS = 400
_LOOP_REPEATS = 6


class Reply:
    def __init__(self, *, opened: bool = False) -> None:
        """`opened`: the chat template has already written the opening tag."""
        self._reasoning = ""
        self._answer = ""
        self._held = ""
        self._in_trace = opened
        self._tagged = False
        self._split_by_server = False
        self.tokens: list[Token] = []

    @property
    def reasoning(self) -> str:
        return self._reasoning.strip()

    @property
    def answer(self) -> str:
        return self._answer.strip()

    @property
    def length(self) -> int:
        return len(self._reasoning) + len(self._answer)

    @property
    def looping(self) -> bool:
        return _loops(self._answer or self._reasoning)

    def feed(self, chunk: Chunk) -> tuple[str, str]:
        """Take a chunk, and return the reasoning and the answer that it adds."""
        self._note_tokens(chunk)
        if chunk.reasoning:
            self._in_trace = False  # The server does the splitting.
        added = [self._add(chunk.reasoning, trace=True)]
        text = self._held + chunk.text
        partial = _PARTIAL_TAG.search(text, max(0, len(text) - 10))
        self._held = partial.group() if partial else ""
        for index, piece in enumerate(_TAG.split(text[: len(text) - len(self._held)])):
            if index % 2:
                self._cross(piece)
            else:
                added.append(self._add(piece, trace=self._in_trace))
        return "".join(reasoning for reasoning, _ in added), "".join(answer for _, answer in added)

    def close(self, *, cut: bool) -> tuple[str, str]:
        """The reply has ended. Returns what that adds, as `feed` does."""
        added = self._add(self._held, trace=self._in_trace)
        self._held = ""
        # Where a parser or template expects a trace and the model writes none, its answer is taken for one.
        if not cut and not self._tagged and not self.answer:
            self._answer, self._reasoning = self._reasoning, ""
            return "", self.answer
        return added

    def _note_tokens(self, chunk: Chunk) -> None:
        """A server may skip tokens, and a verdict must not then get the probability of another word."""
        if chunk.text and self._split_by_server:  # Older vLLM drops the closing tag.
            self.tokens.clear()
        self._split_by_server = not chunk.text and (self._split_by_server or bool(chunk.reasoning))
        # llama.cpp rates no token that it drafted.
        self.tokens += chunk.tokens or ((Token(chunk.text, {}),) if chunk.text else ())

    def _add(self, text: str, *, trace: bool) -> tuple[str, str]:
        if trace:
            text = text if self._reasoning else text.lstrip()
            self._reasoning += text
            return text, ""
        text = text if self._answer else text.lstrip()
        self._answer += text
        return "", text

    def _cross(self, tag: str) -> None:
        if tag == "answer" or (tag == "/think" and not self._tagged):
            # What came before it was a trace after all.
            self._reasoning += self._answer
            self._answer = ""
        self._tagged = True
        self._in_trace = tag in ("think", "/answer")


def _loops(text: str) -> bool:
    """Whether the text ends in one piece repeated far more often than prose or data would."""
    tail = text[-24:]
    previous = text.rfind(tail, -2 * _LOOP_CHARS, len(text) - 1)
    period = len(text) - len(tail) - previous
    span = max(_LOOP_CHARS, _LOOP_REPEATS * period)
    return previous >= 0 and len(text) >= span and text[-span:-period] == text[period - span :]
