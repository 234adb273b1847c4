"""Sums over the audit log: what was saved, on which tools, for whom, and when."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from operator import attrgetter

from mcp_guard.activity.call import SCRIPT
from mcp_guard.core.model import Json
from mcp_guard.storage.journal import Journal, Scope

WRITTEN_TOKEN = 5
"""What a token that the model writes costs, in tokens that it reads."""


def cost(read: int, written: int) -> int:
    return read + WRITTEN_TOKEN * written


@dataclass
class Figures:
    """Of one tool, of one user, or of all."""

    calls: int = 0
    failed: int = 0
    refused: int = 0
    seconds: float = 0
    slowest: float = 0
    tokens_in: int = 0
    over_limit: int = 0
    """Results that the host would have cut or refused."""
    tokens_over_limit: int = 0
    """What it would have left out of them."""
    tokens_out: int = 0
    typed: int = 0
    """What the model wrote, for reads and searches too."""
    typed_direct: int = 0
    """What it would have written without the gateway."""
    cut: int = 0
    reads: int = 0
    read_back: int = 0
    """Cut results that were read at least once."""
    read_tokens: int = 0
    search_tokens: int = 0

    @property
    def cost_direct(self) -> int:
        return cost(self.tokens_in - self.tokens_over_limit, self.typed_direct)

    @property
    def cost(self) -> int:
        return cost(self.tokens_out + self.read_tokens + self.search_tokens, self.typed)

    @property
    def saved(self) -> int:
        return self.cost_direct - self.cost

    @property
    def mean_seconds(self) -> float:
        return self.seconds / self.calls if self.calls else 0


@dataclass(frozen=True)
class Searches:
    count: int
    without_call: int
    tokens: int
    typed: int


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
    users: dict[str, Figures]
    """Their searches included, and shadow mode left out. It is empty on a gateway for one person."""
    in_scripts: Figures
    """The calls that scripts made. They stand under their tools too."""
    searches: Searches
    catalog: Catalog | None
    secrets: dict[str, dict[str, int]]
    """By tool and kind."""

    @property
    def whole(self) -> Figures:
        """All that was not in shadow mode, the searches included."""
        return total([*self.actual.values(), Figures(search_tokens=self.searches.tokens, typed=self.searches.typed)])

    @property
    def saved(self) -> int:
        return self.whole.saved

    @property
    def scripts(self) -> Figures:
        """The scripts' own texts and outputs."""
        return self.actual.get(SCRIPT, Figures())


_VALUES = attrgetter(*(field.name for field in fields(Figures)))


def total(parts: Iterable[Figures]) -> Figures:
    parts = list(parts)
    whole = Figures(*map(sum, zip(*map(_VALUES, parts), strict=True)))
    whole.slowest = max((part.slowest for part in parts), default=0)
    return whole


def statistics(journal: Journal, scope: Scope) -> Statistics:
    actual, projected, users = (defaultdict[str, list[Figures]](list) for _ in range(3))
    in_scripts, searches, search_count, followed = [], [], 0, 0
    for row in journal.sums(scope):
        figures = _figures(row)
        if row["kind"] == "find":
            searches.append(figures)
            search_count += row["count"]
        else:
            (projected if row["way"] == "shadow" else actual)[row["tool"]].append(figures)
            followed += row["follows"] if row["kind"] == "call" else 0
        if row["way"] != "shadow":
            users[row["user_name"]].append(figures)
        if row["way"] == "script" and row["tool"] != SCRIPT:
            in_scripts.append(figures)
    # A host pays for its listing for as long as it runs, so the latest one counts, however old it is.
    listing, searched = journal.latest_listing(Scope(run=scope.run)), total(searches)
    return Statistics(
        _by_saving(actual),
        _by_saving(projected),
        _by_saving(users) if any(users) else {},
        total(in_scripts),
        Searches(search_count, max(search_count - followed, 0), searched.search_tokens, searched.typed),
        Catalog(listing.tokens_in, listing.tokens_out) if listing else None,
        journal.secrets(scope),
    )


def savings_over_time(journal: Journal, scope: Scope) -> list[tuple[int, int, int]]:
    """The start of each busy hour, with its net saving and its projected one. Of each minute, if the hours are few."""
    rows = journal.savings(scope)
    if rows and rows[-1][0] - rows[0][0] <= 3600:
        rows = journal.savings(replace(scope, since=max(scope.since, rows[0][0] - 1)), by_minute=True)
    savings = ((start, way == "shadow", cost(read, typed)) for start, way, read, typed in rows)
    return [(start, 0, saved) if is_projected else (start, saved, 0) for start, is_projected, saved in savings]


def _figures(row: Json) -> Figures:
    if row["kind"] == "find":
        return Figures(search_tokens=row["tokens_out"], typed=row["typed"])
    if row["kind"] == "read":
        return Figures(reads=row["count"], read_back=row["follows"], read_tokens=row["tokens_out"], typed=row["typed"])
    same = ("failed", "refused", "seconds", "slowest", "tokens_in", "over_limit", "tokens_out", "typed", "typed_direct")
    return Figures(
        row["count"], tokens_over_limit=row["tokens_over"], cut=row["cut"], **{key: row[key] for key in same}
    )


def _by_saving(groups: dict[str, list[Figures]]) -> dict[str, Figures]:
    totals = ((name, total(parts)) for name, parts in groups.items())
    return dict(sorted(totals, key=lambda item: (-item[1].saved, item[0])))
