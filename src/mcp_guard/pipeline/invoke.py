"""The one path that every tool call takes, and the outcomes that it can have."""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import anyio

from mcp_guard import telemetry
from mcp_guard.activity.call import SCRIPT
from mcp_guard.activity.call import Call as Record
from mcp_guard.activity.recorder import Recorder
from mcp_guard.concurrency import Tasks, off_the_loop
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Snapshot, Tool, User, as_list, error_result
from mcp_guard.guards.guards import Guards
from mcp_guard.guards.verdicts import Admission, Refusal
from mcp_guard.pipeline.delivery import Compute, Delivery, DeliveryOptions, Screen, is_tiny, new_ref
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.errors import NotRunError, OutcomeUnknownError, ProtocolError, RequestError
from mcp_guard.protocol.messages import can_fill_forms
from mcp_guard.storage.snapshots import open_snapshots
from mcp_guard.views.markers import holds_view
from mcp_guard.views.view import Origin

if TYPE_CHECKING:
    from mcp_guard.pipeline.compute import SharedCompute
    from mcp_guard.query.reader import Reader
    from mcp_guard.summaries.summarizer import Summarizer

log = logging.getLogger(__name__)

Send = Callable[[], Awaitable[Json]]
"""Sends the call upstream. It is awaited at most once."""

_FIRST_SWEEP_SECONDS = 1
_SWEEP_SECONDS = 60
_REF = re.compile(r"r\d{25}")
_MOST_REFS = 100
_LOWEST_PRIORITY = 19
_UNKNOWN_REF = "This result_ref is unknown or has expired. Nothing ran. Check it, or call the tool again."
HOLDS_A_VIEW = (
    "this holds a shortened view, which would destroy what it leaves out. Get the whole text with "
    "result(ref).text in a `script`, or from read_result with no selector."
)
_GUARD_FAILED = Refusal("guard_failure", "Nothing ran: a guard failed. The gateway's log names the error.")
_NO_ANSWER = Refusal("confirm", "Nothing ran: the host could not get the user to confirm it.")


@dataclass(slots=True)
class CallContext:
    tool: Tool
    arguments: Json
    caller: Caller
    focus: str = ""
    raw: bool = False
    keeps_structure: bool = False
    """Whether the host was shown the tool's output schema, and so needs its `structuredContent`."""
    needs_approval: bool = False
    """Whether the user is asked before the tool first runs, as the host's own approval did not name it."""
    in_script: bool = False
    """Then its result goes whole to the script, and not to the model."""
    siblings: Iterable[Tool] = ()
    """The same server's tools. What they require says which identifier a view has to show."""


@dataclass(slots=True)
class _Outcome:
    result: Json
    """What the agent is told. The guards have passed it."""
    error: RequestError | None = None


class Ok(_Outcome):
    """The tool ran and answered, perhaps with `isError`."""


class Errored(_Outcome):
    """The server answered with a protocol error."""


class Refused(_Outcome):
    """A guard stopped the call, and nothing ran."""


class NotRun(_Outcome):
    """The call provably did not reach the tool."""


class Unknown(_Outcome):
    """The call went out and no answer came back, so the tool may have run."""


Outcome = Ok | Errored | Refused | NotRun | Unknown


class _ScriptTool(Tool):
    ref = SCRIPT


