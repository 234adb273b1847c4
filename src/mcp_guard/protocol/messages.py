"""What differs between the protocol's two eras.

Up to 2025-11-25 a session opens with `initialize`. In the modern era there is no session: each request carries an
envelope in its `_meta`, and a server asks its questions by pausing the call. The constants repeat the SDK's, so that
a host can be greeted before the SDK has been imported.
"""

from __future__ import annotations

from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.core.version import VERSION

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"
IDENTITY = {"name": "mcp-guard", "version": VERSION}

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042

QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
"""What a server may ask of a host, and the capability that each needs."""

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_ONE_HOP_META = {VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY, LOG_LEVEL_KEY, "progressToken"}
_CACHEABLE = {
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
}


class ProtocolError(GuardError):
    """A JSON-RPC error, received or to be sent."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    def as_json(self) -> Json:
        return {"code": self.code, "message": self.message} | ({} if self.data is None else {"data": self.data})


def meta_of(params: Json) -> Json:
    return as_object(params.get("_meta"))


def is_modern(params: Json) -> bool:
    return meta_of(params).get(VERSION_KEY) == MODERN_VERSION


def tool_call(params: Json) -> tuple[str, Json]:
    """The name and the arguments of a `tools/call`."""
    name, arguments = params.get("name"), params.get("arguments")
    if not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise ProtocolError(INVALID_PARAMS, "tools/call needs a name, and an object as its arguments")
    return name, arguments or {}


def unknown_tool(name: str) -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, f"Unknown tool: {name}")


def unsupported_question(method: str) -> ProtocolError:
    return ProtocolError(METHOD_NOT_FOUND, f"The host does not support {method}")


def negotiated(requested: object) -> str:
    return str(requested) if requested in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]


def welcome(params: Json) -> Json:
    """The gateway's answer to `initialize`."""
    version = negotiated(params.get("protocolVersion"))
    return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": IDENTITY}


def discovery() -> Json:
    """The gateway's answer to `server/discover`."""
    return {"supportedVersions": [MODERN_VERSION], "capabilities": _CAPABILITIES, "_meta": {SERVER_KEY: IDENTITY}}


def relayable(capabilities: object) -> Json:
    """Those of a host's capabilities that the gateway can pass on to a server."""
    declared = as_object(capabilities)
    return {name: declared[name] for name in QUESTIONS.values() if isinstance(declared.get(name), dict)}


def can_fill_forms(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return modes is not None and ("form" in modes or "url" not in modes)


def forwarded_meta(params: Json) -> Json:
    """A request's `_meta`, less what concerns only the hop from the host to the gateway."""
    return {key: value for key, value in meta_of(params).items() if key not in _ONE_HOP_META}


def is_loud_enough(level: object, threshold: str) -> bool:
    return level not in LOG_LEVELS[: LOG_LEVELS.index(threshold)]


def to_modern(method: str, result: Json) -> Json:
    """A result with the members that the modern era requires."""
    caching = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE and "resultType" not in result else {}
    return {"resultType": "complete", **caching, **result}


def from_modern(result: Json) -> Json:
    """A modern server's result, less what concerns only the hop from the server to the gateway."""
    own = {key: value for key, value in result.items() if (key, value) != ("resultType", "complete")}
    return without_meta(own, SERVER_KEY)


def without_meta(holder: Json, key: str) -> Json:
    if key not in meta_of(holder):
        return holder
    rest = {name: value for name, value in meta_of(holder).items() if name != key}
    return {**holder, "_meta": rest} if rest else {name: value for name, value in holder.items() if name != "_meta"}
