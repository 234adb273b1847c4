"""Finds the tools whose views leave the agent wanting, and the setting that would help."""

from __future__ import annotations

import json
import math
import sqlite3
from dataclasses import dataclass
from statistics import quantiles

from mcp_guard.activity.statistics import Figures, Statistics
from mcp_guard.config.model import Config
from mcp_guard.config.shaping import Budget

_MIN_READ_BACK = 3
_MAX_BUDGET = 12_000
"""Past this, a result costs more than several reads would."""


@dataclass(frozen=True)
class Advice:
    tool: str
    cut: int
    read_back: int
    budget: dict[str, int]

    @property
    def finding(self) -> str:
        effect = "shows more of them at once" if "view" in self.budget else "sends most of them whole"
        return f"{self.tool}: {self.read_back:,} of {self.cut:,} cut results were read back. This {effect}:"

    @property
    def setting(self) -> str:
        budget = ", ".join(f"{key}: {value}" for key, value in self.budget.items())
        return f"tools: {{{json.dumps(self.tool)}: {{budget: {{{budget}}}}}}}"


def advise(journal: sqlite3.Connection, statistics: Statistics, config: Config) -> list[Advice]:
    """Advice that the configuration already follows is left out."""
    return [
        Advice(tool, figures.cut, min(figures.read_back, figures.cut), budget)
        for tool, figures in statistics.actual.items()
        if min(figures.read_back, figures.cut) >= max(_MIN_READ_BACK, figures.cut / 2)
        and (budget := _larger_budget(_recent_cuts(journal, tool), figures, config.settings_for(tool).budget))
    ]


def _recent_cuts(journal: sqlite3.Connection, tool: str) -> list[tuple[int, int]]:
    return journal.execute(
        "select tokens_in, tokens_out from events where cut and tool = ? order by time desc limit 100", [tool]
    ).fetchall()


def _larger_budget(cuts: list[tuple[int, int]], figures: Figures, now: Budget) -> dict[str, int]:
    if len(cuts) < _MIN_READ_BACK:
        return {}
    original, view = (quantiles(sizes, n=5, method="inclusive")[-1] for sizes in zip(*cuts, strict=True))
    # A budget is held with a margin for the error of the estimate.
    whole = _round_up(original * 1.3)
    if whole <= _MAX_BUDGET:
        return {"tokens": whole} if whole > now.tokens else {}
    wanted = min(_round_up(view + figures.read_tokens / figures.read_back), _MAX_BUDGET)
    return {"tokens": max(wanted, now.tokens), "view": wanted} if wanted > now.view else {}


def _round_up(tokens: float) -> int:
    return math.ceil(tokens / 500) * 500
