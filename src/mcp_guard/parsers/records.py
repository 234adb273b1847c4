"""Finding the main list of records in a parsed value."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_object
from mcp_guard.parsers.columns import Grid, as_pairs, selected
from mcp_guard.parsers.lookalikes import KEY, as_records, holds_records
from mcp_guard.parsers.sampling import spaced
from mcp_guard.parsers.typed.readings import Notation
from mcp_guard.parsers.typed.table import TypedTable
from mcp_guard.parsers.typed.totals import non_records

Steps = tuple[str | int | None, ...]
"""A way into a value: keys and indexes, with None for every item of a list."""

_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NAMING_KEYS = ("id", "name", "title", "key", "sha", "number", "metadata")
_SAMPLE = 24
_MAX_STEPS = 10
_MAX_KEYS = 200
_MAIN_SHARE = 0.25
_MAX_HANDED_DOWN = 2000
_GROUP_SHARE = 0.2
_NAMED_GROUP_SHARE = 0.7


@dataclass(frozen=True)
class Records:
    """A list of records. Lists inside a list, as in `$.groups[*].rules[*]`, are joined into one."""

    steps: Steps
    root: Any
    notation: Notation = field(default_factory=Notation)

    @property
    def path(self) -> str:
        return json_path(self.steps)

    @property
    def is_plain_list(self) -> bool:
        """Whether the rows are the very items of one list."""
        return self.steps.count(None) == 1 and type(self._holder) in (list, Grid) and type(self._holder[0]) is dict

    @cached_property
    def items(self) -> Sequence[Json]:
        """Every row as an object. One from an inner list also has its parents' fields, under their lists' names."""
        if self.steps.count(None) == 1:
            return as_records(self._holder, next(_follow(self.root, self.steps[:-2]))[1] if self.steps[1:] else None)
        return [item | {k: v for k, v in parents.items() if k not in item} for _, item, parents in self._found]

    @cached_property
    def rows(self) -> Sequence[Json]:
        """The items that are records, which a total or a row of units is not."""
        items, apart = self.items, self._apart
        return selected(items, [at not in apart for at in range(len(items))]) if apart else items

    @cached_property
    def table(self) -> TypedTable:
        return TypedTable(self.rows, self.notation, [self.items[at] for at in sorted(self._apart)], self.path)

    @property
    def left_behind(self) -> list[str]:
        """The members of the rows' parents that no row has, as `groups.notes`."""
        names: dict[str, None] = {}
        ends = [at + 1 for at, step in enumerate(self.steps) if step is None]
        for end in ends[:-1]:
            name = _list_name(self.steps[: end - 1])
            is_hidden = any(name in item for _, item, _ in self._found)
            for _, parent, _ in _follow(self.root, self.steps[:end]):
                kept = {self.steps[end], *(() if is_hidden else _handed_down(as_object(parent), self.steps[end]))}
                names |= {f"{name}.{key}": None for key in as_object(parent) if key not in kept}
        return list(names)

    def locate(self, row: int) -> str:
        """The JSONPath of one record."""
        for at in sorted(self._apart):
            row += at <= row
        if self.steps.count(None) > 1:
            return json_path(self._found[row][0])
        if type(self._holder) is dict:
            return json_path((*self.steps[:-1], self.items[row][KEY]))
        return json_path((*self.steps[:-1], row + len(self._holder) - len(self.items)))  # after a header row

    @cached_property
    def _apart(self) -> set[int]:
        return non_records(self.items)

    @cached_property
    def _holder(self) -> Any:
        return next(_follow(self.root, self.steps[:-1]))[1]

    @cached_property
    def _found(self) -> list[tuple[Steps, Any, Json]]:
        return list(_follow(self.root, self.steps))


def main_records(value: Any, notation: Notation | None = None) -> Records | None:
    """The list of objects that holds most of the value, if there is one."""
    steps = (None,) if isinstance(value, Grid) else _descend([value], (), weight(value) * _MAIN_SHARE)
    if steps is None:
        return None
    notation = notation or Notation()
    # The steps were found in a sample. A parent without children, anywhere, would have no row.
    ends = [at + 1 for at, step in enumerate(steps) if step is None]
    for end, further in pairwise(ends):
        if not all(_has_records(item, steps[end : further - 1]) for _, item, _ in _follow(value, steps[:end])):
            return Records(steps[:end], value, notation)
    return Records(steps, value, notation)


def records_at(value: Any, steps: Steps, notation: Notation) -> Records | None:
    """The records where another page of the same list has them. There may be none."""
    try:
        holder = next(_follow(value, steps[: steps.index(None)]))[1]
    except (StopIteration, LookupError, TypeError):
        return None
    is_list = type(holder) is list and set(map(type, holder)) <= {dict}
    return Records(steps, value, notation) if is_list and steps.count(None) == 1 else None


