"""The one path that every tool call takes, whatever the entry point: admit, send once, deliver, record."""

from __future__ import annotations

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import anyio

from mcp_guard.activity.call import Call as Record
from mcp_guard.activity.recorder import Recorder
from mcp_guard.concurrency import Tasks
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool, error_result
from mcp_guard.gateway.requests import Call
from mcp_guard.gateway.surface import shows_output_schema
from mcp_guard.guards.guards import Guards
from mcp_guard.guards.verdicts import Admission, Refusal
from mcp_guard.pipeline.delivery import Delivered, Delivery, Order
from mcp_guard.pipeline.screen import Screen
from mcp_guard.protocol import messages as protocol
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.protocol.messages import ProtocolError
from mcp_guard.storage.sqlite.snapshots import SqliteStore
from mcp_guard.views.markers import holds_view
from mcp_guard.views.view import Origin

if TYPE_CHECKING:
    from mcp_guard.query.reader import Reader
    from mcp_guard.summaries.summarizer import Summarizer

log = logging.getLogger(__name__)

Send = Callable[[], Awaitable[Json]]
"""Sends the call upstream. It is awaited at most once."""

_FIRST_SWEEP_SECONDS = 1
_SWEEP_SECONDS = 60
_HOLDS_A_VIEW = Refusal(
    "view_in_arguments",
    "Nothing ran: the arguments hold a shortened view, which would destroy what it leaves out. "
    "Get the whole text from read_result with no selector.",
)
_GUARD_FAILED = Refusal("guard_failure", "Nothing ran: a guard failed. The gateway's log names the error.")


