"""What a script can ask of the gateway: `call`, `call_each`, `result` and `sql`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Protocol

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool, as_list, as_object, texts_of
from mcp_guard.parsers.evidence import Evidence
from mcp_guard.pipeline.invoke import Errored, Ok, Outcome, Pipeline, Unknown
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.messages import PROGRESS
from mcp_guard.query.job import RowsJob
from mcp_guard.scripts.account import Account, Entry, call_key
from mcp_guard.scripts.sandbox import HostFunction, ScriptError
from mcp_guard.scripts.source import Source
from mcp_guard.scripts.values import Values

_SIDE_BY_SIDE = 16
_SLEEP_SHARE = 3
_MOST_PARSED_INLINE = 2000
"""A longer result is parsed in a thread."""
_REPEAT = "Pass again=True to repeat it on purpose"


class ToolAccess(Protocol):
    """How scripts reach tools. Both ways end in the pipeline."""

    async def lookup(self, tool_ref: str, caller: Caller) -> Tool | str | None:
        """The tool, or what to do about a reference that names none, or None if only a call can tell."""

    async def call_in_script(self, tool_ref: str, arguments: Json, caller: Caller) -> Outcome: ...


class Calls:
    """For one run of a script. `was_written` says whether a script that failed lately made a call."""

    def __init__(
        self,
        source: Source,
        account: Account,
        caller: Caller,
        tools: ToolAccess,
        pipeline: Pipeline,
        was_written: Callable[[str], Awaitable[bool]],
    ) -> None:
        self.values, self.results = Values(), list[Json]()
        self._source, self._account, self._tools, self._pipeline = source, account, tools, pipeline
        self._host, self._caller = caller, replace(caller, notify=self._relay)
        self._was_written, self._limits = was_written, pipeline.config.scripts
        self._calls = self._progress = self._held_characters = 0
        self._seconds_in_sql = self._seconds_asleep = 0.0

    @property
    def functions(self) -> dict[str, HostFunction]:
        own: dict[str, HostFunction] = {
            "_call": self._call,
            "_call_each": self._call_each,
            "_result": self._result,
            "_sql": self._sql,
        }
        return {**own, "system.sleep": self._sleep}

    async def _call(self, tool_ref: str, arguments: Any, keywords: Json) -> Json:
        again = bool(keywords.pop("again", False))
        if keywords.keys() == {"args"} and isinstance(keywords["args"], dict):
            keywords = keywords["args"]
        return await self._members(
            await self._run(tool_ref, self._arguments(arguments) | self.values.out(keywords), again)
        )

    async def _call_each(self, tool_ref: str, each: list[Any], again: bool) -> list[Json]:
        """After a failure no further call begins, and those in flight finish."""
        every, tool = list(map(self._arguments, each)), await self._tools.lookup(str(tool_ref), self._caller)
        self._check_count(self._calls + len(every))
        waiting, results, failures = enumerate(every), dict[int, tuple[str, Json]](), list[Exception]()

        async def work() -> None:
            for number, arguments in waiting:
                if failures:
                    return
                try:
                    results[number] = await self._run(tool_ref, arguments, again)
                except RuntimeError as error:
                    failures.append(RuntimeError(f"call {number + 1} of {len(every)}: {error}"))
                except ScriptError as error:
                    failures.insert(0, error)

        await asyncio.gather(
            *(work() for _ in range(_SIDE_BY_SIDE if isinstance(tool, Tool) and tool.read_only else 1))
        )
        if failures:
            raise failures[0]
        return [await self._members(results[number]) for number in range(len(every))]

    async def _result(self, result_ref: str) -> Json:
        try:
            snapshot = await self._pipeline.load(str(result_ref).strip(), self._caller)
        except GuardError as error:
            raise RuntimeError(str(error)) from None
        self._hold(snapshot.result)
        self._check_count(self._calls)
        return await self._members((snapshot.tool_ref, snapshot.result), snapshot.ref)

    async def _sql(self, query: str, tables: Json) -> Any:
        if not tables:
            raise ValueError('sql() needs its tables as keywords, as in sql("select * from t", t=rows)')
        sources = {
            name: Evidence(self.results[table]).text if isinstance(table, int) else self.values.out(table)
            for name, table in tables.items()
        }
        job, began = RowsJob(self.values.out(str(query)), sources), time.monotonic()
        try:
            return self.values.json_in(await self._pipeline.reader.run(job, self._caller.client.user.name))
        except GuardError as error:
            raise ValueError(str(error)) from None
        finally:
            self._seconds_in_sql += time.monotonic() - began
            if self._seconds_in_sql > max(self._limits.max_seconds, 10):
                raise ScriptError("its queries ran past scripts.max_seconds")

    async def _sleep(self, seconds: float) -> None:
        self._seconds_asleep += seconds
        if self._seconds_asleep > _SLEEP_SHARE * self._limits.max_seconds:
            raise ScriptError(f"it would sleep for over {_SLEEP_SHARE} times scripts.max_seconds")
        await asyncio.sleep(seconds)

    async def _run(self, tool_ref: str, arguments: Json, again: bool) -> tuple[str, Json]:
        """The tool's own reference, and its result. Raises RuntimeError for an error result or a refusal."""
        self._calls += 1
        self._check_count(self._calls)
        tool = await self._tools.lookup(str(tool_ref), self._caller)
        tool_ref = tool.ref if isinstance(tool, Tool) else str(tool_ref)
        entry = Entry(tool_ref, call_key(tool_ref, arguments), not (isinstance(tool, Tool) and tool.read_only), again)
        if self._pipeline.may_read(tool_ref, self._caller) and (
            earlier := self._account.replay(entry.key, again=again)
        ):
            return tool_ref, self._replayed(earlier)
        if entry.is_write and not (again or self._account.knows(entry.key)) and await self._was_written(entry.key):
            raise ScriptError(
                f"a script that failed just now has already run {tool_ref} with these arguments. "
                f"Send `resume` with that script's token to go on from there. {_REPEAT}"
            )
        self._account.ran.append(entry)  # before it goes out, so that a cancelled call is on the account
        outcome = await self._tools.call_in_script(tool_ref, arguments, replace(self._caller, meta={**self._host.meta}))
        self._relay(PROGRESS, {"message": f"{tool_ref} has answered"})
        if isinstance(outcome, Unknown):
            raise ScriptError(_said(outcome.result))
        if not isinstance(outcome, Ok | Errored):
            self._account.ran[:] = [each for each in self._account.ran if each is not entry]
            raise RuntimeError(_said(outcome.result))
        entry.result = self._hold(outcome.result)
        if not entry.succeeded:
            raise RuntimeError(f"{tool_ref}: {_said(outcome.result)}")
        return tool_ref, outcome.result

    def _replayed(self, entry: Entry) -> Json:
        if entry.result is None:
            raise ScriptError(f"the outcome of this call of {entry.tool_ref} is unknown. Check it first. {_REPEAT}")
        if not entry.succeeded:
            raise RuntimeError(f"{entry.tool_ref}: {_said(entry.result)} (This is its earlier answer. {_REPEAT}.)")
        return entry.result

    def _arguments(self, given: Any) -> Json:
        arguments = self.values.out({} if given is None else given)
        arguments = jsontext.loads(arguments) if isinstance(arguments, str) else arguments
        if not isinstance(arguments, dict):
            raise TypeError("a tool's arguments must be a dict")
        return arguments

    async def _members(self, answered: tuple[str, Json], ref: str | None = None) -> Json:
        """What the prelude makes a `Result` of. The costly members are made only if the script mentions them."""
        tool_ref, result = answered
        is_short = sum(map(len, texts_of(result))) < _MOST_PARSED_INLINE and "structuredContent" not in result
        members = self._read(result) if is_short else await asyncio.to_thread(self._read, result)
        if ref is None and self._source.mentions(".ref"):
            try:
                ref = await self._pipeline.store(tool_ref, result, self._caller)
            except GuardError as error:
                members["lacks"]["ref"] = str(error)
        self.results.append(result)
        return members | {"number": len(self.results) - 1, "ref": ref}

    def _read(self, result: Json) -> Json:
        evidence, values = Evidence(result), self.values
        text = values.text_in("\n".join(texts_of(result)) or evidence.text)
        data = result["structuredContent"] if evidence.adds_structure else evidence.data and evidence.data.value
        members: Json = {
            "text": text,
            "data": text if data is None else values.json_in(data),
            "rows": None,
            "lacks": {},
        }
        if not text and (blocks := as_list(result.get("content"))) and "data" in (block := as_object(blocks[0])):
            # Passed on, the empty text would take the picture's place.
            lack = f"this result is {block.get('mimeType')}, with no text. Its base64 is .content[0]['data']"
            members["lacks"] = {"text": lack, "data": lack}
        if self._source.mentions(".rows") or self._source.mentions("to_csv"):
            from mcp_guard.query.sql import typed_rows

            try:
                members["rows"] = values.json_in(
                    typed_rows(jsontext.dumps(data) if evidence.adds_structure else evidence.text)
                )
            except GuardError:
                members["lacks"]["rows"] = f"this result has no list of records. It starts {text[:200]!r}"
        wants_blocks = self._source.mentions(".content")
        return members | {"content": values.json_in(as_list(result.get("content"))) if wants_blocks else None}

    def _hold(self, result: Json) -> Json:
        self._held_characters += sum(map(len, texts_of(result))) or len(jsontext.dumps(result))
        return result

    def _check_count(self, calls: int) -> None:
        if calls > self._limits.max_calls:
            raise ScriptError(f"it would make more than {self._limits.max_calls} calls (scripts.max_calls)")
        if self._held_characters > self._limits.max_memory:
            raise ScriptError("its results together are past scripts.max_memory")

    def _relay(self, method: str, params: Json) -> None:
        """Progress must rise, so the tools' own figures are replaced by one count."""
        if method == PROGRESS:
            self._progress += 1
            params = {"progress": self._progress} | ({"message": params["message"]} if "message" in params else {})
        self._host.notify(method, params)


def _said(result: Json) -> str:
    return Evidence(result).text
