"""An upstream server's entry, in the shape of a host's `mcpServers`."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from mcp_guard.config.section import Seconds, Section, Text, Texts, seconds
from mcp_guard.config.vault import NAME
from mcp_guard.core.model import GuardError

_VARIABLE = re.compile(rf"\$\$(?=\{{)|\$\{{(?:env:)?([A-Za-z_]\w*)(?::-([^}}]*))?\}}|\$\{{secret:({NAME})\}}")

_HOST_VARIABLE = re.compile(r"(?<!\$)\$\{((?:input|config|command|file):(?!-)[^}]*)\}")

NAMES_IGNORE_CASE = sys.platform == "win32"
RESERVED = "MCP_GUARD_RESERVED"
"""Lists, with commas between them, the variables that a host passes to the gateway for particular servers."""

EVERY_HOST = "*"

_IDLE_SECONDS = 600
_TRANSPORTS = {"local": "stdio", "remote": None}
_HOST_ONLY_KEYS = {
    "alwaysAllow",
    "autoApprove",
    "description",
    "gallery",
    "name",
    "source",
    "timeout",
    "trust",
    "version",
}
# Ignoring one of these would lift a rule, so they pass only with the value that restricts nothing.
_HOST_TOOL_RULES = {
    "disabledTools": [],
    "excludeTools": [],
    "disabled_tools": [],
    "tools": ["*"],
    "includeTools": None,
    "enabled_tools": None,
}


class UnsetVariableError(GuardError):
    pass


def _transport(name: object) -> object:
    """Hosts spell Streamable HTTP in several ways."""
    return (
        _TRANSPORTS.get(name.lower(), re.sub(r"^streamable[-_]?", "", name.lower())) if isinstance(name, str) else name
    )


def _idle(value: object) -> object:
    if (word := {"auto": "auto", "off": "off", "false": "off", "never": "off"}.get(str(value).lower())) is not None:
        return word
    with suppress(ValueError):
        return seconds(value) or "off"
    raise ValueError("expected auto, off, or a duration such as 10m")


class Timeouts(Section):
    start: Seconds = 60
    call: Seconds = 300
    idle: Annotated[float | Literal["auto", "off"], BeforeValidator(_idle)] = "auto"

    def idle_seconds(self, *, is_personal: bool) -> float:
        """One's own local server, such as a browser or a shell, holds state that a restart would lose."""
        if self.idle == "auto":
            return math.inf if is_personal else _IDLE_SECONDS
        return math.inf if self.idle == "off" else self.idle


class OAuth(Section):
    """For an authorization server that does not register clients by itself."""

    issuer: Text | None = None
    client_id: Text | None = None
    client_secret: Text | None = None
    client_metadata_url: Text | None = None
    scopes: Texts = ()
    redirect_port: Annotated[int, Field(gt=0, lt=65536)] | None = None

    @model_validator(mode="after")
    def _names_its_issuer(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("`client_id` needs `issuer`, the only authorization server that it may be sent to")
        return self


class Server(Section):
    command: Text | None = None
    args: tuple[Text, ...] = ()
    env: dict[Text, Text | None] = Field(default_factory=dict)
    env_file: Text | None = Field(default=None, validation_alias=AliasChoices("env_file", "envFile"))
    cwd: Text | None = None
    url: Text | None = Field(default=None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[Text, Text] = Field(default_factory=dict)
    ca_file: Text | None = None
    oauth: OAuth = OAuth()
    type: Annotated[Literal["stdio", "http", "sse"] | None, BeforeValidator(_transport)] = Field(
        default=None, validation_alias=AliasChoices("type", "transport", "transportType")
    )
    protocol: Literal["auto", "2026-07-28"] = "auto"
    disabled: bool = False
    shared: bool = False
    timeouts: Timeouts = Timeouts()
    hosts: Texts = Field(default=(EVERY_HOST,), exclude=True)
    """Those that see it. This says nothing about what it is, so a dump of the entry leaves it out."""

    @model_validator(mode="before")
    @classmethod
    def _without_host_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given.keys() & _HOST_TOOL_RULES.keys():
            if given[key] != _HOST_TOOL_RULES[key]:
                raise ValueError(f"`{key}` is a host's rule. Say it with policy.deny or policy.allow instead")
        own = {key: value for key, value in given.items() if key not in _HOST_ONLY_KEYS | _HOST_TOOL_RULES.keys()}
        return own | {"disabled": True} if own.pop("enabled", True) is False else own

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"`type: {self.type}` does not go with `{'command' if self.command else 'url'}`")
        return self

    def variables(self) -> set[str]:
        """The names of the variables that this entry uses."""
        names: set[str] = set()
        _map_texts(self.model_dump(), lambda text: names.update(variables_in(text)))
        return names

    def secrets(self) -> set[str]:
        """The names in its `${secret:NAME}`s."""
        names: set[str] = set()
        _map_texts(self.model_dump(), lambda text: names.update(name for *_, name in _VARIABLE.findall(text) if name))
        return names

    def is_for(self, host: str) -> bool:
        return EVERY_HOST in self.hosts or host in self.hosts

    def expanded(self, environment: Mapping[str, str], secrets: Mapping[str, str] | None = None) -> Server:
        written = self.model_dump(exclude_unset=True)
        # An argument may name a variable under `env`. The server fills that in, which keeps it off the command line.
        own = {name: f"${{{name}}}" for name in self.env if self.env[name] is not None}
        own = {variable_name(name): text for name, text in own.items() if variable_name(name) not in environment}
        arguments = tuple(expanded(text, {**environment, **own}, secrets) for text in written.pop("args", ()))
        filled = _map_texts(written, lambda text: expanded(text, environment, secrets)) | {"args": arguments}
        if not (filled.get("command") or filled.get("url")):
            raise UnsetVariableError(f"`{self.command or self.url}` is empty")
        return Server.model_validate(filled)


def variable_name(written: str) -> str:
    """As `os.environ` spells it: in upper case on Windows."""
    return written.upper() if NAMES_IGNORE_CASE else written


def variables_in(text: str) -> set[str]:
    return {variable_name(name) for name, *_ in _VARIABLE.findall(text) if name}


def expanded(text: str, environment: Mapping[str, str], secrets: Mapping[str, str] | None = None) -> str:
    """With `${VAR}` and `${VAR:-default}` filled in, and `$${` as a literal `${`. A secret not given stays as it is."""

    def value_of(variable: re.Match[str]) -> str:
        name, default, secret = variable.groups()
        if secret:
            return (secrets or {}).get(secret, variable[0])
        if name is None:
            return "$"
        value = environment.get(variable_name(name))
        if default is not None:
            return value or default
        if value is None:
            raise UnsetVariableError(f"the variable {name} is not set. Set it, or write ${{{name}:-default}}")
        return value

    if foreign := _HOST_VARIABLE.search(text):
        raise UnsetVariableError(f"only a host can fill in ${{{foreign[1]}}}. Use a variable, as in ${{NAME}}")
    return _VARIABLE.sub(value_of, text)


def _map_texts(value: Any, change: Callable[[str], object]) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_map_texts(item, change) for item in value)
    return change(value) if isinstance(value, str) else value
