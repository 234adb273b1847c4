"""How a result is made smaller."""

from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveInt

from mcp_guard.config.section import KEYWORD, Section, Size, Texts


class Budget(Section):
    tokens: PositiveInt = 3500
    view: PositiveInt = 1800
    small: NonNegativeInt = 500
    verbatim: NonNegativeInt = 10000
    bytes: Size | None = None


class Fields(Section):
    drop: Texts = ()
    keep: Texts = ()


class Shaping(Section):
    """The keys that stand at the top of the configuration, and again under each tool."""

    mode: Annotated[Literal["active", "shadow", "off"], KEYWORD] = "active"
    profile: Annotated[Literal["conservative", "balanced", "aggressive"], KEYWORD] = "balanced"
    format: Annotated[Literal["auto", "json", "json-pretty", "toon", "markdown-table"], KEYWORD] = "auto"
    budget: Budget = Budget()
    fields: Fields = Fields()
    max_items: PositiveInt | None = None
    pretty_above: Size | None = None
