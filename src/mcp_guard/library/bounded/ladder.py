"""The steps down from a whole value to one that fits. Each is taken only if the one before was not enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mcp_guard.core.model import Json
from mcp_guard.library.bounded.options import Budget, Rules, size
from mcp_guard.library.bounded.priorities import Pins, pins_exceed
from mcp_guard.library.bounded.reduce import Losses, Parts, Plan, TooBigError, reduce
from mcp_guard.library.bounded.render import encodable, render, with_note
from mcp_guard.library.bounded.source import Source
from mcp_guard.library.bounded.tombstone import Detail, Original, note, tombstone
from mcp_guard.parsers.records import Steps, main_records
from mcp_guard.views.cursors import cursors_in

_MIN_CHARS = 8
_MAX_NOTE_SHARE = 0.5
_FULL_ENOUGH = 0.97
_GUESSES = 6
_SAMPLE_ITEMS = 500
_HOPELESS_LOAD = 2


@dataclass(frozen=True)
class Bounded:
    text: str
    tombstone: Json | None
    """None if nothing was lost."""


@dataclass(frozen=True)
class _Attempt:
    """`body` is the rendering of `value`, and `text` is that with its note. Without a budget, it was given up."""

    budget: Budget | None
    text: str = ""
    body: str = ""
    value: Any = None
    losses: Losses = field(default_factory=Losses)

    @cached_property
    def load(self) -> float:
        return self.budget.load(self.text) if self.budget else math.inf

    @property
    def fits(self) -> bool:
        return self.load <= 1


def bound(source: Source, rules: Rules) -> Bounded:
    return _Ladder(source, rules).descend()


class _Ladder:
    def __init__(self, source: Source, rules: Rules) -> None:
        self._source = source
        self._rules = rules
        self._budget = rules.budget

    @cached_property
    def _cursors(self) -> Collection[Steps]:
        value = self._source.value
        return cursors_in(list(value) if isinstance(value, Parts) else value)

    def descend(self) -> Bounded:
        if self._rules.format == "raw" and self._budget.load(text := encodable(self._source.text)) <= 1:
            return Bounded(text, None)
        if (whole := self._try_uncut(Plan())).fits:
            return Bounded(whole.text, None)
        steps = self._steps() if self._rules.strategy == "adaptive" and not self._too_many_pins else ()
        if attempt := next((attempt for attempt in steps if attempt.fits), None):
            return self._finish(attempt, None)
        fallback = self._rules.fallback
        return self._finish(self._truncated() if fallback == "truncate-bytes" else self._pins_alone(), fallback)

    def _steps(self) -> Iterator[_Attempt]:
        plan = Plan(drop=self._rules.priorities if self._rules.priorities.has("p2") else None)
        if plan.drop:
            yield self._with_fullest_note(self._try_uncut(plan))
        yield self._most(lambda items: self._try(replace(plan, items=items)), least=1)
        yield self._most(lambda chars: self._try(replace(plan, items=1, chars=chars)), least=_MIN_CHARS)
        yield self._most(lambda chars: self._try(replace(plan, items=0, chars=chars)), least=_MIN_CHARS)

    def _pins_alone(self) -> _Attempt:
        """The tombstone, after the protected parts: all of them, or those of as many items as there is room for."""
        if self._pins:
            if (pinned := self._try(Plan(only_pins=True))).fits:
                return self._with_fullest_note(pinned)
            if (pinned := self._most(lambda items: self._try(Plan(only_pins=True, pinned_items=items)), least=1)).fits:
                return pinned
        losses = Losses(omitted=[()])
        if records := main_records(self._source.value):
            losses.cut.append((records.steps[:-1], len(records.items), 0))
        elif isinstance(self._source.value, list):
            losses.cut.append(((), len(self._source.value), 0))
        return self._with_fullest_note(_Attempt(self._budget, losses=losses))

    def _truncated(self) -> _Attempt:
        """The start of the text, behind the protected parts if there is room for them."""
        pinned = self._try(Plan(only_pins=True)) if self._pins else None
        lead = f"{pinned.body}\n" if pinned and pinned.fits else ""
        text = lead + self._source.text
        start = self._most(lambda chars: self._written(text[:chars], Losses(clamped=[()])), max(len(lead) - 1, 1))
        return start if start.fits else self._pins_alone()

    def _most(self, attempt: Callable[[int], _Attempt], least: int) -> _Attempt:
        """The attempt that keeps the most, with the fullest note that leaves room for the least."""
        smallest = attempt(least)
        if not smallest.fits:
            return smallest
        for detail in Detail:
            first = self._noted(smallest, detail)
            if first.fits and first.load - smallest.load <= _MAX_NOTE_SHARE:
                break
        else:
            return _largest(attempt, least, smallest, len(self._source.text))
        return _largest(lambda amount: self._noted(attempt(amount), detail), least, first, len(self._source.text))

    def _try_uncut(self, plan: Plan) -> _Attempt:
        """The caller's own counter sets no limit in characters, so a sample spares writing out what cannot fit."""
        if self._budget.max_chars == math.inf:
            sample = self._try(replace(plan, items=_SAMPLE_ITEMS))
            if not sample.losses.cut or sample.load > _HOPELESS_LOAD:
                return sample
        return self._try(plan)

    def _try(self, plan: Plan) -> _Attempt:
        if plan == Plan(only_pins=True) and self._too_many_pins:
            return _Attempt(None)
        pins = {} if plan == Plan() else self._pins
        try:
            value, losses = reduce(
                self._source.value,
                plan,
                pins,
                self._budget.max_chars,
                sort=self._rules.format != "raw",
                cursors=self._cursors,
            )
        except TooBigError:
            return _Attempt(None)
        return self._written(value, losses)

    def _written(self, value: Any, losses: Losses) -> _Attempt:
        body = render(value, self._rules.format)
        return _Attempt(self._budget, body, body, value, losses)

    def _with_fullest_note(self, attempt: _Attempt) -> _Attempt:
        noted = (self._noted(attempt, detail) for detail in Detail)
        return next((each for each in noted if each.fits), attempt)

    def _noted(self, attempt: _Attempt, detail: Detail) -> _Attempt:
        if not attempt.losses:
            return attempt
        account = note(self._original, attempt.losses, size(attempt.body), detail)
        return replace(attempt, text=with_note(attempt.body, attempt.value, account, self._rules.format))

    def _finish(self, attempt: _Attempt, fallback: str | None) -> Bounded:
        text = attempt.text
        return Bounded(
            text, tombstone(self._original, attempt.losses, fallback, size(text), self._budget.estimate(text))
        )

    @cached_property
    def _pins(self) -> Pins:
        value, priorities = self._source.value, self._rules.priorities
        if isinstance(value, Parts):
            return {index: pins for index, part in enumerate(value) if (pins := priorities.pins(part))}
        return priorities.pins(value)

    @cached_property
    def _too_many_pins(self) -> bool:
        return pins_exceed(self._source.value, self._pins, self._budget.max_chars)

    @cached_property
    def _original(self) -> Original:
        text = self._source.text
        return Original(size(text), self._budget.estimate(text), self._rules.advice)


def _largest(attempt: Callable[[int], _Attempt], low: int, best: _Attempt, most: int) -> _Attempt:
    """Search from `low`, whose attempt `best` fits. The load grows about in a line, so a few guesses beat halving."""
    high = most + 1
    before, last = (0, 0.0), (low, best.load)
    guesses = _GUESSES
    while high - low > 1 and best.load < _FULL_ENOUGH:
        slope = (last[1] - before[1]) / (last[0] - before[0])
        if guesses > 0 and 0 < slope < math.inf:
            guess = last[0] + math.floor(((1 + _FULL_ENOUGH) / 2 - last[1]) / slope)
        else:
            guess = math.isqrt(low * high)
        guess = min(max(guess, low + 1), high - 1)
        tried = attempt(guess)
        low, high, best = (guess, high, tried) if tried.fits else (low, guess, best)
        before, last, guesses = last, (guess, tried.load), guesses - 1
    return best
