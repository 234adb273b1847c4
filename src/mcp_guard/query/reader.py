"""`read_result`: pages of a snapshot and queries over it, without holding up other calls."""

from __future__ import annotations

import asyncio
import logging
from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

from mcp_guard.concurrency import lower_priority
from mcp_guard.config.shaping import Shaping
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Snapshot
from mcp_guard.parsers.evidence import evidence
from mcp_guard.query.answer import Answer
from mcp_guard.query.cursor import Cursors, tag_of
from mcp_guard.query.job import Job
from mcp_guard.query.paging import Frame, answer_page, message_page, text_page
from mcp_guard.query.request import Request, parse_request
from mcp_guard.query.worker import SMALL_JOB, Work, Worker

if TYPE_CHECKING:
    from mcp_guard.storage.snapshots import SnapshotStore

log = logging.getLogger(__name__)

_Kept = TypeVar("_Kept")
_MOST_WORKERS = 16
_MOST_PER_USER = 4
"""Workers for one user, so that nobody's queries wait for another's."""
_MOST_KEPT = 4
_MOST_QUERIES = 1000
_ABOUT_RAW = (
    "Here `raw` is the whole result as JSON, with its text escaped: leave it out for the exact text."
    " In call_tool, `raw` runs the tool again, uncut."
)
_ROOM_TO_TEACH = 400
_IDLE_SECONDS = 15
_SMALL_SEARCH = 400_000
"""Up to this many characters, a search is over before a worker would have started."""


