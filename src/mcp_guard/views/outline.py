"""An outline of data that is not a list of records: paths, sizes and short values, the most telling first."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import getitem, itemgetter
from typing import Any

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.records import Steps, json_path, weight
from mcp_guard.views import text as text_shapes
from mcp_guard.views.note import TEXT_INSIDE
from mcp_guard.views.prune import Pruning, is_empty, is_url
from mcp_guard.views.relevance import rank
from mcp_guard.views.roles import WORTH, Role, role_of
from mcp_guard.views.surprise import rare_values
from mcp_guard.views.textual.templates import without_digits
from mcp_guard.views.trouble import is_bad_news, sign_in
from mcp_guard.views.values import capped, name_of, place_of, shorten, shown, text_of
from mcp_guard.views.view import View, ViewRequest

_MAX_ENTRIES = 4000
_MAX_FOCUSED_ENTRIES = 200_000
_MAX_DEPTH = 24
_MAX_MATCHES = 20
_LENGTH = 100
_LONG_TEXT = 1500
_MAX_MISSES = 20
_MAX_LONG = 5
_MAX_URLS = 8
_FEW_ALIKE = 4
_MAX_SURPRISES = 10
_MAX_PATH = 200

_Groups = dict[Steps, dict[Any, str]]
"""The members that are shown, as written, under their parents' paths."""


@dataclass(frozen=True, slots=True)
class _Entry:
    parent: Steps
    branchings: tuple[Steps, ...]
    """The parts that need a line if it is shown: its parent, and each part above that has other members."""
    step: str | int
    value: Any
    worth: float

    @property
    def path(self) -> Steps:
        return (*self.parent, self.step)


def project(data: Data, brief: ViewRequest, pruning: Pruning, elsewhere: Collection[Steps]) -> View:
    """`elsewhere` are the parts that the view shows in other lines."""
    entries = list(_entries(data.value, brief, pruning, elsewhere))
    longest = max((each for each in entries if type(each.value) is str), key=lambda each: len(each.value), default=None)
    if longest and len(longest.value) > max(_LONG_TEXT, data.length / 3) and len(json_path(longest.path)) <= _MAX_PATH:
        return _around_text(data, longest, [each for each in entries if each is not longest], brief, elsewhere)
    text = "\n".join(_lines(data.value, entries, brief, elsewhere))
    summary = f"Outline of {data.length:,} characters of {data.syntax}; {{n}} is an object's size, [n] a list's"
    return View(text, "outline", summary, (example_read(data.value),))


def lines(value: Any, brief: ViewRequest, pruning: Pruning, elsewhere: Collection[Steps]) -> list[str]:
    if () in elsewhere:
        return []
    return _lines(value, list(_entries(value, brief, pruning, elsewhere)), brief, elsewhere)


def example_read(value: Any) -> Json:
    """A path that leads two steps into the largest part of a value."""
    steps: list[str | int] = []
    while len(steps) < 2 and type(value) in (dict, list) and value:
        members = [(step, member) for step, member in islice(_members(value), 50) if len(str(step)) < 40]
        if not members:
            break
        step, value = max(members, key=lambda pair: weight(pair[1]))
        steps.append(step)
    return {"path": json_path(tuple(steps))}


