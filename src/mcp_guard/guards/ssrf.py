"""The check of a call's URLs. Only `block` asks a resolver: to look a name up is itself a request, and a wait."""

from __future__ import annotations

import re
import socket
import unicodedata
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import anyio

from mcp_guard.config.policy import Ssrf
from mcp_guard.core.model import Json
from mcp_guard.core.words import words
from mcp_guard.guards.addresses import LOCAL_FILES, HostRules, address_of
from mcp_guard.guards.verdicts import Refusal

Resolve = Callable[[str], Awaitable[Sequence[str]]]
"""The addresses of a name. Raises OSError or UnicodeError."""

RESOLVE_SECONDS = 5.0
MOST_NAMES = 200


async def system_resolve(name: str) -> Sequence[str]:
    return [str(entry[4][0]) for entry in await anyio.getaddrinfo(name, None, type=socket.SOCK_STREAM)]


class UrlCheck:
    def __init__(self, settings: Ssrf, resolve: Resolve) -> None:
        self._mode = settings.mode
        self._rules = HostRules(settings)
        self._resolve = resolve

    async def objection(self, arguments: Json) -> Refusal | None:
        """What `block` refuses, and `log` records."""
        if self._mode == "off":
            return None
        hosts = requested_hosts(arguments)
        for host in hosts:
            if reason := self._rules.objection(host):
                return _refusal(host, reason)
        if self._mode == "log":
            return None
        names = [host for host in hosts if self._rules.needs_resolving(host)]
        if len(names) > MOST_NAMES:
            return Refusal.of_call("ssrf", "policy.ssrf", f"One call may name at most {MOST_NAMES} hosts.")
        for name, addresses in (await self._resolve_all(names)).items():
            if not addresses and hosts[name]:
                return _refusal(name, "did not resolve, so it could not be checked")
            if reason := self._rules.objection(name, addresses):
                return _refusal(name, reason)
        return None

    async def _resolve_all(self, names: Sequence[str]) -> dict[str, Sequence[str]]:
        resolved: dict[str, Sequence[str]] = dict.fromkeys(names, ())

        async def resolve(name: str) -> None:
            with anyio.move_on_after(RESOLVE_SECONDS), suppress(OSError, UnicodeError):
                resolved[name] = await self._resolve(name)

        async with anyio.create_task_group() as group:
            for name in names:
                group.start_soon(resolve, name)
        return resolved


def _refusal(host: str, reason: str) -> Refusal:
    return Refusal.of_call("ssrf", "policy.ssrf", f"`{host[:100]}` {reason}.")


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
