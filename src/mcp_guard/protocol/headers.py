"""The HTTP headers in which the modern era repeats parts of a request, so that proxies can route it.

The SDK has the rules for unusual values and for `x-mcp-header`. It is imported only when one of those turns up.
"""

from __future__ import annotations

from collections.abc import Mapping

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_object
from mcp_guard.protocol.errors import HEADER_MISMATCH, ProtocolError
from mcp_guard.protocol.messages import VERSION_KEY, meta_of

SESSION = "mcp-session-id"
VERSION = "mcp-protocol-version"
ONE_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer", "transfer-encoding"),
    *("upgrade", "expect", "host", "origin", "content-length", "content-encoding", "accept-encoding", "date", "server"),
    *("content-type", "last-event-id", SESSION),
}

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)


def has_header_parameters(schema: object) -> bool:
    return '"x-mcp-header"' in jsontext.dumps(schema)


def invalid_header_parameter(schema: object) -> str | None:
    """Why a modern HTTP client must drop a tool, if it must. It may block while the SDK is imported."""
    if not has_header_parameters(schema):
        return None
    from mcp.shared.inbound import find_invalid_x_mcp_header

    return find_invalid_x_mcp_header(schema)


def routing_headers(method: str, params: Json, schema: Json | None = None) -> dict[str, str]:
    headers = {VERSION: str(meta_of(params).get(VERSION_KEY)), "mcp-method": method}
    if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
        headers["mcp-name"] = _encoded(name)
    if schema and has_header_parameters(schema):
        from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

        own = mcp_param_headers(x_mcp_header_map(schema), jsontext.plain(as_object(params.get("arguments"))))
        headers |= {name.lower(): value for name, value in own.items()}
    return headers


def check_routing_headers(method: str, params: Json, headers: Mapping[str, str]) -> None:
    """A proxy in front may have judged the request by its headers, so they must say what the body says."""
    for name, expected in routing_headers(method, params).items():
        if (given := headers.get(name)) != expected and _decoded(given) != _decoded(expected):
            raise ProtocolError(HEADER_MISMATCH, f"The {name} header does not match the request")


def check_header_parameters(schema: Json, arguments: Json, headers: Mapping[str, str]) -> None:
    if has_header_parameters(schema):
        from mcp.shared.inbound import validate_mcp_param_headers

        if rejection := validate_mcp_param_headers(schema, jsontext.plain(arguments), headers):
            raise ProtocolError(rejection.code, rejection.message)


def _encoded(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not value.startswith("=?"):
        return value
    from mcp.shared.inbound import encode_header_value

    return encode_header_value(value.encode(errors="replace").decode())


def _decoded(value: str | None) -> str | None:
    if not (value and value.startswith("=?")):
        return value
    from mcp.shared.inbound import decode_header_value

    return decode_header_value(value)
