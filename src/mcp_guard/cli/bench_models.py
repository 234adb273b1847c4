"""`mcp-guard bench --models`: summarizers side by side."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from mcp_guard.cli.columns import say_beside, say_columns
from mcp_guard.cli.common import say, say_json
from mcp_guard.config.model import Config
from mcp_guard.config.summarize import Summarize
from mcp_guard.core.amounts import duration, share
from mcp_guard.core.model import GuardError
from mcp_guard.summaries.summarizer import Summarizer, ollama_status
from mcp_guard.tuning.replay import Case, TokenCounter, text_of

_HEADINGS = ("Model", "Results", "Time each", "Saved", "Passages summarized", "Facts kept", "Left as they were")


@dataclass
class _Score:
    model: str
    results: int = 0
    seconds: float = 0
    tokens_in: int = 0
    tokens_out: int = 0
    passages: int = 0
    summarized: int = 0
    facts: int = 0
    facts_kept: int = 0
    refusals: Counter[str] = field(default_factory=Counter)
    texts: list[dict[str, str]] = field(default_factory=list)


def compare_models(
    models: str, cases: Sequence[Case], config: Config, counter: TokenCounter, *, show: bool, about: str | None
) -> None:
    """Prints a table that ends with `about`, or JSON if there is none."""
    names = list(dict.fromkeys(models.replace(",", " ").replace(";", " ").split()))
    if not names:
        raise GuardError("--models needs at least one model, such as llama3.2:3b.")
    each = [config.summarize.model_copy(update={"enabled": True, "model": name}) for name in names]
    scores = asyncio.run(_scores(each, cases, counter, show))
    if not any(score.results for score in scores):
        raise GuardError("None of these results is long prose, and nothing else is ever summarized.")
    if about is None:
        say_json({"counter": counter.name, "models": [vars(score) for score in scores]})
        return
    for score in scores:
        for texts in score.texts:
            say_beside(f"{texts['tool']}, {score.model}", texts["original"], texts["summary"])
    say_columns([_HEADINGS, *map(_row, scores)], left=(0, 6))
    say(f"\n{about} Each result had {duration(config.summarize.time_budget)}, as summarize.time_budget says.")


async def _scores(each: Sequence[Summarize], cases: Sequence[Case], counter: TokenCounter, show: bool) -> list[_Score]:
    for settings in each:
        if not (status := await ollama_status(settings)).ready:
            raise GuardError(status.detail)
    return [await _score(settings, cases, counter, show) for settings in each]


async def _score(settings: Summarize, cases: Sequence[Case], counter: TokenCounter, show: bool) -> _Score:
    score = _Score(settings.model)
    async with aclosing(Summarizer(settings)) as loader:
        await loader.warm()
    for case in cases:
        # One for each result: after three failures a summarizer pauses, and models would be scored on unequal work.
        async with aclosing(Summarizer(settings)) as summarizer:
            started = time.monotonic()
            draft = await summarizer.draft(case.result, case.origin)
            seconds = time.monotonic() - started
        if draft is None:
            continue
        kept, facts = draft.facts_kept
        score.results += 1
        score.seconds += seconds
        score.tokens_in += counter.of(case.result)
        score.tokens_out += counter.count(draft.text)
        score.passages += len(draft.chunks)
        score.summarized += len(draft.summaries)
        score.facts += facts
        score.facts_kept += kept
        score.refusals += draft.refusals
        if show:
            score.texts.append({"tool": case.tool_ref, "original": text_of(case.result), "summary": draft.text})
    return score


def _row(score: _Score) -> list[str]:
    return [
        score.model,
        f"{score.results:,}",
        duration(score.seconds / (score.results or 1)),
        share(score.tokens_in - score.tokens_out, score.tokens_in),
        f"{score.summarized:,} of {score.passages:,}",
        f"{score.facts_kept:,} of {score.facts:,}",
        ", ".join(f"{count:,} {reason}" for reason, count in score.refusals.most_common()),
    ]
