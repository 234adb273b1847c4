"""The tools of all servers that the policy lets an agent see, and the names that they go by."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from mcp_guard.config.model import Config
from mcp_guard.core.model import Json, Tool
from mcp_guard.gateway import surface
from mcp_guard.gateway.naming import listed_names
from mcp_guard.guards.guards import Guards


class Catalog:
    """As of one moment. The hub makes a new one when anything changes."""

    def __init__(self, tools: Iterable[Tool], server_names: list[str], config: Config, guards: Guards) -> None:
        self.allowed = [tool for tool in tools if guards.allows(tool)]
        self._server_names, self._config, self._guards = server_names, config, guards
        self._held = {(tool.server, tool.name): tool for tool in self.allowed if guards.held(tool)}

    @property
    def is_outdated(self) -> bool:
        """`mcp-guard approve` releases a tool from another process."""
        return not all(map(self._guards.held, self._held.values()))

    @cached_property
    def searchable(self) -> tuple[Tool, ...]:
        """Of two references that read alike, the one with the longer server name stays plain."""
        visible = list(filter(self._is_visible, self.allowed))
        keeper = {tool.ref: tool for tool in sorted(visible, key=lambda tool: len(tool.server))}
        return tuple(tool if keeper[tool.ref] is tool else replace(tool, quoted=True) for tool in visible)

    @cached_property
    def listed(self) -> dict[str, Tool]:
        """The tools that the host calls directly, by name. A held one keeps its name, so that a call learns why."""
        config = self._config
        if config.surface == "native":
            tools, reserved = self.allowed, [surface.READ_RESULT]
        else:
            tools = [tool for tool in self.allowed if config.settings_for(tool.ref).favourite]
            reserved = [surface.FIND_TOOL, surface.CALL_TOOL, surface.READ_RESULT]
        return dict(zip(listed_names([(tool.server, tool.name) for tool in tools], reserved), tools, strict=True))

    @cached_property
    def definitions(self) -> list[Json]:
        config = self._config
        direct = [
            surface.native_definition(tool, name, config.settings_for(tool.ref), strip=config.strip_schemas)
            for name, tool in self.listed.items()
            if self._is_visible(tool)
        ]
        if config.surface == "native":
            return [*direct, surface.read_result_tool()]
        return [*surface.generic_tools(self._server_names), *direct]

    def _is_visible(self, tool: Tool) -> bool:
        return (tool.server, tool.name) not in self._held


def readings(tool_ref: str, server_names: Iterable[str]) -> list[tuple[str, str]]:
    """Each (server, tool) that a reference could mean, the longest server name first. Either part may hold dots."""
    found = []
    for server in sorted(server_names, key=len, reverse=True):
        if tool_ref.startswith(f"{server}."):
            name = tool_ref[len(server) + 1 :]
            is_quoted = name.startswith('"') and name.endswith('"') and "." in name
            found.append((server, name[1:-1] if is_quoted else name))
    return found
