"""The guards, applied to each kind of thing that a server sends. If a guard fails, the thing is withheld."""

from __future__ import annotations

import logging
from functools import partial

from mcp_guard.concurrency import off_the_loop
from mcp_guard.config.policy import Redaction
from mcp_guard.core.model import Json, error_result, text_result, texts_of
from mcp_guard.guards.guards import Guards
from mcp_guard.guards.secrets import mask
from mcp_guard.guards.verdicts import Refusal, Screened
from mcp_guard.protocol.messages import INTERNAL_ERROR, ProtocolError

log = logging.getLogger(__name__)

_GUARD_FAILED = "The result was withheld, as a guard failed on it. The request did run, so do not repeat it."


class Screen:
    def __init__(self, guards: Guards, redaction: Redaction) -> None:
        self._guards, self._redaction = guards, redaction

    async def check(self, result: Json) -> Screened:
        try:
            return await off_the_loop(result, partial(self._guards.screen, result))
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

    def aside(self, params: Json) -> Json:
        """What a server says beside its results: progress, logs and questions."""
        return mask(params, self._redaction.patterns) if self._redaction.mode == "redact" else params
