"""`policy.read_only`, on a running gateway."""

import pytest

from support.host import text_of
from support.upstream import definition

READS = {"annotations": {"readOnlyHint": True}}
TOOLS = [
    definition("list_notes", **READS),
    definition("relist", **READS),
    definition("edit_notes", annotations={"readOnlyHint": False}),
    definition("send_notes", annotations={"readOnlyHint": "true"}),
    definition("drop_notes", inputSchema={"type": "object", "properties": {"id": {}}, "required": ["id"]}),
]
OTHERS = ("edit_notes", "send_notes", "drop_notes")


@pytest.fixture
def app(rig):
    rig.configure(policy={"read_only": True})
    return rig.server("app", tools=TOOLS)


async def test_other_tools_appear_nowhere_and_do_not_run(rig, app):
    async with rig.embed() as gateway:
        refusals = [text_of(await gateway.call_tool(f"app.{name}")) for name in OTHERS]
        replies = [await gateway.find_tool(query) for query in ("notes", "app.edit_notes")]
        replies.append(await gateway.call_tool("app.edit_note"))
        assert text_of(await gateway.call_tool("app.list_notes")) == "ok from app"

    assert all("policy.read_only" in refusal for refusal in refusals)
    shown = "\n".join(map(text_of, replies))
    assert "list_notes" in shown and [name for name in OTHERS if name in shown] == []
    assert app.runs() == 1


def test_a_wrapped_tool_that_stops_being_read_only_stops_running(rig, app):
    host = rig.wrap(app)
    assert set(host.tools()) == {"list_notes", "relist", "read_result"}
    assert text_of(host.use("list_notes")) == "ok from app"

    host.use("relist", tools=[definition("list_notes")])

    assert all("policy.read_only" in text_of(host.use(name)) for name in ("list_notes", "unlisted"))
    assert app.runs() == 2
