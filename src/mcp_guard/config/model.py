"""The whole configuration, and the settings that follow from it for one tool or server."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from glob import escape
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AliasChoices, Field, PositiveInt, PrivateAttr, model_validator

from mcp_guard.config.activity import Audit, Capture, Stats
from mcp_guard.config.policy import Policy, Redaction, ToolGuards, stricter_modes, stricter_redaction
from mcp_guard.config.search import Search
from mcp_guard.config.section import KEYWORD, Seconds, Section, Size, Text
from mcp_guard.config.servers import Server, Timeouts, variables_in
from mcp_guard.config.shaping import Shaping
from mcp_guard.config.summarize import Summarize
from mcp_guard.config.team import Auth, Group, Limits
from mcp_guard.core.model import GuardError

_Section = TypeVar("_Section", bound=Section)


class Store(Section):
    ttl: Seconds = 7 * 86400
    max_size: Size = 10**9
    max_user_size: Size = 200 * 10**6
    url: Text | None = None
    """As written: its variables are filled in where it is opened."""


class Scripts(Section):
    enabled: bool = True
    max_calls: PositiveInt = 200
    max_seconds: Seconds = 10
    max_memory: Size = 512 * 10**6


class Catalog(Section):
    max_age: Seconds = 86400


class ToolSettings(Shaping, ToolGuards):
    favourite: bool = Field(default=False, validation_alias=AliasChoices("favourite", "favorite"))


@dataclass(frozen=True)
class Origin:
    """Where a configuration came from."""

    path: Path | None = None
    source: str | bytes | None = None
    """What the file held."""
    needs_trust: bool = False
    """Whether it was merely found in the working folder."""
    ignored: Path | None = None
    """An untrusted file in the working folder that was passed over for it."""
    host: str | None = None
    """The part under `hosts` that was laid over the file's top level."""


class Settings(Shaping):
    """The keys that stand at the top of the configuration, and again under each host."""

    servers: dict[Text, Server] = Field(default_factory=dict, validation_alias=AliasChoices("servers", "mcpServers"))
    surface: Annotated[Literal["generic", "native"], KEYWORD] = "generic"
    strip_schemas: bool = False
    prefix_names: bool = False
    timeouts: Timeouts = Timeouts()
    scripts: Scripts = Scripts()
    store: Store = Store()
    catalog: Catalog = Catalog()
    search: Search = Search()
    policy: Policy = Policy()
    redaction: Redaction = Redaction()
    summarize: Summarize = Summarize()
    audit: Audit = Audit()
    stats: Stats = Stats()
    capture: Capture = Capture()
    tools: dict[Text, ToolSettings] = Field(default_factory=dict)


class Config(Settings):
    hosts: dict[Text, Settings] = Field(default_factory=dict)
    auth: Auth = Auth()
    groups: dict[Text, Group] = Field(default_factory=dict)
    limits: Limits = Limits()

    _origin: Origin = PrivateAttr(Origin())
    _bound_by: tuple[Config, ...] = PrivateAttr(())

    @model_validator(mode="before")
    @classmethod
    def _as_pasted(cls, given: Any) -> Any:
        """A host's whole file may have been pasted, at the top or under `servers`."""
        if not isinstance(given, dict):
            return given
        own = {key: value for key, value in given.items() if key not in ("$schema", "inputs")}
        match own:
            case {"servers": {"mcpServers": dict(servers), **others}} if not others:
                return own | {"servers": servers}
        return own

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def path(self) -> Path | None:
        """The file that this was read from, if any."""
        return self._origin.path

    @property
    def layers(self) -> tuple[Config, ...]:
        """This configuration, and each whose restrictions hold under it. A call has to pass them all."""
        return (self, *self._bound_by)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Without the cached properties, which the update may outdate."""
        copy = super().model_copy(update=update, deep=deep)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]
        return copy

    def for_host(self, host: str) -> Config:
        """What one host gets: its servers, and its own settings over the others. It can lift no restriction."""
        if (own := self.hosts.get(host)) is None:
            known = ", ".join(self.hosts) or "none"
            raise GuardError(f"{self.path or 'The configuration'} has no `{host}` under `hosts`. It has: {known}.")
        servers = {name: server for name, server in self.servers.items() if server.is_for(host)} | own.servers
        tools = own.tools | {glob: each for glob, each in self.tools.items() if glob not in own.tools}
        view = _overlaid(self, own).model_copy(update={"servers": servers, "tools": tools})
        view = view.with_origin(replace(self.origin, host=host))
        return view.restricted_by(self) if own.model_fields_set & {"policy", "redaction", "tools"} else view

    def for_no_host(self) -> Config:
        """All the top level's servers. So that this is no way around a host's lists of tools, each host's hold."""
        view = self
        for host, own in self.hosts.items():
            if own.policy.model_fields_set & {"allow", "deny"}:
                unseen = (
                    name for name, server in self.servers.items() if name in own.servers or not server.is_for(host)
                )
                policy = Policy(allow=(*own.policy.allow, *map(all_tools_of, unseen)), deny=own.policy.deny)
                view = view.restricted_by(Config(policy=policy).with_origin(self.origin))
        return view

    def for_groups(self, groups: Iterable[str]) -> Config:
        view = self
        for name in groups:
            view = view.restricted_by(Config.model_construct(**dict(self.groups[name])).with_origin(self.origin))
        return view

    def with_origin(self, origin: Origin) -> Config:
        copy = self.model_copy()
        copy._origin = origin
        return copy

    def restricted_by(self, other: Config) -> Config:
        """With the other's restrictions added. The modes become the stricter of the two, and its rules a layer."""
        policy, redaction = (
            stricter_modes(self.policy, other.policy),
            stricter_redaction(self.redaction, other.redaction),
        )
        copy = self.model_copy(update={"policy": policy, "redaction": redaction})
        copy._bound_by = (*self._bound_by, other)
        return copy

    @cached_property
    def enabled_servers(self) -> dict[str, Server]:
        return {name: server for name, server in self.servers.items() if not server.disabled}

    @property
    def folder(self) -> Path:
        """What relative paths start from."""
        return self.path.parent if self.path else Path()

    @cached_property
    def variables(self) -> set[str]:
        """The names of the variables that the servers' entries and the database's address use."""
        return variables_in(self.store.url or "").union(*(server.variables() for server in self.servers.values()))

    def settings_for(self, tool_ref: str) -> ToolSettings:
        """The overall settings, with those of the first matching glob under `tools` laid over them."""
        folded = tool_ref.casefold()
        return next(settings for glob, settings in self._settings_by_glob if fnmatchcase(folded, glob))

    def timeouts_for(self, server: str) -> Timeouts:
        return _overlaid(self.timeouts, self.servers[server].timeouts)

    @cached_property
    def _settings_by_glob(self) -> list[tuple[str, ToolSettings]]:
        overall = ToolSettings.model_construct(**{name: getattr(self, name) for name in Shaping.model_fields})
        return [*((glob.casefold(), _overlaid(overall, own)) for glob, own in self.tools.items()), ("*", overall)]


def all_tools_of(server: str) -> str:
    """As a glob."""
    return f"{escape(server)}.*"


def _overlaid(base: _Section, top: Section) -> _Section:
    """`base`, with the keys that `top` spells out, at any depth."""
    changes = {}
    for name in top.model_fields_set:
        below, above = getattr(base, name), getattr(top, name)
        changes[name] = _overlaid(below, above) if isinstance(below, Section) and above is not None else above
    return base.model_copy(update=changes)
