"""The tools of all servers that the policy lets an agent see, and the names that they go by."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from mcp_guard.config.model import Config
from mcp_guard.core.model import Json, Tool
from mcp_guard.gateway import surface
from mcp_guard.gateway.naming import listed_names
from mcp_guard.guards.guards import Guards
from mcp_guard.protocol.callers import Client


class Catalog:
    """As of one moment. The hub makes a new one when anything changes."""

    def __init__(self, lists: list[list[Tool]], config: Config, guards: Guards) -> None:
        self.allowed = [tool for tools in lists for tool in tools if guards.allows(tool)]
        self._lists = lists  # the hub knows this catalog by their ids, so they must stay alive
        self._config, self._guards = config, guards
        self._held = {(tool.server, tool.name): tool for tool in self.allowed if guards.held(tool)}

    @property
    def is_outdated(self) -> bool:
        """`mcp-guard approve` releases a tool from another process."""
        return not all(map(self._guards.held, self._held.values()))

    @cached_property
    def searchable(self) -> tuple[Tool, ...]:
        """Of two references that read alike, the one with the longer server name stays plain."""
        visible = [tool for tool in self.allowed if self._is_visible(tool) and tool.is_for_the_model]
        keeper = {tool.ref: tool for tool in sorted(visible, key=lambda tool: len(tool.server))}
        return tuple(tool if keeper[tool.ref] is tool else replace(tool, quoted=True) for tool in visible)

    @cached_property
    def by_ref(self) -> dict[str, Tool]:
        return {tool.ref: tool for tool in self.searchable}

    @cached_property
    def listed(self) -> dict[str, Tool]:
        """The tools that the host calls directly, by name. A held one keeps its name, so that a call learns why."""
        config = self._config
        is_native = config.surface == "native"
        tools = [tool for tool in self.allowed if is_native or config.settings_for(tool.ref).favourite]
        reserved = (surface.READ_RESULT, surface.RUN_SCRIPT) if is_native else surface.OWN_TOOLS
        names = listed_names([(tool.server, tool.name) for tool in tools], reserved, prefixed=config.prefix_names)
        return dict(zip(names, tools, strict=True))

    def definitions(self, client: Client) -> list[Json]:
        config = self._config
        definitions = [
            surface.native_definition(tool, name, config.settings_for(tool.ref), strip=config.strip_schemas)
            for name, tool in self.listed.items()
            if self._is_visible(tool) and surface.is_listed_to(tool, client)
        ]
        if config.surface == "generic":  # which offers no tasks: the gateway runs them for the host
            return [{key: value for key, value in each.items() if key != "execution"} for each in definitions]
        return definitions

    def _is_visible(self, tool: Tool) -> bool:
        return (tool.server, tool.name) not in self._held
