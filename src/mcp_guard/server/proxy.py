"""The few requests that a wrapper takes part in, whatever the transport."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from mcp_guard.config.policy import Policy
from mcp_guard.core.model import Json, Tool, as_list, as_object
from mcp_guard.gateway import surface
from mcp_guard.gateway.naming import listed_names
from mcp_guard.gateway.requests import Call
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol import messages as protocol
from mcp_guard.protocol.callers import Ask, Caller, Client
from mcp_guard.protocol.client_session import PROGRESS
from mcp_guard.protocol.continuation import to_completion
from mcp_guard.protocol.listing import OTHER_KINDS, TOOLS, read_list
from mcp_guard.protocol.messages import INVALID_PARAMS, ProtocolError
from mcp_guard.protocol.suspended import Pauses

Forward = Callable[[str, Json], Awaitable[Json]]
"""Sends a request to the server once."""

_CARRIES_CONTENT = ("resources/read", "prompts/get", "completion/complete", "tasks/result")
_LISTS = {kind.method: kind for kind in OTHER_KINDS}
_GUARDED = ("tools/", "resources/", "prompts/", "completion/")


class Interceptor:
    """For one session with the server."""

    def __init__(self, server: str, calls: Calls, pauses: Pauses) -> None:
        self._server, self._calls, self._pauses = server, calls, pauses
        self._capabilities: Json = {}
        self._tools: dict[str, Tool] | None = None
        self._reviewer = calls.guards
        self._first_tokens: dict[str, str] = {}
        self._latest_tokens: dict[str, object] = {}

    def lets_through(self, notification: str) -> bool:
        """A call with its id left out would reach a lenient server past the guards."""
        return not notification.startswith(_GUARDED)

    def outgoing(self, message: Json) -> Json:
        """A server's notification or question, as the host may see it."""
        if message["method"] == TOOLS.changed:
            self._tools = None
        if "params" not in message:
            return message
        params = self._calls.screen.aside(message["params"])
        if message["method"] == PROGRESS and repr(as_object(params).get("progressToken")) in self._latest_tokens:
            params = {**params, "progressToken": self._latest_tokens[repr(params.get("progressToken"))]}
        return {**message, "params": params}

    async def handle(self, method: str, params: Json, forward: Forward, ask: Ask) -> Json:
        """`ask` leads to the host."""
        if method == "tools/call":
            return await self._call(params, forward, ask)
        if method == "initialize":
            self._capabilities = protocol.relayable(params.get("capabilities"))
        if method.startswith(_GUARDED) and method != TOOLS.method and not self._is_allowed:
            if method in _LISTS:
                return _in_era(method, params, {_LISTS[method].member: []})
            raise ProtocolError(INVALID_PARAMS, f"The server {self._server} is denied by `policy`.")
        try:
            if method == "tools/list":
                return await self._list(params, forward)
            result = await forward(method, params)
        except ProtocolError as error:
            raise await self._calls.screen.error(error) from None
        if method in ("initialize", "server/discover"):
            return await self._welcome(result)
        if method in _LISTS:
            member = _LISTS[method].member
            return {**result, member: await self._calls.screen.items(as_list(result.get(member)))}
        screen = self._calls.screen
        return await screen.content(result) if method in _CARRIES_CONTENT else screen.aside(result)

    @property
    def _is_allowed(self) -> bool:
        return self._calls.guards.allows_server(self._server)

    async def _welcome(self, result: Json) -> Json:
        if not isinstance(instructions := result.get("instructions"), str):
            return result
        rest = {key: value for key, value in result.items() if key != "instructions"}
        screened = await self._calls.screen.instructions(instructions) if self._is_allowed else ""
        return rest | {"instructions": screened} if screened or not instructions else rest

    async def _list(self, params: Json, forward: Forward) -> Json:
        """All pages at once: a call needs to know its tool, whichever page the host stopped at."""
        first: Json = {}

        async def page(method: str, paging: Json) -> Json:
            result = await forward(method, {**params, **paging})
            first.update({} if paging else result)
            return result

        config, guards = self._calls.config, self._calls.guards
        tools = {name: tool for name, tool in (await self._learn(page)).items() if guards.allows(tool)}
        shown = [
            surface.native_definition(tool, name, config.settings_for(tool.ref), strip=config.strip_schemas)
            for name, tool in tools.items()
            if not guards.held(tool)
        ]
        shown.append(surface.read_result_tool())
        self._calls.recorder.listed([tool.definition for tool in tools.values()], shown)
        first.pop("nextCursor", None)
        return _in_era("tools/list", params, {**first, "tools": shown})

    async def _learn(self, request: Forward) -> dict[str, Tool]:
        tools = [Tool(self._server, item) for item in await read_list(self._server, TOOLS, request)]
        await self._calls.review(tools)
        names = listed_names([(self._server, tool.name) for tool in tools], [surface.READ_RESULT])
        self._reviewer = self._calls.guards
        self._tools = dict(zip(names, tools, strict=True))
        return self._tools

    async def _call(self, params: Json, forward: Forward, ask: Ask) -> Json:
        caller = Caller(Client(self._capabilities), ask=ask)
        work = partial(self._run, params, forward)
        if not protocol.is_modern(params):
            return await work(caller)
        declared = protocol.relayable(protocol.meta_of(params).get(protocol.CAPABILITIES_KEY))
        caller = replace(caller, client=Client(declared), ask=None)
        # The server knows a paused call by its first progress token, and the host by that of its latest request.
        token = repr(protocol.meta_of(params).get("progressToken"))
        first = self._first_tokens.pop(str(params.get("requestState")), token)
        self._latest_tokens[first] = protocol.meta_of(params).get("progressToken")
        try:
            result = await self._pauses.serve("tools/call", params, caller, work)
        finally:
            self._latest_tokens.pop(first, None)
        if result.get("resultType") == "input_required":
            self._first_tokens[result["requestState"]] = first
        return protocol.to_modern("tools/call", result)

    async def _run(self, params: Json, forward: Forward, caller: Caller) -> Json:
        name, arguments = protocol.tool_call(params)
        if name == surface.READ_RESULT:
            return await self._calls.read(arguments)
        tools = self._tools
        if tools is None or name not in tools or self._reviewer is not self._calls.guards:
            envelope = {key: value for key, value in protocol.meta_of(params).items() if key != "progressToken"}
            try:
                tools = await self._learn(lambda method, paging: forward(method, {"_meta": envelope, **paging}))
            except ProtocolError as error:
                raise await self._calls.screen.error(error) from None
        tool = tools.get(name) or Tool(self._server, {"name": name})
        if name not in tools and any(_judges_definitions(layer.policy) for layer in self._calls.config.layers):
            raise protocol.unknown_tool(name)
        call = partial(forward, "tools/call")
        send = partial(to_completion, call, {**params, "name": tool.name}, caller.ask or _cannot_ask)
        return await self._calls.run(tool, Call(tool.ref, arguments), caller, send, native=True)


def _judges_definitions(policy: Policy) -> bool:
    """Then a tool that is not listed cannot be judged, and a lenient server might take its name for a listed one."""
    return policy.confirm_destructive is True or "block" in (policy.injection, policy.changed_tools)


async def _cannot_ask(method: str, params: Json) -> Json:
    raise protocol.unsupported_question(method)


def _in_era(method: str, params: Json, result: Json) -> Json:
    return protocol.to_modern(method, result) if protocol.is_modern(params) else result
