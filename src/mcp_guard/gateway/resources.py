"""The resources of all servers in one list. A URI stays as it is unless another server claims it too."""

from __future__ import annotations

from collections import Counter
from urllib.parse import quote, unquote
from weakref import WeakKeyDictionary

from mcp_guard.core.model import GuardError, Json, as_list, as_object
from mcp_guard.gateway.aggregation import as_protocol_error, forward, freshly_offered, offered
from mcp_guard.gateway.hub import Hub
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import RESOURCE_NOT_FOUND, ProtocolError
from mcp_guard.protocol.listing import RESOURCES, TEMPLATES, Kind

_SCHEME = "mcp-guard://"
_LINKS_REMEMBERED = 10_000


class Resources:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._linked: WeakKeyDictionary[Client, dict[str, str]] = WeakKeyDictionary()

    async def listing(self, kind: Kind, params: Json, caller: Caller) -> Json:
        items, key = await freshly_offered(self._hub, kind, caller.client), kind.identified_by
        claims = Counter(_fixed_part(item[key]) for _, item in items)
        servers = Counter((server, _fixed_part(item[key])) for server, item in items)
        shown = [
            item
            if claims[_fixed_part(item[key])] == servers[server, _fixed_part(item[key])]
            else {**item, key: _qualified(server, item[key])}
            for server, item in items
        ]
        return {kind.member: await self._hub.pipeline.screen(caller.client.user).items(shown)}

    async def read(self, params: Json, caller: Caller) -> Json:
        shown = str(params.get("uri"))
        server, uri = await self._locate(shown, caller.client)
        result = await forward(self._hub, server, "resources/read", {**params, "uri": uri}, caller)
        if shown == uri:
            return result
        contents = as_list(result.get("contents"))
        return {
            **result,
            "contents": [{**each, "uri": shown} if as_object(each).get("uri") == uri else each for each in contents],
        }

    async def complete(self, params: Json, caller: Caller) -> Json:
        ref = as_object(params.get("ref"))
        server, uri = await self._locate(str(ref.get("uri")), caller.client)
        return await forward(self._hub, server, "completion/complete", {**params, "ref": {**ref, "uri": uri}}, caller)

    async def subscribe(self, params: Json, caller: Caller, *, follow: bool = True) -> Json:
        shown = str(params.get("uri"))
        server, uri = await self._locate(shown, caller.client)
        try:
            return (
                await self._hub.servers(caller.client.user)[server]
                .link(caller.client)
                .subscribe(uri, shown if follow else None, caller)
            )
        except GuardError as error:
            raise as_protocol_error(server, error) from None

    def forget(self, uri: str, caller: Caller) -> None:
        """End a subscription in the background. It starts no server."""
        for link in self._hub.pool.links(caller.client):
            self._hub.tasks.spawn(link.unsubscribe(uri))

    def with_readable_links(self, server: str, result: Json, client: Client) -> Json:
        """Remember whose the links in a result are. One is rewritten only if it would lead to another server."""
        blocks = as_list(result.get("content"))
        shown = [self._readable(server, block, client) for block in blocks]
        return (
            result if all(new is old for new, old in zip(shown, blocks, strict=True)) else {**result, "content": shown}
        )

    def _readable(self, server: str, block: Json, client: Client) -> Json:
        match block:
            case {"type": "resource_link", "uri": str(uri)}:
                if self._claimants(uri, client) - {server} or uri.startswith(_SCHEME):
                    return {**block, "uri": _qualified(server, uri)}
                linked = self._linked.setdefault(client, {})
                linked[uri] = server
                if len(linked) > _LINKS_REMEMBERED:
                    del linked[next(iter(linked))]
        return block

    async def _locate(self, shown: str, client: Client) -> tuple[str, str]:
        if shown.startswith(_SCHEME):
            server, _, uri = shown.removeprefix(_SCHEME).partition("/")
            owners = {unquote(server)}
        else:
            uri, owners = shown, self._claimants(shown, client)
            if not owners:
                await freshly_offered(self._hub, RESOURCES, client)
                owners = self._claimants(shown, client) or self._likely_owners(shown, client)
        match sorted(owners & self._hub.servers(client.user).keys()):
            case [server]:
                return server, uri
            case []:
                raise ProtocolError(RESOURCE_NOT_FOUND, "Resource not found", {"uri": shown})
            case servers:
                choices = " or ".join(_qualified(server, uri) for server in servers)
                raise ProtocolError(RESOURCE_NOT_FOUND, f"Several servers may have this resource. Use {choices}")

    def _claimants(self, uri: str, client: Client) -> set[str]:
        """The servers that linked or listed the URI, or else those with the closest template."""
        if server := self._linked.get(client, {}).get(uri):
            return {server}
        if listers := {server for server, item in offered(self._hub, RESOURCES, client) if item["uri"] == uri}:
            return listers
        starts = [(server, _fixed_part(item["uriTemplate"])) for server, item in offered(self._hub, TEMPLATES, client)]
        fitting = [(server, len(start)) for server, start in starts if uri.startswith(start)]
        longest = max((length for _, length in fitting), default=0)
        return {server for server, length in fitting if length == longest}

    def _likely_owners(self, uri: str, client: Client) -> set[str]:
        """A server need not list all that it can read."""
        scheme = uri.partition(":")[0] + ":"
        alike = {server for server, item in offered(self._hub, RESOURCES, client) if item["uri"].startswith(scheme)}
        return alike or {
            each.name
            for each in self._hub.servers(client.user).values()
            if each.listing and "resources" in each.listing.capabilities
        }


def _qualified(server: str, uri: str) -> str:
    return f"{_SCHEME}{quote(server, safe='')}/{uri}"


def _fixed_part(template: str) -> str:
    return template.partition("{")[0]
