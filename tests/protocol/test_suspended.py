import asyncio

import pytest

from mcp_guard.concurrency import Tasks
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import ProtocolError
from mcp_guard.protocol.suspended import SuspendedRequests

CALLER = Caller(Client({"elicitation": {}}))


async def test_a_pause_that_nobody_continues_expires_and_stops_its_work():
    stopped = asyncio.Event()

    async def work(caller):
        try:
            return await caller.ask("elicitation/create", {})
        finally:
            stopped.set()

    requests = SuspendedRequests(Tasks(), dict, expiry_seconds=0.01)
    paused = await requests.serve("prompts/get", {"name": "a"}, CALLER, work)
    await stopped.wait()

    with pytest.raises(ProtocolError, match="expired"):
        await requests.serve("prompts/get", {"name": "a", "requestState": paused["requestState"]}, CALLER, work)


async def test_a_token_continues_only_its_own_request_and_an_unanswered_question_is_put_again():
    async def work(caller):
        return await caller.ask("elicitation/create", {"message": "Sure?"})

    requests = SuspendedRequests(Tasks(), dict)
    first = await requests.serve("tools/call", {"name": "a"}, CALLER, work)
    stranger = await requests.serve("tools/call", {"name": "b", "requestState": first["requestState"]}, CALLER, work)
    second = await requests.serve("tools/call", {"name": "a", "requestState": first["requestState"]}, CALLER, work)
    answers = {"inputResponses": dict.fromkeys(second["inputRequests"], {"action": "accept"})}
    done = await requests.serve(
        "tools/call", {"name": "a", "requestState": second["requestState"], **answers}, CALLER, work
    )

    assert stranger["isError"]
    assert second["inputRequests"] == first["inputRequests"] and second["requestState"] != first["requestState"]
    assert done == {"action": "accept"}
