"""One pass over a value that sorts its keys, leaves out what a plan says, and notes what it left out."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.library.bounded.priorities import Pins, Priorities
from mcp_guard.parsers.records import Steps

_MIN_PARTS = 4
_SHORT_TAIL = 8


class Parts(list[Any]):
    """The pieces of a result that is more than one text or value. Paths start afresh in each."""


class Mark(str):
    """The last item of a list that was cut, which says so."""


@dataclass(frozen=True)
class Plan:
    drop: Priorities | None = None
    """The rules whose `p2` fields are dropped."""
    items: float = math.inf
    chars: float = math.inf
    only_pins: bool = False
    pinned_items: int | None = None
    """How many items past a list's cut keep their pinned parts. Only the fallback sets a limit."""


@dataclass
class Losses:
    omitted: list[Steps] = field(default_factory=list)
    clamped: list[Steps] = field(default_factory=list)
    cut: list[tuple[Steps, int, int]] = field(default_factory=list)
    """Each list's place, and its length before and after."""

    def __bool__(self) -> bool:
        return bool(self.omitted or self.clamped or self.cut)


class TooBigError(Exception):
    """What the plan keeps would, in any format, take more characters than there is room for."""


def reduce(
    value: Any, plan: Plan, pins: Pins, room: float, *, sort: bool, cursors: Collection[Steps]
) -> tuple[Any, Losses]:
    """Gives up as soon as the room is spent, so the time taken goes by the budget and not by the value."""
    return jsontext.with_deep_stack(lambda: _Pass(plan, room, sort, cursors).run(value, pins))


def clamp(text: str, chars: float) -> str:
    """The first code points, and how many follow. A text is left whole if that is no longer."""
    if len(text) <= chars:
        return text
    clamped = f"{text[: int(chars)]}… [+{len(text) - int(chars)} chars]"
    return clamped if len(clamped) < len(text) else text


class _Pass:
    def __init__(self, plan: Plan, room: float, sort: bool, cursors: Collection[Steps]) -> None:
        self._cursors = cursors
        self._plan = plan
        self._room = room
        self._sort = sort
        self._losses = Losses()
        self._keys: set[str] = set()

    def run(self, value: Any, pins: Pins) -> tuple[Any, Losses]:
        return self._walk(value, (), self._plan.drop, pins, self._plan.only_pins), self._losses

    def _walk(self, value: Any, at: Steps, rules: Priorities | None, pins: Pins, only_pins: bool) -> Any:
        if pins is True:
            rules, only_pins = None, False
        if value and isinstance(value, dict):
            return self._object(value, at, rules, pins, only_pins)
        if value and isinstance(value, list):
            return self._list(value, at, rules, pins, only_pins)
        if isinstance(value, str) and pins is not True and (clamped := self._clamped(value, at)) is not value:
            self._losses.clamped.append(at)
            value = clamped
        self._spend(len(value) if isinstance(value, str) else 1)
        return value

    def _clamped(self, text: str, at: Steps) -> str:
        """A part of a cursor would be sent back as all of it. It is whole for as long as any item is, and then gone."""
        if at not in self._cursors:
            return clamp(text, self._plan.chars)
        return text if self._plan.items or len(text) <= self._plan.chars else clamp(text, 0)

    def _object(self, value: dict[str, Any], at: Steps, rules: Priorities | None, pins: Pins, only_pins: bool) -> Any:
        if len(value) > self._room and not only_pins and rules is None:
            raise TooBigError
        keys = sorted(value) if self._sort else value
        if not (rules or pins or only_pins):
            return self._plain_object(value, keys, at)
        kept = {}
        for key in keys:
            priority, inside = rules.below(key) if rules else ("p1", None)
            unwanted, pinned = only_pins or priority == "p2", pins is True or pins.get(key, {})
            if unwanted and not pinned:
                self._losses.omitted.append((*at, key))
                continue
            kept[key] = self._walk(value[key], (*at, key), inside, pinned, unwanted)
        self._spend_on_keys(kept)
        return kept

    def _plain_object(self, value: dict[str, Any], keys: Iterable[str], at: Steps) -> Any:
        """Most objects are under no rule, and most of their members need no visit."""
        kept, chars, longest = {}, 0, self._plan.chars
        for key in keys:
            member = value[key]
            kind = type(member)
            if kind is dict or kind is list or (kind is str and len(member) > longest):
                member = self._walk(member, (*at, key), None, {}, False)
            else:
                chars += len(member) if kind is str else 1
            kept[key] = member
        self._spend(chars)
        self._spend_on_keys(kept)
        return kept

    def _list(self, value: list[Any], at: Steps, rules: Priorities | None, pins: Pins, only_pins: bool) -> Any:
        head = len(value) if pins is True else 0 if only_pins else self._head(value)
        if head == len(value) and not (rules or pins) and self._plan.chars == math.inf and _are_scalars(value):
            self._spend(sum(len(item) if type(item) is str else 1 for item in value))
            return value
        pinned_tail: list[Any] = [] if pins is True else [index for index in pins if int(index) >= head]
        pinned_tail = pinned_tail[: self._plan.pinned_items]
        place, kept = len(self._losses.cut), Parts() if isinstance(value, Parts) else []
        for indexes, past_head in ((range(head), False), (pinned_tail, True)):
            for index in indexes:
                priority, inside = ("p1", rules) if not rules or isinstance(value, Parts) else rules.below(index)
                unwanted, pinned = past_head or priority == "p2", pins is True or pins.get(index, {})
                if unwanted and not pinned:
                    self._losses.omitted.append((*at, index))
                else:
                    kept.append(self._walk(value[index], (*at, index), inside, pinned, unwanted))
        if head < len(value):
            self._losses.cut.insert(place, (at, len(value), len(kept)))
            kept.append(_mark(len(value), head, len(pinned_tail)))
        return kept

    def _head(self, items: list[Any]) -> int:
        """How many items stay. A tail stays too if it is shorter than the mark that would replace it."""
        count = int(min(len(items), max(self._plan.items, _MIN_PARTS if isinstance(items, Parts) else 0)))
        if 0 < len(items) - count <= _SHORT_TAIL:
            tail = sum(math.inf if isinstance(each, dict | list) else len(str(each)) + 3 for each in items[count:])
            if tail <= len(_mark(len(items), count, 0)):
                return len(items)
        return count

    def _spend_on_keys(self, members: dict[str, Any]) -> None:
        """A table states each key once."""
        if not self._keys.issuperset(members):
            self._spend(sum(map(len, members.keys() - self._keys)))
            self._keys.update(members)

    def _spend(self, chars: int) -> None:
        self._room -= chars
        if self._room < 0:
            raise TooBigError


def _are_scalars(items: list[Any]) -> bool:
    return {dict, list}.isdisjoint(map(type, items))


def _mark(original: int, whole: int, pinned: int) -> Mark:
    return Mark(f"… first {whole} of {original} items" + (f", then the pinned parts of {pinned}" if pinned else ""))
