"""Makes a summary of the sentences that a model chose. The model writes nothing, so it can misstate nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import groupby

from mcp_guard.core import jsontext
from mcp_guard.core.model import as_list, as_object
from mcp_guard.core.tokens import estimate
from mcp_guard.summaries.facts import facts
from mcp_guard.summaries.passages import Chunk, sentences
from mcp_guard.views.textual.continuation import continuations

MAX_RATIO = 0.8
"""A summary that saves less than this is not worth the loss."""
_REFERS_BACK = re.compile(r"\W*(?:this|that|these|those|it|they|he|she|such|so|then|therefore)\b", re.IGNORECASE)
_QUALIFIES = re.compile(
    r"\W*(?:but|however|yet|unless|except|otherwise|instead|only|in fact|not|never|(?:this|that|it)\b[^.,]{0,30}?"
    r"(?:\b(?:not|no longer|never|wrong|false|turned out)|n['’]t))\b",
    re.IGNORECASE,
)
_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)]) ")
_LEADS_IN = re.compile(r"[:：]\**\s*\n")


class Refusal(Enum):
    """Why a chunk stays as it was."""

    TRUNCATED = "truncated"
    NOT_A_CHOICE = "not a choice"
    TOO_LONG = "too long"
    NO_ANSWER = "no answer"
    NOT_STARTED = "not started"


@dataclass(frozen=True)
class Answer:
    text: str
    complete: bool


def judge(chunk: Chunk, answer: Answer, min_facts_kept: float) -> str | Refusal:
    """The text that may replace the chunk: some of its sentences, on one line, with an ellipsis for each gap."""
    if not answer.complete:
        return Refusal.TRUNCATED
    every = sentences(chunk.text)
    if not (chosen := _chosen(answer.text, len(every))):
        return Refusal.NOT_A_CHOICE
    chosen |= {at for at, sentence in enumerate(every) if continuations(sentence)}
    chosen = _with_context(_with_facts(chosen, every, min_facts_kept), every)
    runs = groupby(range(len(every)), key=chosen.__contains__)
    summary = " ".join(" ".join(every[at] for at in run) if kept else "…" for kept, run in runs)
    summary = " ".join(summary.split())
    return summary if estimate(summary) <= MAX_RATIO * chunk.tokens else Refusal.TOO_LONG


def _chosen(answer: str, count: int) -> set[int]:
    try:
        numbers = as_list(as_object(jsontext.loads(answer)).get("keep"))
    except ValueError:
        return set()
    return {number - 1 for number in numbers} if all(type(n) is int and 0 < n <= count for n in numbers) else set()


def _with_facts(chosen: set[int], every: Sequence[str], share: float) -> set[int]:
    """A fact is put back inside its sentence: a bare `30` would say nothing."""
    held = list(map(facts, every))
    wanted = frozenset().union(*held)
    missing = wanted.difference(*(held[at] for at in chosen))
    for at, own in enumerate(held):
        if own & missing and len(wanted - missing) < share * len(wanted):
            chosen, missing = chosen | {at}, missing - own
    return chosen


def _with_context(chosen: set[int], every: Sequence[str]) -> set[int]:
    """Alone, a true sentence may mislead. It brings what it refers to, what qualifies it, and what opens its list."""
    kept, waiting = set(), list(chosen)
    while waiting:
        if (at := waiting.pop()) in kept or not 0 <= at < len(every):
            continue
        kept.add(at)
        if _REFERS_BACK.match(every[at]) or _QUALIFIES.match(every[at]):
            waiting.append(at - 1)
        if any(map(_QUALIFIES.match, every[at + 1 : at + 2])):
            waiting.append(at + 1)
        if any(map(_ITEM.match, every[: at + 1])):
            waiting += [before for before in range(at) if _LEADS_IN.search(every[before])][-1:]
    return kept
