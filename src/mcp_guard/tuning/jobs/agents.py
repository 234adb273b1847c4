"""Stand-ins for a model. They take a job's steps, and count the tokens that a model would read and write."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcp_guard.activity.statistics import cost
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.gateway.surface import CALL_TOOL, FIND_TOOL, READ_RESULT
from mcp_guard.tuning.replay import TokenCounter, text_of

Send = Callable[[str, Json], Awaitable[Json]]


class JobError(GuardError):
    pass


@dataclass
class Bill:
    tool_list: int
    read: int
    """The request, the tool list and the replies, each counted once."""
    written: int = 0
    turns: int = 1
    """The last one gives the answer."""
    steps: list[tuple[str, str]] = field(default_factory=list)
    """Each call as it was typed, and its reply."""

    @property
    def cost(self) -> int:
        return cost(self.read, self.written)


class Agent:
    """It is given the servers' own tools."""

    def __init__(self, send: Send, tools: Sequence[Json], request: str, counter: TokenCounter) -> None:
        self._send, self._counter = send, counter
        # Hosts show a model no annotations and no output schemas.
        shown = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools]
        tool_list = counter.count(jsontext.dumps(shown))
        self.bill = Bill(tool_list, tool_list + counter.count(request))

    async def find(self, *queries: str) -> None:
        """Every tool is listed already."""

    async def call(self, tool_ref: str, arguments: Json, focus: str = "") -> str:
        [reply] = await self.turn([(tool_ref, arguments)])
        return reply

    async def data(self, tool_ref: str, arguments: Json) -> Any:
        return jsontext.loads(await self.call(tool_ref, arguments))

    async def turn(self, calls: Iterable[tuple[str, Json]]) -> list[str]:
        """Calls that do not depend on each other."""
        self.bill.turns += 1
        replies = []
        for name, arguments in calls:
            typed, result = f"{name} {jsontext.dumps(arguments)}", await self._send(name, arguments)
            replies.append(text_of(result))
            self.bill.written += self._counter.count(typed)
            self.bill.read += self._counter.of(result)
            self.bill.steps.append((typed, replies[-1]))
            if result.get("isError"):
                raise JobError(f"{name} failed: {replies[-1][:300]}")
        return replies

    async def pick(self, pattern: str, search: str = "") -> str:
        """The pattern's group in the last reply. `search` says in words what that is."""
        if not (found := re.search(pattern, self.bill.steps[-1][1])):
            raise JobError(f"the reply does not show {pattern}")
        return found[1]

    def answer(self, text: str) -> None:
        self.bill.written += self._counter.count(text)


class GatewayAgent(Agent):
    """It is given the three tools, and pays for further steps wherever a reply lacks what it needs to go on."""

    async def find(self, *queries: str) -> None:
        await self.turn((FIND_TOOL, {"query": query}) for query in queries)

    async def call(self, tool_ref: str, arguments: Json, focus: str = "") -> str:
        await self._learn(tool_ref, arguments)
        given = {"tool_ref": tool_ref, "arguments": arguments, "focus": focus}
        [reply] = await self.turn([(CALL_TOOL, {key: value for key, value in given.items() if value})])
        return reply

    async def try_out(self, tool_ref: str, arguments: Json, *fields: str) -> None:
        """A trial call, unless the replies have named these fields of the tool's result."""
        if not _names(self._entry(tool_ref), fields):
            await self.call(tool_ref, arguments)
            if not _names(self.bill.steps[-1][1], fields):
                raise JobError(f"no reply has shown that {tool_ref} gives {', '.join(fields)}")

    async def script(self, text: str) -> str:
        for tool_ref, arguments in re.findall(r"call(?:_each)?\('([\w.]+)'(?:, \[?\{(.*?)\})?", text):
            await self._learn(tool_ref, re.findall(r"'(\w+)':", arguments))
        [reply] = await self.turn([(CALL_TOOL, {"script": text})])
        return reply

    async def pick(self, pattern: str, search: str = "") -> str:
        if search and not re.search(pattern, self.bill.steps[-1][1]):
            await self.turn([(READ_RESULT, {"result_ref": await self.pick(r"(r\d{25})"), "search": search})])
        return await super().pick(pattern)

    async def _learn(self, tool_ref: str, parameters: Iterable[str]) -> None:
        if not self._entry(tool_ref):
            await self.turn([(FIND_TOOL, {"query": "", "server": tool_ref.partition(".")[0]})])
        if not _names(self._entry(tool_ref), parameters):
            await self.find(tool_ref)

    def _entry(self, tool_ref: str) -> str:
        """All that the searches have said about a tool."""
        found = "\n".join(reply for typed, reply in self.bill.steps if typed.startswith(FIND_TOOL))
        return "\n".join(re.findall(rf"^{re.escape(tool_ref)}\(.*(?:\n .*)*", found, re.MULTILINE))


def _names(text: str, names: Iterable[str]) -> bool:
    return set(names) <= set(re.findall(r"\w+", text))
