"""What may run, and what may come back."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from mcp_guard.config.section import KEYWORD, Section, Text, Texts, seconds
from mcp_guard.core.patterns import compile_pattern

_RATE = re.compile(r"(\d+)\s*(?:/|per\s)\s*(\d[\d.]*)?\s*([a-z]+)")


@dataclass(frozen=True)
class Rate:
    calls: int
    seconds: float
    spelling: str

    def __str__(self) -> str:
        return self.spelling


def _rate(value: object) -> Rate:
    if isinstance(value, Rate):
        return value
    if match := _RATE.fullmatch(str(value).strip().lower()):
        with suppress(ValueError):
            rate = Rate(int(match[1]), seconds((match[2] or "1") + match[3]), match[0])
            if rate.calls and rate.seconds:
                return rate
    raise ValueError("expected a rate such as 60/min or 5/10s")


def _pattern(source: str) -> str:
    compile_pattern(source)
    return source


def _secret_pattern(source: str) -> str:
    if compile_pattern(source).fullmatch(b""):
        raise ValueError("the pattern matches empty text")
    return source


def _hosts(entries: tuple[str, ...]) -> tuple[str, ...]:
    """A URL or a port here would match no host, and the rule would fail silently."""
    for entry in entries:
        if entry != "file:" and {"/", ":"} & set(entry):
            try:
                ip_network(entry.strip("[]"), strict=False)
            except ValueError:
                raise ValueError("expected domains, addresses or networks, with no scheme, port or path") from None
    return entries


def _when(value: object) -> object:
    try:
        return "first" if str(value).lower() == "first" else TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError("expected first, true or false") from None


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value,)


Level = Annotated[Literal["off", "log", "block"], KEYWORD]
RateLimit = Annotated[Rate, PlainValidator(_rate, json_schema_input_type=str), PlainSerializer(str)]
Hosts = Annotated[Texts, AfterValidator(_hosts)]


class _Moded(Section):
    @model_validator(mode="before")
    @classmethod
    def _mode_alone(cls, given: Any) -> Any:
        """`ssrf: block` is short for `ssrf: {mode: block}`."""
        return {"mode": given} if isinstance(given, str | bool) else given


class Ssrf(_Moded):
    mode: Level = "log"
    allow: Hosts = ()
    deny: Hosts = ()


class Policy(Section):
    allow: Texts = ("*",)
    deny: Texts = ()
    read_only: bool = False
    confirm: Texts = ()
    confirm_destructive: Annotated[Literal["first"] | bool, BeforeValidator(_when)] = "first"
    rate_limit: RateLimit | None = None
    ssrf: Ssrf = Ssrf()
    injection: Level = "log"
    changed_tools: Level = "log"


class SecretPattern(Section):
    pattern: Annotated[Text, AfterValidator(_secret_pattern)]
    kind: Annotated[Text, Field(pattern=r"^[\w.-]+$")] = "custom"

    @model_validator(mode="before")
    @classmethod
    def _pattern_alone(cls, given: Any) -> Any:
        return {"pattern": given} if isinstance(given, str | int) else given


class Redaction(_Moded):
    mode: Annotated[Literal["off", "detect", "redact"], KEYWORD] = "detect"
    patterns: Annotated[tuple[SecretPattern, ...], BeforeValidator(_listed)] = ()


class ArgumentRule(Section):
    required: bool = False
    forbidden: bool = False
    allowed: Annotated[tuple[Text, ...], BeforeValidator(_listed)] | None = None
    pattern: Annotated[Text, AfterValidator(_pattern)] | None = None
    max_length: NonNegativeInt | None = None
    under: Texts | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.required and self.forbidden:
            raise ValueError("an argument cannot be both required and forbidden")
        return self


class ToolGuards(Section):
    """The guard keys under a tool. Those of every matching glob hold, so that no entry can shadow another's."""

    rate_limit: RateLimit | None = None
    arguments: dict[Text, ArgumentRule] = Field(default_factory=dict)


def stricter_modes(policy: Policy, other: Policy) -> Policy:
    """`policy`, with each mode that `other` spells out as a restriction."""
    modes: dict[str, object] = {
        key: "block" for key in ("injection", "changed_tools") if getattr(other, key) == "block"
    }
    if "confirm_destructive" in other.model_fields_set:
        asks = (policy.confirm_destructive, other.confirm_destructive)
        modes["confirm_destructive"] = max(asks, key=[False, "first", True].index)
    return policy.model_copy(update=modes)


def stricter_redaction(redaction: Redaction, other: Redaction) -> Redaction:
    patterns = tuple(dict.fromkeys((*redaction.patterns, *other.patterns)))
    return redaction.model_copy(update={"patterns": patterns} | ({"mode": "redact"} if other.mode == "redact" else {}))
