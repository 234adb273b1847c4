"""The SDK's server, answering from the gateway. It serves both protocol eras, over stdio and HTTP alike."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError

from mcp_guard.core.model import Json, as_list, as_object
from mcp_guard.core.version import VERSION
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.prompts import Prompts
from mcp_guard.gateway.resources import Resources
from mcp_guard.gateway.tools import Tools
from mcp_guard.protocol import messages as protocol
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.listing import RESOURCES, TEMPLATES
from mcp_guard.protocol.messages import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError
from mcp_guard.protocol.suspended import Pauses
from mcp_guard.server.greeting import opening_answer
from mcp_guard.server.hosts import Context, Hosts

_Handler = Callable[[Json, Caller], Awaitable[Json]]
_ROOTS_CHANGED = "notifications/roots/list_changed"


def build_server(hub: Hub, *, over_http: bool) -> Server[Any]:
    hosts = Hosts(hub, over_http=over_http)
    server: Server[Any] = Server("mcp-guard", version=VERSION, on_subscriptions_listen=ListenHandler(hosts.bus))
    # A handler's result is filtered through the SDK's models. A middleware's goes out as it is.
    server.middleware[:] = [_Router(hub, hosts, keeps_first_client=not over_http)]
    return server


class _Router:
    def __init__(self, hub: Hub, hosts: Hosts, *, keeps_first_client: bool) -> None:
        self._hub, self._hosts, self._keeps_first_client = hub, hosts, keeps_first_client
        self._pauses = Pauses(hub.tasks)
        self._resources, self._prompts = Resources(hub), Prompts(hub)
        self._tools = Tools(hub, self._resources)
        self._handlers: dict[str, _Handler] = {
            "tools/call": self._call_tool,
            "prompts/list": self._prompts.list,
            "prompts/get": self._prompts.get,
            "resources/list": partial(self._resources.listing, RESOURCES),
            "resources/templates/list": partial(self._resources.listing, TEMPLATES),
            "resources/read": self._resources.read,
            "resources/subscribe": self._resources.subscribe,
            "resources/unsubscribe": partial(self._resources.subscribe, follow=False),
            "completion/complete": self._complete,
            "logging/setLevel": self._set_log_level,
        }

    async def __call__(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        method, params = ctx.method, dict(ctx.params or {})
        try:
            if method == _ROOTS_CHANGED:
                await self._roots_changed(ctx, params)
            elif method == "subscriptions/listen":
                await self._follow_resources(params, self._hosts.caller(ctx, params))
            elif ctx.request_id is not None and method != "ping":
                result = self._hosts.sendable(await self._answer(ctx, method, params))
                return protocol.to_modern(method, result) if protocol.is_modern(params) else result
        except ProtocolError as error:
            raise self._as_sdk_error(error) from None
        return await call_next(ctx)

    def _as_sdk_error(self, error: ProtocolError) -> MCPError:
        try:
            return MCPError(**self._hosts.sendable(error.as_json()))
        except ProtocolError as unsendable:
            return MCPError(error.code, unsendable.message)

    async def _answer(self, context: Context, method: str, params: Json) -> Json:
        if method == "initialize":
            self._hosts.open_session(context, params)
        if method in self._handlers or method in ("initialize", "tools/list"):
            self._hub.pool.begin(self._hosts.client(context, params) if self._keeps_first_client else None)
        if method not in self._handlers:
            if (result := await opening_answer(self._hub, method, params)) is None:
                raise ProtocolError(METHOD_NOT_FOUND, "Method not found", method)
            return result
        caller = self._hosts.caller(context, params)
        work = partial(self._handlers[method], {key: params[key] for key in params if key != "_meta"})
        return await (self._pauses.serve(method, params, caller, work) if protocol.is_modern(params) else work(caller))

    async def _call_tool(self, params: Json, caller: Caller) -> Json:
        return await self._tools.call(*protocol.tool_call(params), caller)

    async def _complete(self, params: Json, caller: Caller) -> Json:
        is_prompt = as_object(params.get("ref")).get("type") == "ref/prompt"
        try:
            return await (self._prompts if is_prompt else self._resources).complete(params, caller)
        except ProtocolError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return {"completion": {"values": []}}  # the gateway offers completions, and this server has none

    async def _set_log_level(self, params: Json, caller: Caller) -> Json:
        if params.get("level") not in protocol.LOG_LEVELS:
            raise ProtocolError(INVALID_PARAMS, f"level must be one of {', '.join(protocol.LOG_LEVELS)}")
        caller.client.log_level = params["level"]
        for link in self._hub.pool.links(caller.client):
            self._hub.tasks.spawn(link.set_log_level())
        return {}

    async def _follow_resources(self, params: Json, caller: Caller) -> None:
        for uri in as_list(as_object(params.get("notifications")).get("resourceSubscriptions")):
            with suppress(ProtocolError):  # the protocol lets a subscription to nothing stay silent
                await self._resources.subscribe({"uri": uri}, caller)

    async def _roots_changed(self, context: Context, params: Json) -> None:
        with suppress(ProtocolError):
            for link in self._hub.pool.links(self._hosts.client(context, params)):
                if link.live:
                    await link.live.notify(_ROOTS_CHANGED)
