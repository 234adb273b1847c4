"""What a field is for, judged by its name and by a value. It decides what a reader is shown first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

from mcp_guard.core.jsontext import Number
from mcp_guard.core.words import words
from mcp_guard.views.profiles import MAIN_URL_KEYS
from mcp_guard.views.prune import is_url

NUMBERS = frozenset((int, float, Number))

_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,]*+ ?(?:Z|[+-][\d:]++|UTC)?)?")
_OPAQUE = re.compile(r"(?=.*\d)(?:[\w-]*[-_:])?(?:[0-9a-fA-F-]{16,}+|[A-Za-z0-9+/=]{22,}+)")
_DIGITS = re.compile(r"[0-9]{1,20}(?:\.[0-9]{6})?")
_EPOCH_START = 10**9


class Role(Enum):
    LABEL = "what the record is called"
    MESSAGE = "what it says"
    STATUS = "how it stands"
    KIND = "what sort of thing it is"
    ID = "what it is fetched by"
    TIME = "when"
    PERSON = "who"
    BODY = "longer text"
    MEASURE = "a number"
    OTHER = "other text"
    FLAG = "true or false"
    LINK = "the URL of the record itself"
    URL = "any other"
    OPAQUE = "a hash or a token"


WORDED = (Role.LABEL, Role.MESSAGE, Role.BODY)
WORTH = {
    Role.LABEL: 10.0,
    Role.MESSAGE: 10.0,
    Role.STATUS: 7.0,
    Role.ID: 7.0,
    Role.TIME: 6.5,
    Role.PERSON: 5.0,
    Role.KIND: 4.5,
    Role.BODY: 4.0,
    Role.MEASURE: 4.0,
    Role.OTHER: 3.5,
    Role.FLAG: 1.5,
    Role.LINK: 4.0,
    Role.URL: 1.0,
    Role.OPAQUE: 0.7,
}

_ROLE_WORDS = {
    Role.LABEL: "name title subject label headline path filename image",
    Role.MESSAGE: "message msg statement error",
    Role.STATUS: "state status conclusion level severity phase reason result outcome health priority event action",
    Role.KIND: "type kind",
    Role.ID: "id key number sha uuid hash symbol code identifier ip line row",
    Role.PERSON: "author login user username owner assignee creator actor committer sender from",
    Role.BODY: "description summary body text content snippet comment abstract details note query",
}
_ROLES = {word: role for role, named in _ROLE_WORDS.items() for word in named.split()}
_WRAPPER = re.compile(
    r"#text|@?(?:string|int|bool|double)?_?value|plain_text|nodes?|edges|data|fields|properties|attributes|metadata|_source",
    re.I,
)
_TIME_WORDS = frozenset(("time", "timestamp", "ts", "date", "at", "created", "updated", "modified", "unix"))


def role_of(keys: Sequence[str], value: Any) -> Role:
    """The role of the field that the keys lead to, given a typical value of it."""
    named = _named_role(tuple(keys[-3:]))
    if named is Role.KIND and depth_of(keys):
        named = None  # the kind of one of its parts says little about a record
    if type(value) is bool:
        return Role.FLAG
    if type(value) in NUMBERS or (type(value) is str and _DIGITS.fullmatch(value)):
        if _TIME_WORDS.intersection(key_words(keys[-1])) and float(str(value)) > _EPOCH_START:
            return Role.TIME
        return named if named in (Role.ID, Role.STATUS) else Role.MEASURE
    if type(value) is not str:
        return Role.OTHER
    if is_url(value):
        is_main = keys[-1].rpartition(".")[2].lstrip("@") in MAIN_URL_KEYS
        return Role.LINK if is_main and _named_role(tuple(keys[-2:-1])) is not Role.PERSON else Role.URL
    if len(value) < 200 and _DATE.fullmatch(value):
        return Role.TIME
    if len(value) < 200 and named is not Role.ID and _OPAQUE.fullmatch(value):
        return Role.OPAQUE
    if named is Role.BODY and key_words(keys[-1])[-1:] == ("summary",) and len(value) < 100:
        return Role.LABEL
    return named or (Role.BODY if len(value) > 100 else Role.OTHER)


def depth_of(keys: Sequence[str]) -> int:
    """How many levels down a field is, not counting those that only wrap a value."""
    return max(sum(not _WRAPPER.fullmatch(key) for key in keys) - 1, 0)


@lru_cache(maxsize=4096)
def key_words(key: str) -> tuple[str, ...]:
    return tuple(words(key[:100]))


@lru_cache(maxsize=4096)
def _named_role(keys: tuple[str, ...]) -> Role | None:
    telling = [key for key in keys if not _WRAPPER.fullmatch(key) and key_words(key)]
    roles = [_ROLES.get(key_words(key)[-1]) for key in telling]
    # status.name is a status and author.name a person.
    if roles[-2:] in ([Role.STATUS, Role.LABEL], [Role.PERSON, Role.LABEL]) and key_words(telling[-1])[-1] == "name":
        return roles[-2]
    return roles[-1] if roles else None
