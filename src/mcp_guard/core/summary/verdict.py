"""Decides whether a model's answer may stand for a chunk. A small model drops, changes and invents things."""

import re
from dataclasses import dataclass
from enum import Enum

from mcp_guard.core.summary.facts import facts
from mcp_guard.core.summary.passages import Chunk, is_prose, sentences
from mcp_guard.core.tokens import estimate
from mcp_guard.core.words import words

MAX_RATIO = 0.8
"""A summary that saves less than this is not worth the loss of the wording."""
_MIN_RATIO = 0.04
_MIN_SHARED_WORDS = 0.6
_STEM_LENGTH = 5
_BRACKETED = re.compile(r"\[[^\[\]]*")


class Refusal(Enum):
    """Why a chunk stays as it was."""

    TRUNCATED = "truncated"
    NOT_A_SUMMARY = "not a summary"
    INVENTED_FACT = "invented a fact"
    LOST_FACTS = "lost facts"
    TOO_LONG = "too long"
    NO_ANSWER = "no answer"
    NOT_STARTED = "not started"


@dataclass(frozen=True)
class Answer:
    text: str
    complete: bool


def judge(chunk: Chunk, answer: Answer, min_facts_kept: float) -> str | Refusal:
    """The text that may replace the chunk, on one line."""
    if not answer.complete:
        return Refusal.TRUNCATED
    summary = " ".join(answer.text.split())
    wanted, stated = facts(chunk.text), facts(summary)
    if stated - wanted:
        return Refusal.INVENTED_FACT
    if estimate(summary) < _MIN_RATIO * chunk.tokens or not is_prose(answer.text) or not _is_about(chunk, summary):
        return Refusal.NOT_A_SUMMARY
    # The gateway's own labels and notes stand in brackets.
    if any(aside not in chunk.text for aside in _BRACKETED.findall(summary)):
        return Refusal.NOT_A_SUMMARY
    if estimate(summary) > MAX_RATIO * chunk.tokens:
        return Refusal.TOO_LONG
    if len(stated) >= min_facts_kept * len(wanted):
        return summary
    mended = " ".join([summary, *_sentences_with(wanted - stated, chunk)])
    return mended if estimate(mended) <= MAX_RATIO * chunk.tokens else Refusal.LOST_FACTS


def _is_about(chunk: Chunk, summary: str) -> bool:
    """A model that chats, or obeys an order in the text, answers in words that the text does not use."""
    known = {word[:_STEM_LENGTH] for word in words(chunk.text)}
    stems = {word[:_STEM_LENGTH] for word in words(summary)}
    return bool(stems) and len(stems & known) >= _MIN_SHARED_WORDS * len(stems)


def _sentences_with(missing: frozenset[str], chunk: Chunk) -> list[str]:
    """A fact is put back inside its sentence: a bare `30` would say nothing."""
    restored = []
    for sentence in sentences(chunk.text):
        if found := missing & facts(sentence):
            restored.append(" ".join(sentence.split()))
            missing -= found
    return restored
