"""Statistics put into words, rows and JSON. The terminal and the page show the same."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from mcp_guard.activity.advice import Advice
from mcp_guard.activity.statistics import WRITTEN_TOKEN, Figures, Statistics, cost, total
from mcp_guard.config.activity import Stats
from mcp_guard.core.amounts import counted, duration, share
from mcp_guard.core.model import Json

HEADINGS = ("Calls", "Failed", "Returned", "Cost without", "Cost with", "Saved", "%", "Mean", "Slowest")
ESTIMATES = f"Tokens and money are estimates. A cost is the tokens read, plus {WRITTEN_TOKEN} times those typed."
PROJECTED = "Projected: these calls ran in shadow mode, and their results went out whole. Reads are not foreseen."


@dataclass(frozen=True)
class Table:
    heading: str
    rows: dict[str, Figures]
    is_projected: bool = False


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

    def tables(self) -> list[Table]:
        statistics = self.statistics
        tables = [
            Table("Tool", {tool or "(unknown result_ref)": each for tool, each in statistics.actual.items()}),
            Table("Tool", statistics.projected, is_projected=True),
            Table("User", {user or "(no user)": each for user, each in statistics.users.items()}),
        ]
        return [table for table in tables if table.rows]

    def lines(self) -> list[tuple[str, str]]:
        """The figures that are not by tool, each with its label."""
        statistics, actual, projected, searches = self.statistics, self.actual, self.projected, self.statistics.searches
        lines = []
        if statistics.actual or searches.count:
            lines.append(("Net saving", self._saving(statistics.whole)))
        if statistics.projected:
            lines.append(("Projected", self._saving(projected)))
        if statistics.scripts.calls or statistics.in_scripts.calls:
            ran = f"{counted(statistics.scripts.calls, 'script')} made {counted(statistics.in_scripts.calls, 'call')}"
            lines.append(("Scripts", f"{ran}, and saved {counted(self._saved_by_scripts, 'token')}"))
        if searches.count:
            spent = counted(cost(searches.tokens, searches.typed), "token")
            made = counted(searches.count, "search", "searches")
            lines.append(("find_tool", f"{made} cost {spent}; {searches.without_call:,} led to no call"))
        if actual.reads:
            read = f"{counted(actual.reads, 'read')} gave {counted(actual.read_tokens, 'token')}"
            lines.append(("read_result", f"{read}; {counted(actual.cut, 'result was', 'results were')} cut"))
        if (over := total([actual, projected])).over_limit:
            dropped = f"{counted(over.tokens_over_limit, 'token')} of {counted(over.over_limit, 'result')}"
            lines.append(("Host's limit", f"the host would have left out {dropped}, which are not counted as saved"))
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
            "tools": _listed("tool", statistics.actual),
            "users": _listed("user", statistics.users),
            "scripts": {
                "count": statistics.scripts.calls,
                "calls": statistics.in_scripts.calls,
                "saved_tokens": self._saved_by_scripts,
            },
            "searches": asdict(statistics.searches),
            "catalog": catalog and asdict(catalog) | {"saved_tokens": catalog.tokens_in - catalog.tokens_out},
            "projected": {
                "saved_tokens": self.projected.saved,
                "saved_money": self._worth(self.projected.saved),
                "total": _as_json(self.projected),
                "tools": _listed("tool", statistics.projected),
            },
            "secrets": statistics.secrets,
            "advice": [asdict(each) | {"setting": each.setting} for each in self.advice],
        }

    @property
    def _saved_by_scripts(self) -> int:
        return self.statistics.in_scripts.saved + self.statistics.scripts.saved

    def _worth(self, tokens: int) -> float:
        return round(tokens * self.pricing.price / 10**6, 6)

    def _saving(self, figures: Figures) -> str:
        saved, whole = figures.saved, figures.cost_direct
        tokens = f"{saved:,} of {whole:,} tokens ({share(saved, whole)})" if whole else f"{saved:,} tokens"
        return f"{tokens}, about {self.money(saved)} at {self.price}"


def cells(figures: Figures) -> list[str]:
    """Those under HEADINGS."""
    counts = figures.calls, figures.failed, figures.tokens_in, figures.cost_direct, figures.cost, figures.saved
    return [
        *(f"{count:,}" for count in counts),
        share(figures.saved, figures.cost_direct),
        *(duration(seconds) if figures.calls else "-" for seconds in (figures.mean_seconds, figures.slowest)),
    ]


def _listed(key: str, rows: dict[str, Figures]) -> list[Json]:
    return [{key: name or None, **_as_json(figures)} for name, figures in rows.items()]


def _as_json(figures: Figures) -> Json:
    counts = {name: value for name, value in asdict(figures).items() if name not in ("seconds", "slowest")}
    return counts | {
        "cost_without": figures.cost_direct,
        "cost_with": figures.cost,
        "saved_tokens": figures.saved,
        "mean_ms": round(figures.mean_seconds * 1000, 2),
        "slowest_ms": round(figures.slowest * 1000, 2),
    }
