"""Shrinks results again, under each profile, to see what is saved, what stays visible and how long it takes."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from mcp_guard.config.shaping import Shaping
from mcp_guard.core import tokens
from mcp_guard.core.model import Json, texts_of
from mcp_guard.tuning.samples.sample import Question
from mcp_guard.views.cost import result_tokens
from mcp_guard.views.result import shrink
from mcp_guard.views.view import Origin

_REF = "r5203968174462091385720641"
"""Of the usual length, and no cheaper than a real one."""
_LONGEST_INPUT = 50_000


@dataclass(frozen=True)
class TokenCounter:
    name: str
    count: Callable[[str], int]

    def of(self, result: Json) -> int:
        return result_tokens(result, self.count)


@dataclass(frozen=True)
class Case:
    tool_ref: str
    origin: Origin
    result: Json
    focus: str = ""
    questions: Sequence[Question] = ()


@dataclass(frozen=True)
class Replay:
    tokens: int
    seconds: float
    cut: bool
    visible: int
    """The questions whose answer stands in the reply."""
    visible_with_focus: int
    """The same, when the call gives the question as its focus."""


def best_counter() -> TokenCounter:
    """The real tokenizer where it is installed. It carries its vocabulary, so nothing is downloaded."""
    if find_spec("bpe_openai") is None:
        return TokenCounter("estimate", tokens.estimate)
    import bpe_openai

    encode = bpe_openai.get_encoding("o200k_base").encode_ordinary

    def count(text: str) -> int:
        return sum(len(encode(text[at : at + _LONGEST_INPUT])) for at in range(0, len(text), _LONGEST_INPUT))

    return TokenCounter("o200k_base", count)


def replay(case: Case, settings: Shaping, counter: TokenCounter) -> tuple[Replay, Json]:
    """The figures, and the reply."""

    def deliver(focus: str) -> tuple[Json, bool]:
        try:
            shrunk = shrink(case.result, settings, ref=_REF, origin=case.origin, focus=focus)
        except Exception:
            shrunk = None  # as in the gateway, which then sends the result whole
        return (shrunk.result, shrunk.cut) if shrunk else (case.result, False)

    reply, cut = deliver(case.focus)
    started = time.thread_time()  # of a second run, which imports nothing
    deliver(case.focus)
    seconds = time.thread_time() - started
    visible = sum(_answers(reply, question) for question in case.questions)
    focused = sum(_answers(deliver(question.ask)[0], question) for question in case.questions)
    return Replay(counter.of(reply), seconds, cut, visible, focused), reply


def text_of(result: Json) -> str:
    return "\n".join(texts_of(result))


def _answers(reply: Json, question: Question) -> bool:
    shown = " ".join(text_of(reply).split())
    return all(evidence in shown for evidence in question.evidence)
