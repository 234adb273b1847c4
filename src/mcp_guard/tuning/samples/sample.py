"""What a sample is, and the makings that the generators share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from mcp_guard.core.model import Json, Tool, text_result

AREAS = ("billing", "cart", "catalog", "checkout", "inventory", "pricing", "returns", "search", "shipping", "tax")
THINGS = ("address", "cache", "coupon", "export", "invoice", "label", "queue", "receipt", "session", "webhook")
VERBS = ("builds", "checks", "loads", "merges", "parses", "renders", "retries", "sorts", "stores", "updates")
_CONDITIONS = (
    "after each deployment",
    "before the order is confirmed",
    "once the nightly import has ended",
    "when a customer changes the basket",
    "whenever its configuration is reloaded",
    "while the previous batch is still open",
)
_REASONS = (
    "so that a restart loses no work",
    "which keeps the storefront responsive",
    "because the other services read it without a lock",
    "and reports the outcome to the dashboard",
    "unless an operator has paused it",
)
_START = datetime(2025, 3, 3, 9)


@dataclass(frozen=True)
class Question:
    ask: str
    evidence: tuple[str, ...]
    """A reply answers the question if it shows all of these."""


@dataclass(frozen=True)
class Sample:
    """A tool that takes no arguments, and always gives the same result."""

    server: str
    name: str
    description: str
    generate: Callable[[Random], str]
    questions: tuple[Question, ...]

    @property
    def definition(self) -> Json:
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": {"type": "object", "properties": {}},
            "annotations": {"readOnlyHint": True},
        }

    @property
    def tool(self) -> Tool:
        return Tool(self.server, self.definition)

    def make(self) -> Json:
        return text_result(self.generate(Random(self.name)))


def question(ask: str, *evidence: str) -> Question:
    return Question(ask, evidence)


def moment(seconds: int) -> str:
    return f"{_START + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}Z"


def digest(random: Random, length: int) -> str:
    return f"{random.getrandbits(4 * length):0{length}x}"


def sentence(random: Random) -> str:
    area, verb, thing, condition, reason = map(random.choice, (AREAS, VERBS, THINGS, _CONDITIONS, _REASONS))
    return f"The {area} service {verb} the {thing} {condition}, {reason}."


def paragraph(random: Random) -> str:
    return " ".join(sentence(random) for _ in range(random.randint(2, 5)))
