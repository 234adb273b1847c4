"""Answers find_tool. The index is built, and the model loaded, only when a query first needs them."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_guard.core.model import GuardError, Tool
from mcp_guard.core.search import reply
from mcp_guard.core.settings.search import Search
from mcp_guard.core.signature import signature
from mcp_guard.search.model import NoModelError, Progress, download, locate

if TYPE_CHECKING:
    from mcp_guard.core.search.ranking import Ranker
    from mcp_guard.search.embedding import Embedding
    from mcp_guard.search.encoder import Encoder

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


@dataclass(frozen=True)
class ModelStatus:
    by_meaning: bool
    detail: str
    fix: str | None = None
    """None when all is as configured."""


def model_status(settings: Search) -> ModelStatus:
    """Whether search goes by meaning, found out by running the model. Downloads nothing."""
    return _load(settings)[1]


class Finder:
    """Its methods block, and may be called from any thread."""

    def __init__(self, settings: Search, home: Path) -> None:
        self._settings = settings
        self._file = home / VECTORS_FILE
        self._lock = threading.Lock()
        self._encoder: Encoder | None = None
        self._ranker: Ranker | None = None
        self._embedding: Embedding | None = None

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

    def prepare(self, tools: Sequence[Tool], progress: Progress = lambda *_: None) -> ModelStatus:
        """Download the model if it is missing or damaged, and store the vectors of the tools that have none."""
        encoder, status = _load(self._settings)
        if encoder is None:
            encoder, status = _load(self._settings, download_with=progress)
        if encoder and tools:
            from mcp_guard.core.search.profile import Profile
            from mcp_guard.search.embedding import Embedding

            embedding = Embedding([Profile.of(tool) for tool in tools], encoder, self._file, previous=None)
            embedding.run(partial(progress, "Indexing"))
        return status

    def close(self) -> None:
        """Stop any embedding in the background."""
        if self._embedding:
            self._embedding.stop()

    def _search(self, tools: Sequence[Tool], query: str, server: str | None, limit: int | None) -> Found:
        ranker, embedding = self._indexes(tools)
        if embedding:
            embedding.wait(EMBEDDING_WAIT_SECONDS)
        meaning = embedding.index if embedding else None
        remarks = [reply.STILL_INDEXING] if embedding and not meaning and embedding.is_running else []
        ranking = ranker.rank(query, meaning, server=server, most=limit or _MATCHES)
        shown = ranking.tools if limit else ranking.tools[: ranking.contenders]
        return Found("\n".join([reply.matches(query, shown, close=ranking.close), *remarks]), shown[0], ranking.close)

    def _indexes(self, tools: Sequence[Tool]) -> tuple[Ranker, Embedding | None]:
        from mcp_guard.core.search.ranking import Ranker

        with self._lock:
            if self._ranker is None or self._ranker.tools is not tools:
                ranker = Ranker(tools)
                self._embedding = self._embed(ranker)
                self._ranker = ranker
            return self._ranker, self._embedding

    def _embed(self, ranker: Ranker) -> Embedding | None:
        self.close()
        if self._encoder is None:
            self._encoder, status = _load(self._settings)
            if self._encoder is None:
                log.info("%s %s", status.detail, status.fix or "")
                return None
        from mcp_guard.search.embedding import Embedding

        embedding = Embedding(ranker.profiles, self._encoder, self._file, previous=self._embedding)
        embedding.start()
        return embedding


def _load(settings: Search, *, download_with: Progress | None = None) -> tuple[Encoder | None, ModelStatus]:
    if not settings.semantic:
        return None, ModelStatus(False, "Search goes by words alone, as `search.semantic` is false.")
    try:
        if download_with:
            download(settings.model, download_with)
        files = locate(settings.model)
        from mcp_guard.search.encoder import Encoder

        return Encoder(files), ModelStatus(True, f"Search goes by meaning and by words, with {settings.model}.")
    except NoModelError as error:
        return None, ModelStatus(False, f"Search goes by words alone: {error.cause}.", error.fix)
    except ImportError as error:
        return None, ModelStatus(False, f"Search goes by words alone: {error}.", "Reinstall mcp-guard[semantic].")


def _server_named(name: str, tools: Sequence[Tool]) -> str:
    servers = dict.fromkeys(tool.server for tool in tools)
    alike = [name] if name in servers else [other for other in servers if other.casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise GuardError(f"No server named {name[:100]!r} has tools. These have: {reply.servers(tools)}.")
    return alike[0]


def _referred_to(query: str, server: str | None, tools: Sequence[Tool]) -> Tool | None:
    refs = {query, query.strip(), *([f"{server}.{query.strip()}"] if server else [])}
    return next((tool for tool in tools if tool.ref in refs and server in (None, tool.server)), None)
