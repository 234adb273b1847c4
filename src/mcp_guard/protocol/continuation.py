"""A modern server asks by pausing a call. Answering it continues that call: it is not a second run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

import anyio

from mcp_guard.core.model import Json, as_object
from mcp_guard.protocol.callers import Ask
from mcp_guard.protocol.errors import NotRunError, OutcomeUnknownError
from mcp_guard.protocol.messages import ProtocolError

_MOST_ROUNDS = 50
_IDLE_ROUND_SECONDS = 0.2


async def to_completion(send: Callable[[Json], Awaitable[Json]], params: Json, ask: Ask) -> Json:
    result = await send(params)
    for _ in range(_MOST_ROUNDS):
        if result.get("resultType") != "input_required":
            return result
        continuation = {key: value for key, value in result.items() if key == "requestState"}
        if questions := as_object(result.get("inputRequests")):
            continuation["inputResponses"] = {
                key: await _answer(as_object(each), ask) for key, each in questions.items()
            }
        elif continuation:
            await anyio.sleep(_IDLE_ROUND_SECONDS)
        else:
            raise OutcomeUnknownError("it paused the call, and gave nothing to continue it with")
        try:
            result = await send(params | continuation)
        except NotRunError as error:
            raise OutcomeUnknownError(f"the call had begun, and could not be continued: {error}") from None
    raise OutcomeUnknownError(f"it still wanted input after {_MOST_ROUNDS} rounds")


async def _answer(question: Json, ask: Ask) -> Json:
    try:
        return await ask(str(question.get("method")), as_object(question.get("params")))
    except ProtocolError as error:
        raise OutcomeUnknownError(f"it paused the call for a question that got no answer: {error}") from None
