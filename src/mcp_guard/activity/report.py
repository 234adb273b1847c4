"""Statistics put into words, rows and JSON. The terminal and the page show the same."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from mcp_guard.activity.advice import Advice
from mcp_guard.activity.statistics import Figures, Statistics, total
from mcp_guard.config.activity import Stats
from mcp_guard.core.amounts import counted, duration, share
from mcp_guard.core.model import Json

HEADINGS = ("Tool", "Calls", "Failed", "Tokens in", "Tokens out", "Tokens read", "Saved", "%", "Mean", "Slowest")
ESTIMATES = "Tokens and money are estimates. Savings are net of what find_tool and read_result cost."
PROJECTED = "Projected: these calls ran in shadow mode, and their results went out whole. Reads are not foreseen."


@dataclass(frozen=True)
class Report:
    period: str
    """In words that follow a sentence's verb: `since 2025-03-01 09:00`."""
    statistics: Statistics
    advice: list[Advice]
    pricing: Stats

    @property
    def actual(self) -> Figures:
        return total(self.statistics.actual.values())

    @property
    def projected(self) -> Figures:
        return total(self.statistics.projected.values())

    @property
    def price(self) -> str:
        return f"{self.pricing.price:g} {self.pricing.currency} a million"

    def money(self, tokens: int) -> str:
        return f"{self._worth(tokens):z,.2f} {self.pricing.currency}"

    def lines(self) -> list[tuple[str, str]]:
        """The figures that are not by tool, each with its label."""
        statistics, actual, projected, searches = self.statistics, self.actual, self.projected, self.statistics.searches
        lines = []
        if statistics.actual or searches.count:
            lines.append(("Net saving", self._saving(statistics.saved, actual)))
        if statistics.projected:
            lines.append(("Projected", self._saving(projected.saved, projected)))
        if searches.count:
            cost = f"{counted(searches.count, 'search', 'searches')} cost {counted(searches.tokens, 'token')}"
            lines.append(("find_tool", f"{cost}; {searches.without_call:,} led to no call"))
        if actual.reads:
            cost = f"{counted(actual.reads, 'read')} cost {counted(actual.read_tokens, 'token')}"
            lines.append(("read_result", f"{cost}; {counted(actual.cut, 'result was', 'results were')} cut"))
        if catalog := statistics.catalog:
            turn = f"{catalog.tokens_out:,} tokens of definitions on every turn, in place of {catalog.tokens_in:,}"
            lines.append(("Catalog", turn))
        if refused := actual.refused + projected.refused:
            lines.append(("Refused", counted(refused, "call")))
        for tool, kinds in statistics.secrets.items():
            lines.append(("Secrets seen", f"{tool}: " + ", ".join(f"{n:,} {kind}" for kind, n in kinds.items())))
        return lines

    def as_json(self) -> Json:
        statistics, catalog = self.statistics, self.statistics.catalog
        return {
            "estimated": True,
            "price": self.pricing.price,
            "currency": self.pricing.currency,
            "saved_tokens": statistics.saved,
            "saved_money": self._worth(statistics.saved),
            "total": _as_json(self.actual),
            "tools": _by_tool(statistics.actual),
            "searches": asdict(statistics.searches),
            "catalog": catalog and asdict(catalog) | {"saved_tokens": catalog.tokens_in - catalog.tokens_out},
            "projected": {
                "saved_tokens": self.projected.saved,
                "saved_money": self._worth(self.projected.saved),
                "total": _as_json(self.projected),
                "tools": _by_tool(statistics.projected),
            },
            "secrets": statistics.secrets,
            "advice": [asdict(each) | {"setting": each.setting} for each in self.advice],
        }

    def _worth(self, tokens: int) -> float:
        return round(tokens * self.pricing.price / 10**6, 6)

    def _saving(self, saved: int, figures: Figures) -> str:
        whole = figures.tokens_in
        tokens = f"{saved:,} of {whole:,} tokens ({share(saved, whole)})" if whole else f"{saved:,} tokens"
        return f"{tokens}, about {self.money(saved)} at {self.price}"


def row(tool: str, figures: Figures) -> list[str]:
    """The cells under HEADINGS."""
    counts = figures.calls, figures.failed, figures.tokens_in, figures.tokens_out
    return [
        tool or "(unknown result_ref)",
        *(f"{count:,}" for count in (*counts, figures.read_tokens, figures.saved)),
        share(figures.saved, figures.tokens_in),
        *(duration(seconds) if figures.calls else "-" for seconds in (figures.mean_seconds, figures.slowest)),
    ]


def _by_tool(tools: dict[str, Figures]) -> list[Json]:
    return [{"tool": tool or None, **_as_json(figures)} for tool, figures in tools.items()]


def _as_json(figures: Figures) -> Json:
    counts = {name: value for name, value in asdict(figures).items() if name not in ("seconds", "slowest")}
    return counts | {
        "saved_tokens": figures.saved,
        "mean_ms": round(figures.mean_seconds * 1000, 2),
        "slowest_ms": round(figures.slowest * 1000, 2),
    }
