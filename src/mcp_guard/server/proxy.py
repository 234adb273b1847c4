"""One server behind the guards and the shrinking, with all else passing through: `wrap`, and a server's own route."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

from mcp_guard.config.policy import Policy
from mcp_guard.core.model import Json, Tool, User, as_list
from mcp_guard.gateway import surface
from mcp_guard.gateway.naming import listed_names
from mcp_guard.pipeline.invoke import CallContext, Errored, Pipeline
from mcp_guard.protocol import messages
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.client_session import ClientSession, Exchange
from mcp_guard.protocol.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    OutcomeUnknownError,
    ProtocolError,
    RequestError,
    SessionExpiredError,
)
from mcp_guard.protocol.headers import check_header_parameters, check_routing_headers
from mcp_guard.protocol.jsonrpc import Transport
from mcp_guard.protocol.listing import OTHER_KINDS, TOOLS, read_list
from mcp_guard.protocol.server_session import ServerSession

_CARRIES_CONTENT = ("resources/read", "prompts/get", "completion/complete", "tasks/result", "tasks/get")
_LISTS = {kind.method: kind for kind in OTHER_KINDS}
_GUARDED = ("tools/", "resources/", "prompts/", "completion/")
_LAST_REPLIES_SECONDS = 2.0


class ProxySession(ServerSession):
    def __init__(
        self,
        transport: Transport,
        pipeline: Pipeline,
        user: User,
        name: str,
        server: Transport,
        *,
        is_shared: bool = False,
    ) -> None:
        super().__init__(transport, pipeline.tasks, user, is_shared=is_shared)
        self.server = _ServerSide(server, self.client, self._forget_tools)
        self._name, self._pipeline = name, pipeline
        self._tools: dict[str, Tool] | None = None
        self._reviewer = pipeline.guards

    async def handle(self, method: str, params: Json, caller: Caller) -> Json:
        if caller.is_modern and caller.http:
            check_routing_headers(method, params, caller.http.headers)
        if method.startswith(_GUARDED) and not method.startswith("tools/") and not self._is_allowed:
            if method in _LISTS:
                return {_LISTS[method].member: []}
            raise ProtocolError(INVALID_PARAMS, f"The server {self._name} is denied by `policy`.")
        try:
            if method == "tools/call":
                return await self._call(params, caller)
            if method == "tools/list":
                return await self._list(params, caller)
            return await self._screened(method, await self._forward(method, params, caller))
        except RequestError as error:
            raise self._as_reply(error, caller) from None

    def notified(self, method: str, params: Json, caller: Caller) -> None:
        if not method.startswith(_GUARDED):  # a call with its id left out would reach a lenient server unguarded
            self.server.dispatcher.notify(method, params, Exchange(caller))

    def redact(self, params: Json) -> Json:
        return self._pipeline.screen(self.user).redact(params)

    async def screen_error(self, error: ProtocolError) -> ProtocolError:
        return await self._pipeline.screen(self.user).error(error)

    def release(self, client: Client) -> None:
        if client is self.client:
            self.server.dispatcher.close("it was disconnected")

    async def stream(self, caller: Caller) -> None:
        """Until the server has gone, and the calls that it left have had their errors."""
        await self.server.dispatcher.closed.wait()
        await self.dispatcher.drain(_LAST_REPLIES_SECONDS)

    @property
    def _is_allowed(self) -> bool:
        return self._pipeline.guards.of(self.user).allows_server(self._name)

    async def _forward(self, method: str, params: Json, caller: Caller, schema: Json | None = None) -> Json:
        if caller.meta:  # it has the gateway's own trace context by now
            params = messages.with_meta(params, caller.meta)
        exchange = Exchange(caller, messages.meta_of(params).get("progressToken"), schema=schema)
        return await self.server.request(method, params, exchange)

    async def _screened(self, method: str, result: Json) -> Json:
        screen = self._pipeline.screen(self.user)
        if method in _LISTS:
            return {**result, _LISTS[method].member: await screen.items(as_list(result.get(_LISTS[method].member)))}
        if method in _CARRIES_CONTENT:
            return await screen.content(result)
        if method in ("initialize", "server/discover") and (text := result.get("instructions")):
            result = {key: value for key, value in result.items() if key != "instructions"}
            if self._is_allowed and (text := await screen.instructions(str(text))):
                result["instructions"] = text
        return screen.redact(result)

    async def _list(self, params: Json, caller: Caller) -> Json:
        """All pages at once: a call needs to know its tool, whichever page the host stopped at."""
        first: Json = {}

        async def page(method: str, paging: Json) -> Json:
            result = await self._forward(method, {**params, **paging}, caller)
            first.update({} if paging else result)
            return result

        config, guards = self._pipeline.config, self._pipeline.guards.of(self.user)
        tools = {name: tool for name, tool in (await self._learn(page)).items() if guards.allows(tool)}
        shown = [
            surface.native_definition(tool, name, config.settings_for(tool.ref), strip=config.strip_schemas)
            for name, tool in tools.items()
            if not guards.held(tool)
        ]
        shown.append(surface.read_result_tool())
        self._pipeline.recorder.listed([tool.definition for tool in tools.values()], shown)
        first.pop("nextCursor", None)
        return {**first, "tools": shown}

    async def _learn(self, request: Callable[[str, Json], Awaitable[Json]]) -> dict[str, Tool]:
        tools = [Tool(self._name, item) for item in await read_list(self._name, TOOLS, request)]
        await self._pipeline.review(tools)
        names = listed_names([(self._name, tool.name) for tool in tools], [surface.READ_RESULT])
        self._reviewer = self._pipeline.guards
        self._tools = dict(zip(names, tools, strict=True))
        return self._tools

    def _forget_tools(self) -> None:
        self._tools = None

    async def _call(self, params: Json, caller: Caller) -> Json:
        pipeline, (name, arguments) = self._pipeline, messages.tool_call(params)
        if name == surface.READ_RESULT:
            return await pipeline.read(arguments, caller)
        tools = self._tools
        if tools is None or name not in tools or self._reviewer is not pipeline.guards:
            meta = {key: value for key, value in messages.meta_of(params).items() if key != "progressToken"}
            tools = await self._learn(lambda method, paging: self._forward(method, {"_meta": meta, **paging}, caller))
        tool = tools.get(name) or Tool(self._name, {"name": name})
        layers = pipeline.guards.of(self.user).config.layers
        if name not in tools and any(_judges_definitions(layer.policy) for layer in layers):
            raise messages.unknown_tool(name)
        if caller.is_modern and caller.http:
            check_header_parameters(tool.schema, arguments, caller.http.headers)
        keeps_structure = surface.shows_output_schema(tool, pipeline.config.settings_for(tool.ref))
        send = partial(self._forward, "tools/call", {**params, "name": tool.name}, caller, tool.schema)
        call = CallContext(tool, arguments, caller, keeps_structure=keeps_structure, siblings=tools.values())
        outcome = await pipeline.invoke(call, send)
        # An HTTP host has to see the server's status, to renew its token or to open a new session.
        if outcome.error and (isinstance(outcome, Errored) or (caller.http and not caller.http.is_streaming)):
            raise outcome.error
        return outcome.result

    def _as_reply(self, error: RequestError, caller: Caller) -> ProtocolError:
        is_refusal = error.status is not None and 400 <= error.status < 500
        if caller.http and (is_refusal or not isinstance(error, ProtocolError)):
            caller.http.status = error.status if is_refusal and error.status else 502
        if isinstance(error, SessionExpiredError) and not self.client.is_shared:
            self.server.dispatcher.close("it has forgotten the session")
        if isinstance(error, ProtocolError):
            return error
        outcome = "The outcome is unknown. " if isinstance(error, OutcomeUnknownError) else ""
        said = ProtocolError(
            INVALID_REQUEST if is_refusal else INTERNAL_ERROR, f"{outcome}Server {self._name}: {error}"
        )
        return error.reason if is_refusal and error.reason else said


class _ServerSide(ClientSession):
    def __init__(self, transport: Transport, client: Client, on_tools_changed: Callable[[], None]) -> None:
        super().__init__(transport, client)
        self._on_tools_changed = on_tools_changed

    def hear(self, method: str, params: Json, exchange: Exchange | None) -> None:
        if method == TOOLS.changed:
            self._on_tools_changed()
        super().hear(method, params, exchange)


def _judges_definitions(policy: Policy) -> bool:
    """Then a tool that is not listed cannot be judged, and a lenient server might take its name for a listed one."""
    return policy.confirm_destructive is True or "block" in (policy.injection, policy.changed_tools)
