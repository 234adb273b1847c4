"""One script from its text to its reply, and what is kept of it if it fails."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio

from mcp_guard.activity.call import SCRIPT
from mcp_guard.core import jsontext
from mcp_guard.core.model import (
    META_KEY,
    GuardError,
    Json,
    Snapshot,
    as_list,
    as_object,
    error_result,
    text_block,
    text_result,
)
from mcp_guard.pipeline.delivery import new_ref
from mcp_guard.pipeline.invoke import HOLDS_A_VIEW, Pipeline
from mcp_guard.protocol.callers import Caller
from mcp_guard.scripts.account import Account
from mcp_guard.scripts.calls import Calls, ToolAccess
from mcp_guard.scripts.sandbox import Printed, Sandbox, ScriptError
from mcp_guard.scripts.source import Source, prepared
from mcp_guard.scripts.values import result_number
from mcp_guard.views.markers import holds_view

_MOST_PER_USER = 8
"""Scripts at once, so that one user cannot hold all of the sandbox's workers."""
_LONGEST_SCRIPT = 1_000_000
_MOST_PARSED_INLINE = 5000
_WRITES_REMEMBERED_SECONDS = 600
_SHOWN_CHARACTERS = 1500
_OTHER_BLOCKS = ("image", "audio", "resource", "resource_link")


class ScriptRunner:
    def __init__(self, pipeline: Pipeline, tools: ToolAccess) -> None:
        self._pipeline, self._tools, self._sandbox = pipeline, tools, Sandbox(pipeline.reader.niceness)
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._written: dict[tuple[str, str], float] = {}
        """Until when each user's failed scripts' writes are remembered. It covers for a store that is down."""
        pipeline.tasks.spawn(self._own_sandbox())

    async def run(self, script: str, caller: Caller, *, resume: str = "", focus: str = "", raw: bool = False) -> Json:
        deliver = partial(self._pipeline.deliver_output, script=script, caller=caller, began=time.perf_counter())
        try:
            source = await self._checked(script, caller)
            account = await self._resumed(resume, caller) if resume else Account()
        except GuardError as error:
            return await deliver(error_result(f"Nothing ran: {error}"), focus="", raw=True)
        printed = Printed()
        calls = Calls(source, account, caller, self._tools, self._pipeline, partial(self._was_written, caller))
        try:
            async with self._turns.setdefault(caller.client.user.name, asyncio.Semaphore(_MOST_PER_USER)):
                value = await self._sandbox.run(source, calls.functions, self._pipeline.config.scripts, printed)
            output = _output(calls, "".join(printed.parts), value)
        except ScriptError as error:
            token = await asyncio.shield(self._keep(account, caller)) if account.entries else None
            reply = await deliver(_failure(error, "".join(printed.parts), account, token), focus="", raw=True)
            return reply | {"_meta": {META_KEY: {"resume": token}}} if token else reply
        except BaseException:  # it was cancelled, and the host may well send it again
            with anyio.CancelScope(shield=True):
                await self._remember_writes(account, caller)
            raise
        delivered = await deliver(output, focus=focus, raw=raw)
        return _with_account(delivered, account.summary(), apart=self._pipeline.config.format.startswith("json"))

    async def _checked(self, script: str, caller: Caller) -> Source:
        if len(script) > _LONGEST_SCRIPT:
            raise GuardError("a script may be at most 1 MB long.")
        source = prepared(script) if len(script) < _MOST_PARSED_INLINE else await asyncio.to_thread(prepared, script)
        if holds_view(source.texts):
            raise GuardError(HOLDS_A_VIEW)
        for tool_ref, line in dict(reversed(source.tool_refs)).items():
            if isinstance(advice := await self._tools.lookup(tool_ref, caller), str):
                raise GuardError(
                    f"line {line} calls {jsontext.dumps(tool_ref[:100])}, and there is no such tool. {advice}"
                )
        return source

    async def _resumed(self, token: str, caller: Caller) -> Account:
        stored = await asyncio.to_thread(self._pipeline.snapshots.take, f"resume/{token}", caller.client.user.name)
        if stored is None:
            raise GuardError("this `resume` token is unknown, or was used already. A token works once.")
        return Account(stored.result["calls"])

    async def _keep(self, account: Account, caller: Caller) -> str | None:
        """The token that resumes the script, unless the store fails."""
        await self._remember_writes(account, caller)
        token = f"t{new_ref()[1:]}"
        stored = Snapshot(
            f"resume/{token}", SCRIPT, {"calls": list(map(vars, account.entries))}, caller.client.user.name
        )
        with suppress(GuardError):
            await asyncio.to_thread(self._pipeline.snapshots.save, stored)
            return token
        return None

    async def _remember_writes(self, account: Account, caller: Caller) -> None:
        user, now, store = caller.client.user.name, time.monotonic(), self._pipeline.snapshots
        keys = {entry.key for entry in account.entries if entry.is_write}
        self._written = {key: until for key, until in self._written.items() if until > now}
        self._written |= {(user, key): now + _WRITES_REMEMBERED_SECONDS for key in keys}

        def save() -> None:
            for key in keys:
                store.take(f"write/{key}", user)
                store.save(Snapshot(f"write/{key}", SCRIPT, {}, user), ttl=_WRITES_REMEMBERED_SECONDS)

        with suppress(GuardError):
            await asyncio.to_thread(save)

    async def _was_written(self, caller: Caller, key: str) -> bool:
        user = caller.client.user.name
        if self._written.get((user, key), 0) > time.monotonic():
            return True
        with suppress(GuardError):
            return bool(await asyncio.to_thread(self._pipeline.snapshots.load, f"write/{key}", user))
        return False

    async def _own_sandbox(self) -> None:
        try:
            await asyncio.Future()
        finally:
            with anyio.CancelScope(shield=True):
                await self._sandbox.aclose()


