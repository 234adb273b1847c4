import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.config.search import Search
from mcp_guard.core.tokens import estimate
from mcp_guard.search.finder import Finder
from mcp_guard.search.output import output_line
from support.toolbox import tool

TEXT = {"type": "string"}


def record(**fields):
    return {"type": "object", "properties": fields}


def many(item):
    return {"type": "array", "items": item}


@pytest.mark.parametrize(
    ("schema", "shape"),
    [
        (record(id={"type": "integer"}, tags=many(TEXT)), "{id: integer, tags: string[]}"),
        (many(record(next={"anyOf": [TEXT, {"type": "null"}]})), "{next: string|null}[]"),
        (many({"type": ["string", "number"]}), "(string|number)[]"),
        ({"additionalProperties": record(size=TEXT)}, "{[key]: {size: string}}"),
        (record(page={"$ref": "#/$defs/P"}) | {"$defs": {"P": record(title=TEXT)}}, "{page: {title: string}}"),
        (record(up={"$ref": "#"}), "{up: {up: {up: {up: {…}}}}}"),
        (record(**{"a b\nc": TEXT}), '{"a b\\nc": string}'),
    ],
)
def test_a_small_shape_is_shown_whole(schema, shape):
    assert output_line(schema) == f"returns {shape}"


def test_a_large_shape_keeps_its_list_and_marks_what_is_left_out():
    fields = {f"field_{letter}": TEXT for letter in "abcdefghijklmnopqrst"}

    line = output_line(record(**fields, orders=many(record(id=TEXT, **fields))))

    assert "orders: {id, field_a" in line
    assert line.endswith("…}[], …}")
    assert estimate(line) <= 40


@pytest.mark.parametrize("schema", [{}, {"type": "object"}, {"$ref": "#"}, {"properties": None, "type": {}}])
def test_a_schema_that_says_nothing_gives_no_line(schema):
    assert output_line(schema) == ""


KEYS = st.sampled_from(["type", "properties", "items", "anyOf", "additionalProperties", "$ref"]) | st.text(
    "a\n é", max_size=60
)
VALUES = st.recursive(
    st.sampled_from([None, 1, "#", "#/items", "array", "string"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=15,
)


@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_any_schema_gives_at_most_one_short_line(schema):
    line = output_line(schema)

    assert "\n" not in line
    assert estimate(line) <= 40


@pytest.mark.parametrize("query", ["order", "shop.order"])
def test_the_first_match_shows_its_own_output_or_else_the_one_that_is_given(state, query):
    finder = Finder(Search(semantic=False), state)

    def shown(**more):
        found = finder.find((tool("shop.order", **more),), query, seen_output=lambda _: record(seen=TEXT))
        return found.text.splitlines()[-1]

    assert shown(outputSchema=record(id=TEXT)) == "  returns {id: string}"
    assert shown() == shown(outputSchema={"type": "object"}) == "  returns {seen: string}"
