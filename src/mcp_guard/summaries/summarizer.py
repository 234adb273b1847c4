"""Summarizes a result's prose within a time budget. Whatever goes wrong, the answer is None: send the ordinary view."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from mcp_guard.config.shaping import Shaping
from mcp_guard.config.summarize import Summarize
from mcp_guard.core.model import Json
from mcp_guard.summaries.draft import Draft
from mcp_guard.summaries.ollama import Ollama, OllamaError
from mcp_guard.summaries.pacing import Pacing
from mcp_guard.summaries.passages import Chunk
from mcp_guard.summaries.prompt import request
from mcp_guard.summaries.reply import plan, reply
from mcp_guard.summaries.verdict import Answer
from mcp_guard.views.result import Shrunk
from mcp_guard.views.view import Origin

log = logging.getLogger(__name__)

LOAD_SECONDS = 300
STATUS_SECONDS = 3


class Summarizer:
    def __init__(self, settings: Summarize, clock: Callable[[], float] = monotonic) -> None:
        self._settings = settings
        self._clock = clock
        self._ollama = Ollama(settings)
        self._pacing = Pacing()
        self._reloading: asyncio.Task[None] | None = None

    async def warm(self) -> None:
        """Load the model, so that the first result's time is not spent on that."""
        if not self._settings.enabled:
            return
        try:
            await asyncio.wait_for(self._ollama.load(), LOAD_SECONDS)
        except (OllamaError, TimeoutError) as error:
            log.warning("The summarizing model was not loaded: %s", str(error) or "it took too long")

    async def summarize(self, result: Json, shaping: Shaping, *, ref: str, origin: Origin) -> Shrunk | None:
        try:
            draft = await self.draft(result, origin, shaping.budget.tokens)
            return await asyncio.to_thread(reply, result, draft, self._settings, shaping, ref) if draft else None
        except Exception as error:
            log.warning("No summary after %s", type(error).__name__)  # the message may quote the text
            return None

    async def draft(self, result: Json, origin: Origin, budget: int | None = None) -> Draft | None:
        """What the model makes of the result in the time allowed. With a budget, it stops once that is out of reach."""
        deadline = self._clock() + self._settings.time_budget
        if not self._settings.enabled or self._pacing.paused(self._clock()):
            return None
        draft = await asyncio.to_thread(plan, result, self._settings, origin, budget)
        if draft is None:
            return None
        remaining = draft.prose_tokens
        for chunk in draft.chunks:
            if draft.tokens_needed > remaining or not self._has_time_for(draft.tokens_needed, deadline):
                break
            remaining -= chunk.tokens
            if self._has_time_for(chunk.tokens, deadline):
                answer = await self._ask(chunk, draft.ratio, deadline)
                draft.settle(chunk, answer)
                if answer is None:
                    break
        return draft

    async def aclose(self) -> None:
        if self._reloading:
            self._reloading.cancel()
            await asyncio.wait([self._reloading])
        await self._ollama.aclose()

    def _has_time_for(self, tokens: int, deadline: float) -> bool:
        now = self._clock()
        return not self._pacing.paused(now) and now + self._pacing.expected_seconds(tokens, now) < deadline

    async def _ask(self, chunk: Chunk, ratio: float, deadline: float) -> Answer | None:
        started = self._clock()
        try:
            async with asyncio.timeout(deadline - started):
                answer, loading = await self._ollama.chat(request(chunk, ratio))
        except OllamaError as error:
            log.warning("No summary: %s", error)
        except TimeoutError:
            log.warning("No summary within summarize.time_budget")
            self._reload()
        else:
            now = self._clock()
            self._pacing.answered(chunk.tokens, max(now - started - loading, 0), now)
            return answer
        self._pacing.failed(self._clock())
        return None

    def _reload(self) -> None:
        """Ollama stops loading a model when its caller hangs up, so one slower than the budget would never load."""
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self.warm())


@dataclass(frozen=True)
class Status:
    ready: bool
    detail: str
    """The cause and the fix, if it is not ready."""


async def ollama_status(settings: Summarize) -> Status:
    """Whether summaries could be made with these settings. It loads no model."""
    ollama = Ollama(settings)
    try:
        capabilities = await asyncio.wait_for(ollama.capabilities(), STATUS_SECONDS)
    except OllamaError as error:
        return Status(False, str(error))
    except TimeoutError:
        return Status(False, f"Ollama did not answer within {STATUS_SECONDS} s: restart it, or set summarize.url")
    finally:
        await ollama.aclose()
    if "completion" not in capabilities:
        return Status(False, f"{settings.model} does not write text: set summarize.model")
    if settings.think and "thinking" not in capabilities:
        return Status(False, f"{settings.model} cannot think: set summarize.think to false")
    return Status(True, f"Ollama has {settings.model}")
