"""What is recorded about calls."""

from typing import Annotated

from pydantic import Field

from mcp_guard.config.section import Section, Size, Text


class Audit(Section):
    enabled: bool = True
    max_size: Size = 200 * 10**6


class Stats(Section):
    price: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 3.0
    """What a million input tokens cost."""
    currency: Text = "USD"


class Capture(Section):
    max_size: Size = 200 * 10**6
