"""The records that a colleague would point at: failures, and whatever differs from the rest."""

from __future__ import annotations

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, filterfalse, islice, repeat
from operator import eq
from statistics import quantiles
from typing import Any

from mcp_guard.parsers.sampling import spaced
from mcp_guard.views.roles import NUMBERS, Role, depth_of
from mcp_guard.views.surprise import MAX_EXAMPLES, Rarity, rare_parts, rare_types, rare_values, surprises
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.trouble import is_bad_news, troubled
from mcp_guard.views.values import Several, text_of

_WORD = re.compile(r"[^\W_]+")
_DIGIT = re.compile(r"[0-9]")
_FAILURE_WEIGHTS = {
    Role.STATUS: 12.0,
    Role.MESSAGE: 8.0,
    Role.LABEL: 7.0,
    Role.KIND: 5.0,
    Role.OTHER: 5.0,
    Role.BODY: 3.0,
}
# A rare state matters more than a rare time or address does.
_SURPRISE_WEIGHTS = defaultdict(lambda: 1.0, {Role.STATUS: 2.0, Role.KIND: 1.5, Role.OTHER: 1.3, Role.FLAG: 1.3})
_SURPRISE_WEIGHTS |= dict.fromkeys((Role.MESSAGE, Role.LABEL, Role.PERSON), 1.3)
_MAX_PICKS = 40
_FEW = 5
_MIN_SCORE = 2.0
_FIELD_FADING = 0.97
_MIN_FOR_OUTLIERS, _MAX_OUTLIERS = 12, 3
_END_SURPRISE = 2.8


@dataclass(frozen=True, eq=False)
class Oddity:
    """One thing that is notable about some records."""

    field: Field
    values: Mapping[int, Any]
    """For the first few of those records: the odd value, or the odd item of a list. None if the field is missing."""
    weight: float
    failing: bool = False
    is_ordinary: bool = False
    """Every range has two ends. Their records are worth a row, but nothing is strange about them."""

    @property
    def fading(self) -> float:
        """Each of a few records in a failed state is news. One example does for a rare value, unless there are few."""
        if self.failing and self.field.role is Role.STATUS:
            return 0.95 if len(self.values) < MAX_EXAMPLES else 0.7
        return 0.8 if len(self.values) <= _FEW else 0.3


@dataclass(frozen=True)
class Standout:
    row: int
    reasons: Sequence[Oddity]
    """The weightiest first."""

    @property
    def failing(self) -> bool:
        return self.reasons[0].failing


def standouts(fields: Sequence[Field], kind_of: Callable[[int], Hashable]) -> list[Standout]:
    """The most notable first. Once a record shows an oddity, others count for less by showing it again.

    Records of the same kind that stand out for the same reason are one story, and the first tells it.
    """
    oddities: dict[int, list[Oddity]] = defaultdict(list)
    found = ((*_failures(field), *_odd_values(field), *_outliers(field)) for field in fields)
    for oddity in _distinct([*chain.from_iterable(found), *_odd_shapes(fields)]):
        for row in oddity.values:
            oddities[row].append(oddity)
    fading: dict[Oddity | Field, float] = defaultdict(lambda: 1.0)

    def weighed(row: int) -> list[tuple[float, Oddity]]:
        weights = ((each.weight * fading[each] * (each.failing or fading[each.field]), each) for each in oddities[row])
        return sorted(weights, key=lambda pair: -pair[0])

    def score(row: int) -> float:
        return sum(weight * 0.15**rank for rank, (weight, _) in enumerate(weighed(row)))

    # Scores only fall, so a record that still beats the next one's old score is the best.
    queue = sorted((-score(row), row) for row in oddities)[: 10 * _MAX_PICKS]
    picks: list[Standout] = []
    told: set[Hashable] = set()
    while queue and len(picks) < _MAX_PICKS and -queue[0][0] >= _MIN_SCORE:
        row = heapq.heappop(queue)[1]
        if queue and (entry := (-score(row), row)) > queue[0]:
            heapq.heappush(queue, entry)
        elif score(row) >= _MIN_SCORE:
            first, *others = weighed(row)
            # A message that differs only in its ids is no new reason.
            story = kind_of(row), first[1].field if first[1].field.role is Role.MESSAGE else first[1]
            if story not in told or (len(first[1].values) <= _FEW and first[1].field.role is not Role.MESSAGE):
                told.add(story)
                picks.append(Standout(row, [first[1], *(each for weight, each in others if weight >= _MIN_SCORE)]))
                fading[first[1].field] *= _FIELD_FADING
                for oddity in picks[-1].reasons:
                    fading[oddity] *= oddity.fading
    return picks


