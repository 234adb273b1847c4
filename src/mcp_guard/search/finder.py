"""Answers find_tool. The index is built, and the models loaded, only when a query first needs them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_guard.config.search import Search
from mcp_guard.core.model import GuardError, Tool
from mcp_guard.search import reply
from mcp_guard.search.loading import ModelStatus, download_times, load
from mcp_guard.search.model import Progress
from mcp_guard.search.profile import Profile
from mcp_guard.search.signature import signature

if TYPE_CHECKING:
    from mcp_guard.search.embedding import Embedding
    from mcp_guard.search.encoder import Encoder
    from mcp_guard.search.meaning import MeaningIndex
    from mcp_guard.search.ranking import Ranker

log = logging.getLogger(__name__)

VECTORS_FILE = "vectors.db"
EMBEDDING_WAIT_SECONDS = 3.0
_MATCHES = 10
_LISTED = 150
_QUERY_CHARS = 2000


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
        self._settings = settings
        self._file = home / VECTORS_FILE
        self._lock = threading.Lock()
        self._encoders: list[Encoder] = []
        self._download_times: list[int] | None = None
        self._ranker: Ranker | None = None
        self._embeddings: dict[Encoder, Embedding] = {}

    def find(self, tools: Sequence[Tool], query: str, *, server: str | None = None, limit: int | None = None) -> Found:
        """`tools` has to stay the same object until the catalog changes. Raises GuardError for an unknown server."""
        if not tools:
            return Found(reply.NO_TOOLS, None, close=False)
        server = _server_named(server, tools) if server else None
        limit = limit if limit and limit > 0 else None
        if exact := _referred_to(query, server, tools):
            return Found(signature(exact), exact, close=True)
        if query.strip():
            return self._search(tools, query.strip()[:_QUERY_CHARS], server, limit)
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
            embeddings = self._to_embed([Profile.of(tool) for tool in tools], encoders)
            for number, embedding in enumerate(embeddings.values(), 1):
                embedding.run(partial(progress, f"Indexing, {number} of {len(embeddings)}"))
        return status

    def close(self) -> None:
        """Stop any embedding in the background."""
        for embedding in self._embeddings.values():
            embedding.stop()

    def _search(self, tools: Sequence[Tool], query: str, server: str | None, limit: int | None) -> Found:
        ranker, embeddings = self._indexes(tools)
        meanings: list[MeaningIndex] = []
        remarks = []
        for embedding in embeddings:
            embedding.wait(EMBEDDING_WAIT_SECONDS)
            if embedding.index is None:
                remarks = [reply.STILL_INDEXING] if embedding.is_running and not meanings else []
                break
            meanings.append(embedding.index)
        ranking = ranker.rank(query, meanings, server=server, most=limit or _MATCHES)
        shown = ranking.tools if limit else ranking.tools[: ranking.contenders]
        return Found("\n".join([reply.matches(query, shown, close=ranking.close), *remarks]), shown[0], ranking.close)

    def _indexes(self, tools: Sequence[Tool]) -> tuple[Ranker, list[Embedding]]:
        from mcp_guard.search.ranking import Ranker

        with self._lock:
            ranker = self._ranker if self._ranker and self._ranker.tools is tools else Ranker(tools)
            if self._load_new_models() or ranker is not self._ranker:
                self.close()
                self._embeddings = self._to_embed(ranker.profiles, self._encoders) if self._encoders else {}
                self._ranker = ranker
                for embedding in self._embeddings.values():
                    embedding.start()
            return ranker, list(self._embeddings.values())

    def _load_new_models(self) -> bool:
        """Whether the encoders changed: another process may have downloaded one that was missing or damaged."""
        if len(self._encoders) == len(self._settings.models):
            return False
        before, self._download_times = self._download_times, download_times(self._settings)
        if before == self._download_times:
            return False
        self._encoders, status = load(self._settings)
        if status.fix:
            log.info("%s %s", status.detail, status.fix)
        return True

    def _to_embed(self, profiles: Sequence[Profile], encoders: Sequence[Encoder]) -> dict[Encoder, Embedding]:
        from mcp_guard.search.embedding import Embedding

        return {
            encoder: Embedding(
                profiles, encoder, self._file, self._embeddings.get(encoder), synonyms=encoder is encoders[0]
            )
            for encoder in encoders
        }


def _server_named(name: str, tools: Sequence[Tool]) -> str:
    servers = dict.fromkeys(tool.server for tool in tools)
    alike = [name] if name in servers else [other for other in servers if other.casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise GuardError(f"No server named {name[:100]!r} has tools. These have: {reply.servers(tools)}.")
    return alike[0]


def _referred_to(query: str, server: str | None, tools: Sequence[Tool]) -> Tool | None:
    refs = {query, query.strip(), *([f"{server}.{query.strip()}"] if server else [])}
    return next((tool for tool in tools if tool.ref in refs and server in (None, tool.server)), None)
