"""The records that a colleague would point at: failures, rare values, odd spellings and outliers."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import quantiles
from typing import Any

from mcp_guard.parsers.sampling import spaced
from mcp_guard.views.roles import NUMBERS, Role
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.trouble import is_bad_news, troubled
from mcp_guard.views.values import text_of

_WORD = re.compile(r"[^\W_]+")
_DIGIT = re.compile(r"[0-9]")
_NO_DIGITS = dict.fromkeys(b"0123456789")
_FAILURE_WEIGHTS = {
    Role.STATUS: 12.0,
    Role.MESSAGE: 8.0,
    Role.LABEL: 7.0,
    Role.KIND: 5.0,
    Role.OTHER: 5.0,
    Role.BODY: 3.0,
}
_RARITY_WEIGHTS = {
    Role.STATUS: 2.5,
    Role.MESSAGE: 1.5,
    Role.LABEL: 1.5,
    Role.MEASURE: 1.5,
    Role.KIND: 1.5,
    Role.OTHER: 1.3,
    Role.FLAG: 1.0,
    Role.BODY: 1.0,
}
_RARE_SHARE = 0.06
_MAX_EXAMPLES = 20
_MAX_PICKS = 40
_MAX_FORMATS = 12
_MIN_SCORE = 2.0
_MIN_FOR_OUTLIERS = 12


@dataclass(frozen=True)
class Standout:
    row: int
    score: float
    fields: tuple[Field, ...]
    """Those that make it stand out, the weightiest first."""
    failing: bool


@dataclass(frozen=True, eq=False)
class _Oddity:
    """One thing that is notable about some records."""

    field: Field
    rows: Sequence[int]
    weight: float
    failing: bool = False

    @property
    def fading(self) -> float:
        """Each of a few records in a failed state is news. One example does for a rare value, unless there are few."""
        if self.failing and self.field.role is Role.STATUS:
            return 0.95 if len(self.rows) < _MAX_EXAMPLES else 0.7
        return 0.6 if len(self.rows) <= 4 else 0.3


def standouts(fields: Sequence[Field], kind_of: Callable[[int], Hashable]) -> list[Standout]:
    """The most notable first. Once a record shows an oddity, others count for less by showing it again.

    Records of the same kind that stand out for the same reason are one story, and the first tells it.
    """
    oddities: dict[int, list[_Oddity]] = defaultdict(list)
    for field in fields:
        for oddity in (*_failures(field), *_rarities(field), *_outliers(field)):
            for row in oddity.rows[:_MAX_EXAMPLES]:
                oddities[row].append(oddity)
    fading: dict[_Oddity, float] = defaultdict(lambda: 1.0)

    def weighed(row: int) -> list[tuple[float, _Oddity]]:
        return sorted(((each.weight * fading[each], each) for each in oddities[row]), key=lambda pair: -pair[0])

    def score(row: int) -> float:
        return sum(weight * 0.3**rank for rank, (weight, _) in enumerate(weighed(row)))

    # Scores only fall, so a record that still beats the next one's old score is the best.
    queue = sorted((score(row), -row) for row in oddities)[-10 * _MAX_PICKS :]
    picks: list[Standout] = []
    told: set[Hashable] = set()
    while queue and len(picks) < _MAX_PICKS and queue[-1][0] >= _MIN_SCORE:
        row = -queue.pop()[1]
        if queue and (entry := (score(row), -row)) < queue[-1]:
            queue = sorted([*queue, entry])
        elif (best := score(row)) >= _MIN_SCORE:
            reasons = [oddity for _, oddity in weighed(row)]
            # A message that differs only in its ids is no new reason.
            reason = reasons[0].field if reasons[0].field.role is Role.MESSAGE else reasons[0]
            if (story := (kind_of(row), reason)) in told:
                continue
            told.add(story)
            picks.append(Standout(row, best, tuple({each.field: 0 for each in reasons}), reasons[0].failing))
            for oddity in reasons:
                fading[oddity] *= oddity.fading
    return picks


def template(text: str) -> str:
    """A text without the words that hold a digit, which are what varies between records of one kind."""
    chunks = text[:200].split()
    if len(chunks) > 3:  # in a sentence, the whole of a name such as web-7f9c-xkqzp varies
        chunks = [chunk for chunk in chunks if not _DIGIT.search(chunk)]
    return " ".join(filter(str.isalpha, _WORD.findall(" ".join(chunks))))


def _failures(field: Field) -> Iterator[_Oddity]:
    column = field.column
    weight = _FAILURE_WEIGHTS.get(field.role, 0.0)
    examples = [field.value_spelled(spelling) for spelling in field.counts] or column.values
    bad = []
    if field.counts or field.presence < 0.5:
        bad = [at for at, value in enumerate(examples) if is_bad_news(column.keys[-1], value)]
    if bad:
        weight = _FAILURE_WEIGHTS[Role.STATUS]
    elif weight and not column.types <= NUMBERS:
        bad = troubled(examples if column.types == {str} else list(map(text_of, examples)))
    if not bad:
        return
    if field.counts:
        spellings = list(field.counts)
        kinds = [(_rows_with(field, field.spellings, spellings[at]), field.counts[spellings[at]]) for at in bad]
    else:
        grouped = defaultdict(list)
        for at in bad[:2000]:
            grouped[template(text_of(examples[at]))].append(column.rows[at])
        kinds = [(rows, len(rows)) for rows in grouped.values()]
    # Where many records speak of failure, as a list of alert rules does, that is their subject and no news.
    share = (sum(count for _, count in kinds) if field.counts else len(bad)) / field.total
    weight *= (1 - 0.8 * share) / (1 + len(kinds) / 25) * _standing(field)
    for rows, _ in kinds:
        yield _Oddity(field, rows, weight, failing=True)


def _rarities(field: Field) -> Iterator[_Oddity]:
    weight = _RARITY_WEIGHTS.get(field.role, 0.0) * _standing(field)
    if not weight:
        return
    most = max(1 if field.total >= 8 else 0, _RARE_SHARE * field.total)
    if len(field.column.values) <= most:
        yield _Oddity(field, field.column.rows, 0.6 * weight * math.log(1 / field.presence))
        return
    kinds, counts = (field.spellings, field.counts) if field.counts else _formats(field)
    rare = [kind for kind, count in counts.items() if count <= most]
    for kind in rare:
        # Among many rare values, none is a surprise.
        surprise = math.log(len(kinds) / counts[kind] / max(len(rare), len(counts) / 2))
        yield _Oddity(field, _rows_with(field, kinds, kind), weight * surprise)


def _formats(field: Field) -> tuple[Sequence[str], Counter[str]]:
    """Each value's type, or its text without digits, and how often each occurs, where nearly all are then alike."""
    if len(field.column.types) > 1 and not field.column.types <= NUMBERS:
        types = ["number" if type(value) in NUMBERS else type(value).__name__ for value in field.column.values]
        return types, Counter(types)
    if field.column.types != {str} or field.role is Role.BODY:
        return (), Counter()
    usual = {text.translate(_NO_DIGITS) for text in field.sample}
    if 8 * len(usual) > len(field.sample):
        return (), Counter()
    joined = "\0".join(field.column.values).encode(errors="replace").translate(None, b"0123456789").decode()
    if len(usual) == 1 and joined == "\0".join([*usual] * len(field.column.values)):
        return (), Counter()
    formats = joined.split("\0")
    counts = Counter(formats)
    return (
        (formats, counts)
        if len(formats) == len(field.column.values) and len(counts) <= _MAX_FORMATS
        else ((), Counter())
    )


def _outliers(field: Field) -> Iterator[_Oddity]:
    if field.role is not Role.MEASURE or field.counts or len(field.sample) < _MIN_FOR_OUTLIERS:
        return
    sample = [value for value in spaced(field.magnitudes, len(field.sample)) if value is not None]
    if not field.is_numeric or len(sample) < _MIN_FOR_OUTLIERS:
        return
    low, *_, high = quantiles((max(-1e300, min(value, 1e300)) for value in sample), n=10)
    for at in reversed(field.ends):
        if not 2 * low - high <= field.magnitudes[at] <= 2 * high - low:
            yield _Oddity(field, [field.column.rows[at]], 4 * _standing(field))


def _standing(field: Field) -> float:
    """What happens deep inside a record says less about the record."""
    return float(0.9 ** min(len(field.column.keys) - 1, 6))


def _rows_with(field: Field, kinds: Sequence[Any], kind: Any) -> list[int]:
    rows: list[int] = []
    at = -1
    with suppress(ValueError):
        while len(rows) < _MAX_EXAMPLES:
            at = kinds.index(kind, at + 1)
            rows.append(field.column.rows[at])
    return rows
