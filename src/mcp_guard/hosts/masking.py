"""Which texts in a host's file may be secrets. In doubt a text is one: it is then neither printed nor exposed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mcp_guard.core.guard.secrets import mask
from mcp_guard.hosts.variables import Syntax

MASK = "****"

_SECRET_NAME = re.compile(
    r"(?:token|secret|password|passwd|passphrase|apikey|credentials?|authorization)(?![a-z])"
    r"|(?<![a-z])(?:key|pass|pwd?|pin|pat|auth|cookie|dsn|sig|signature|session|bearer)(?![a-z])"
)
_NAMES_A_VARIABLE = re.compile(r"env_var|env_http_headers")
_VALUE_MAPS = {"env", "environment", "headers", "http_headers"}
_SCHEME = r"(?:(?i:bearer|basic|token) +)?+"
_HARMLESS = re.compile(
    r"\d{1,5}|[a-z]{1,5}|production|development|localhost|warning|(?:~|\.{0,2}|[a-z]:)[/\\].*|https?://.*",
    re.IGNORECASE,
)
_SWITCH = re.compile(rf"{_SCHEME}(?:\W*+|[01]|(?i:true|false|none|null))")
_ASSIGNED = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]++)(?=(?P<sign>["']?\s*+[:=]\s*+|["'],\s*+["']|\s++)["']?"""
    rf"""{_SCHEME}(?P<value>[^\s"'&,;]{{1,500}}))"""
)
_URL_USER = re.compile(r"://(?:[^\s/:@]*+:)?+([^\s/]{1,500})@")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}+|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_ESCAPED_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')


def secrets_in(value: Any, syntax: Syntax, name: str = "", holder: str = "") -> Iterator[str]:
    """The secrets in a value that stands under the key `name` of the object `holder`."""
    if _NAMES_A_VARIABLE.search(name):
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, syntax, str(key), name)
    elif isinstance(value, list):
        for flag, item in zip(["", *value], value, strict=False):
            is_flag = isinstance(flag, str) and flag.startswith("-") and "=" not in flag
            yield from secrets_in(item, syntax, flag if is_flag and not str(item).startswith("--") else "")
    elif isinstance(value, str | int) and not _SWITCH.fullmatch(literal := syntax.literal(str(value))):
        unknown = holder in _VALUE_MAPS and not _HARMLESS.fullmatch(literal)
        if unknown or _is_secret_name(name):
            yield str(value)
        elif found := list(_secrets_within(str(value), syntax)):
            yield from found
        elif mask(literal) != literal:
            yield str(value)


def hide(text: str, secrets: Iterable[str], syntax: Syntax) -> str:
    """A text without the known secrets, however it escapes them, and without what else looks like one."""
    known = {part for secret in secrets for part in _spellings(secret) if part.strip()}
    known.update(_secrets_within(text, syntax))
    if not known:
        return mask(text)
    longest_first = map(re.escape, sorted(known, key=len, reverse=True))
    pattern = re.compile("|".join(each if len(each) > 7 else rf"(?<!\w){each}(?!\w)" for each in longest_first))

    def unescaped(string: re.Match[str]) -> str:
        try:
            hidden, count = pattern.subn(MASK, json.loads(string[0])) if "\\" in string[0] else ("", 0)
        except ValueError:
            return string[0]
        return json.dumps(hidden, ensure_ascii=False) if count else string[0]

    lines = (_ESCAPED_STRING.sub(unescaped, line) for line in text.split("\n"))
    return mask(pattern.sub(MASK, "\n".join(lines)))


def _spellings(secret: str) -> list[str]:
    """As it is, between YAML's single quotes, and line by line."""
    return [secret, secret.replace("'", "''"), *secret.splitlines()]


def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _NAMES_A_VARIABLE.search(words)


def _secrets_within(text: str, syntax: Syntax) -> Iterator[str]:
    """In a URL, a command line or a comment."""
    literal = syntax.literal(text, blank=";")
    for found in _ASSIGNED.finditer(literal):
        assigns = found["name"].startswith("--") or found["sign"].strip("\"' \t\r\n") in (":", "=")
        if assigns and _is_secret_name(found["name"]) and not _SWITCH.fullmatch(found["value"]):
            yield found["value"]
    yield from (user for user in _URL_USER.findall(literal) if not _SWITCH.fullmatch(user))
    yield from (word for word in _LONG_WORD.findall(literal) if not word.isalpha())
