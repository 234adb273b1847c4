import datetime

import pytest

from mcp_guard import Gateway, GuardError
from support.host import text_of


async def test_the_definitions_come_in_each_apis_shape():
    async with Gateway.open({}) as gateway:
        find, anthropic, openai = (
            gateway.definitions[0],
            *(gateway.definitions_for(api)[0] for api in ("anthropic", "openai")),
        )

    head = {"name": "find_tool", "description": find["description"]}
    assert anthropic == head | {"input_schema": find["inputSchema"]}
    assert openai == {"type": "function", "function": head | {"parameters": find["inputSchema"]}}


async def test_misuse_runs_nothing_and_is_named(rig):
    depot = rig.server("depot")
    async with rig.embed() as gateway:
        await gateway.ready()
        assert depot.starts == 1
        assert "not JSON" in text_of(await gateway.call_tool("depot.echo", {"day": datetime.date(2020, 1, 1)}))

    with pytest.raises(GuardError, match="closed"):
        await gateway.call_tool("depot.echo")
    assert depot.runs() == 0
