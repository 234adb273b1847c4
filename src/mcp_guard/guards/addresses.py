"""Whether a host is one that an agent should be sending a server to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from mcp_guard.config.policy import Ssrf

Address = IPv4Address | IPv6Address

LOCAL_FILES = "file:"
"""Stands for the host of every `file:` URL."""

_LOCAL_NAME = re.compile(r"(?:^|\.)(?:localhost|localdomain|local|internal|home\.arpa|ip6-localhost|ip6-loopback)$")
_NUMBER = re.compile(r"0x(?P<hex>[0-9a-f]*)|0(?P<octal>[0-7]+)|(?P<decimal>[0-9]+)")
_BASES = {"hex": 16, "octal": 8, "decimal": 10}
_WRAPS_IPV4 = tuple(map(IPv6Network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")))
_ALSO_PRIVATE = tuple(map(ip_network, ("192.0.0.0/24", "168.63.129.16/32", "fec0::/10")))


def address_of(host: str) -> Address | None:
    """The address that a host spells, in any form that resolvers take: `127.1`, `0x7f000001`, `::ffff:7f00:1`."""
    if ":" not in host:
        return _ipv4(host)
    try:
        address = IPv6Address(host.partition("%")[0])
    except ValueError:
        return None
    if any(address in network for network in _WRAPS_IPV4):
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.sixtofour or address


class HostRules:
    def __init__(self, settings: Ssrf) -> None:
        self._allow = _HostList(settings.allow)
        self._deny = _HostList(settings.deny)

    def objection(self, host: str, resolved: Iterable[str] = ()) -> str | None:
        """Why the host may not be reached, going by its spelling and by any addresses that it resolved to."""
        addresses = [address for each in (host, *resolved) if (address := address_of(each))]
        if self._deny.has_name(host) or any(map(self._deny.has_address, addresses)):
            return "is on the deny list"
        if self._allow.has_name(host):
            return None
        if host == LOCAL_FILES:
            return "URLs name local files"
        if any(not _is_public(address) and not self._allow.has_address(address) for address in addresses):
            return f"{'resolves to' if resolved else 'is'} a loopback, private or link-local address"
        return "is a local name" if _LOCAL_NAME.search(host) else None

    def needs_resolving(self, host: str) -> bool:
        return address_of(host) is None and not self._allow.has_name(host)


class _HostList:
    """Domains with their subdomains, globs, addresses and networks."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._globs: list[str] = []
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in entries:
            try:
                self._networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                name = _ascii_name(entry.strip(".").lower())
                self._globs += [name, f"*.{name}"]

    def has_name(self, host: str) -> bool:
        return any(fnmatchcase(_ascii_name(host), glob) for glob in self._globs)

    def has_address(self, address: Address) -> bool:
        return any(address in network for network in self._networks)


def _ascii_name(name: str) -> str:
    with suppress(UnicodeError):
        return name.encode("idna").decode()
    return name


def _is_public(address: Address) -> bool:
    special = address.is_multicast or address.is_reserved or any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not special


def _ipv4(host: str) -> Address | None:
    """One to four numbers, of which the last fills the bytes that remain. Older resolvers let it wrap around."""
    parts = host.split(".")
    matches = [match for part in parts if (match := _NUMBER.fullmatch(part))]
    if len(matches) != len(parts) or len(parts) > 4:
        return None
    *leading, last = (int(match[base] or "0", _BASES[base]) for match in matches if (base := match.lastgroup))
    if any(number > 255 for number in leading):
        return None
    rest = 4 - len(leading)
    return ip_address(bytes(leading) + (last % 256**rest).to_bytes(rest))
