"""A host's tool calls: the three tools, and the upstream tools that are listed beside them or in their place."""

from __future__ import annotations

from functools import partial

from mcp_guard.activity.call import Call as Record
from mcp_guard.core.model import META_KEY, Json, Tool, as_list, as_object, error_result, text_block
from mcp_guard.gateway import surface
from mcp_guard.gateway.catalog import readings
from mcp_guard.gateway.finding import Finding
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.requests import BadRequestError, Call, argument_mistake, parse_call, parse_search
from mcp_guard.gateway.resources import Resources
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.protocol.messages import unknown_tool
from mcp_guard.upstreams.link import Link


class Tools:
    def __init__(self, hub: Hub, resources: Resources) -> None:
        self._hub, self._resources = hub, resources
        self._finding = Finding(hub)

    async def call(self, name: str, arguments: Json, caller: Caller) -> Json:
        is_generic = self._hub.config.surface == "generic"
        if name == surface.READ_RESULT or (is_generic and name in (surface.FIND_TOOL, surface.CALL_TOOL)):
            return await self.call_own(name, arguments, caller)
        if name not in self._hub.catalog.listed and self._hub.lists_upstream_tools:
            await self._hub.settled()
        if tool := self._hub.catalog.listed.get(name):
            return await self._call_upstream(Call(tool.ref, arguments), [(tool.server, tool.name)], caller, native=True)
        raise unknown_tool(name)

    async def call_own(self, name: str, arguments: Json, caller: Caller) -> Json:
        try:
            if name == surface.CALL_TOOL:
                call = parse_call(arguments)
                return await self._call_upstream(
                    call, readings(call.tool_ref, self._hub.config.enabled_servers), caller
                )
            if name == surface.FIND_TOOL:
                return await self._finding.find(parse_search(arguments), caller.client)
            return await self._hub.calls.read(arguments)
        except BadRequestError as error:
            return error_result(str(error))

    async def _call_upstream(
        self, call: Call, meanings: list[tuple[str, str]], caller: Caller, *, native: bool = False
    ) -> Json:
        """The server is started before the guards decide, so that they judge the tool as it is now."""
        calls = self._hub.calls
        for server, name in meanings:
            stand_in = Tool(server, {"name": name})
            upstream = self._hub.pool.upstreams.get(server)
            if not (upstream and calls.guards.allows_ref(stand_in.ref)):
                # The refusal is the same whether or not there is such a tool.
                return await calls.run(stand_in, call, caller, _unreachable)
            link = upstream.link(caller.client)
            with link.in_use():
                try:
                    tool = await link.tool(name, caller)
                except NotRunError as error:
                    calls.recorder.call(Record(stand_in.ref, outcome="error"))
                    return await calls.failure(server, error)
                if tool:
                    return await self._run(tool, link, call, caller, native)
        return await self._unknown(call.tool_ref)

    async def _run(self, tool: Tool, link: Link, call: Call, caller: Caller, native: bool) -> Json:
        calls = self._hub.calls
        mistake = None if native else argument_mistake(tool, call.arguments)
        if mistake and calls.guards.allows(tool) and not calls.guards.held(tool):
            from mcp_guard.search.signature import abridged_signature

            calls.recorder.call(Record(tool.ref, decision=mistake[0], outcome="refused"))
            return error_result(f"Nothing ran: {mistake[1]}\n{abridged_signature(tool)}")
        result = await calls.run(tool, call, caller, partial(link.call, tool, call.arguments, caller), native=native)
        result = self._resources.with_readable_links(tool.server, result, caller.client)
        if link.restarted:
            link.restarted = False
            return _with_restart_note(result, tool.server)
        return result

    async def _unknown(self, tool_ref: str) -> Json:
        from mcp_guard.search.suggest import near_refs

        self._hub.calls.recorder.call(Record("(unknown)", decision="unknown_tool", outcome="refused"))
        await self._hub.settled()
        near = near_refs(tool_ref, self._hub.catalog.searchable)
        servers = self._hub.config.servers
        if off := [server for server, _ in readings(tool_ref, servers) if servers[server].disabled]:
            advice = f"The server {off[0]} is disabled in the configuration."
        elif near:
            advice = f"Did you mean {', '.join(near)}?"
        else:
            advice = f"Use find_tool. The servers are: {', '.join(self._hub.pool.upstreams) or 'none'}."
        return error_result(f"Nothing ran: there is no such tool. {advice}")


async def _unreachable() -> Json:
    raise NotRunError("it is not in use")


def _with_restart_note(result: Json, server: str) -> Json:
    note = text_block(f"[mcp-guard] Server {server} was restarted before this call. What it held in memory is gone.")
    meta = as_object(result.get("_meta"))
    own = as_object(meta.get(META_KEY)) | {"restarted": True}
    return {**result, "content": [*as_list(result.get("content")), note], "_meta": meta | {META_KEY: own}}
