"""The protocol's names, and what differs between its two eras.

Up to 2025-11-25 a session opens with `initialize`. In the modern era there is no session: each request carries an
envelope in its `_meta`, and a server asks its questions by suspending the request. The constants repeat the SDK's,
which takes over a second to import.
"""

from __future__ import annotations

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_list, as_object, text_block, texts_of
from mcp_guard.core.version import VERSION
from mcp_guard.protocol.errors import INVALID_PARAMS, METHOD_NOT_FOUND, UNSUPPORTED_VERSION, ProtocolError

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"
IDENTITY = {"name": "mcp-guard", "version": VERSION}

MAX_MESSAGE_BYTES = 64 * 2**20
TOO_LARGE = "a message over the limit of 64 MB"

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"
APPS_EXTENSION = "io.modelcontextprotocol/ui"
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
OWN_EXTENSIONS = {APPS_EXTENSION, TASKS_EXTENSION}
"""Those whose messages the gateway knows."""

INITIALIZED = "notifications/initialized"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG_MESSAGE = "notifications/message"
RESOURCE_UPDATED = "notifications/resources/updated"
ROOTS_CHANGED = "notifications/roots/list_changed"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"

SERVER_REQUESTS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
"""What a server may ask of a host, and the capability that each needs."""
SUSPENDABLE = ("tools/call", "prompts/get", "resources/read")
"""The requests that a modern server may suspend with a question."""
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
ONE_HOP_META = {VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY, LOG_LEVEL_KEY, "progressToken"}

_CACHEABLE = {
    *("server/discover", "tools/list", "prompts/list"),
    *("resources/list", "resources/templates/list", "resources/read"),
}


def meta_of(params: Json) -> Json:
    meta = params.get("_meta")
    return meta if isinstance(meta, dict) else {}


def with_meta(holder: Json, members: Json) -> Json:
    return {**holder, "_meta": meta_of(holder) | members}


def without_meta(holder: Json, key: str) -> Json:
    if key not in meta_of(holder):
        return holder
    rest = {name: value for name, value in meta_of(holder).items() if name != key}
    return {**holder, "_meta": rest} if rest else {name: value for name, value in holder.items() if name != "_meta"}


def is_modern(params: Json) -> bool:
    return VERSION_KEY in meta_of(params)


def check_envelope(params: Json) -> None:
    """Raises ProtocolError unless a modern request can be served."""
    meta = meta_of(params)
    if not isinstance(version := meta.get(VERSION_KEY), str) or CAPABILITIES_KEY not in meta:
        raise ProtocolError(INVALID_PARAMS, f"params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}")
    if version != MODERN_VERSION:
        versions = {"supported": [MODERN_VERSION], "requested": version}
        raise ProtocolError(UNSUPPORTED_VERSION, "Unsupported protocol version", versions)


def tool_call(params: Json) -> tuple[str, Json]:
    """The name and the arguments of a `tools/call`."""
    name, arguments = params.get("name"), params.get("arguments")
    if not isinstance(name, str) or not (arguments is None or isinstance(arguments, dict)):
        raise ProtocolError(INVALID_PARAMS, "tools/call needs a name, and an object as its arguments")
    return name, arguments or {}


def unknown_tool(name: str) -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, f"Unknown tool: {name}")


def unsupported_by_host(method: str) -> ProtocolError:
    return ProtocolError(METHOD_NOT_FOUND, f"The host does not support {method}")


def negotiated(requested: object) -> str:
    return str(requested) if requested in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]


def can_fill_forms(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return modes is not None and ("form" in modes or "url" not in modes)


def to_modern(method: str, result: Json) -> Json:
    """A result with the members that the modern era requires."""
    caching = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE and "resultType" not in result else {}
    return {"resultType": "complete", **caching, **result}


def from_modern(result: Json) -> Json:
    """A modern server's result, less what concerns only the hop from the server to the gateway."""
    own = {key: value for key, value in result.items() if (key, value) != ("resultType", "complete")}
    return without_meta(own, SERVER_KEY)


def older_result(result: Json) -> Json:
    """A tool's result for an older host, which rejects a `structuredContent` that is not an object."""
    if "structuredContent" not in result or isinstance(structured := result["structuredContent"], dict):
        return result
    rest = {key: value for key, value in result.items() if key != "structuredContent"}
    if structured is None or any(_spells(text, structured) for text in texts_of(result)):
        return rest
    return rest | {"content": [*as_list(result.get("content")), text_block(jsontext.dumps(structured))]}


def older_definition(definition: Json) -> Json:
    """A tool's definition for an older host, which rejects the whole list over an `outputSchema` of another type."""
    if "outputSchema" not in definition or as_object(definition["outputSchema"]).get("type") == "object":
        return definition
    return {key: value for key, value in definition.items() if key != "outputSchema"}


def _spells(text: str, value: object) -> bool:
    try:
        return bool(text == value or jsontext.loads(text) == value)
    except ValueError:
        return False
