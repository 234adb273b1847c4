"""A session in which the gateway answers the host: the three tools, or the native surface."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from mcp_guard.core.model import Json, User, as_list, as_object
from mcp_guard.gateway.aggregation import forward
from mcp_guard.gateway.prompts import Prompts
from mcp_guard.gateway.tools import Tools
from mcp_guard.protocol import errors, messages
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, ProtocolError
from mcp_guard.protocol.headers import check_routing_headers
from mcp_guard.protocol.jsonrpc import Transport, Via
from mcp_guard.protocol.listing import RESOURCES, TEMPLATES, TOOLS, Kind
from mcp_guard.protocol.messages import SUBSCRIPTION_KEY, TASKS_EXTENSION
from mcp_guard.protocol.server_session import ServerSession

_Handler = Callable[[Json, Caller], Awaitable[Json]]

_CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_TASKS: Json = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
_FILTERS = {f"notifications/{name}/list_changed": f"{name}ListChanged" for name in ("tools", "prompts", "resources")}
_MODERN_CODES = {errors.RESOURCE_NOT_FOUND: INVALID_PARAMS, errors.URL_ELICITATION_REQUIRED: errors.INTERNAL_ERROR}
"""What takes the place of the codes that the modern era forbids."""


class GatewaySession(ServerSession):
    """`is_only_host`: the servers that are started to be listed stay connected for this session."""

    def __init__(
        self, transport: Transport, tools: Tools, user: User, *, is_shared: bool = False, is_only_host: bool = False
    ) -> None:
        super().__init__(transport, tools.hub.tasks, user, is_shared=is_shared)
        self._hub, self._tools, self._prompts = tools.hub, tools, Prompts(tools.hub)
        self._is_only_host = is_only_host
        self._shown: tuple[Client, list[Json]] | None = None
        """The tool list that the host was last given."""
        self._subscriptions: dict[Caller, Json] = {}
        self._hub.listeners[self._changed] = user.name

    async def handle(self, method: str, params: Json, caller: Caller) -> Json:
        if caller.is_modern:
            self._check_modern(method, params, caller)
        elif method != "ping" and not self.is_initialized:
            if caller.http:
                caller.http.status = 400
            raise ProtocolError(errors.INVALID_REQUEST, "Send initialize first")
        if not self._hub.has_begun and method not in ("ping", "server/discover"):
            self._hub.begin(caller.client if self._is_only_host else None)
        try:
            if method == "tools/call":
                task = params.get("task") if self._is_native and not caller.is_modern else None
                result = await self._tools.call(*messages.tool_call(params), caller, task)
            else:
                own = {key: value for key, value in params.items() if key != "_meta"}
                result = await (await self._handler(method, caller))(own, caller)
        except ProtocolError as error:
            if caller.is_modern and error.code in _MODERN_CODES:
                raise ProtocolError(_MODERN_CODES[error.code], error.message, error.data) from None
            raise
        return result if caller.is_modern or "structuredContent" not in result else messages.older_result(result)

    def notified(self, method: str, params: Json, caller: Caller) -> None:
        if method == messages.ROOTS_CHANGED:
            for link in self._hub.pool.links(caller.client):
                if link.live:
                    link.live.notify(method)

    def announce(self, method: str, params: Json) -> None:
        if self.is_initialized:
            super().announce(method, params)
        for caller, wanted in self._subscriptions.items():
            is_followed = method == messages.RESOURCE_UPDATED and params.get("uri") in wanted.get(
                "resourceSubscriptions", ()
            )
            if is_followed or _FILTERS.get(method) in wanted:
                caller.notify(method, messages.with_meta(params, {SUBSCRIPTION_KEY: None}))

    def relayable(self, capabilities: Json, *, is_modern: bool) -> Json:
        relayed = super().relayable(capabilities, is_modern=is_modern)
        declared = as_object(capabilities.get("extensions")) if capabilities and self._is_native else {}
        extensions = {name: value for name, value in declared.items() if is_modern or name != TASKS_EXTENSION}
        return relayed | {"extensions": extensions} if extensions else relayed

    def redact(self, params: Json) -> Json:
        return self._hub.pipeline.screen(self.user).redact(params)

    async def screen_error(self, error: ProtocolError) -> ProtocolError:
        return await self._hub.pipeline.screen(self.user).error(error)

    async def ask(self, via: Via, method: str, params: Json) -> Json:
        if params.get("mode") == "url" and "elicitationId" not in params:  # only the older era has one
            params = params | {"elicitationId": secrets.token_urlsafe(16)}
        return await super().ask(via, method, params)

    def release(self, client: Client) -> None:
        self._hub.pool.release(client)

    def close(self) -> None:
        self._hub.listeners.pop(self._changed, None)
        super().close()

    async def stream(self, caller: Caller) -> None:
        assert caller.http
        caller.http.start_stream()
        await self.dispatcher.closed.wait()

    @property
    def _is_native(self) -> bool:
        return self._hub.config.surface == "native"

    def _check_modern(self, method: str, params: Json, caller: Caller) -> None:
        try:
            if caller.http:
                check_routing_headers(method, params, caller.http.headers)
            messages.check_envelope(params)
        except ProtocolError:
            if caller.http:
                caller.http.status = 400
            raise

    async def _handler(self, method: str, caller: Caller) -> _Handler:
        tools, resources = self._tools, self._tools.resources
        opening: dict[str, _Handler] = {"ping": _pong, "tools/list": self._list_tools}
        opening |= {"server/discover": self._discover} if caller.is_modern else {"initialize": self._initialize}
        if method in opening and not self._hub.lists_upstream_tools:
            return opening[method]  # some hosts will not wait while the catalog is loaded
        await self._hub.load()
        handlers: dict[str, _Handler] = {
            "prompts/list": self._prompts.list,
            "prompts/get": self._prompts.get,
            "resources/list": partial(resources.listing, RESOURCES),
            "resources/templates/list": partial(resources.listing, TEMPLATES),
            "resources/read": resources.read,
            "resources/subscribe": resources.subscribe,
            "resources/unsubscribe": partial(resources.subscribe, follow=False),
            "subscriptions/listen": self._listen,
            "completion/complete": self._complete,
            "logging/setLevel": self._set_log_level,
            "tasks/list": tools.tasks.list,
            **{
                f"tasks/{verb}": partial(tools.tasks.request, f"tasks/{verb}")
                for verb in ("get", "result", "update", "cancel")
            },
        }
        return (opening | handlers).get(method) or self._extension_handler(method, caller)

    def _extension_handler(self, method: str, caller: Caller) -> _Handler:
        """A method that we do not know goes to the one server with an extension that the host has too."""
        shared = {
            upstream.name: upstream.listing.extensions.keys()
            & caller.client.extensions.keys() - messages.OWN_EXTENSIONS
            for upstream in self._hub.servers(self.user).values()
            if upstream.listing
        }
        servers = [name for name, extensions in shared.items() if extensions]
        named = [name for name in servers if any(method.split("/")[0] in each.split("/") for each in shared[name])]
        if len(named or servers) != 1 or method.startswith(("tools/", "initialize", "server/")):
            raise ProtocolError(METHOD_NOT_FOUND, "Method not found", method)
        return partial(forward, self._hub, (named or servers)[0], method)

    async def _initialize(self, params: Json, caller: Caller) -> Json:
        opening = {"protocolVersion": self.client.version, "serverInfo": messages.IDENTITY}
        return opening | await self._offer(caller, {"tasks": _TASKS})

    async def _discover(self, params: Json, caller: Caller) -> Json:
        opening = {"supportedVersions": [messages.MODERN_VERSION], "_meta": {messages.SERVER_KEY: messages.IDENTITY}}
        return opening | await self._offer(caller, {})

    async def _offer(self, caller: Caller, native_capabilities: Json) -> Json:
        """The native surface also has the servers' extensions, and no find_tool to bring their instructions."""
        if not self._is_native:
            return {"capabilities": _CAPABILITIES}
        listings = [upstream.listing for upstream in self._hub.servers(self.user).values() if upstream.listing]
        extensions = {name: value for listing in listings for name, value in listing.extensions.items()}
        capabilities = _CAPABILITIES | native_capabilities | ({"extensions": extensions} if extensions else {})
        instructions = await self._tools.instructions.at_opening(caller.client)
        return {"capabilities": capabilities} | ({"instructions": instructions} if instructions else {})

    async def _list_tools(self, params: Json, caller: Caller) -> Json:
        if self._hub.lists_upstream_tools:
            await self._hub.settled(caller.client)
        self._shown = caller.client, (definitions := self._hub.definitions(caller.client))
        return {"tools": definitions if caller.is_modern else list(map(messages.older_definition, definitions))}

    def _changed(self, kind: Kind) -> None:
        if kind is TOOLS:
            if self._shown is None or (definitions := self._hub.definitions(self._shown[0])) == self._shown[1]:
                return
            self._shown = self._shown[0], definitions
        self.announce(kind.changed, {})

    async def _listen(self, params: Json, caller: Caller) -> Json:
        asked = as_object(params.get("notifications"))
        wanted: Json = {name: True for name in _FILTERS.values() if asked.get(name)}
        if uris := as_list(asked.get("resourceSubscriptions")):
            wanted["resourceSubscriptions"] = uris
        for uri in uris:
            with suppress(ProtocolError):  # the protocol lets a subscription to nothing stay silent
                await self._tools.resources.subscribe({"uri": uri}, caller)
        self._subscriptions[caller] = wanted
        try:
            caller.notify(messages.ACKNOWLEDGED, {"notifications": wanted, "_meta": {SUBSCRIPTION_KEY: None}})
            return await asyncio.Future()  # until the host cancels it
        finally:
            del self._subscriptions[caller]
            still = [uri for each in self._subscriptions.values() for uri in each.get("resourceSubscriptions", ())]
            for uri in (uri for uri in uris if uri not in still):
                self._tools.resources.forget(str(uri), caller)

    async def _complete(self, params: Json, caller: Caller) -> Json:
        is_prompt = as_object(params.get("ref")).get("type") == "ref/prompt"
        try:
            return await (self._prompts if is_prompt else self._tools.resources).complete(params, caller)
        except ProtocolError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return {"completion": {"values": []}}  # the gateway offers completions, and this server has none

    async def _set_log_level(self, params: Json, caller: Caller) -> Json:
        if params.get("level") not in messages.LOG_LEVELS:
            raise ProtocolError(INVALID_PARAMS, f"level must be one of {', '.join(messages.LOG_LEVELS)}")
        caller.client.log_level = params["level"]
        for link in self._hub.pool.links(caller.client):
            self._hub.tasks.spawn(link.set_log_level())
        return {}


async def _pong(params: Json, caller: Caller) -> Json:
    return {}
