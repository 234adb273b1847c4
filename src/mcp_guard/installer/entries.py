"""One server's entry, from any host's shape into the gateway's."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from mcp_guard.core.model import Json, as_list, as_object
from mcp_guard.installer.model import Entry, Host, Rule
from mcp_guard.installer.variables import Spelled, Variable

BOOKKEEPING = frozenset(
    {"alwaysAllow", "autoApprove", "default_tools_approval_mode", "description", "disabled", "enabled", "gallery"}
    | {"required", "source", "timeout", "tools", "transportType", "trust", "type", "version"}
)
"""Keys that a host adds to an entry by itself, or at a click."""

ALLOW_LISTS = ("enabled_tools", "includeTools")
_DENY_LISTS = ("disabled_tools", "disabledTools", "excludeTools")
_URLS = ("httpUrl", "serverUrl", "url")
_TIMEOUTS = {"startup_timeout_sec": ("start", 1.0), "startup_timeout_ms": ("start", 0.001)}
_OF_A_COMMAND = ("args", "command", "cwd", "env", "env_vars", "envFile", "environment")
_OF_A_URL = (*_URLS, "bearer_token_env_var", "env_http_headers", "headers", "http_headers")
_CARRIED = {
    *BOOKKEEPING,
    *ALLOW_LISTS,
    *_DENY_LISTS,
    *_OF_A_COMMAND,
    *_OF_A_URL,
    *_TIMEOUTS,
    "tool_timeout_sec",
    "transport",
}
_TRANSPORTS = {"http": "http", "streamablehttp": "http", "streamable-http": "http", "sse": "sse"}


def read_entry(host: Host, name: str, raw: Any) -> Entry:
    fields = _flattened(as_object(raw))
    server = _local(fields) if fields.get("command") else _remote(host, fields)
    if timeouts := _timeouts(host, fields):
        server["timeouts"] = timeouts
    server = {key: value for key, value in server.items() if value}
    return Entry(name, as_object(raw), server, tuple(_own_rules(fields)), _obstacle(fields, server))


def _flattened(raw: Json) -> Json:
    """Cline may nest an entry in `transport`, Zed's older ones are in `command`, and OpenCode's command is a list."""
    fields = {**raw, **as_object(raw.get("transport"))}
    match fields.get("command"):
        case {"path": path, **rest}:
            return {**fields, **{str(key): value for key, value in rest.items()}, "command": path}
        case [command, *args]:
            return {**fields, "command": command, "args": args}
    return fields


def _local(fields: Json) -> Json:
    passed = {name: Spelled.of(Variable(name, "", None)) for name in texts(fields.get("env_vars"))}
    env = as_object(fields.get("env") or fields.get("environment"))
    return {
        "command": _text(fields["command"]),
        "args": [_text(argument) for argument in as_list(fields.get("args"))],
        "env": passed | {name: None if value is None else _text(value) for name, value in env.items()},
        "env_file": _text(fields.get("envFile") or ""),
        "cwd": _text(fields.get("cwd") or ""),
    }


def _remote(host: Host, fields: Json) -> Json:
    url = next((_text(fields[key]) for key in _URLS if fields.get(key)), None)
    if url is None:
        return {}
    given = as_object(fields.get("headers") or fields.get("http_headers"))
    headers = {name: _text(value) for name, value in given.items()}
    for name, variable in as_object(fields.get("env_http_headers")).items():
        headers[name] = Spelled.of(Variable(_text(variable), "", None))
    if variable := fields.get("bearer_token_env_var"):
        headers["Authorization"] = Spelled.of(Variable(_text(variable), None, None), "Bearer ")
    named = _TRANSPORTS.get(str(fields.get("type") or fields.get("transportType")).lower())
    return {"type": "http" if fields.get("httpUrl") else named or host.untyped_url, "url": url, "headers": headers}


def _timeouts(host: Host, fields: Json) -> Json:
    units = dict(_TIMEOUTS)
    if (limit := host.call_timeout) and amount(fields.get(limit.key)) >= limit.least:
        units[limit.key] = ("call", limit.unit)
    amounts = {kind: amount(fields[key]) * unit for key, (kind, unit) in units.items() if key in fields}
    return {kind: int(seconds) if seconds.is_integer() else seconds for kind, seconds in amounts.items() if seconds > 0}


def amount(value: Any) -> float:
    """A number, however it is written, or 0."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return 0.0


def _own_rules(fields: Json) -> Iterator[Rule]:
    if fields.get("disabled") or fields.get("enabled") is False:
        yield Rule("off")
    for key in _DENY_LISTS:
        if names := texts(fields.get(key)):
            yield Rule("deny", globs(names))
    if fields.get("enabled_tools") is not None:
        yield Rule("only", globs(texts(fields["enabled_tools"])))
    if fields.get("includeTools") is not None:  # Gemini CLI reads `read(path)` as `read`
        yield Rule("only", globs(name.partition("(")[0] for name in texts(fields["includeTools"])))
    per_tool = as_object(fields.get("tools"))
    modes = {glob.escape(tool): as_object(own).get("approval_mode") for tool, own in per_tool.items()}
    modes["*"] = fields.get("default_tools_approval_mode")
    if asked := tuple(tool for tool, mode in modes.items() if mode not in (None, "auto", "approve")):
        yield Rule("ask", asked)
    approved = [*texts(fields.get("autoApprove")), *texts(fields.get("alwaysAllow"))]
    approved += [tool for tool, mode in modes.items() if mode == "approve"]
    if fields.get("trust") is True or {"*", "call_tool"} & set(approved):
        yield Rule("trust")
    if isinstance(fields.get("tools"), list) and "*" not in fields["tools"]:
        yield Rule("only", globs(texts(fields["tools"])))


def _obstacle(fields: Json, server: Json) -> str | None:
    if not (server.get("command") or server.get("url")):
        return "it has no command or URL, so the host or an extension starts it"
    if fields.get("command") and any(map(fields.get, _URLS)):
        return "it has both a command and a URL, and hosts differ on which counts"
    if fields.get("sandboxEnabled"):
        return "it runs in the host's sandbox"
    if fields.get("oauth") or fields.get("auth") or fields.get("authProviderType"):
        return "it uses the host's own login"
    for key, kind in (("args", list), ("env", dict), ("environment", dict), ("headers", dict)):
        if not isinstance(fields.get(key) or kind(), kind):
            return f"its `{key}` is not {'a list' if kind is list else 'an object'}"
    maps = (as_object(fields.get(key)).values() for key in ("env", "environment", "headers", "http_headers"))
    words = [fields.get("command"), *as_list(fields.get("args")), *chain.from_iterable(maps)]
    if None in as_list(fields.get("args")) or any(isinstance(word, dict | list) for word in words):
        return "it has a list, an object or null where a text belongs"
    if len(texts(fields.get("env_vars"))) < len(as_list(fields.get("env_vars"))):
        return "its `env_vars` holds more than names"
    if "url" in server and str(fields.get("type", "remote")).lower() not in {*_TRANSPORTS, "remote"}:
        return f"the gateway has no transport `{fields['type']}`"
    return None


def foreign_keys(entry: Entry) -> list[str]:
    """The keys in use that mean nothing to the gateway."""
    return [key for key, value in _flattened(entry.raw).items() if key not in _CARRIED and value]


def texts(value: Any) -> list[str]:
    """The strings of a list. A single string counts as a list of one."""
    return [value] if isinstance(value, str) else [item for item in as_list(value) if isinstance(item, str)]


def globs(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(glob.escape, names))


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
