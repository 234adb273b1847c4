"""Which requests `serve` looks at. A web page in a browser can reach loopback too, so Host and Origin are checked."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit


@dataclass(frozen=True)
class AccessPolicy:
    address: str = "127.0.0.1"
    token: str | None = None
    """The key of the person who runs the gateway."""
    names: frozenset[str] = frozenset()
    """Further host names that clients reach the gateway by, as `host_name` gives them."""
    is_open: bool = False
    """Whether it needs no key."""

    def is_foreign(self, headers: Mapping[str, str]) -> bool:
        return _is_foreign(self, headers.get("host", ""), headers.get("origin"))

    def is_own(self, name: str) -> bool:
        return is_loopback(name) or name == self.address or name in self.names


@lru_cache(maxsize=64)
def _is_foreign(policy: AccessPolicy, host_header: str, origin: str | None) -> bool:
    host = host_name(host_header)
    # A page can point a name of its own at this machine, but not an address.
    by_address = _ip(host) is not None and not is_loopback(policy.address)
    return not (policy.is_own(host) or by_address) or (origin is not None and not policy.is_own(host_name(origin)))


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