def _around_text(
    data: Data, main: _Entry, others: list[_Entry], brief: ViewRequest, elsewhere: Collection[Steps]
) -> View:
    """Data that is mostly one text, such as a page or a command's output, is shown as that text."""
    rest = _lines(data.value, others, replace(brief, tokens=brief.tokens // 4), {*elsewhere, main.path})
    path = json_path(main.path)
    head = "\n".join([*rest, f"{path}:"])
    inner = text_shapes.project(main.value, replace(brief, tokens=max(1, brief.tokens - estimate(head))))
    summary = f"{data.syntax} {TEXT_INSIDE} {path}: {inner.summary}"
    return View(f"{head}\n{inner.text}", inner.shape, summary, ({"path": path},))


def _members(value: Any) -> Iterator[tuple[str | int, Any]]:
    return iter(value.items()) if type(value) is dict else enumerate(value)


def _entries(root: Any, brief: ViewRequest, pruning: Pruning, elsewhere: Collection[Steps]) -> Iterator[_Entry]:
    """Breadth first. Each level shares out its worth, so that a lone deep value counts as much as one of many."""
    left = _MAX_FOCUSED_ENTRIES if brief.focus else _MAX_ENTRIES
    queue: deque[tuple[Steps, tuple[Steps, ...], Any, float]] = deque([((), (), root, 1.0)])
    while queue and left > 0:
        at, above, parent, share = queue.popleft()
        keys = [step for step in at if isinstance(step, str)]
        most = left // 2 + 1 if type(parent) is dict else min(left // 2 + 1, pruning.max_items or left)
        alike: Counter[bytes] = Counter()
        for position, (step, value) in enumerate(islice(_members(parent), most)):
            here = [*keys, step] if isinstance(step, str) else keys
            nested = _is_nested(value)
            if (*at, step) in elsewhere or (is_empty(value) and not pruning.keeps(here)):
                continue
            if pruning.drops_whole(here, value):
                continue
            left -= 1
            later = 1 / (1 + position) if type(parent) is list else 1 / (1 + position / 200)
            if type(value) is str and (form := without_digits(value[:_LENGTH])):
                later /= 1 + alike[form] / _FEW_ALIKE  # the twentieth date or version tells little
                alike[form] += 1
            worth = share * later / math.log2(1 + len(parent)) ** 0.7
            if not (nested and value):
                yield _Entry(at, (*above, at), step, value, _leaf_worth(here, value, worth, pruning))
                continue
            is_begun = any(path[: len(at) + 1] == (*at, step) for path in elsewhere)
            if (len(at) < 2 or len(value) > 4) and not is_begun and not pruning.drops(here, value):
                yield _Entry(at, (*above, at), step, value, worth * 2.5 * math.log2(1 + len(value)))
            if len(at) < _MAX_DEPTH:
                queue.append(((*at, step), (*above, at) if len(parent) > 1 else above, value, worth * 0.85))


def _leaf_worth(keys: list[str], value: Any, share: float, pruning: Pruning) -> float:
    if pruning.keeps(keys):
        return 1e6
    role = role_of(keys or ["item"], value)
    spoken = role in (Role.STATUS, Role.MESSAGE) and type(value) is str and sign_in(value)
    if spoken or (keys and type(value) is not str and is_bad_news(keys[-1], value)):
        return float(20 * share**0.3)  # a failure matters wherever it stands
    is_word = type(value) is str and value[:1].isalpha() and value not in ("true", "false")
    return share * WORTH[role] * (1.5 if is_word else 0.6 if type(value) is str else 1)


def _lines(root: Any, entries: list[_Entry], brief: ViewRequest, elsewhere: Collection[Steps]) -> list[str]:
    leaves = [each for each in entries if type(each.value) is not dict] if brief.focus else []
    texts = [" ".join([*map(str, each.path), "" if _is_nested(each.value) else text_of(each.value)]) for each in leaves]
    matches = [leaves[at] for at in rank(texts, brief.focus)[:_MAX_MATCHES]] if leaves else []
    groups = _written_within(entries, matches, brief)
    return _with_sizes(root, groups, matches, elsewhere)


def _written_within(entries: list[_Entry], matches: list[_Entry], brief: ViewRequest) -> _Groups:
    groups: _Groups = {}
    opened: set[Steps] = set()
    room, misses = brief.tokens, 0
    ranked = _ranked(entries)
    lengths = _lengths(matches, ranked, brief.tokens)
    for entry in [*matches, *_with_few_urls(ranked)]:
        if entry.step in groups.get(entry.parent, ()) or entry.path in groups:
            continue
        text = _written(entry, lengths.get(entry.path, _LENGTH), brief)
        new = [parent for parent in entry.branchings if parent not in opened]
        cost = estimate(text) + 1 + sum(estimate(_title(parent, 999)) + 1 for parent in new)
        if cost <= room:
            groups.setdefault(entry.parent, {})[entry.step] = text
            opened.update(new)
            room -= cost
            # A member that now has a line of its own is not named twice.
            if entry.parent and (size := groups.get(entry.parent[:-1], {}).pop(entry.parent[-1], "")):
                room += estimate(size) + 1
        elif (misses := misses + 1) > _MAX_MISSES:
            break
    return groups


def _ranked(entries: list[_Entry]) -> list[_Entry]:
    """The most telling first. A value that differs from the others under the same key counts nearly as a failure."""
    namesakes: dict[str, list[_Entry]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry.step, str) and type(entry.value) not in (dict, list):
            namesakes[entry.step].append(entry)
    odd: dict[Steps, float] = {}
    for alike in namesakes.values():
        for places, surprise in rare_values([repr(entry.value) for entry in alike]):
            odd |= {alike[at].path: surprise for at in places[:_FEW_ALIKE]}
    surprising = dict(heapq.nlargest(_MAX_SURPRISES, odd.items(), key=itemgetter(1)))
    return sorted(entries, key=lambda each: -max(each.worth, surprising.get(each.path, 0)))


def _with_sizes(root: Any, groups: _Groups, matches: list[_Entry], elsewhere: Collection[Steps]) -> list[str]:
    """The lines. Each part on the way to what is shown gives its size, unless all that it holds is accounted for."""
    matched = {entry.parent: place for place, entry in reversed(list(enumerate(matches)))}

    named: dict[Steps, set[Any]] = {(): set()}
    for path in (*elsewhere, *((*parent, step) for parent, members in groups.items() for step in members)):
        for end in range(len(path)):
            named.setdefault(path[:end], set()).add(path[end])
    places: dict[Steps, tuple[int, ...]] = {(): ()}
    written = []
    for parent in sorted(named, key=len):
        if any(parent[:end] in elsewhere for end in range(len(parent) + 1)):
            continue
        part, members = reduce(getitem, parent, root), groups.get(parent, {})
        steps = [step for step, _ in _members(part) if step in named[parent]]
        places |= {(*parent, step): (*places[parent], place) for place, step in enumerate(steps)}
        is_whole = all(step in named[parent] or is_empty(value) for step, value in _members(part))
        if members or not is_whole:
            line = "; ".join(members[step] for step in steps if step in members) or "…"
            title = _title(parent, 0 if is_whole else len(part))
            written.append((matched.get(parent, _MAX_MATCHES), places[parent], f"{title} {line}"))
    return [line for *_, line in sorted(written)]


def _lengths(matches: list[_Entry], ranked: list[_Entry], tokens: int) -> dict[Steps, int]:
    """The values that get more characters than usual: the most telling long ones, and the matches."""
    long = (each for each in ranked if not _is_nested(each.value) and weight(each.value) > _LENGTH)
    lengths = {
        each.path: max(tokens // place // (1 if type(each.value) is str else 6), _LENGTH)
        for place, each in enumerate(islice(long, _MAX_LONG), 1)
    }
    return {each.path: 3 * _LENGTH for each in matches} | lengths


def _with_few_urls(ranked: list[_Entry]) -> Iterator[_Entry]:
    """An API lists dozens of its own URLs. A few show the pattern."""
    urls = 0
    for entry in ranked:
        urls += is_url(entry.value)
        if urls <= _MAX_URLS or not is_url(entry.value):
            yield entry


def _is_nested(value: Any) -> bool:
    return type(value) is dict or (
        type(value) is list and bool(value) and not {type(value[0]), type(value[-1])}.isdisjoint((dict, list))
    )


def _title(parent: Steps, size: int) -> str:
    """The path, and how many members are there if not all of them are shown."""
    path = json_path(parent)
    return f"{path} (of {size}):" if size else f"{path}:"


def _written(entry: _Entry, length: int, brief: ViewRequest) -> str:
    name = name_of(entry.step) if isinstance(entry.step, str) else f"[{entry.step}]"
    if _is_nested(entry.value):
        return name + ("{%d}" if type(entry.value) is dict else "[%d]") % len(entry.value)
    key = next((step for step in reversed(entry.path) if isinstance(step, str)), "")
    value = capped(entry.value, brief.settings.max_items)
    return f"{name}={shown(shorten(value, length, around=place_of(brief.focus, value), key=key))}"
