"""Which hosts a call's arguments ask a server to reach. A URL within prose or code asks for nothing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from mcp_guard.core.model import Json
from mcp_guard.core.words import words
from mcp_guard.guards.addresses import LOCAL_FILES, address_of

_WEB_SCHEMES = {"http", "https", "ws", "wss", "ftp"}
_HOST_KEYS = {"url", "urls", "uri", "uris", "host", "hosts", "hostname", "endpoint"}
_GIT_KEYS = {"remote", "repo", "repository"}
_URL_KEYS = {
    *_HOST_KEYS,
    *_GIT_KEYS,
    *("href", "link", "links", "src", "source", "target", "address", "location", "webhook", "callback", "proxy"),
    *("page", "site", "website", "feed", "resource", "server", "path", "file", "image"),
}
_LIST_KEYS = {"urls", "uris", "hosts", "links"}
_SIDE_OF_AN_EDIT = re.compile(r"(?:old|new)_?(?:string|str|text)", re.IGNORECASE)

_IGNORED = "".join(map(chr, range(0x21)))
_SCHEME = re.compile(r"(?:(?:view-source|jar|blob|jdbc|feed):)*+([a-z][a-z0-9+.-]{0,30}):([/\\]*+)", re.IGNORECASE)
_SCP_USER = re.compile(r"[\w.-]++@(?=[^\s/@]+:)")
_WHITESPACE = re.compile(r"\s")
# Browsers end the host at a backslash, and most libraries do not. A URL is judged as each of them reads it.
_AUTHORITIES = (re.compile(r"[^/?#\\]*+"), re.compile(r"[^/?#]*+"))
_LONGEST_HOST = 1024


def requested_hosts(arguments: Json) -> dict[str, bool]:
    """Each host, and whether it is surely a network's: in `s3://bucket` or `url: index.html` it is not."""
    hosts: dict[str, bool] = {}
    pending: list[tuple[str, Any]] = [("", arguments)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str) and not _SIDE_OF_AN_EDIT.fullmatch(key):
            noun = _last_word(key[-32:])
            for text in {value, *value.replace(",", " ").split()} if noun in _LIST_KEYS else (value,):
                for host, surely in _hosts_in(text, noun):
                    hosts[host] = surely or hosts.get(host, False)
        elif isinstance(value, dict):
            pending += [*value.items(), *(("", name) for name in value if ":" in name)]
        elif isinstance(value, list):
            pending += ((key, item) for item in value)
    return hosts


def _hosts_in(value: str, noun: str) -> Iterator[tuple[str, bool]]:
    """`noun` is the last word of the argument's name. If that says it is a URL, spaces do not make it prose."""
    text = value.strip().strip(_IGNORED)
    named_url = noun in _URL_KEYS
    if named_url:
        text = text.replace("\t", "").replace("\n", "").replace("\r", "")  # as URL parsers do
    scheme = _SCHEME.match(text)
    if scheme and (named_url or not _WHITESPACE.search(text)):
        name, slashes = scheme[1].lower(), scheme[2]
        if name == "file" and slashes:
            yield LOCAL_FILES, True
            return
        if name in _WEB_SCHEMES or len(slashes) > 1:
            yield from _hosts_at(text, scheme.end(), surely=name in _WEB_SCHEMES)
            return
    if noun in _HOST_KEYS or (noun in _GIT_KEYS and _SCP_USER.match(text)):
        yield from _hosts_at(text, 2 if text.startswith("//") else 0, surely=False)


@lru_cache(maxsize=1024)
def _last_word(key: str) -> str:
    return "".join(words(key)[-1:])


def _hosts_at(text: str, start: int, *, surely: bool) -> Iterator[tuple[str, bool]]:
    for authority in {match[0] for pattern in _AUTHORITIES if (match := pattern.match(text, start))}:
        for place in authority.rpartition("@")[2].split(","):
            host = _host(place[:_LONGEST_HOST])
            # In `note://7` the number is an id, though it also spells 0.0.0.7.
            if host and (surely or not (host.isdigit() and 0 < len(host.lstrip("0")) < 8)):
                yield host, surely


def _host(place: str) -> str:
    """In the form that a resolver would be given."""
    if not place.isascii() or "%" in place:
        decoded = unicodedata.normalize("NFKC", unquote(place)).replace("\u3002", ".")
        place = "".join(c for c in decoded if unicodedata.category(c) != "Cf" and not "\ufe00" <= c <= "\ufe0f")
    place = place.lower()
    if place.startswith("["):
        return place[1:].partition("]")[0].partition("%")[0]
    if place.count(":") > 1 and address_of(place):
        return place
    return re.split(r"[:\s\x00\\]", place, maxsplit=1)[0].rstrip(".")
