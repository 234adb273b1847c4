"""The options of the library's guards, and the budget that they set."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Literal, TypedDict, get_args

from mcp_guard.core import tokens
from mcp_guard.library.bounded.priorities import Priorities, Priority
from mcp_guard.library.bounded.values import InvalidValueError

Strategy = Literal["adaptive", "lossless-first"]
Format = Literal["compact-markdown", "compact-json", "markdown-table", "toon", "raw"]
Fallback = Literal["tombstone", "raise", "truncate-bytes"]

DEFAULT_TOKENS = 3500
DEFAULT_ADVICE = "If you need the rest, ask for less at a time: filter, paginate or select fields."

_BAD_ESTIMATOR = "token_estimator must be a function from a text to its number of tokens"


class GuardOptions(TypedDict, total=False):
    """The keyword arguments of `guard_result` and `guard_client`."""

    max_tokens: int | None
    max_bytes: int | None
    strategy: Strategy
    format: Format
    on_budget_exceeded: Fallback
    field_priorities: Mapping[str, Priority] | None
    pinned_fields: Iterable[str] | None
    token_estimator: Callable[[str], float] | None
    suggested_action: str | None


class Rules:
    """The options, checked and with their defaults."""

    def __init__(self, options: GuardOptions) -> None:
        for name in options:
            one_of("an option", name, tuple(GuardOptions.__annotations__))
        self.budget = Budget(options.get("max_tokens"), options.get("max_bytes"), options.get("token_estimator"))
        self.strategy = one_of("strategy", options.get("strategy", "adaptive"), get_args(Strategy))
        self.format = one_of("format", options.get("format", "compact-markdown"), get_args(Format))
        self.fallback = one_of("on_budget_exceeded", options.get("on_budget_exceeded", "tombstone"), get_args(Fallback))
        self.advice = options.get("suggested_action") or DEFAULT_ADVICE
        priorities, pins = options.get("field_priorities") or {}, options.get("pinned_fields") or ()
        if not isinstance(priorities, Mapping):
            raise InvalidValueError('field_priorities must be a mapping, such as {"id": "p0", "debug": "p2"}')
        for field, priority in priorities.items():
            one_of(f"the priority of {field!r}", priority, get_args(Priority))
        self.priorities = Priorities.of(priorities, [pins] if isinstance(pins, str) else pins)


class Budget:
    def __init__(self, max_tokens: int | None, max_bytes: int | None, estimator: Callable[[str], float] | None) -> None:
        check_limit("max_tokens", max_tokens)
        check_limit("max_bytes", max_bytes)
        if estimator is not None and not callable(estimator):
            raise InvalidValueError(_BAD_ESTIMATOR)
        self._tokens = DEFAULT_TOKENS if max_tokens is None and max_bytes is None else max_tokens
        self._bytes = max_bytes
        self._estimator = estimator and partial(_counted, estimator)
        by_tokens = math.inf if self._tokens is None or estimator else self._tokens * tokens.MOST_CHARS_PER_TOKEN
        self.max_chars = min(by_tokens, math.inf if max_bytes is None else max_bytes)
        """No longer text fits. Of the caller's own counter, nothing is assumed."""

    def load(self, text: str) -> float:
        """The share of the budget that a text takes: it fits up to 1."""
        if len(text) > self.max_chars:
            return _share(len(text), self.max_chars)
        by_bytes = 0 if self._bytes is None else _share(size(text), self._bytes)
        by_tokens = 0 if self._tokens is None else _share((self._estimator or tokens.ceiling)(text), self._tokens)
        return max(by_bytes, by_tokens)

    def estimate(self, text: str) -> int:
        return math.ceil((self._estimator or tokens.estimate)(text))


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def one_of(name: str, given: str, choices: tuple[str, ...]) -> str:
    if given not in choices:
        raise InvalidValueError(f"{name} must be one of {', '.join(choices)}, not {given!r}")
    return given


def check_limit(name: str, limit: object) -> None:
    if limit is not None and (type(limit) is not int or limit < 0):
        raise InvalidValueError(f"{name} must be a whole number, zero or more, not {limit!r}")


def _counted(estimator: Callable[[str], object], text: str) -> float:
    count = estimator(text)
    if not isinstance(count, Real):
        raise InvalidValueError(f"{_BAD_ESTIMATOR}, but it gave a {type(count).__name__}")
    return float(count)


def _share(used: float, allowed: float) -> float:
    return used / allowed if allowed else math.inf if used else 0
