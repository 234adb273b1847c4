"""From an upstream's result to what the host gets: screen it, shrink it, store it, or fall back on the whole."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import anyio

from mcp_guard.concurrency import off_the_loop
from mcp_guard.config.shaping import Budget, Shaping
from mcp_guard.core.model import GuardError, Json, Snapshot, error_result, only_text, text_result, texts_of
from mcp_guard.guards.guards import Guards
from mcp_guard.guards.secrets import mask
from mcp_guard.guards.verdicts import Refusal, Screened
from mcp_guard.protocol.errors import INTERNAL_ERROR, ProtocolError
from mcp_guard.storage.snapshots import SnapshotStore, pack
from mcp_guard.views.view import Origin

if TYPE_CHECKING:
    from mcp_guard.summaries.summarizer import Summarizer
    from mcp_guard.views.result import Shrunk

log = logging.getLogger(__name__)

_Value = TypeVar("_Value")
_NOT_EDITED = {"records", "paths", "tree", "snapshot", "note"}
"""Kinds of view whose originals are read and queried, and seldom written back."""
_SHORT = 2000
_FEWEST_TABLE_ROWS = 50
_GUARD_FAILED = "The result was withheld, as a guard failed on it. The request did run, so do not repeat it."


class Compute(Protocol):
    def __call__(self, result: Json, work: Callable[[], _Value], /) -> Awaitable[_Value]:
        """Do work on a result, in a place that suits the result's size."""


@dataclass(slots=True)
class DeliveryOptions:
    """How one result is wanted."""

    tool_ref: str
    settings: Shaping
    origin: Origin = field(default_factory=Origin)
    focus: str = ""
    raw: bool = False
    keep_structured: bool = False
    user: str = ""
    script_tool: str = ""


class Delivered(NamedTuple):
    result: Json
    cut: bool = False
    projected: Callable[[], Json] | None = None
    """In shadow mode, makes what would have gone out."""


class Screen:
    """The guards, applied to each kind of thing that a server sends. If a guard fails, the thing is withheld."""

    def __init__(self, guards: Guards, compute: Compute = off_the_loop) -> None:
        self._guards, self._redaction, self._compute = guards, guards.config.redaction, compute

    async def check(self, result: Json) -> Screened:
        try:
            if short_text(result) is not None:
                return self._guards.screen(result)
            screened, is_unchanged = await self._compute(result, partial(_screened, self._guards.screen, result))
            return screened._replace(result=result) if is_unchanged else screened
        except Exception as error:
            log.error("Withheld a result after %s in a guard", type(error).__name__)
            return Screened(error_result(_GUARD_FAILED), Refusal("guard_failure", _GUARD_FAILED))

    async def content(self, result: Json) -> Json:
        """A resource or a prompt. Neither has `isError`, so a refusal is raised as a ProtocolError."""
        screened = await self.check(result)
        if screened.refusal:
            raise ProtocolError(INTERNAL_ERROR, screened.refusal.message)
        return screened.result

    async def items(self, items: list[Json]) -> list[Json]:
        """A list of resources or prompts, less the entries that are held."""
        whole = await self.check({"items": items})
        if not whole.refusal:
            return list(whole.result["items"])
        return [each.result["item"] for item in items if not (each := await self.check({"item": item})).refusal]

    async def instructions(self, text: str) -> str:
        screened = await self.check(text_result(text))
        return "" if screened.refusal else "\n".join(texts_of(screened.result))

    async def error(self, error: ProtocolError) -> ProtocolError:
        screened = await self.check({"message": error.message, "data": error.data})
        if screened.refusal:
            return ProtocolError(error.code, screened.refusal.message)
        return ProtocolError(error.code, screened.result["message"], screened.result["data"])

    def redact(self, params: Json) -> Json:
        """What a server says beside its results: progress, logs and questions."""
        return mask(params, self._redaction.patterns) if self._redaction.mode == "redact" else params


class Delivery:
    def __init__(self, store: SnapshotStore, summarizer: Summarizer | None = None) -> None:
        self._store, self._summarizer = store, summarizer

    async def deliver(self, whole: Json, options: DeliveryOptions, compute: Compute = off_the_loop) -> Delivered:
        """For a result that the guards have passed. It fails open, to that result."""
        if options.raw or options.settings.mode == "off":
            return Delivered(whole)
        if options.settings.mode == "shadow":
            return Delivered(whole, projected=partial(_projected, whole, options))
        try:
            shrunk = await self._shrunk_and_stored(whole, options, compute)
        except Exception as error:
            # Only our own messages are known not to quote the result.
            log.warning("Sent a result whole: %s", error if isinstance(error, GuardError) else type(error).__name__)
            shrunk = None
        return Delivered(shrunk.result, shrunk.cut) if shrunk else Delivered(whole)

    async def _shrunk_and_stored(self, whole: Json, options: DeliveryOptions, compute: Compute) -> Shrunk | None:
        ref = new_ref()
        shrunk, packed = await compute(whole, partial(_shrunk_and_packed, whole, options, ref))
        if shrunk is None:
            return None
        await anyio.to_thread.run_sync(
            self._store.save, Snapshot(ref, options.tool_ref, whole, options.user), None, packed
        )
        if shrunk.cut and self._summarizer and not (options.focus or options.keep_structured):
            summary = await self._summarizer.summarize(whole, options.settings, ref=ref, origin=options.origin)
            return _teaching_scripts(summary, options) if summary else shrunk
        return shrunk


def short_text(result: Json) -> str | None:
    """The text of a result that is one short text and nothing else, as most are."""
    text = only_text(result)
    return text if text is not None and len(text) <= _SHORT else None


def is_tiny(result: Json, budget: Budget) -> bool:
    """Whether a result is too small for any rewrite, or to be a long table. A token is at least one byte."""
    if (text := short_text(result)) is None or budget.bytes:
        return False
    size = len(text) if text.isascii() else 4 * len(text)
    return size <= min(budget.small, budget.tokens) and sum(map(text.count, "\n\r,<")) < _FEWEST_TABLE_ROWS


def new_ref() -> str:
    """83 random bits. Digits cost fewer tokens than letters, and always the same number of them."""
    return f"r{secrets.randbelow(10**25):025}"


def _screened(screen: Callable[[Json], Screened], result: Json) -> tuple[Screened, bool]:
    """A result that is unchanged need not travel back from another process."""
    screened = screen(result)
    return (screened._replace(result={}), True) if screened.result is result else (screened, False)


def _shrunk_and_packed(whole: Json, options: DeliveryOptions, ref: str) -> tuple[Shrunk | None, bytes | None]:
    shrunk = _shrink(whole, options, ref)
    return shrunk, pack(whole) if shrunk else None


def _shrink(whole: Json, options: DeliveryOptions, ref: str) -> Shrunk | None:
    from mcp_guard.views.result import shrink

    shrunk = shrink(
        whole,
        options.settings,
        ref=ref,
        origin=options.origin,
        focus=options.focus,
        keep_structured=options.keep_structured,
    )
    return shrunk and _teaching_scripts(shrunk, options)


def _teaching_scripts(shrunk: Shrunk, options: DeliveryOptions) -> Shrunk:
    from mcp_guard.views.note import with_script_hint

    if not (shrunk.cut and options.script_tool) or options.settings.budget.bytes or _NOT_EDITED & set(shrunk.steps):
        return shrunk
    return replace(shrunk, result=with_script_hint(shrunk.result, options.script_tool))


def _projected(whole: Json, options: DeliveryOptions) -> Json:
    shrunk = _shrink(whole, options, new_ref())
    return shrunk.result if shrunk else whole