class Calls:
    def __init__(self, config: Config) -> None:
        self.home = state_folder()
        self.tasks = Tasks()
        self.recorder = Recorder(config, self.home)
        self._store = SqliteStore(self.home, config.store)
        self._reader: Reader | None = None
        self._summarizers: list[Summarizer] = []
        self._configure(config, Guards(config, self.home))

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config) -> AsyncIterator[Calls]:
        """Everything in `tasks` ends with the block."""
        calls = cls(config)
        calls.tasks.spawn(calls._delete_expired())
        try:
            yield calls
        finally:
            with anyio.CancelScope(shield=True):
                await calls.tasks.aclose()
                if calls._reader:
                    await calls._reader.aclose()
                for summarizer in calls._summarizers:
                    await summarizer.aclose()
                await anyio.to_thread.run_sync(calls._store.close)
                await anyio.to_thread.run_sync(calls.recorder.close)

    async def reconfigure(self, config: Config, known: Sequence[Tool] = ()) -> None:
        """The new guards see the tools that are already known before they take over."""
        guards = Guards(config, self.home, previous=self.guards)
        await anyio.to_thread.run_sync(guards.review, known)
        self._configure(config, guards)

    async def run(self, tool: Tool, call: Call, caller: Caller, send: Send, *, native: bool = False) -> Json:
        """`native`: the host called the tool by its own name, so it gets the server's protocol errors as they are."""
        settings = self.config.settings_for(tool.ref)
        origin, keeps_structure = Origin(tool, call.arguments), native and shows_output_schema(tool, settings)
        record = Record(tool.ref, outcome="cancelled", mode=settings.mode, origin=origin, focus=call.focus)
        began = time.perf_counter()
        try:
            admission = await self._admit(tool, call.arguments, caller, native)
            record.findings = admission.findings
            if refusal := admission.refusal:
                record.decision, record.outcome = refusal.rule, "refused"
                return error_result(refusal.message)
            try:
                result = await send()
            except ProtocolError as error:
                record.outcome = "error"
                if native or _is_for_the_host(error, caller):
                    raise await self.screen.error(error) from None
                result = error_result(_described(tool.server, error))
            except Exception as error:
                record.outcome = "error" if isinstance(error, NotRunError) else "unknown"
                return await self.failure(tool.server, error)
            order = Order(tool.ref, settings, origin, call.focus, call.raw, keeps_structure)
            delivered = await self._delivery.deliver(result, order)
            record = _completed(record, delivered)
            return delivered.result
        finally:
            record.seconds = time.perf_counter() - began
            self.recorder.call(record)

    async def read(self, arguments: Json) -> Json:
        from mcp_guard.query.reader import Reader

        began = time.perf_counter()
        self._reader = self._reader or Reader()
        selector = dict(arguments)
        ref = str(selector.pop("result_ref", "")).strip()
        try:
            snapshot = await anyio.to_thread.run_sync(self._store.load, ref)
        except GuardError as error:
            return error_result(f"The stored result cannot be read: {error}")
        if snapshot is None or not self.guards.allows_ref(snapshot.tool_ref):
            tool_ref = None
            reply = error_result(
                "This result_ref is unknown or has expired. Nothing ran. Check it, or call the tool again."
            )
        else:
            tool_ref = snapshot.tool_ref
            reply = await self._reader.read(snapshot, selector, self.config.settings_for(tool_ref))
        self.recorder.read(tool_ref, ref, reply, time.perf_counter() - began)
        return reply

    async def review(self, tools: list[Tool]) -> None:
        for finding in await anyio.to_thread.run_sync(self.guards.review, tools):
            log.warning("%s", finding)

    async def failure(self, server: str, error: Exception) -> Json:
        """The reply to a call that got no result. It may quote the server's stderr, so it is screened too."""
        if isinstance(error, NotRunError):
            message = f"Nothing ran. Server {server}: {error}"
        else:
            cause = error if isinstance(error, GuardError) else f"the gateway met {type(error).__name__}"
            message = (
                f"The outcome is unknown: the tool may have run, and was not tried again. Server {server}: {cause}"
            )
        return (await self.screen.check(error_result(message))).result

    async def _delete_expired(self) -> None:
        while True:
            await anyio.sleep(_FIRST_SWEEP_SECONDS)
            with suppress(GuardError):  # the next call that needs the store reports it
                await anyio.to_thread.run_sync(self._store.delete_expired)
            await anyio.sleep(min(self.config.store.ttl, _SWEEP_SECONDS))

    def _configure(self, config: Config, guards: Guards) -> None:
        self.config = self.recorder.config = config
        self.guards = guards
        self.screen = Screen(guards, config.redaction)
        self._store.limits = config.store
        self._delivery = Delivery(self.screen, self._store, self._summarizer(config))

    async def _admit(self, tool: Tool, arguments: Json, caller: Caller, native: bool) -> Admission:
        if holds_view(arguments):
            return Admission(_HOLDS_A_VIEW)
        can_ask = caller.ask and protocol.can_fill_forms(caller.client.capabilities)
        ask = partial(caller.ask, "elicitation/create") if caller.ask and can_ask else None
        try:
            return await self.guards.admit(tool, arguments, ask, None if native else caller.client.allowed_tools)
        except ProtocolError:
            return Admission(Refusal("confirm", "Nothing ran: the host could not get the user to confirm it."))
        except Exception as error:
            log.error("Refused a call after %s in a guard", type(error).__name__)
            return Admission(_GUARD_FAILED)

    def _summarizer(self, config: Config) -> Summarizer | None:
        if not config.summarize.enabled:
            return None
        from mcp_guard.summaries.summarizer import Summarizer

        self._summarizers.append(summarizer := Summarizer(config.summarize))
        self.tasks.spawn(summarizer.warm())
        return summarizer


def _completed(record: Record, delivered: Delivered) -> Record:
    screened = delivered.screened
    return replace(
        record,
        decision=screened.refusal.rule if screened.refusal else "allow",
        outcome="refused" if screened.refusal else "error" if delivered.result.get("isError") else "ok",
        original=screened.result,
        delivered=delivered.result,
        cut=delivered.cut,
        secrets=screened.secrets,
        findings=(*record.findings, *screened.findings),
        projected=delivered.projected,
    )


def _is_for_the_host(error: ProtocolError, caller: Caller) -> bool:
    """This error asks the host to open a page for the user."""
    can_open_pages = "url" in caller.client.capabilities.get("elicitation", {})
    return can_open_pages and error.code == protocol.URL_ELICITATION_REQUIRED


def _described(server: str, error: ProtocolError) -> str:
    details = "" if error.data in (None, "") else f"\n{jsontext.dumps(error.data)}"
    return f"Server {server} answered with error {error.code}: {error.message}{details}"
