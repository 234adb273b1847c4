"""What all sections share: no unknown keys, and amounts written as people write them."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", re.IGNORECASE)
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: ("ms",),
        1: ("", "s", "sec", "second", "seconds"),
        60: ("m", "min", "minute", "minutes"),
        3600: ("h", "hour", "hours"),
        86400: ("d", "day", "days"),
        604800: ("w", "week", "weeks"),
    }.items()
    for spelling in spellings
}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, given: Any) -> Any:
        """A key with nothing after it is what commenting out its lines leaves behind."""
        if not isinstance(given, dict):
            return {} if given is None else given
        unset = {
            spelling
            for name, field in cls.model_fields.items()
            if field.default is not None
            for spelling in getattr(field.validation_alias, "choices", [name])
        }
        return {key: value for key, value in given.items() if value is not None or key not in unset}


def seconds(value: object) -> float:
    """A duration such as `90`, `30s` or `7d`."""
    return _amount(value, _SECONDS, "a duration such as 30s, 10m or 7d")


def _size(value: object) -> int:
    return round(_amount(value, _BYTES, "a size such as 500KB, 200MB or 1GB"))


def _amount(value: object, units: dict[str, Any], expected: str) -> float:
    match = _AMOUNT.fullmatch(str(value))
    if not match or match[2].lower() not in units:
        raise ValueError(f"expected {expected}")
    return float(float(match[1]) * units[match[2].lower()])


def _text(value: object) -> object:
    """YAML reads an unquoted `8080` or `true` as a number or a flag, where a command line wants the text."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _keyword(value: object) -> object:
    if value is False:
        return "off"
    return value.lower() if isinstance(value, str) else value


def _one_or_many(value: object) -> object:
    return re.split(r",\s+", value) if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(seconds), Field(gt=0)]
Size = Annotated[int, BeforeValidator(_size), Field(gt=0)]
Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_one_or_many)]
KEYWORD = BeforeValidator(_keyword)
"""Annotates a Literal, to accept it in any letter case."""
