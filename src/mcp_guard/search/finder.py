"""Answers find_tool. The index and the models are loaded when a query needs them, and dropped when none has come."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_guard.config.search import Search
from mcp_guard.core.model import GuardError, Json, Tool
from mcp_guard.search import reply
from mcp_guard.search.model import ModelFiles, ModelStatus, Progress, at_hand, load
from mcp_guard.search.profile import Profile, query_passages
from mcp_guard.search.worker import Answer, Worker

if TYPE_CHECKING:
    from mcp_guard.search.ranking import Ranker

log = logging.getLogger(__name__)

INDEXING_WAIT_SECONDS = 3.0
IDLE_SECONDS = 180.0
_CATALOGS = 4
"""How many stay indexed. A team's groups may each see another."""
_MATCHES = 10
_LISTED = 150
_QUERY_CHARS = 2000
_BY_WORDS = Answer([], is_indexing=False)


@dataclass(frozen=True)
class Found:
    text: str
    top: Tool | None
    close: bool


def model_status(settings: Search) -> ModelStatus:
    """Whether search goes by meaning, found out by running the models. Downloads nothing."""
    return load(settings)[1]


class Finder:
    """Its methods block, and may be called from any thread."""

    def __init__(self, settings: Search, home: Path) -> None:
        self._settings, self._home = settings, home
        self._lock = threading.Lock()
        self._rankers: dict[int, Ranker] = {}
        """By the identity of their tools, the last used last."""
        self._worker: Worker | None = None
        self._models: list[tuple[ModelFiles, int]] = []
        """The worker's, each with the time of its download."""
        self._searched_at = 0.0
        self._idle_timer: threading.Timer | None = None

    def find(
        self,
        tools: Sequence[Tool],
        query: str,
        *,
        server: str | None = None,
        limit: int | None = None,
        instructions: Mapping[str, str] | None = None,
        calls: Mapping[str, int] | None = None,
        seen_output: Callable[[Tool], Json] = lambda tool: {},
    ) -> Found:
        """`tools` has to stay the same object until the catalog changes. Raises GuardError for an unknown server.

        `instructions` are by server. `calls` says how often each tool reference has been used, and `seen_output`
        gives a JSON Schema of the output of a tool that declares none.
        """
        if not tools:
            return Found(reply.NO_TOOLS, None, close=False)
        server = _server_named(server, tools) if server else None
        limit = limit if limit and limit > 0 else None
        if exact := _referred_to(query, server, tools):
            return Found(reply.exact(exact, seen_output), exact, close=True)
        if query := query.strip()[:_QUERY_CHARS]:
            ranker, answer = self._compare(tools, instructions or {}, query)
            ranking = ranker.rank(query, answer.similarities, calls or {}, server=server, most=limit or _MATCHES)
            shown = ranking.tools if limit else ranking.contenders
            text = reply.matches(query, shown, seen_output, close=ranking.close)
            remarks = [reply.STILL_INDEXING] if answer.is_indexing and not answer.similarities else []
            return Found("\n".join([text, *remarks]), shown[0], ranking.close)
        if server is None:
            return Found(reply.overview(tools), None, close=True)
        return Found(
            reply.listing([tool for tool in tools if tool.server == server], limit or _LISTED), None, close=True
        )

    def prepare(
        self, tools: Sequence[Tool], progress: Progress = lambda *_: None, *, download: bool = True
    ) -> ModelStatus:
        """Store the vectors of the tools that have none. With `download`, first fetch any missing or damaged model."""
        encoders, status = load(self._settings, download_with=progress if download else None)
        if encoders and tools:
            from mcp_guard.search.meaning import MeaningIndex
            from mcp_guard.storage.sqlite.vectors import VectorStore

            passages, store = [Profile.of(tool).passages() for tool in tools], VectorStore(self._home)
            for at, encoder in enumerate(encoders):
                index = MeaningIndex([each[at] for each in passages], encoder, store)
                index.complete(partial(progress, f"Indexing, {at + 1} of {len(encoders)}"))
        return status

    def close(self) -> None:
        """End the models' process, without waiting for a search. Another search would start it again."""
        if self._idle_timer:
            self._idle_timer.cancel()
        self._end_worker()
        self._idle_timer, self._rankers = None, {}

    def _compare(self, tools: Sequence[Tool], instructions: Mapping[str, str], query: str) -> tuple[Ranker, Answer]:
        with self._lock:
            self._start_worker()  # first, so that the models load while the words are indexed
            from mcp_guard.search.ranking import Ranker, readings

            ranker = self._rankers.get(id(tools)) or Ranker(tools, instructions)
            others = [(key, other) for key, other in self._rankers.items() if other is not ranker]
            self._rankers = dict([*others, (id(tools), ranker)][-_CATALOGS:])
            answer = self._ask(readings(query))
            self._searched_at = time.monotonic()
            if not self._idle_timer:
                self._check_idleness_in(IDLE_SECONDS)
            return ranker, answer

    def _start_worker(self) -> None:
        """Again whenever the models change: another process may have downloaded one that was missing or damaged."""
        with suppress(OSError):
            models = [(files, files.network.stat().st_mtime_ns) for files in at_hand(self._settings)]
            if models and (models != self._models or not self._worker):
                self._end_worker()
                self._models, self._worker = models, Worker([files for files, _ in models], self._home)

    def _ask(self, queries: list[str]) -> Answer:
        worker, catalogs = self._worker, {key: ranker.profiles for key, ranker in self._rankers.items()}
        try:
            passages = list(map(query_passages, queries))
            return worker.ask(passages, catalogs, INDEXING_WAIT_SECONDS) if worker and catalogs else _BY_WORDS
        except EOFError:
            log.warning("The search models' process has ended, so this search goes by words alone.")
            self._end_worker()
            return _BY_WORDS

    def _end_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    def _check_idleness_in(self, seconds: float) -> None:
        self._idle_timer = timer = threading.Timer(seconds, self._close_if_idle)
        timer.daemon = True
        timer.start()

    def _close_if_idle(self) -> None:
        with self._lock:
            if (left := self._searched_at + IDLE_SECONDS - time.monotonic()) > 0:
                self._check_idleness_in(left)
            elif self._ask([]).is_indexing:
                self._check_idleness_in(IDLE_SECONDS)
            else:
                self.close()


def _server_named(name: str, tools: Sequence[Tool]) -> str:
    servers = dict.fromkeys(tool.server for tool in tools)
    alike = [name] if name in servers else [other for other in servers if other.casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise GuardError(f"No server named {name[:100]!r} has tools. These have: {reply.servers(tools)}.")
    return alike[0]


def _referred_to(query: str, server: str | None, tools: Sequence[Tool]) -> Tool | None:
    refs = {query, query.strip(), *([f"{server}.{query.strip()}"] if server else [])}
    return next((tool for tool in tools if tool.ref in refs and server in (None, tool.server)), None)
