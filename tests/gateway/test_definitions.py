import re

import bpe_openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.config.shaping import Shaping
from mcp_guard.core import jsontext
from mcp_guard.core.model import Tool
from mcp_guard.gateway.naming import listed_names
from mcp_guard.gateway.surface import generic_tools, native_definition


def test_the_three_definitions_cost_within_380_tokens_and_use_plain_types():
    text = jsontext.dumps(generic_tools([]))

    assert len(bpe_openai.get_encoding("o200k_base").encode(text)) <= 380
    assert not re.search(r'\$ref|anyOf|"type":\[', text)


def test_stripping_takes_keywords_and_never_a_parameter_or_a_value():
    title = {"type": "string", "title": "Title", "default": {"title": "kept"}}
    schema = {
        "$schema": "x",
        "type": "object",
        "properties": {"title": title, "examples": {"anyOf": [{"$comment": "x"}]}},
    }

    stripped = native_definition(
        Tool("a", {"name": "b", "title": "B", "inputSchema": schema}), "b", Shaping(), strip=True
    )

    properties = {"title": {"type": "string", "default": {"title": "kept"}}, "examples": {"anyOf": [{}]}}
    assert stripped == {"name": "b", "title": "B", "inputSchema": {"type": "object", "properties": properties}}


@pytest.mark.parametrize(
    ("settings", "shown"), [({}, False), ({"mode": "shadow"}, True), ({"profile": "conservative"}, True)]
)
def test_an_output_schema_is_shown_only_where_results_keep_their_structure(settings, shown):
    tool = Tool("a", {"name": "b", "outputSchema": {"type": "object"}})

    assert ("outputSchema" in native_definition(tool, "b", Shaping(**settings), strip=False)) == shown


SERVERS = st.sampled_from(["a", "a_b", "a.b", "a b", "é" * 70])
NAMES = st.sampled_from(["c", "b_c", "a_c", "a_b_c", "read_result", "x" * 64])


@given(st.lists(st.tuples(SERVERS, NAMES), unique=True))
def test_listed_names_are_distinct_safe_and_independent_of_order(items):
    names = listed_names(items, ["read_result"])

    assert len({*names, "read_result"}) == len(items) + 1
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert listed_names(items[::-1], ["read_result"]) == names[::-1]