class Pipeline:
    def __init__(self, config: Config) -> None:
        self.home = state_folder()
        self.tasks = Tasks()
        self.recorder = Recorder(config, self.home)
        self.snapshots = open_snapshots(self.home, config.store)
        self.script_tool = ""
        """How the agent runs a script here, if it can."""
        self.on_result: Callable[[CallContext, Json], None] = lambda call, result: None
        """Sees each successful result that the guards have passed."""
        self._reader: Reader | None = None
        self._shared_compute: SharedCompute | None = None
        self._summarizers: list[Summarizer] = []
        self._configure(config, Guards(config, self.home))

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config) -> AsyncIterator[Pipeline]:
        """Everything in `tasks` ends with the block."""
        pipeline = cls(config)
        pipeline.tasks.spawn(pipeline._delete_expired())
        try:
            yield pipeline
        finally:
            with anyio.CancelScope(shield=True):
                await pipeline._close()

    async def invoke(self, call: CallContext, send: Send) -> Outcome:
        began, record = time.perf_counter(), self._record_of(call)
        try:
            admission = await self._admit(call)
            record.findings = admission.findings
            if refusal := admission.refusal:
                record.decision, record.outcome = refusal.rule, "refused"
                return Refused(error_result(refusal.message))
            try:
                result = await (send() if telemetry.current is None else _measured(telemetry.current, call, send))
            except ProtocolError as error:
                return Errored(await self._deliver(call, _as_result(call.tool.server, error), record), error)
            except Exception as error:
                failure = await self.failure(call.tool.server, error, call.caller.client.user)
                record.outcome = "error" if isinstance(failure, NotRun) else "unknown"
                return failure
            return Ok(await self._deliver(call, result, record))
        finally:
            record.seconds = time.perf_counter() - began
            self.recorder.call(record)

    async def deliver_later(self, call: CallContext, result: Json, seconds: float = 0) -> Json:
        """A result that is no call's direct answer, such as that of a task."""
        record = self._record_of(call)
        record.seconds = seconds
        try:
            return await self._deliver(call, result, record)
        finally:
            self.recorder.call(record)

    async def failure(self, server: str, error: Exception, user: User) -> NotRun | Unknown:
        """A call that got no result. The cause may quote the server's stderr, so it is screened too."""
        if isinstance(error, NotRunError):
            return NotRun(await self._screened_error(f"Nothing ran. Server {server}: {error}", user), error)
        cause = (
            error if isinstance(error, RequestError) else OutcomeUnknownError(f"the gateway met {type(error).__name__}")
        )
        message = f"The outcome is unknown: the tool may have run, and was not tried again. Server {server}: {cause}"
        return Unknown(await self._screened_error(message, user), cause)

    async def deliver_output(
        self, output: Json, script: str, caller: Caller, *, focus: str, raw: bool, began: float
    ) -> Json:
        """What a script gave, which is delivered and recorded like any result."""
        call = CallContext(_ScriptTool("", {"name": SCRIPT}), {"script": script}, caller, focus, raw)
        return await self.deliver_later(call, output, time.perf_counter() - began)

    async def read(self, arguments: Json, caller: Caller) -> Json:
        """Answer `read_result`."""
        began, selector, tool_ref = time.perf_counter(), dict(arguments), None
        client = caller.client
        given = str(selector.pop("result_ref", ""))
        refs = list(dict.fromkeys(re.findall(r"\w+", given))) or [""]
        try:
            if len(refs) > _MOST_REFS:
                raise GuardError(f"One query takes at most {_MOST_REFS} references.")
            first, *further = [await self.load(ref, caller) for ref in refs]
            tool_ref = first.tool_ref
            reply = await self.reader.read(first, selector, self._settings_for(tool_ref), further)
        except GuardError as error:
            reply = error_result(str(error))
        self.recorder.read(
            tool_ref,
            refs[0],
            reply,
            time.perf_counter() - began,
            user=client.user.name,
            host=client.name,
            arguments=arguments,
        )
        return reply

    async def load(self, ref: str, caller: Caller) -> Snapshot:
        """Raises GuardError."""
        if not _REF.fullmatch(ref):  # the store also holds what is no result
            raise GuardError(_UNKNOWN_REF)
        try:
            snapshot = await asyncio.to_thread(self.snapshots.load, ref, caller.client.user.name)
        except GuardError as error:
            raise GuardError(f"The stored result cannot be read: {error}") from None
        if not (snapshot and self.may_read(snapshot.tool_ref, caller)):
            raise GuardError(_UNKNOWN_REF)
        return snapshot

    async def store(self, tool_ref: str, result: Json, caller: Caller) -> str:
        """Returns the result's reference. Raises GuardError."""
        await asyncio.to_thread(
            self.snapshots.save, Snapshot(ref := new_ref(), tool_ref, result, caller.client.user.name)
        )
        return ref

    def screen(self, user: User) -> Screen:
        return Screen(self.guards.of(user), self._compute_for(user.name))

    def share(self) -> None:
        """From now on it serves several users."""
        from mcp_guard.pipeline.compute import SharedCompute

        self._shared_compute = SharedCompute(self.reader)
        self.reader.niceness = _LOWEST_PRIORITY

    def may_read(self, tool_ref: str, caller: Caller) -> bool:
        return tool_ref == SCRIPT or self.guards.of(caller.client.user).allows_ref(tool_ref)

    @property
    def reader(self) -> Reader:
        from mcp_guard.query.reader import Reader

        self._reader = self._reader or Reader(self.snapshots)
        return self._reader

    async def review(self, tools: list[Tool]) -> None:
        for finding in await anyio.to_thread.run_sync(self.guards.review, tools):
            log.warning("%s", finding)

    async def reconfigure(self, config: Config, known: Sequence[Tool] = ()) -> None:
        """The new guards see the tools that are already known before they take over."""
        guards = Guards(config, self.home, previous=self.guards)
        await anyio.to_thread.run_sync(guards.review, known)
        self._configure(config, guards)

    def _compute_for(self, user: str) -> Compute:
        return partial(self._shared_compute, user) if self._shared_compute else off_the_loop

    def _record_of(self, call: CallContext) -> Record:
        client, origin = call.caller.client, Origin(call.tool, call.arguments)
        return Record(
            call.tool.ref, outcome="cancelled", origin=origin, focus=call.focus, user=client.user.name, host=client.name
        )

    async def _admit(self, call: CallContext) -> Admission:
        caller, user = call.caller, call.caller.client.user
        can_ask = caller.ask and can_fill_forms(caller.client.capabilities)
        ask = partial(caller.ask, "elicitation/create") if caller.ask and can_ask else None
        try:
            if call.arguments and not call.in_script and holds_view(call.arguments):
                return Admission(Refusal("view_in_arguments", f"Nothing ran: {HOLDS_A_VIEW}"))
            allowed = caller.client.allowed_tools if call.needs_approval else None
            return await self.guards.of(user).admit(call.tool, call.arguments, ask, allowed, user.name)
        except RequestError:
            return Admission(_NO_ANSWER)
        except Exception as error:
            log.error("Refused a call after %s in a guard", type(error).__name__)
            return Admission(_GUARD_FAILED)

    async def _deliver(self, call: CallContext, result: Json, record: Record) -> Json:
        settings, screened = self._settings_for(call.tool.ref), await self.screen(call.caller.client.user).check(result)
        record.original, record.secrets, record.mode = screened.result, screened.secrets, settings.mode
        record.findings = (*record.findings, *screened.findings)
        if screened.refusal:
            record.decision, record.outcome, record.delivered = screened.refusal.rule, "refused", screened.result
            return screened.result
        record.outcome = "error" if screened.result.get("isError") else "ok"
        if record.outcome == "ok" and call.tool.ref != SCRIPT:
            self.on_result(call, screened.result)
        record.delivered = {} if call.in_script else screened.result
        if call.in_script or is_tiny(screened.result, settings.budget):
            return screened.result
        required = (name for tool in call.siblings for name in as_list(tool.schema.get("required")))
        record.origin = replace(record.origin, parameters=frozenset(map(str, required)))
        user, script_tool = call.caller.client.user.name, self.script_tool
        options = DeliveryOptions(
            call.tool.ref, settings, record.origin, call.focus, call.raw, call.keeps_structure, user, script_tool
        )
        record.delivered, record.cut, record.projected = await self._delivery.deliver(
            screened.result, options, self._compute_for(user)
        )
        return record.delivered

    async def _screened_error(self, message: str, user: User) -> Json:
        return (await self.screen(user).check(error_result(message))).result

    async def _delete_expired(self) -> None:
        while True:
            await anyio.sleep(_FIRST_SWEEP_SECONDS)
            with suppress(GuardError):  # the next call that needs the store reports it
                await anyio.to_thread.run_sync(self.snapshots.delete_expired)
            await anyio.sleep(min(self.config.store.ttl, _SWEEP_SECONDS))

    def _configure(self, config: Config, guards: Guards) -> None:
        self.config = self.recorder.config = config
        self.guards = guards
        self._settings_for = lru_cache(maxsize=4096)(config.settings_for)
        self.snapshots.limits = config.store
        self._delivery = Delivery(self.snapshots, self._summarizer(config))

    def _summarizer(self, config: Config) -> Summarizer | None:
        if not config.summarize.enabled:
            return None
        from mcp_guard.summaries.summarizer import Summarizer

        self._summarizers.append(summarizer := Summarizer(config.summarize))
        self.tasks.spawn(summarizer.warm())
        return summarizer

    async def _close(self) -> None:
        await self.tasks.aclose()
        if self._reader:
            await self._reader.aclose()
        for summarizer in self._summarizers:
            await summarizer.aclose()
        await anyio.to_thread.run_sync(self.snapshots.close)
        await anyio.to_thread.run_sync(self.recorder.close)


def _measured(measures: telemetry.Telemetry, call: CallContext, send: Send) -> Awaitable[Json]:
    return measures.measure("client", "tools/call", call.tool.ref, call.caller.meta, send)


def _as_result(server: str, error: ProtocolError) -> Json:
    details = "" if error.data in (None, "") else f"\n{jsontext.dumps(error.data)}"
    return error_result(f"Server {server} answered with error {error.code}: {error.message}{details}")
