"""Does each job twice: on the servers' own tools, and through a gateway that runs in a process of its own."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import anyio
from mcp import Client, StdioServerParameters

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.tuning.jobs import servers
from mcp_guard.tuning.jobs.agents import Agent, Bill, GatewayAgent, JobError, Send
from mcp_guard.tuning.jobs.jobs import Job
from mcp_guard.tuning.replay import TokenCounter

_Agent = TypeVar("_Agent", bound=Agent)


@dataclass(frozen=True)
class Attempt:
    bill: Bill
    mistake: str | None


@dataclass(frozen=True)
class Comparison:
    job: Job
    direct: Attempt
    gateway: Attempt


async def compare(jobs: Sequence[Job], folder: Path, counter: TokenCounter) -> list[Comparison]:
    async def send_directly(tool_ref: str, arguments: Json) -> Json:
        server, _, name = tool_ref.partition(".")
        return servers.call(folder, server, name, arguments)

    own_tools = [
        tool | {"name": f"{server}.{tool['name']}"}
        for server in servers.SERVERS
        for tool in servers.load(folder, server).definitions()
    ]
    async with open_gateway(folder) as (send, three_tools):
        return [
            Comparison(
                job,
                await _attempt(job, job.direct, Agent(send_directly, own_tools, job.request, counter), folder),
                await _attempt(job, job.through_gateway, GatewayAgent(send, three_tools, job.request, counter), folder),
            )
            for job in jobs
        ]


@asynccontextmanager
async def open_gateway(folder: Path) -> AsyncIterator[tuple[Send, list[Json]]]:
    """A way to call it, and its tools. Its settings are the defaults, but it searches by words alone."""
    config, python, flags = folder / "mcp-guard.yml", sys.executable, ["-P", "-m"]
    entries = {
        name: {"command": python, "args": [*flags, servers.__name__, name, str(folder)]} for name in servers.SERVERS
    }
    environment = {"MCP_GUARD_HOME": str(folder)}
    if not config.exists():
        config.write_bytes(jsontext.encode({"servers": entries, "search": {"semantic": False}}))
    command = [*flags, "mcp_guard", "start", "--config", str(config)]
    async with Client(StdioServerParameters(command=python, args=command, env=environment)) as client:

        async def send(name: str, arguments: Json) -> Json:
            return (await client.call_tool(name, arguments)).model_dump(by_alias=True, exclude_none=True)

        tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in (await client.list_tools()).tools]
        # A search does not wait long for servers that are starting, and what it finds must not depend on the clock.
        while "Still starting" in str(await send("find_tool", {"query": "ready"})):
            await anyio.sleep(0.1)
        yield send, tools


async def _attempt(job: Job, steps: Callable[[_Agent], Awaitable[object]], agent: _Agent, folder: Path) -> Attempt:
    servers.reset(folder)
    try:
        found = await steps(agent)
    except JobError as error:
        return Attempt(agent.bill, str(error))
    agent.answer(answer := "Done." if found is None else str(found))
    return Attempt(agent.bill, job.mistake(folder, answer))
