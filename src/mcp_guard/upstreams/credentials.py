"""The credentials in a server's entry, so that no message shows them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_guard.config.servers import Server
from mcp_guard.guards.secrets import is_secret_name

_OF_THE_SYSTEM = {"PWD", "DESKTOP_SESSION"}
_ASSIGNMENT = re.compile(r"""([\w-]{1,80})["']?\s?[=:]\s?["']?((?:(?:Bearer|Basic) )?[^\s"',&]+)""")
_PLAIN = re.compile(
    r"(?:~|\.{0,2}|[A-Za-z]:)[/\\][^+=]*|\w+://[\w.-]+(?::\d+)?/?|localhost|\d+(?:\.\d+){3}|\d{1,5}|[A-Za-z]{1,5}"
)
_SHORTEST = 6
_SHORTEST_PIECE = 4
_SHORTEST_IN_A_PATH = 16


def credentials(server: Server, variables: Iterable[tuple[str, str]]) -> list[str]:
    """Longest first, so that replacing one leaves no piece of another."""
    address, words = urlsplit(server.url or ""), [*(server.command or "").split(), *server.args]
    named = [
        *((name, value) for name, value in variables if name not in _OF_THE_SYSTEM),
        *server.headers.items(),
        *parse_qsl(address.query),
        *((flag, value) for flag, value in pairwise(words) if flag.startswith("-")),
        *(pair for word in words for pair in _ASSIGNMENT.findall(word)),
    ]
    values = [value for name, value in named if is_secret_name(name)]
    values += [part for part in address.path.split("/") if len(part) >= _SHORTEST_IN_A_PATH]
    values += [address.password or "", unquote(address.password or ""), server.oauth.client_secret or ""]
    found = {part for value in values for part in (value, value.rpartition(" ")[2])}  # as in `Bearer abc`
    return sorted((secret for secret in found if len(secret) >= _SHORTEST), key=len, reverse=True)


def pieces(values: Iterable[str]) -> list[str]:
    """Each value, and each of its lines, the longest first."""
    found = {part.strip() for value in values for part in (value, *value.splitlines())}
    return sorted((part for part in found if len(part) >= _SHORTEST_PIECE), key=len, reverse=True)


def is_plain(value: str) -> bool:
    """A path, a bare address, a short number or a short word."""
    return bool(_PLAIN.fullmatch(value))
