"""Sums over the audit log: what was saved, on which tools, and when."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from mcp_guard.core.model import Json
from mcp_guard.storage.sqlite.journal import SUMS, TERMS

_TERMS = ", ".join(("hour", "kind", "tool", "mode", *TERMS))
_IN_PERIOD = "time >= :since and (:run is null or run = :run)"


@dataclass(frozen=True)
class Period:
    since: float = 0
    run: int | None = None


@dataclass
class Figures:
    """Of one tool, or of all."""

    calls: int = 0
    failed: int = 0
    refused: int = 0
    seconds: float = 0
    slowest: float = 0
    tokens_in: int = 0
    tokens_out: int = 0
    cut: int = 0
    reads: int = 0
    read_back: int = 0
    """Cut results that were read at least once."""
    read_tokens: int = 0

    @property
    def saved(self) -> int:
        return self.tokens_in - self.tokens_out - self.read_tokens

    @property
    def mean_seconds(self) -> float:
        return self.seconds / self.calls if self.calls else 0

    def add(self, other: Figures) -> None:
        for name, value in vars(other).items():
            setattr(self, name, max(self.slowest, value) if name == "slowest" else getattr(self, name) + value)


@dataclass(frozen=True)
class Searches:
    count: int = 0
    without_call: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Catalog:
    """What the tools' definitions cost on each turn: as the servers give them, and as the host got them."""

    tokens_in: int
    tokens_out: int


@dataclass(frozen=True)
class Statistics:
    actual: dict[str, Figures]
    """By tool, the largest saving first. Reads of unknown references stand under the empty name."""
    projected: dict[str, Figures]
    """The calls in shadow mode, as if their results had been shrunk."""
    searches: Searches
    catalog: Catalog | None
    secrets: dict[str, dict[str, int]]
    """By tool and kind."""

    @property
    def saved(self) -> int:
        """Net of what find_tool and read_result cost."""
        return total(self.actual.values()).saved - self.searches.tokens


def total(parts: Iterable[Figures]) -> Figures:
    whole = Figures()
    for part in parts:
        whole.add(part)
    return whole


def statistics(journal: sqlite3.Connection, period: Period) -> Statistics:
    actual: dict[str, Figures] = {}
    projected: dict[str, Figures] = {}
    searches = search_tokens = followed = 0
    for row in _sums(journal, period):
        if row["kind"] == "find":
            searches, search_tokens = row["count"], row["tokens_out"]
        elif row["kind"] == "read":
            reads = Figures(reads=row["count"], read_back=row["follows"], read_tokens=row["tokens_out"])
            actual.setdefault(row["tool"], Figures()).add(reads)
        else:
            followed += row["follows"]
            (projected if row["mode"] == "shadow" else actual).setdefault(row["tool"], Figures()).add(_calls(row))
    return Statistics(
        _by_saving(actual),
        _by_saving(projected),
        Searches(searches, max(searches - followed, 0), search_tokens),
        _catalog(journal, period),
        _secrets(journal, period),
    )


def savings_over_time(journal: sqlite3.Connection, period: Period) -> list[tuple[int, int, int]]:
    """The start of each busy hour, with its net saving and its projected one. Of each minute, if the hours are few."""
    sums = """sum(iif(mode = 'shadow', 0, tokens_in - tokens_out)),
        sum(iif(mode = 'shadow', tokens_in - tokens_projected, 0))"""
    hours = _over(journal, period, f"hour, {sums}", "hour").fetchall()
    if not hours or hours[-1][0] - hours[0][0] > 3600:
        return hours
    return journal.execute(
        f"select cast(time / 60 as integer) * 60, {sums} from terms where {_IN_PERIOD} and kind != 'list' group by 1",
        vars(period),
    ).fetchall()


def _sums(journal: sqlite3.Connection, period: Period) -> list[Json]:
    rows = _over(journal, period, f"kind, tool, mode, {SUMS}", "kind, tool, mode")
    return [dict(zip(("kind", "tool", "mode", *TERMS), row, strict=True)) for row in rows]


def _over(journal: sqlite3.Connection, period: Period, columns: str, groups: str) -> sqlite3.Cursor:
    """Whole hours come from their ready sums, and the rest of the period from single events."""
    whole_hours = math.ceil(period.since / 3600) * 3600 if period.run is None else math.inf
    return journal.execute(
        f"""select {columns} from (
            select {_TERMS} from hours where hour >= :whole_hours union all
            select {_TERMS} from terms where {_IN_PERIOD} and time < :whole_hours
        ) where kind != 'list' group by {groups} order by {groups}""",
        vars(period) | {"whole_hours": whole_hours},
    )


def _calls(row: Json) -> Figures:
    return Figures(
        calls=row["count"],
        tokens_out=row["tokens_projected" if row["mode"] == "shadow" else "tokens_out"],
        **{name: row[name] for name in ("failed", "refused", "seconds", "slowest", "tokens_in", "cut")},
    )


def _by_saving(tools: dict[str, Figures]) -> dict[str, Figures]:
    return dict(sorted(tools.items(), key=lambda item: (-item[1].saved, item[0])))


def _catalog(journal: sqlite3.Connection, period: Period) -> Catalog | None:
    """The latest listing. A host pays for it for as long as it runs, so `since` does not apply."""
    row = journal.execute(
        """select tokens_in, tokens_out from events where kind = 'list' and (:run is null or run = :run)
        order by time desc limit 1""",
        vars(period),
    ).fetchone()
    return Catalog(*row) if row else None


def _secrets(journal: sqlite3.Connection, period: Period) -> dict[str, dict[str, int]]:
    seen: dict[str, dict[str, int]] = {}
    for tool, kind, count in journal.execute(
        f"""select tool, key, sum(value) from events, json_each(secrets)
        where secrets is not null and {_IN_PERIOD} group by tool, key""",
        vars(period),
    ):
        seen.setdefault(tool, {})[kind] = count
    return seen
