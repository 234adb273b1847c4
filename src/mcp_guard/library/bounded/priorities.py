"""Which fields the caller protects, and which may go first. Nothing is guessed from a field's name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal

from mcp_guard.core import jsontext
from mcp_guard.library.bounded.values import InvalidValueError

Priority = Literal["p0", "p1", "p2"]
Pins = dict[str | int, "Pins"] | Literal[True]
"""The ways to the protected parts of a value, by key or index. True protects all that is below."""

_STEP = re.compile(
    r"""\[(?P<index>\d*|\*)\]|\[(?P<json>"(?:[^"\\]|\\.)*")\]|\['(?P<quoted>[^']*)'\]|\.(?P<key>[^.\[]+)"""
)
_AT_ANY_DEPTH = re.compile(r"\$\.\.[^.\[*]+")
_Path = tuple[tuple[str | None, ...], Priority]
"""The steps that are still to be taken, with None for any key or index."""


@dataclass(frozen=True)
class Priorities:
    """The rules as they stand at one place in a value."""

    names: Mapping[str, Priority]
    paths: tuple[_Path, ...]

    @staticmethod
    def of(priorities: Mapping[str, Priority], pins: Iterable[str]) -> Priorities:
        # A key may itself hold dots, so every field counts as a name, whatever else it may be.
        given = {**priorities, **dict.fromkeys(pins, "p0")}
        names = {_plain(field): priority for field, priority in sorted(given.items(), key=itemgetter(1), reverse=True)}
        paths = tuple((steps, priority) for field, priority in names.items() if (steps := _steps(field)) is not None)
        return Priorities(names, paths)  # type: ignore[arg-type]

    def has(self, priority: Priority) -> bool:
        return priority in self.names.values()

    def below(self, step: str | int) -> tuple[Priority, Priorities]:
        """The priority of a member or an item, and the rules inside it. Of several rules, the most protective wins."""
        named = self.names.get(step) if isinstance(step, str) else None
        if not self.paths:
            return named or "p1", self
        taken = [(steps[1:], priority) for steps, priority in self.paths if steps and steps[0] in (None, str(step))]
        ended = [priority for steps, priority in taken if not steps]
        going = [path for path in taken if path[0]]
        if isinstance(step, int):  # `orders.id` is `orders[*].id`
            going += [path for path in self.paths if path[0] and path[0][0] and not path[0][0].isdecimal()]
        inside = Priorities(self.names, tuple(dict.fromkeys(going))) if going else self._names_only
        return min([*ended, named] if named else ended, default="p1"), inside

    def pins(self, value: Any) -> Pins:
        """Empty if nothing in the value is protected."""
        if ((), "p0") in self.paths:
            return True
        return jsontext.with_deep_stack(lambda: self._protective._pins(value)) if self.has("p0") else {}

    @cached_property
    def _names_only(self) -> Priorities:
        return Priorities(self.names, ())

    @cached_property
    def _protective(self) -> Priorities:
        names = {name: priority for name, priority in self.names.items() if priority == "p0"}
        return Priorities(names, tuple(path for path in self.paths if path[1] == "p0"))

    def _pins(self, value: Any) -> Pins:
        found: dict[str | int, Pins] = {}
        members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for step, member in members:
            priority, inside = self.below(step) if self.paths or step in self.names else ("p1", self)
            if priority == "p0":
                found[step] = True
            elif isinstance(member, dict | list) and (pins := inside._pins(member)):
                found[step] = pins
        return found


def pins_exceed(value: Any, pins: Pins, chars: float) -> bool:
    """Whether the protected values alone, with a character between each two, are longer than this."""
    waiting = [(value, pins)]
    while waiting and chars >= -1:
        value, pins = waiting.pop()
        if pins is not True:
            waiting += [(value[step], inner) for step, inner in pins.items()]
        elif isinstance(value, dict | list):
            waiting += [(member, True) for member in (value.values() if isinstance(value, dict) else value)]
        else:
            chars -= len(str(value)) + 1
    return chars < -1


def _plain(field: object) -> str:
    """JSONPath writes a name at any depth as `$..name`."""
    if not isinstance(field, str):
        raise InvalidValueError(f"A field must be a name or a path, not {field!r}.")
    return field[3:] if _AT_ANY_DEPTH.fullmatch(field) else field


def _steps(field: str) -> tuple[str | None, ...] | None:
    """None for a plain name."""
    path = field[1:] if field == "$" or field.startswith(("$.", "$[")) else field if field[:1] == "[" else f".{field}"
    matches = list(_STEP.finditer(path))
    if path == f".{field}" and len(matches) == 1:
        return None
    if sum(len(match[0]) for match in matches) < len(path):
        if field.startswith(("$.", "$[")):
            raise InvalidValueError(f"{field!r} is not a path: write one as orders[*].id, $.total or $['a b'].")
        return None
    return tuple(map(_step, matches))


def _step(match: re.Match[str]) -> str | None:
    if match["json"]:
        return str(jsontext.loads(match["json"]))
    if match["quoted"] is not None:
        return match["quoted"]
    step = match["index"] or match["key"]
    return None if step == "*" else step
