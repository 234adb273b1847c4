"""From an upstream's result to what the host gets: screen it, shrink it, store it, or fall back on the whole."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import anyio

from mcp_guard.concurrency import off_the_loop
from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import GuardError, Json, Snapshot
from mcp_guard.guards.verdicts import Screened
from mcp_guard.pipeline.screen import Screen
from mcp_guard.storage.sqlite.snapshots import SnapshotStore
from mcp_guard.views.view import Origin

if TYPE_CHECKING:
    from mcp_guard.summaries.summarizer import Summarizer
    from mcp_guard.views.result import Shrunk

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """How one result is wanted."""

    tool_ref: str
    settings: Shaping
    origin: Origin = field(default_factory=Origin)
    focus: str = ""
    raw: bool = False
    keep_structured: bool = False


@dataclass(frozen=True)
class Delivered:
    result: Json
    screened: Screened
    cut: bool = False
    projected: Callable[[], Json] | None = None
    """In shadow mode, makes what would have gone out."""


class Delivery:
    def __init__(self, screen: Screen, store: SnapshotStore, summarizer: Summarizer | None = None) -> None:
        self._screen, self._store, self._summarizer = screen, store, summarizer

    async def deliver(self, result: Json, order: Order) -> Delivered:
        """Fails open, to the result as the guards left it."""
        screened = await self._screen.check(result)
        whole = screened.result
        if screened.refusal or order.raw or order.settings.mode == "off":
            return Delivered(whole, screened)
        if order.settings.mode == "shadow":
            return Delivered(whole, screened, projected=partial(_projected, whole, order))
        try:
            shrunk = await self._shrunk_and_stored(whole, order)
        except Exception as error:
            # Only our own messages are known not to quote the result.
            log.warning("Sent a result whole: %s", error if isinstance(error, GuardError) else type(error).__name__)
            shrunk = None
        return Delivered(shrunk.result, screened, shrunk.cut) if shrunk else Delivered(whole, screened)

    async def _shrunk_and_stored(self, whole: Json, order: Order) -> Shrunk | None:
        ref = new_ref()
        shrunk = await off_the_loop(whole, partial(_shrink, whole, order, ref))
        if shrunk is None:
            return None
        await anyio.to_thread.run_sync(self._store.save, Snapshot(ref, order.tool_ref, whole))
        if shrunk.cut and self._summarizer and not (order.focus or order.keep_structured):
            return await self._summarizer.summarize(whole, order.settings, ref=ref, origin=order.origin) or shrunk
        return shrunk


def new_ref() -> str:
    """83 random bits. Digits cost fewer tokens than letters, and always the same number of them."""
    return f"r{secrets.randbelow(10**25):025}"


def _shrink(whole: Json, order: Order, ref: str) -> Shrunk | None:
    from mcp_guard.views.result import shrink

    return shrink(
        whole, order.settings, ref=ref, origin=order.origin, focus=order.focus, keep_structured=order.keep_structured
    )


def _projected(whole: Json, order: Order) -> Json:
    shrunk = _shrink(whole, order, new_ref())
    return shrunk.result if shrunk else whole