def template(text: str) -> str:
    """A text without the words that hold a digit, which are what varies between records of one kind."""
    chunks = text[:200].split()
    if len(chunks) > 3:  # in a sentence, the whole of a name such as web-7f9c-xkqzp varies
        chunks = [chunk for chunk in chunks if not _DIGIT.search(chunk)]
    return " ".join(filter(str.isalpha, _WORD.findall(" ".join(chunks))))


def _distinct(oddities: Sequence[Oddity]) -> list[Oddity]:
    """A value may be rare as a whole, by its form and by its last word. That is one oddity."""
    by_weight = sorted(oddities, key=lambda each: (each.failing, each.weight))
    return list({(each.field, *each.values): each for each in by_weight}.values())


def _failures(field: Field) -> Iterator[Oddity]:
    column = field.column
    weight = _FAILURE_WEIGHTS.get(field.role, 0.0)
    examples = [field.value_spelled(spelling) for spelling in field.counts] or column.values
    bad = []
    if field.counts or field.presence < 0.5:
        bad = [at for at, value in enumerate(examples) if _is_bad_news(column.keys[-1], value)]
    if bad:
        weight = _FAILURE_WEIGHTS[Role.STATUS]
    elif weight and not column.types <= NUMBERS and not _holds_names(field):
        bad = troubled(examples if column.types == {str} else list(map(text_of, examples)))
    if not bad:
        return
    if field.counts:
        spellings = list(field.counts)
        kinds = [(_rows_with(field, spellings[at]), field.counts[spellings[at]]) for at in bad]
    else:
        grouped = defaultdict(list)
        for at in bad[:2000]:
            grouped[template(text_of(examples[at]))].append(column.rows[at])
        kinds = [(rows, len(rows)) for rows in grouped.values()]
    # Where many records speak of failure, as a list of alert rules does, that is their subject and no news.
    share = (sum(count for _, count in kinds) if field.counts else len(bad)) / field.total
    weight *= (1 - 0.8 * share) / (1 + len(kinds) / 25) * _standing(field)
    for rows, _ in kinds:
        yield Oddity(field, {row: column.get(row) for row in rows[:MAX_EXAMPLES]}, weight, failing=True)


def _is_bad_news(key: str, value: Any) -> bool:
    return any(is_bad_news(key, item) for item in (value if isinstance(value, Several) else (value,)))


def _holds_names(field: Field) -> bool:
    """`test_invalid_input` and `liberror-perl` report no failure."""
    is_news = field.role in (Role.STATUS, Role.MESSAGE) or field.is_sparse
    return not is_news and field.variety > 0.5 and not any(" " in text_of(value) for value in field.sample)


def _odd_values(field: Field) -> Iterator[Oddity]:
    """Of a field that holds lists, each item is judged, and so are the lists' lengths."""
    rows, values, types = field.column.rows, field.column.values, field.column.types
    if types <= {list, Several}:
        lengths = list(map(len, values))
        yield from _oddities(field, rows, values, rare_values(lengths), 0.7)
        rows = list(chain.from_iterable(map(repeat, rows, lengths)))
        values = list(chain.from_iterable(values))
        types = frozenset(map(type, values))
        rarities = rare_values(values if types == {str} else list(map(repr, values)))
    else:
        rarities = rare_values(field.spellings, field.counts) if field.counts or field.variety < 0.8 else iter(())
    # That no other record has the same amount or time is chance, unless the others nearly all have one.
    is_measured = field.role in (Role.MEASURE, Role.TIME) and not 0 < len(field.counts) <= _FEW
    yield from _oddities(field, rows, values, rarities, 0.5 if is_measured else 1)
    if len(types) > 1 and not types <= NUMBERS:
        yield from _oddities(field, rows, values, rare_types(values))
    elif types == {str} and not 0 < len(field.counts) <= _FEW:
        yield from _oddities(field, rows, values, rare_parts(values))


