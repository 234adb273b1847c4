"""Finds the tools whose recorded results would have cost less whole than they did cut, and the setting for that.

It is the only advice given: the log cannot tell whether a larger or smaller view would have shown the answer.
"""

from __future__ import annotations

import glob
import json
import math
from dataclasses import dataclass
from fnmatch import fnmatchcase

from mcp_guard.activity.call import SCRIPT
from mcp_guard.activity.hosts import host_named
from mcp_guard.activity.statistics import Statistics, cost
from mcp_guard.config.model import Config
from mcp_guard.core.tokens import MOST_CHARS_PER_TOKEN
from mcp_guard.storage.journal import Event, Journal, Scope

_FEWEST_READ_BACK = 3
_LATEST_EVENTS = 300
_LEAST_GAIN = 1.1
"""A smaller one may be an error of the estimates."""
_MARGIN = 1.3
"""A budget is held with a margin for the error of the estimate."""


@dataclass(frozen=True)
class Advice:
    tool: str
    cut: int
    read_back: int
    cost: int
    cost_whole: int
    budget: dict[str, int]
    rule: str | None
    """The key under `tools` that covers the tool now. A second entry would hide that one, or be hidden by it."""

    @property
    def finding(self) -> str:
        return (
            f"{self.tool}: {self.read_back:,} of its last {self.cut:,} cut results were read back, at a cost of "
            f"{self.cost:,} tokens in all. Whole, they would have cost {self.cost_whole:,}. "
            + (f"Add this to {json.dumps(self.rule)} under `tools`:" if self.rule else "To send them whole:")
        )

    @property
    def setting(self) -> str:
        budget = f"budget: {{tokens: {self.budget['tokens']}}}"
        return budget if self.rule else f"tools: {{{json.dumps(glob.escape(self.tool))}: {{{budget}}}}}"


def advise(journal: Journal, scope: Scope, statistics: Statistics, config: Config) -> list[Advice]:
    """Advice that the configuration already follows is left out."""
    return [
        advice
        for tool, figures in statistics.actual.items()
        if tool != SCRIPT
        and figures.read_back >= _FEWEST_READ_BACK
        and (advice := _advice(tool, journal.latest_cuts(scope, tool, _LATEST_EVENTS), config))
    ]


def _advice(tool: str, events: list[Event], config: Config) -> Advice | None:
    if not (calls := [event for event in events if event.kind == "call"]):
        return None
    reads = [event for event in events if event.kind == "read" and event.time >= calls[-1].time]
    spent = cost(sum(event.tokens_out for event in (*calls, *reads)), sum(read.typed for read in reads))
    whole, read_back = sum(call.tokens_in for call in calls), sum(read.follows for read in reads)
    size, now = max(call.bytes_in for call in calls), config.settings_for(tool).budget
    needed = max(max(call.tokens_in for call in calls) * _MARGIN, size / MOST_CHARS_PER_TOKEN)
    budget = math.ceil(needed / 500) * 500
    # A result that the host cuts is lost, as it has no snapshot. So all that the budget lets through must fit the host.
    longest = min(budget * MOST_CHARS_PER_TOKEN, now.bytes or math.inf)
    fits = all(longest <= host_named(call.host).characters and not call.tokens_over for call in calls)
    if (
        read_back < _FEWEST_READ_BACK
        or spent < whole * _LEAST_GAIN
        or not fits
        or size > longest
        or budget <= now.tokens
    ):
        return None
    rule = next((key for key in config.tools if fnmatchcase(tool.casefold(), key.casefold())), None)
    return Advice(tool, len(calls), read_back, spent, whole, {"tokens": budget}, rule)
