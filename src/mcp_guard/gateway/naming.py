"""Names for the tools and prompts of several servers in one list."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence

MAX_LENGTH = 64


def listed_names(
    items: Sequence[tuple[str, str]], reserved: Collection[str] = (), *, prefixed: bool = False
) -> list[str]:
    """A distinct name for each (server, name), whatever their order. One that nothing else claims stays as it is,
    unless all are to be `prefixed`.
    """
    claims = Counter([*(name for _, name in items), *reserved])
    chosen = [name if claims[name] == 1 and not prefixed else _prefixed(server, name) for server, name in items]
    claims = Counter([*chosen, *reserved])
    return [
        choice if choice == name or (claims[choice] == 1 and len(choice) <= MAX_LENGTH) else _hashed(server, name)
        for (server, name), choice in zip(items, chosen, strict=True)
    ]


def _prefixed(server: str, name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{name}")


def _hashed(server: str, name: str) -> str:
    digest = hashlib.sha256(ascii((server, name)).encode()).hexdigest()[:8]
    return f"{_prefixed(server, name)[: MAX_LENGTH - len(digest) - 1]}_{digest}"
