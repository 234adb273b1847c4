"""What a server offers, and reading it page by page."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mcp_guard.core.model import Json, as_list, as_object
from mcp_guard.protocol.errors import METHOD_NOT_FOUND, ProtocolError

log = logging.getLogger(__name__)

_MOST_PAGES = 10_000
_OTHER_PAGES_SECONDS = 2.0
"""A drive or a wiki can page through its resources for hours, and nobody may want them."""


class Kind(NamedTuple):
    """One of the lists that a server can have."""

    member: str
    method: str
    capability: str
    identified_by: str

    @property
    def changed(self) -> str:
        return f"notifications/{self.capability}/list_changed"


TOOLS = Kind("tools", "tools/list", "tools", "name")
PROMPTS = Kind("prompts", "prompts/list", "prompts", "name")
RESOURCES = Kind("resources", "resources/list", "resources", "uri")
TEMPLATES = Kind("resourceTemplates", "resources/templates/list", "resources", "uriTemplate")
OTHER_KINDS = (PROMPTS, RESOURCES, TEMPLATES)
KINDS = (TOOLS, *OTHER_KINDS)


@dataclass(frozen=True)
class Listing:
    capabilities: Json = field(default_factory=dict)
    instructions: str = ""
    lists: Mapping[str, list[Json]] = field(default_factory=dict)

    @classmethod
    def of(cls, opening: Json) -> Listing:
        """From the answer to `initialize` or `server/discover`."""
        instructions = opening.get("instructions")
        return cls(as_object(opening.get("capabilities")), instructions if isinstance(instructions, str) else "")

    @property
    def extensions(self) -> Json:
        return as_object(self.capabilities.get("extensions"))

    @property
    def lacks_its_tools(self) -> bool:
        """A server that declares tools and lists none may be warming up, so that list is never kept."""
        return "tools" in self.capabilities and not self[TOOLS]

    def __getitem__(self, kind: Kind) -> list[Json]:
        return self.lists.get(kind.member, [])

    def having(self, kind: Kind, items: list[Json]) -> Listing:
        return replace(self, lists={**self.lists, kind.member: items})


async def read_list(server: str, kind: Kind, request: Callable[[str, Json], Awaitable[Json]]) -> list[Json]:
    items: dict[str, Json] = {}
    cursors: set[str] = set()
    params: Json = {}
    deadline = math.inf
    while len(cursors) < _MOST_PAGES and time.monotonic() < deadline:
        try:
            page = await request(kind.method, params)
        except ProtocolError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            page = {}
        for item in as_list(page.get(kind.member)):
            if isinstance(name := as_object(item).get(kind.identified_by), str) and name:
                items.setdefault(name, item)
            else:
                log.warning("%s: skipped an entry of %s that has no %s", server, kind.method, kind.identified_by)
        cursor = page.get("nextCursor")
        if cursor is None:
            return list(items.values())
        if repr(cursor) in cursors:
            break
        cursors.add(repr(cursor))
        params = {"cursor": cursor}
        if kind is not TOOLS:
            deadline = min(deadline, time.monotonic() + _OTHER_PAGES_SECONDS)
    log.warning("%s: stopped reading %s after %d entries, as its pages go on", server, kind.method, len(items))
    return list(items.values())
