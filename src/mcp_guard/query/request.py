"""The arguments of `read_result`, read as a model meant them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, get_args

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json

Selector = Literal["sql", "grep", "search", "path", "lines", "raw"]
"""In the order of precedence. A model that fills in every field puts a harmless value in the later ones."""

SELECTORS: tuple[Selector, ...] = get_args(Selector)
_ARGUMENTS = (*SELECTORS, "cursor", "max_tokens")
_LONGEST_QUERY = 20_000
_COUNT = re.compile(r"([0-9]{1,18})(?:\.0*)?")


@dataclass(frozen=True)
class Request:
    selector: Selector | None = None
    query: str = ""
    cursor: str = ""
    max_tokens: int | None = None
    ignored: tuple[str, ...] = ()
    """Arguments that were given and have no effect. The reply names them."""


def parse_request(arguments: Json) -> Request:
    given = {name: value for name, value in arguments.items() if not _is_unused(name, value)}
    selector = next((name for name in SELECTORS if name in given), None)
    ignored = tuple(name for name in given if name not in (selector, "cursor", "max_tokens"))
    if ignored and selector in (None, "raw"):
        raise GuardError(f"read_result has no argument `{ignored[0][:40]}`. It takes {', '.join(_ARGUMENTS)}.")
    return Request(
        selector=selector,
        query=_query(selector, given[selector]) if selector and selector != "raw" else "",
        cursor=_plain(given.get("cursor", "")),
        max_tokens=_max_tokens(given["max_tokens"]) if "max_tokens" in given else None,
        ignored=ignored,
    )


def _is_unused(name: str, value: object) -> bool:
    if value is None or value is False or value in ([], {}):
        return True
    if not isinstance(value, str | int | float):
        return False
    word = str(value).strip().lower()
    # These are things that one may well look for.
    return word == "" or (name not in ("search", "grep") and word in ("0", "0.0", "null", "none", "false"))


def _query(selector: Selector, value: object) -> str:
    items = value if isinstance(value, list) else [value]
    joiner = {"search": " ", "grep": "|", "lines": ",", "path": " | "}.get(selector, " ")
    if selector == "lines" and isinstance(value, dict):
        items = list(value.values())
    if not all(type(item) in (str, int, float, jsontext.Number) for item in items):
        raise GuardError(f"`{selector}` takes a string.")
    query = joiner.join(map(_plain if selector == "lines" else str, items))
    if len(query) > _LONGEST_QUERY:
        raise GuardError(f"`{selector}` takes at most {_LONGEST_QUERY} characters.")
    return query if selector == "grep" else query.strip()


def _max_tokens(value: object) -> int:
    if not _COUNT.fullmatch(count := _plain(value).replace(",", "")):
        raise GuardError("`max_tokens` takes a positive whole number, such as 2000.")
    return int(count)


def _plain(value: object) -> str:
    """Without the quotes that were copied along, or the `.0` of a host that knows only floats."""
    text = str(value).strip().strip("\"'")
    return whole[1] if (whole := _COUNT.fullmatch(text)) else text
