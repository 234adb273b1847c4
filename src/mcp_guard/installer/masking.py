"""Which texts in a host's file may be secrets. In doubt a text is one, and is not printed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

from mcp_guard.guards.secrets import is_secret_name, mask
from mcp_guard.installer.variables import Syntax

MASK = "****"

_NAMES_A_VARIABLE = re.compile(r"env_?var|env_http_headers", re.IGNORECASE)
_VALUE_MAPS = {"env", "environment", "headers", "http_headers"}
_PAIR_FLAGS = {"-e", "--env", "-H", "--header", "--headers", "-u", "--user"}
_PAIR = re.compile(r"[^=:]*+[=:] *+(.+)", re.DOTALL)
_SCHEME = r"(?:(?i:bearer|basic|token) +)?+"
_HARMLESS = re.compile(
    r"\d{1,5}|[a-z]{1,5}|production|development|localhost|warning|(?:~|\.{0,2}|[a-z]:)[/\\][^+=]*|https?://.*",
    re.IGNORECASE,
)
_SWITCH = re.compile(rf"{_SCHEME}(?:\W*+|[01]|(?i:true|false|none|null))")
_VARIABLE_MARK = "\0"
_ASSIGNED = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]++)(?=(?P<sign>["']?\s*+[:=]\s*+|["'],\s*+["']|\s++)["']?"""
    rf"""{_SCHEME}(?P<value>[^\s"'&,;{_VARIABLE_MARK}]{{1,500}}))"""
)
_IN_ADDRESS = (
    re.compile(r"://(?:[^\s/:@]*+:)?+([^\s/]{1,500})@"),
    re.compile(r"://[^\s/:@]*+:(?!\d++/)(\S{1,500})@"),
    re.compile(r":(\S{1,500})@(?:tcp|unix)\("),
    re.compile(r"(?<![^\s\"'=\[])(?!npm:|jsr:)[\w.-]++:([^\s\"/]{1,500})@(?!sha256:)\w"),  # user:password@host
    re.compile(r"""(?<![^\s"'\[])(-p(?![a-z-]++(?:[=\s"',\]]|$))[^\s"]{6,500})"""),  # mysql's -pPASSWORD
    re.compile(r"[?&][\w.-]++=(?=[^\s\"&\d]{0,500}+\d)(?=[^\s\"&A-Za-z]{0,500}+[A-Za-z])([^\s\"&]{6,500})"),
)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}+|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_LONG_NAME = re.compile(r"[A-Za-z0-9_+-]{24,}+")
_STRING = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?')


class _Setting(NamedTuple):
    text: str
    name: str
    """Its key, or the flag before it."""
    is_passed: bool
    """As a variable or a header, whose names may say nothing."""


def secrets_in(value: Any, syntax: Syntax) -> Iterator[str]:
    for setting in _settings(value):
        yield from _secrets_of(setting, syntax)


def secrets_quoted(value: Any, syntax: Syntax, excerpt: str) -> Iterator[str]:
    """Those in some lines of the value's file, which may hold megabytes of history besides."""
    quoted = "\n".join([excerpt, *map(_decoded, _STRING.findall(excerpt))])
    for setting in _settings(value):
        if any(line in quoted for line in setting.text.splitlines()):
            yield from _secrets_of(setting, syntax)


def hide(text: str, secrets: Iterable[str], syntax: Syntax) -> str:
    """A text without the known secrets, however it escapes them, and without what else looks like one."""
    known = {part for secret in secrets for part in _spellings(secret) if part.strip()}
    known.update(_secrets_within(syntax.literal(text, _VARIABLE_MARK)))
    if not known:
        return mask(text)
    longest_first = map(re.escape, sorted(known, key=len, reverse=True))
    pattern = re.compile("|".join(each if len(each) > 7 else rf"(?<!\w){each}(?!\w)" for each in longest_first))

    def unescaped(string: re.Match[str]) -> str:
        hidden, count = pattern.subn(MASK, _decoded(string[0]))
        return json.dumps(hidden, ensure_ascii=False) if count else string[0]

    return mask(pattern.sub(MASK, _STRING.sub(unescaped, text)))


def _settings(value: Any, name: str = "", is_passed: bool = False) -> Iterator[_Setting]:
    if isinstance(value, dict):
        if not _NAMES_A_VARIABLE.search(name):
            for key, item in value.items():
                yield from _settings(item, str(key), is_passed or name in _VALUE_MAPS)
    elif isinstance(value, list):
        for before, item in pairwise(["", *value]):
            is_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
            yield from _settings(item, before if is_flag and not str(item).startswith("--") else name, is_passed)
    elif value is not None:
        yield _Setting(str(value), name, is_passed)


def _secrets_of(setting: _Setting, syntax: Syntax) -> Iterator[str]:
    text, name, is_passed = setting
    literal = syntax.literal(text)
    if _SWITCH.fullmatch(literal) or _NAMES_A_VARIABLE.search(name):
        return
    if _is_secret_name(name) or (is_passed and not _HARMLESS.fullmatch(literal)):
        yield text
    elif name in _PAIR_FLAGS and (pair := _PAIR.fullmatch(text)):
        yield from _secrets_of(_Setting(pair[1], "", is_passed=True), syntax)
    marked = syntax.literal(text, _VARIABLE_MARK)
    # A password may hold whatever would otherwise end it.
    rests = (marked[each.start("value") :].partition(_VARIABLE_MARK)[0] for each in islice(_assignments(marked), 1))
    found = [*_secrets_within(marked), *rests]
    yield from found or ([text] if mask(literal) != literal else [])


def _decoded(string: str) -> str:
    """What a JSON string with escapes stands for. Nothing for any other."""
    try:
        return str(json.loads(string)) if "\\" in string else ""
    except ValueError:
        return ""


def _spellings(secret: str) -> list[str]:
    """As it is, between YAML's single quotes, and line by line."""
    return [secret, secret.replace("'", "''"), *secret.splitlines()]


def _is_secret_name(name: str) -> bool:
    return is_secret_name(name) and not _NAMES_A_VARIABLE.search(name)


def _assignments(text: str) -> Iterator[re.Match[str]]:
    """Each place where a secret's name is given a value."""
    for found in _ASSIGNED.finditer(text):
        assigns = found["name"].startswith("--") or found["sign"].strip("\"' \t\r\n") in (":", "=")
        if assigns and _is_secret_name(found["name"]) and not _SWITCH.fullmatch(found["value"]):
            yield found


def _secrets_within(text: str) -> Iterator[str]:
    """In a URL, a command line or a comment."""
    yield from (found["value"] for found in _assignments(text))
    parts = (part for form in _IN_ADDRESS for found in form.findall(text) for part in found.split(_VARIABLE_MARK))
    yield from (part for part in parts if not _SWITCH.fullmatch(part))
    yield from (word for word in _LONG_WORD.findall(text) if not word.isalpha())
    for word in _LONG_NAME.findall(text):
        if all(any(map(kind, word)) for kind in (str.isupper, str.islower, str.isdigit)):
            yield word
