"""The gateway inside a program's own process."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from typing import Any, Literal

from mcp_guard.config.load import load_config, with_own_restrictions
from mcp_guard.config.model import Config
from mcp_guard.config.parse import config_from
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, error_result
from mcp_guard.gateway import surface
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.surface import BadRequestError, parse_arguments
from mcp_guard.gateway.tools import Tools
from mcp_guard.protocol.callers import Caller, Client


class Gateway:
    """The three tools, for an agent of your own. Each gives an MCP tool result as a dict, with `isError` on failure."""

    def __init__(self, hub: Hub) -> None:
        """Use `Gateway.open`."""
        self._hub = hub
        self._tools = Tools(hub)
        self._caller = Caller(Client())
        self._is_open = True
        hub.begin(self._caller.client)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, config: Config | Mapping[str, Any] | str | os.PathLike[str] | None = None
    ) -> AsyncIterator[Gateway]:
        """Run a gateway on asyncio for the length of the block. Its servers end with it.

        Args:
            config: A configuration file's path, or its keys as a dict. By default, the file that the command would use.

        Raises:
            GuardError: The configuration is broken.
        """
        given = config_from(config) if isinstance(config, Mapping) else config
        config = with_own_restrictions(given) if isinstance(given, Config) else load_config(given)
        async with Hub.open(config) as hub:
            await hub.load()
            gateway = cls(hub)
            try:
                yield gateway
            finally:
                gateway._is_open = False

    async def ready(self) -> None:
        """Wait until every server has been listed or has failed. `find_tool` by itself waits only briefly."""
        await self._hub.started()

    @property
    def definitions(self) -> list[Json]:
        """The three tools' definitions: `name`, `description` and `inputSchema`, a plain JSON Schema."""
        return deepcopy(
            surface.generic_tools(
                self._hub.server_names(self._caller.client.user), scripts=self._hub.config.scripts.enabled
            )
        )

    def definitions_for(self, api: Literal["anthropic", "openai"]) -> list[Json]:
        """The same, as the `tools` of Anthropic's Messages API or of OpenAI's Chat Completions API."""
        named = [
            ({"name": each["name"], "description": each["description"]}, each["inputSchema"])
            for each in self.definitions
        ]
        if api == "anthropic":
            return [head | {"input_schema": schema} for head, schema in named]
        if api == "openai":
            return [{"type": "function", "function": head | {"parameters": schema}} for head, schema in named]
        raise GuardError('`api` must be "anthropic" or "openai".')

    async def find_tool(self, query: str = "", server: str | None = None, limit: int | None = None) -> Json:
        return await self.handle(surface.FIND_TOOL, {"query": query, "server": server, "limit": limit})

    async def call_tool(
        self,
        tool_ref: str | None = None,
        arguments: Mapping[str, Any] | str | None = None,
        focus: str | None = None,
        raw: bool = False,
        *,
        script: str | None = None,
        resume: str | None = None,
    ) -> Json:
        """Run `server.tool` at most once. `focus` steers the view of a long result, and `raw` asks for it uncut.

        With `script` in place of `tool_ref`, run that Python in the sandbox. `resume` is a failed script's token.
        """
        given = dict(arguments) if isinstance(arguments, Mapping) else arguments
        call = {"tool_ref": tool_ref, "arguments": given, "focus": focus, "raw": raw}
        return await self.handle(surface.CALL_TOOL, call | {"script": script, "resume": resume})

    async def read_result(self, result_ref: str, **selector: Any) -> Json:
        """Read a cut result by `cursor`, `search`, `grep`, `lines`, `path`, `sql` or `raw`, within `max_tokens`."""
        return await self.handle(surface.READ_RESULT, {"result_ref": result_ref, **selector})

    async def handle(self, name: str, arguments: Mapping[str, Any] | str) -> Json:
        """Answer a model's call of one of the three tools, with the arguments as its API gave them."""
        if not self._is_open:
            raise GuardError("The gateway is closed: use it inside its `async with` block.")
        if name not in surface.OWN_TOOLS:
            return error_result(f"There is no tool {name}. Use find_tool, then call_tool.")
        try:
            given = parse_arguments(jsontext.dumps(dict(arguments)) if isinstance(arguments, Mapping) else arguments)
        except BadRequestError as error:
            return error_result(str(error))
        except (TypeError, ValueError) as error:
            return error_result(f"Nothing ran: the arguments are not JSON ({error}).")
        return jsontext.plain(await self._tools.call_own(name, given, self._caller))
