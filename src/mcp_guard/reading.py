"""`read_result`: pages of a snapshot and queries over it, without holding up other calls."""

from __future__ import annotations

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Snapshot
from mcp_guard.core.query.answer import Answer
from mcp_guard.core.query.cursor import Cursors
from mcp_guard.core.query.job import Job
from mcp_guard.core.query.paging import Frame, answer_page, message_page, text_page
from mcp_guard.core.query.request import Request, parse_request
from mcp_guard.core.settings.shaping import Shaping
from mcp_guard.core.shapes.evidence import evidence
from mcp_guard.worker import Worker

log = logging.getLogger(__name__)

_Kept = TypeVar("_Kept")
_MOST_WORKERS = 4
_MOST_KEPT = 4
_IDLE_SECONDS = 15
_SMALL_SEARCH = 400_000
"""Up to this many characters, a search is over before a worker would have started."""


class Reader:
    """It keeps the last few texts and answers for a moment, so that a further page costs only its own length."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()
        self._forgetting: asyncio.TimerHandle | None = None
        self._workers: set[Worker] = set()
        self._turns = asyncio.Semaphore(_MOST_WORKERS)

    async def read(self, snapshot: Snapshot, selector: Json, settings: Shaping) -> Json:
        """The reply to read_result's arguments. A failure is an `isError` result that says what to do."""
        frame = Frame(settings.budget.tokens, settings.budget.bytes, settings.format)
        try:
            request = parse_request(selector)
            frame = replace(frame, tokens=request.max_tokens or frame.tokens)
            return await self._reply(snapshot, request, frame)
        except GuardError as error:
            return message_page(str(error), frame, error=True)
        except Exception as error:
            log.warning("A read failed with %s", type(error).__name__)  # its message may quote the result
            return message_page("This read failed. Try another selector, or `raw`.", frame, error=True)

    async def aclose(self) -> None:
        for worker in self._workers:
            worker.kill()
        if self._forgetting:
            self._forgetting.cancel()
        self._kept.clear()

    async def _reply(self, snapshot: Snapshot, request: Request, frame: Frame) -> Json:
        raw = request.selector == "raw"
        subject = repr((snapshot.ref, request.selector, request.query, bool(request.query) and frame.as_json))
        cursors = Cursors(subject)
        cursors.offset(request.cursor)  # refused before any work is done
        text = await self._keep(
            (snapshot.ref, raw), lambda: asyncio.to_thread(_whole if raw else evidence, snapshot.result)
        )
        if not text:
            raise GuardError("This result has no text. `raw` gives all of it as JSON.")
        if request.selector is None or raw:
            return await asyncio.to_thread(text_page, text, request.cursor, cursors, frame)
        job = Job(text, request.selector, request.query, frame.as_json)
        answer = await self._keep(subject, lambda: self._answer(job))
        if request.ignored:
            ignored = ", ".join(name[:20] for name in request.ignored[:6])
            answer = replace(answer, summary=f"Only `{job.selector}` ran, not {ignored}. {answer.summary}")
        if not answer.body:
            return message_page(answer.summary, frame, error=False)
        if request.max_tokens:
            answer = replace(answer, best=None)
        return await asyncio.to_thread(answer_page, answer, request.cursor, cursors, frame)

    async def _answer(self, job: Job) -> Answer:
        if job.selector == "lines" or (job.selector == "search" and len(job.text) <= _SMALL_SEARCH):
            return await asyncio.to_thread(job.run)
        async with self._turns:
            worker = Worker()
            self._workers.add(worker)
            try:
                # Shielded, so that even a call that is cancelled at once closes its pipes and reaps its child.
                return await asyncio.shield(asyncio.to_thread(worker.ask, job))
            finally:
                worker.kill()
                self._workers.discard(worker)

    async def _keep(self, key: Hashable, make: Callable[[], Awaitable[_Kept]]) -> _Kept:
        value: _Kept = self._kept.pop(key) if key in self._kept else await make()
        self._kept[key] = value
        while len(self._kept) > _MOST_KEPT:
            self._kept.popitem(last=False)
        if self._forgetting:
            self._forgetting.cancel()
        self._forgetting = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._kept.clear)
        return value


def _whole(result: Json) -> str:
    """With lone surrogates as escapes, which any transport can carry."""
    return jsontext.encode(result).decode()
