"""Who may come in. A web page in the user's browser can reach loopback too, so Host and Origin are checked."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class AccessPolicy:
    address: str = "127.0.0.1"
    token: str | None = None
    names: frozenset[str] = frozenset()
    """Further host names that clients reach the gateway by, as `host_name` gives them."""

    def is_foreign(self, headers: Mapping[str, str]) -> bool:
        host = host_name(headers.get("host", ""))
        # A page can point a name of its own at this machine, but not an address.
        by_address = _ip(host) is not None and not is_loopback(self.address)
        if not (self._is_own(host) or by_address):
            return True
        return "origin" in headers and not self._is_own(host_name(headers["origin"]))

    def is_authorized(self, headers: Mapping[str, str]) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return not self.token or (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self.token.encode())
        )

    def _is_own(self, name: str) -> bool:
        return is_loopback(name) or name == self.address or name in self.names


def host_name(written: str) -> str:
    """The lower-case name or address in `Name`, `name:port`, `[::1]` or a URL. Empty if there is none."""
    if _ip(written):
        return written.lower()
    try:
        return urlsplit(written if "//" in written else f"//{written}").hostname or ""
    except ValueError:
        return ""


def is_loopback(name: str) -> bool:
    address = _ip(name)
    return address.is_loopback if address else name == "localhost"


def _ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
