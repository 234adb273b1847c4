"""`confirm_destructive: first`: one approval of call_tool in the host does not cover a destructive tool."""

import pytest

from support.guards import guards_for, tool
from support.host import LEGACY, MODERN, text_of
from support.upstream import definition

WIPE = tool("app.wipe", annotations={"destructiveHint": True})


def server(*args):
    return {"app": {"command": "app", "args": list(args)}}


async def questions(guards, answer, calls=2, called=WIPE):
    asked, session = [], set()

    async def ask(params):
        asked.append(params)
        return answer

    for _ in range(calls):
        assert bool((await guards.admit(called, {}, ask, session)).refusal) == (answer["action"] != "accept")
    return len(asked)


@pytest.mark.parametrize(
    ("content", "asked_now", "asked_later"),
    [({"allow": "once"}, 2, 2), ({"allow": "odd"}, 2, 2), ({"allow": "session"}, 1, 1), ({"allow": "always"}, 1, 0)],
)
async def test_an_answer_holds_as_long_as_the_user_chose(content, asked_now, asked_later):
    answer = {"action": "accept", "content": content}

    assert await questions(guards_for(servers=server()), answer) == asked_now
    assert await questions(guards_for(servers=server()), answer) == asked_later


async def test_always_does_not_cover_another_server_of_that_name():
    await questions(guards_for(servers=server("test")), {"action": "accept", "content": {"allow": "always"}})

    assert await questions(guards_for(servers=server("production")), {"action": "decline"}) == 2


async def test_nobody_is_asked_when_it_is_off_or_the_host_cannot_ask():
    accept = {"action": "accept"}

    assert await questions(guards_for(policy={"confirm_destructive": False}), accept) == 0
    assert not (await guards_for().admit(WIPE, {}, None, set())).refusal


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_the_user_is_asked_behind_call_tool_and_not_where_the_host_calls_by_name(rig, version):
    app = rig.server("app", tools=[definition("wipe", annotations={"destructiveHint": True}), definition("save")])
    rig.configure(tools={"app.wipe": {"favourite": True}})
    host = rig.start(version=version, capabilities={"elicitation": {}})

    assert text_of(host.use("wipe")) == text_of(host.call("app.save")) == "ok from app"
    if version == MODERN:
        [question] = host.call("app.wipe")["inputRequests"].values()
    else:
        host.answer = lambda question: {"action": "decline"}
        assert "policy.confirm_destructive" in text_of(host.call("app.wipe"))
        [question] = host.questions
    assert question["params"]["requestedSchema"]["properties"]["allow"]["enum"] == ["once", "session", "always"]
    assert app.runs("wipe") == 1