def _oddities(
    field: Field, rows: Sequence[int], values: Sequence[Any], rarities: Iterator[Rarity], weight: float = 1
) -> Iterator[Oddity]:
    for places, surprise in rarities:
        # Among a thousand items of ten records, none is rarer than one record in ten.
        surprise = min(surprise, math.log(field.total))
        yield Oddity(field, {rows[at]: values[at] for at in places}, weight * surprise * _weight(field))


def _odd_shapes(fields: Sequence[Field]) -> Iterator[Oddity]:
    """Fields that few records have, or that few lack. Those that come and go together count once.

    Each is judged beside the others of its object, so one of a package's many dependencies is no surprise.
    """
    groups: dict[tuple[str, bool], dict[tuple[int, ...], Field]] = defaultdict(dict)
    for field in sorted(fields, key=lambda field: field.worth):
        if field.presence < 1:
            is_usual = field.presence > 0.5
            rows = field.column.rows
            odd = filterfalse(set(rows).__contains__, range(field.total)) if is_usual else rows
            groups[field.column.keys[0] * (len(field.column.keys) > 1), is_usual][tuple(odd)] = field
    for group in groups.values():
        for rows, surprise in surprises({rows: len(rows) for rows in group}, fields[0].total).items():
            field = group[rows]
            values = {row: field.column.get(row) for row in rows[:MAX_EXAMPLES]}
            yield Oddity(field, values, surprise * max(_weight(field), _standing(field) * 1.3))


def _outliers(field: Field) -> Iterator[Oddity]:
    """The least and the greatest of a measure, which surprise by how far they lie from the bulk."""
    if field.role is not Role.MEASURE or 0 < len(field.counts) <= _FEW or not (field.ends and field.is_numeric):
        return
    magnitudes = field.magnitudes
    sample = [_finite(value) for value in spaced(magnitudes, len(field.sample)) if value is not None]
    if len(sample) < _MIN_FOR_OUTLIERS:
        return
    low, *_, high = quantiles(sample, n=10, method="inclusive")
    least, greatest = field.ends
    ends = [least, greatest]
    if _finite(magnitudes[greatest]) > (fence := high + 3 * (high - low)):
        far = [(value, at) for at, value in enumerate(magnitudes) if value is not None and value > fence]
        ends += [at for _, at in far] if len(far) <= _MAX_OUTLIERS else []
    for at in ends:
        value = _finite(magnitudes[at])
        if magnitudes.count(magnitudes[at]) <= _MAX_OUTLIERS:
            distance = max(low - value, value - high, 0) / (high - low or 1)
            surprise = min(_END_SURPRISE + math.log1p(distance), math.log(field.total) + 1)
            values = {field.column.rows[at]: field.column.values[at]}
            yield Oddity(field, values, surprise * _standing(field), is_ordinary=distance < 1)


def _finite(number: float) -> float:
    return max(-1e300, min(number, 1e300))


def _weight(field: Field) -> float:
    return _SURPRISE_WEIGHTS[field.role] * _standing(field)


def _standing(field: Field) -> float:
    """What happens deep inside a record says less about the record."""
    return float(0.92 ** min(depth_of(field.column.keys), 4))


def _rows_with(field: Field, spelling: Any) -> list[int]:
    places = compress(count(), map(eq, field.spellings, repeat(spelling)))
    return [field.column.rows[at] for at in islice(places, MAX_EXAMPLES)]