class Reader:
    """It keeps the last few texts and answers for a moment, so that a further page costs only its own length."""

    def __init__(self, store: SnapshotStore | None = None) -> None:
        """A query that has more pages is noted in the store, so that any gateway can go on from its cursor alone."""
        self._store, self.niceness = store, 10
        self._queries: OrderedDict[str, Json] = OrderedDict()
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()
        self._forgetting: asyncio.TimerHandle | None = None
        self._workers: set[Worker] = set()
        self._threads = ThreadPoolExecutor(_MOST_WORKERS)
        self._idle: list[Worker] = []
        self._turns = asyncio.Semaphore(_MOST_WORKERS)
        self._own_turns: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_MOST_PER_USER))

    async def read(
        self, snapshot: Snapshot, selector: Json, settings: Shaping, further: Sequence[Snapshot] = ()
    ) -> Json:
        """The reply to read_result's arguments. A failure is an `isError` result that says what to do."""
        frame = Frame(settings.budget.tokens, settings.budget.bytes, settings.format)
        snapshot = replace(snapshot, ref=" ".join(each.ref for each in (snapshot, *further)))
        try:
            request = parse_request(selector)
            if request.cursor and request.selector is None:
                request = await self._continued(snapshot, request, frame)
            frame = replace(frame, tokens=request.max_tokens or frame.tokens)
            return await self._reply(snapshot, further, request, frame)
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
        self._forget()

    async def _reply(self, snapshot: Snapshot, further: Sequence[Snapshot], request: Request, frame: Frame) -> Json:
        if further and request.selector != "sql":
            raise GuardError("Several references go only with `sql`. Read each by itself.")
        raw = request.selector == "raw"
        cursors = _cursors(snapshot, request, frame)
        cursors.offset(request.cursor)  # refused before any work is done
        text = await self._keep(
            (snapshot.ref, raw), lambda: asyncio.to_thread(_whole if raw else evidence, snapshot.result)
        )
        if not text:
            raise GuardError("This result has no text. `raw` gives all of it as JSON.")
        if request.selector is None or raw:
            has_room = min(frame.tokens, (frame.bytes or inf) / 4) >= _ROOM_TO_TEACH
            remark = _ABOUT_RAW * (raw and not request.cursor and has_room)
            return await asyncio.to_thread(text_page, text, request.cursor, cursors, frame, remark)
        others = await asyncio.to_thread(lambda: tuple(evidence(each.result) for each in further)) if further else ()
        job = Job(text, request.selector, request.query, frame.as_json, others)
        answer = await self._keep(cursors.subject, lambda: self._answer(job, snapshot.owner))
        if request.ignored:
            ignored = ", ".join(name[:20] for name in request.ignored[:6])
            answer = replace(answer, summary=f"Only `{job.selector}` ran, not {ignored}. {answer.summary}".rstrip())
        if not answer.body:
            return message_page(answer.summary, frame, error=False)
        if request.max_tokens:
            answer = replace(answer, best=None)
        page = await asyncio.to_thread(answer_page, answer, request.cursor, cursors, frame)
        if "_meta" in page:
            await self._remember(snapshot, request, cursors)
        return page

    async def _remember(self, snapshot: Snapshot, request: Request, cursors: Cursors) -> None:
        key, query = _query_key(snapshot, cursors.tag), {str(request.selector): request.query}
        if self._store and key not in self._queries:
            # If it cannot be stored, the cursor still works here, and anywhere with its selector.
            with suppress(GuardError):
                if not await asyncio.to_thread(self._store.load, key, snapshot.owner):
                    await asyncio.to_thread(self._store.save, replace(snapshot, ref=key, result=query))
        self._queries[key] = query
        while len(self._queries) > _MOST_QUERIES:
            self._queries.popitem(last=False)

    async def _continued(self, snapshot: Snapshot, request: Request, frame: Frame) -> Request:
        """The request with the selector that its cursor belongs to, if that is known."""
        tag = tag_of(request.cursor)
        for each in (request, replace(request, selector="raw")):
            if _cursors(snapshot, each, frame).tag == tag:
                return each
        key = _query_key(snapshot, tag)
        if (
            key not in self._queries
            and self._store
            and (stored := await asyncio.to_thread(self._store.load, key, snapshot.owner))
        ):
            self._queries[key] = stored.result
        earlier = parse_request(self._queries.get(key, {}))
        return replace(request, selector=earlier.selector, query=earlier.query)

    async def run(self, job: Work, user: str) -> Any:
        """In a worker. One that has answered a small job waits a moment for the next. Raises GuardError."""
        async with self._own_turns[user], self._turns:
            is_small, loop = job.size <= SMALL_JOB, asyncio.get_running_loop()
            worker = self._idle.pop() if is_small and self._idle else Worker(max(job.size, SMALL_JOB))
            lower_priority(worker.pid, self.niceness)
            self._workers.add(worker)
            asking = loop.run_in_executor(self._threads, worker.ask, job)
            try:
                return await asyncio.shield(asking)
            finally:
                self._workers.discard(worker)
                if is_small and asking.done() and worker.is_alive:
                    self._idle.append(worker)
                    self._forget_later()
                else:
                    worker.kill()
                    asking.add_done_callback(partial(_close, worker))

    async def _answer(self, job: Job, user: str) -> Answer:
        if job.selector == "lines" or (job.selector == "search" and len(job.text) <= _SMALL_SEARCH):
            return await asyncio.to_thread(job.run)
        answer: Answer = await self.run(job, user)
        return answer

    async def _keep(self, key: Hashable, make: Callable[[], Awaitable[_Kept]]) -> _Kept:
        value: _Kept = self._kept.pop(key) if key in self._kept else await make()
        self._kept[key] = value
        while len(self._kept) > _MOST_KEPT:
            self._kept.popitem(last=False)
        self._forget_later()
        return value

    def _forget_later(self) -> None:
        if self._forgetting:
            self._forgetting.cancel()
        self._forgetting = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._forget)

    def _forget(self) -> None:
        self._kept.clear()
        while self._idle:
            self._idle[-1].kill()
            self._idle.pop().close()


def _close(worker: Worker, asking: asyncio.Future[Any]) -> None:
    asking.exception()  # nobody may be waiting for it
    worker.close()


def _cursors(snapshot: Snapshot, request: Request, frame: Frame) -> Cursors:
    return Cursors(repr((snapshot.ref, request.selector, request.query, bool(request.query) and frame.as_json)))


def _query_key(snapshot: Snapshot, tag: int) -> str:
    return f"{snapshot.ref}/{tag}"


def _whole(result: Json) -> str:
    """With lone surrogates as escapes, which any transport can carry."""
    return jsontext.encode(result).decode()
