"""Values on their way into the sandbox and back, so that what a script passes on is what it was given."""

from __future__ import annotations

import json
import math
import re
from datetime import date, time
from decimal import Decimal
from typing import Any

from pydantic_monty import MontyClassProxy

from mcp_guard.core import jsontext
from mcp_guard.core.jsontext import Number

_SURROGATE = re.compile("[\ud800-\udfff]")
_STAND_IN = re.compile("[\U0010f800-\U0010ffff]")
_OFFSET = 0x10F800 - 0xD800


class Values:
    """For one run. The sandbox has floats and UTF-8, so odd numbers and lone surrogates get stand-ins there."""

    def __init__(self) -> None:
        self._spellings: dict[float, str | None] = {}
        """None where two different numbers became one float."""
        self._has_surrogates = False

    def text_in(self, text: str) -> str:
        if text.isascii():
            return text
        changed, count = _SURROGATE.subn(lambda found: chr(ord(found[0]) + _OFFSET), text)
        self._has_surrogates |= bool(count)
        return changed

    def json_in(self, value: Any) -> Any:
        text = self.text_in(jsontext.dumps(value))
        return jsontext.with_deep_stack(lambda: json.loads(text, parse_float=self._float))

    def out(self, value: Any) -> Any:
        """As JSON. Raises ValueError for what JSON cannot hold."""
        return jsontext.with_deep_stack(lambda: self._out(value))

    def _float(self, spelling: str) -> float:
        value = float(spelling)
        if repr(value) != spelling:
            earlier = self._spellings.setdefault(value, spelling)
            if earlier is not None and Decimal(earlier) != Decimal(spelling):
                self._spellings[value] = None
        return value

    def _out(self, value: Any) -> Any:
        match value:
            case "<deeply nested>":  # what the sandbox puts in place of the rest
                raise ValueError("it is nested deeper than 1,000 levels")
            case str():
                return (
                    _STAND_IN.sub(lambda found: chr(ord(found[0]) - _OFFSET), value) if self._has_surrogates else value
                )
            case None | int():
                return value
            case dict():
                return {self._key(key): self._out(member) for key, member in value.items()}
            case list() | tuple() | set() | frozenset():
                return [self._out(item) for item in value]
            case float() if value in self._spellings:
                if (spelling := self._spellings[value]) is None:
                    raise ValueError(f"two long numbers both became {value!r}. Pass on the result's .text instead")
                return Number(spelling)
            case float() | Decimal() if math.isfinite(value):
                return value if isinstance(value, float) else Number(str(value))
            case date() | time():
                return value.isoformat()
            case MontyClassProxy() if value.name == "Result":
                return self._out(value.attributes["data"])
        raise ValueError(f"{type(value).__name__ if not isinstance(value, float) else value} is no JSON value")

    def _key(self, key: Any) -> str:
        plain = self._out(key)
        return plain if isinstance(plain, str) else jsontext.dumps(plain)


def result_number(value: Any) -> int | None:
    """Which of the run's results a value is, if it is one."""
    is_result = isinstance(value, MontyClassProxy) and value.name == "Result"
    return value.attributes.get("_number") if is_result else None
