"""Summaries against a real Ollama. The model is tiny and often wrong, and so may only choose."""

import time
from contextlib import aclosing
from pathlib import Path

import httpx2
import pytest

from mcp_guard.config.summarize import Summarize
from mcp_guard.core.model import text_result
from mcp_guard.core.tokens import estimate
from mcp_guard.summaries.facts import facts
from mcp_guard.summaries.summarizer import Summarizer, ollama_status
from mcp_guard.views.view import Origin

REPORT = Path(__file__).with_name("report.md").read_text()


async def draft_of(text, settings):
    async with aclosing(Summarizer(Summarize(min_tokens=1, **settings))) as summarizer:
        return await summarizer.draft(text_result(text), Origin())


@pytest.mark.parametrize(
    ("change", "detail"), [({}, "Ollama has smol"), ({"model": "absent"}, "ollama pull"), ({"think": True}, "think")]
)
async def test_the_status_is_told(settings, change, detail):
    status = await ollama_status(Summarize(**settings | change))

    assert status.ready is (not change) and detail in status.detail


async def test_warming_loads_the_model(settings):
    async with aclosing(Summarizer(Summarize(**settings))) as summarizer:
        await summarizer.warm()

    loaded = httpx2.get(f"{settings['url']}/api/ps", trust_env=False).json()["models"]
    assert [model["name"] for model in loaded] == ["smol:latest"]


async def test_whatever_the_model_chooses_no_fact_is_lost_and_all_stands_in_the_original(settings):
    started = time.monotonic()

    draft = await draft_of(REPORT, settings)

    print("", *draft.summaries.values(), sep="\n\n")
    print(f"\n{len(draft.summaries)} of {len(draft.chunks)} passages summarized; refused: {dict(draft.refusals)}")
    print(f"{estimate(REPORT)} -> {estimate(draft.text)} tokens in {time.monotonic() - started:.1f} s")
    assert len(draft.chunks) == 6 and draft.summaries and set(draft.refusals) <= {"too long"}
    assert all(run.strip() in REPORT for summary in draft.summaries.values() for run in summary.split("…"))
    assert {"OPS-4127", "10.4", "db/migrations/add_gift_note.sql", "212", "55P03"} <= facts(draft.text)
    assert all(facts(summary) == facts(chunk.text) for chunk, summary in draft.summaries.items())
    assert [line for line in draft.text.splitlines() if "#" in line] == [
        line for line in REPORT.splitlines() if "#" in line
    ]


async def test_an_answer_that_ollama_cut_short_is_thrown_away(settings):
    draft = await draft_of(REPORT, settings | {"options": settings["options"] | {"num_predict": 3}})

    assert draft.refusals == {"truncated": 6} and draft.text == REPORT


@pytest.mark.parametrize("change", [{"time_budget": "100ms"}, {"model": "absent"}, {"options": {"num_ctx": 64}}])
async def test_a_slow_or_absent_model_or_too_small_a_context_leaves_the_text_as_it_was(settings, change):
    draft = await draft_of(REPORT, settings | change)

    assert draft.refusals == {"no answer": 1, "not started": 5} and draft.text == REPORT
