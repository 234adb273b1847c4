"""The prompts of all servers in one list."""

from __future__ import annotations

from mcp_guard.core.model import Json, as_object
from mcp_guard.gateway.aggregation import forward, freshly_offered, offered
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.naming import listed_names
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.errors import INVALID_PARAMS, ProtocolError
from mcp_guard.protocol.listing import PROMPTS


class Prompts:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    async def list(self, params: Json, caller: Caller) -> Json:
        named = _by_name(await freshly_offered(self._hub, PROMPTS, caller.client))
        return {
            "prompts": await self._hub.pipeline.screen(caller.client.user).items(
                [{**item, "name": name} for name, (_, item) in named.items()]
            )
        }

    async def get(self, params: Json, caller: Caller) -> Json:
        server, name = await self._locate(params.get("name"), caller)
        return await forward(self._hub, server, "prompts/get", {**params, "name": name}, caller)

    async def complete(self, params: Json, caller: Caller) -> Json:
        ref = as_object(params.get("ref"))
        server, name = await self._locate(ref.get("name"), caller)
        return await forward(self._hub, server, "completion/complete", {**params, "ref": {**ref, "name": name}}, caller)

    async def _locate(self, name: object, caller: Caller) -> tuple[str, str]:
        found = _by_name(offered(self._hub, PROMPTS, caller.client)).get(str(name))
        found = found or _by_name(await freshly_offered(self._hub, PROMPTS, caller.client)).get(str(name))
        if found is None:
            raise ProtocolError(INVALID_PARAMS, f"Unknown prompt: {name}")
        return found[0], found[1]["name"]


def _by_name(prompts: list[tuple[str, Json]]) -> dict[str, tuple[str, Json]]:
    return dict(zip(listed_names([(server, item["name"]) for server, item in prompts]), prompts, strict=True))
