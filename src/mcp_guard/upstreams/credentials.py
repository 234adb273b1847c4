"""The credentials in a server's entry, so that no message shows them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import pairwise
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_guard.config import Server

# Matched against a name in snake case: AUTH_MODE and KEYCLOAK_URL are no secrets.
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie)(?:_|$)"
    r"|(?:key|token|secret|password)$|(?:^|_)(?:auth|pat|pass|sig)$"
)
_ASSIGNMENT = re.compile(r"""([\w-]{1,80})["']?\s?[=:]\s?["']?((?:(?:Bearer|Basic) )?[^\s"',&]+)""")
_SHORTEST = 6
_SHORTEST_IN_A_PATH = 16


def credentials(server: Server, variables: Iterable[tuple[str, str]]) -> list[str]:
    """Longest first, so that replacing one leaves no piece of another."""
    address, words = urlsplit(server.url or ""), [*(server.command or "").split(), *server.args]
    named = [
        *variables,
        *server.headers.items(),
        *parse_qsl(address.query),
        *((flag, value) for flag, value in pairwise(words) if flag.startswith("-")),
        *(pair for word in words for pair in _ASSIGNMENT.findall(word)),
    ]
    values = [value for name, value in named if _is_secret_name(name)]
    values += [part for part in address.path.split("/") if len(part) >= _SHORTEST_IN_A_PATH]
    values += [address.password or "", unquote(address.password or ""), server.oauth.client_secret or ""]
    found = {part for value in values for part in (value, value.rpartition(" ")[2])}  # as in `Bearer abc`
    return sorted((secret for secret in found if len(secret) >= _SHORTEST), key=len, reverse=True)


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", name).lower()))