def json_path(steps: Steps) -> str:
    return "$" + "".join(map(_step, steps))


def without(value: Any, steps: Steps) -> Any:
    """A value minus the first list that `steps` lead through, and minus whatever held nothing but that list."""
    step = steps[0]
    if step is None:
        return {}
    inner = without(value[step], steps[1:])
    if isinstance(step, int):
        return [inner] if inner else []
    return {key: inner if key == step else member for key, member in value.items() if key != step or inner}


def _step(step: str | int | None) -> str:
    if isinstance(step, str):
        return f".{step}" if _PLAIN_KEY.fullmatch(step) else f"[{jsontext.dumps(step)}]"
    return "[*]" if step is None else f"[{step}]"


def _descend(values: Sequence[Any], steps: Steps, least: float) -> Steps | None:
    """Follow the heaviest member down to a list of objects. `values` are a sample of what stands at `steps`."""
    if len(steps) >= _MAX_STEPS:
        return None
    if None not in steps and _holds_pages(values[0]):
        return (*steps, None, None)
    if None not in steps and holds_records(values[0]):
        return (*steps, None)
    if lists := [value for value in values if type(value) is list and value]:
        if not all(set(map(type, each)) == {dict} for each in lists):
            return None
        if None in steps and as_pairs(lists[0]) is not lists[0]:
            return None
        if None not in steps and len(lists[0]) == 1:
            return _descend(lists[0], (*steps, 0), least) or (*steps, None)
        items = spaced(list(chain.from_iterable(spaced(each, _SAMPLE) for each in lists)), _SAMPLE)
        here = (*steps, None)
        return _inner_records(items, here) or here
    members = defaultdict(list)
    for value in values:
        for key, member in islice(value.items(), _MAX_KEYS) if type(value) is dict else ():
            if type(member) in (dict, list):
                members[key].append(member)
    weights = {key: sum(map(weight, each)) for key, each in members.items()}
    heaviest = max(weights, key=weights.__getitem__, default=None)
    if heaviest is None or weights[heaviest] < least:
        return None
    return _descend(members[heaviest], (*steps, heaviest), least)


def _inner_records(items: Sequence[Json], steps: Steps) -> Steps | None:
    """Where the real records are, if the items only group them. A thing with a list of parts is itself the record."""
    named = any(key in items[0] for key in _NAMING_KEYS)
    least = sum(map(weight, items)) * (_NAMED_GROUP_SHARE if named else _GROUP_SHARE)
    lists = [{key: member for key, member in item.items() if type(member) is list} for item in items]
    inner = _descend(lists, steps, least)
    if inner is None:
        return None
    child = next((child for item in items for _, child, _ in _follow(item, inner[len(steps) :])), None)
    return inner if len(as_object(child)) >= max(map(len, items)) + named else None


def _holds_pages(value: Any) -> bool:
    return type(value) is list and len(value) > 1 and all(_has_records(page, ()) for page in value)


def _has_records(item: Json, keys: Steps) -> bool:
    children = next(_follow(item, keys), (None, None))[1]
    return type(children) is list and set(map(type, children)) == {dict}


def _follow(value: Any, steps: Steps, at: Steps = (), parents: Json | None = None) -> Iterator[tuple[Steps, Any, Json]]:
    if not steps:
        yield at, value, parents or {}
    elif steps[0] is not None:
        if type(steps[0]) is int or (type(value) is dict and steps[0] in value):
            yield from _follow(value[steps[0]], steps[1:], (*at, steps[0]), parents)
    elif type(value) is list:
        name = _list_name(at)
        for index, item in enumerate(value):
            own = _handed_down(item, steps[1]) if steps[1:] and type(item) is dict else {}
            yield from _follow(item, steps[1:], (*at, index), {**(parents or {}), name: own} if own else parents)


def _list_name(steps: Steps) -> str:
    return steps[-1] if steps and isinstance(steps[-1], str) else "parent"


def _handed_down(parent: Json, children: str | int | None) -> Json:
    """A parent's other members. Each is repeated in every child's row, so the large ones stay behind."""
    return {key: member for key, member in parent.items() if key != children and weight(member) <= _MAX_HANDED_DOWN}


def weight(value: Any, effort: int = 400) -> float:
    """About how many characters a value takes, judged from a bounded sample of it."""
    if type(value) is str:
        return len(value) + 2
    if type(value) not in (dict, list) or not value:
        return 4
    if effort < 1:
        return 12 * len(value)
    if type(value) is list:
        sample = spaced(value, max(1, min(4, effort // 8)))
        return sum(weight(item, effort // (len(sample) + 1)) for item in sample) * len(value) / len(sample)
    members = list(islice(value.values(), _MAX_KEYS))
    share = (effort - 1) * 3 // (3 + sum(type(member) in (dict, list) for member in members))
    return sum(8 + weight(member, share) for member in members) * len(value) / len(members)
