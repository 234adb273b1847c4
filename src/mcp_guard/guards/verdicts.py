"""What a guard can answer."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from mcp_guard.core.model import Json

Ask = Callable[[Json], Awaitable[Json]]
"""Sends an elicitation's params to the user, and returns the answer."""


@dataclass(frozen=True)
class Refusal:
    """`rule` goes into the audit log. `message` goes to the agent alone, as it may quote an argument."""

    rule: str
    message: str

    @classmethod
    def of_call(cls, rule: str, setting: str, reason: str) -> "Refusal":
        return cls(rule, f"Refused by `{setting}`, and nothing ran. {reason}")


@dataclass(frozen=True)
class Finding:
    """Something about a tool's definition that the user should hear of."""

    rule: str
    message: str

    def __str__(self) -> str:
        return self.message


class Admission(NamedTuple):
    refusal: Refusal | None = None
    findings: tuple[str, ...] = ()


class Screened(NamedTuple):
    """`result` is safe to send and to store. After a refusal it holds only the refusal's message."""

    result: Json
    refusal: Refusal | None = None
    secrets: Mapping[str, int] = MappingProxyType({})
    findings: tuple[str, ...] = ()
