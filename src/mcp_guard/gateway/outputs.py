"""Learns what tools return, so that `find_tool` can show it and a script needs no trial call."""

from __future__ import annotations

import asyncio

from mcp_guard.core.model import Json, Tool
from mcp_guard.gateway.hub import Hub
from mcp_guard.pipeline.delivery import short_text
from mcp_guard.pipeline.invoke import CallContext
from mcp_guard.storage.outputs import OutputSchemas

_MOST_REMEMBERED = 50_000
_SHORTEST = 10
"""An empty list or object says nothing."""


class Outputs:
    """Each user's first result of a tool is looked at, in the background."""

    def __init__(self, hub: Hub) -> None:
        self._hub, self.schemas = hub, OutputSchemas(hub.home, hub.config.store.url)
        self._seen: set[tuple[str, str]] = set()
        self._turn = asyncio.Lock()
        hub.pipeline.on_result = self._noticed

    def _noticed(self, call: CallContext, result: Json) -> None:
        key = user, _ = call.caller.client.user.name, call.tool.ref
        if key in self._seen or "outputSchema" in call.tool.definition or not self._hub.config.scripts.enabled:
            return
        if (text := short_text(result)) is None or (len(text) > _SHORTEST and text[0] in "[{"):
            self._seen = self._seen if len(self._seen) < _MOST_REMEMBERED else set()
            self._seen.add(key)
            self._hub.tasks.spawn(self._learn_in_turn(user, call, result))

    async def _learn_in_turn(self, user: str, call: CallContext, result: Json) -> None:
        async with self._turn:
            await asyncio.to_thread(self._learn, user, call.tool, call.arguments, result)

    def _learn(self, user: str, tool: Tool, arguments: Json, result: Json) -> None:
        from mcp_guard.search.seen_output import seen_schema

        if schema := seen_schema(tool, arguments, result):
            self.schemas.put(user, tool, schema)
