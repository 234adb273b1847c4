import pytest

from mcp_guard.gateway.surface import argument_mistake
from support.guards import tool

INNER = {"older_than": "30d"}
PRUNE = {"properties": {"older_than": {"type": "string"}, "dry": {"type": "boolean"}}}


@pytest.mark.parametrize("schema", [PRUNE, {"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": PRUNE}}])
@pytest.mark.parametrize(
    "arguments",
    [
        {"arguments": INNER},
        {"arguments": '{"older_than": "30d"}'},
        {"args": {"olderThan": "30d"}},
        {"params": INNER},
        {"prune": INNER},
        {"arguments": INNER, "dry": True},
        {"tool_ref": "app.prune", "arguments": INNER},
        {"name": "prune", "arguments": INNER},
    ],
)
def test_arguments_that_were_wrapped_once_more_are_a_mistake(schema, arguments):
    assert argument_mistake(tool(inputSchema=schema), arguments)[0] == "wrapped_arguments"


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        ({"properties": {"arguments": {"type": "object"}}}, {"arguments": INNER}),
        ({"anyOf": [{"properties": {"args": {}}}]}, {"args": INNER}),
        (PRUNE, INNER | {"labels": {"dry": "yes"}}),
        ({}, {"filter": INNER}),
    ],
)
def test_an_object_that_the_tool_may_take_goes_through(schema, arguments):
    assert argument_mistake(tool(inputSchema=schema), arguments) is None