def _failure(error: ScriptError, printed: str, account: Account, token: str | None) -> Json:
    lines = [f"The script stopped{f' at {error.place}' if error.place else '.'}", _clipped(str(error))]
    if printed:
        lines.append(f"It printed:\n{_clipped(printed).rstrip()}")
    going_on = f'. Send the corrected script with resume="{token}": it reuses their results, and runs only the rest'
    return error_result("\n".join([*lines, f"[{account.summary()}{going_on if token else ''}]"]))


def _output(calls: Calls, printed: str, value: Any) -> Json:
    """What a script printed, and then the value of its last expression. Images and the like stay blocks."""
    if (number := result_number(value)) is not None and not printed:
        return calls.results[number]
    try:
        plain = calls.values.out(value)
    except ValueError as error:
        raise ScriptError(f"its last value cannot be shown: {error}") from None
    items = plain if isinstance(plain, list) else [plain]
    blocks = items if any(map(_is_other_block, items)) and all("type" in as_object(each) for each in items) else []
    shown = "" if plain is None or blocks else plain if isinstance(plain, str) else jsontext.dumps(plain)
    text = calls.values.out(printed) + shown
    if blocks:
        return {"content": [text_block(text), *blocks] if text else blocks}
    return text_result(text.removesuffix("\n") if printed and not shown else text)


def _is_other_block(value: Any) -> bool:
    block = as_object(value)
    return block.get("type") in _OTHER_BLOCKS and bool(block.keys() & {"mimeType", "resource", "uri"})


def _with_account(result: Json, summary: str, *, apart: bool) -> Json:
    """In the first text, since some hosts reject a text that is a bare JSON list or number."""
    blocks = as_list(result.get("content"))
    match blocks:
        case [{"type": "text", "text": str(text)} as first, *others] if not apart:
            return result | {"content": [first | {"text": f"{text}\n[{summary}]".lstrip("\n")}, *others]}
    return result | {"content": [*blocks, text_block(f"[{summary}]")]}


def _clipped(text: str) -> str:
    half, hidden = _SHOWN_CHARACTERS // 2, len(text) - _SHOWN_CHARACTERS
    return text if hidden <= 0 else f"{text[:half]} [{hidden:,} characters left out] {text[-half:]}"
