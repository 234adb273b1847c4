"""`mcp-guard bench --jobs`: what whole jobs cost, with and without the gateway."""

from __future__ import annotations

import asyncio
import textwrap
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from mcp_guard.activity.statistics import WRITTEN_TOKEN
from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import say, say_json
from mcp_guard.core.model import GuardError, Json
from mcp_guard.tuning.jobs.agents import Bill
from mcp_guard.tuning.jobs.jobs import JOBS
from mcp_guard.tuning.jobs.running import Attempt, Comparison, compare
from mcp_guard.tuning.replay import TokenCounter

_FIGURES = ("turns", "read", "written", "cost")
_SHOWN_CHARACTERS = 600
_METHOD = (
    "No model is in the loop: each job's steps are fixed, they run for real, and their outcome is checked. "
    f"The cost is the tokens read plus {WRITTEN_TOKEN} times those written. Each job is a conversation of its own. "
    "Its request, the tool list and each reply count once, though a model reads them again on every later turn. "
    "Calls that do not depend on each other share a turn, and the answer takes one."
)


def compare_jobs(counter: TokenCounter, *, show: bool, about: str | None) -> None:
    """Prints a table that ends with `about`, or JSON if there is none. Raises GuardError if a job went wrong."""
    with TemporaryDirectory(prefix="mcp-guard-jobs-") as folder:
        comparisons = asyncio.run(compare(JOBS, Path(folder), counter))
    report = _report(comparisons, show)
    if about is None:
        say_json({"counter": counter.name, "model_in_the_loop": False} | report)
    else:
        for comparison in comparisons if show else ():
            _print_steps(comparison)
        _print(report)
        say(textwrap.fill(f"{_METHOD} {about}", 110))
    if mistakes := [
        f"{each.job.name}, {way}: {attempt.mistake}"
        for each in comparisons
        for way, attempt in _ways(each).items()
        if attempt.mistake
    ]:
        raise GuardError("\n".join(["Not every job was done rightly, so these figures do not count.", *mistakes]))


def _ways(comparison: Comparison) -> dict[str, Attempt]:
    return {"direct": comparison.direct, "gateway": comparison.gateway}


def _report(comparisons: Sequence[Comparison], show: bool) -> Json:
    def figures(*bills: Bill) -> Json:
        return {name: sum(getattr(bill, name) for bill in bills) for name in ("tool_list", *_FIGURES)}

    jobs = [
        {"job": each.job.name, "request": each.job.request}
        | {
            way: figures(attempt.bill) | {"mistake": attempt.mistake} | ({"steps": attempt.bill.steps} if show else {})
            for way, attempt in _ways(each).items()
        }
        for each in comparisons
    ]
    total = {way: figures(*(_ways(each)[way].bill for each in comparisons)) for way in ("direct", "gateway")}
    return {"jobs": jobs, "total": total, "median_ratio": round(median(map(_ratio, jobs)), 2)}


def _ratio(job: Json) -> float:
    return float(job["direct"]["cost"] / job["gateway"]["cost"])


def _print(report: Json) -> None:
    def row(name: str, job: Json) -> list[str]:
        counts = (f"{job[way][figure]:,}" for way in ("direct", "gateway") for figure in _FIGURES)
        return [name, *counts, f"{_ratio(job):.1f}"]

    def apart_from_the_list(figures: Json) -> int:
        return int(figures["cost"] - figures["tool_list"])

    jobs, headings = report["jobs"], [name.title() for name in _FIGURES[1:]]
    rows = [["Job", "Direct: turns", *headings, "Gateway: turns", *headings, "Times cheaper"]]
    say_columns([*rows, *(row(job["job"], job) for job in jobs), row("All", report["total"])])
    dearer = [job["job"] for job in jobs if apart_from_the_list(job["gateway"]) > apart_from_the_list(job["direct"])]
    summary = (
        f"The median job is {report['median_ratio']:.1f} times cheaper. Each job's figures include the tool list: "
        f"{jobs[0]['direct']['tool_list']:,} tokens directly, and {jobs[0]['gateway']['tool_list']:,} through the "
        f"gateway. Apart from the list, the gateway costs more for: {', '.join(dearer) or 'none'}."
    )
    say(f"\n{textwrap.fill(summary, 110)}\n")


def _print_steps(comparison: Comparison) -> None:
    for way, attempt in _ways(comparison).items():
        click.secho(f"{comparison.job.name}, {way}: {comparison.job.request}", bold=True)
        for typed, reply in attempt.bill.steps:
            say(f"> {_start_of(typed)}\n{textwrap.indent(_start_of(reply), '  ')}")
        say()


def _start_of(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]} … ({len(text):,} characters)"
