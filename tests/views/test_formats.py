import json

import pytest
import toon_format

from mcp_guard.core.jsontext import Number
from mcp_guard.views.formats import toon
from mcp_guard.views.table import cell, table
from support.views import REF, orders, shrunk, title, true_tokens, view

FLAT = [{"id": n, "title": title(n), "paid": n % 2 == 0} for n in range(100)]
INDENTED = json.dumps(FLAT, indent=4)


def test_auto_takes_the_cheapest():
    costs = [true_tokens(view(INDENTED, format=name)) for name in ("json", "toon", "markdown-table")]
    assert true_tokens(view(INDENTED)) <= min(costs)


def test_each_format_holds_all_of_the_data():
    assert json.loads(view(INDENTED, format="json")) == FLAT
    assert toon_format.decode(view(INDENTED, format="toon")) == FLAT
    assert "|id|title|paid|\n|-|-|-|\n|0|amber amber amber|true|" in view(INDENTED, format="markdown-table")


@pytest.mark.parametrize("value", [{"v": 1.0}, {"v": Number("1.10")}, {"v": -0.0}])
def test_toon_is_refused_where_it_would_respell_a_number(value):
    assert toon(value) == ""


@pytest.mark.parametrize("name", ["json", "json-pretty"])
@pytest.mark.parametrize(
    "given", [orders(2000), "a line of a log\n" * 3000, {f"k{n}": n for n in range(3000)}], ids=type
)
def test_a_cut_reply_in_a_json_format_parses_with_its_note(name, given):
    reply = json.loads(view(given, format=name))
    assert reply["result_ref"] == REF
    assert "read_result" in reply["note"]


def test_rows_in_a_json_view_are_objects():
    reply = json.loads(view(orders(2000), format="json"))
    assert reply["same"] == {"currency": "EUR"}
    assert reply["rows"][1] == {
        "#": 1,
        "id": 1,
        "state": "open",
        "buyer.name": "buyer-6151",
        "buyer.city": "Bern",
        "total": 53,
    }


def test_prose_around_json_moves_inside_it():
    assert json.loads(view("Found:\n" + INDENTED, format="json")) == {"lead": "Found:", "data": FLAT}


def test_above_the_threshold_json_is_pretty_even_if_that_is_longer():
    options = {"pretty_above": "20KB", "budget": {"tokens": 100_000}}
    assert view(orders(400), **options) == json.dumps(orders(400), indent=2)
    assert shrunk(orders(100), **options).steps == ("table",)


@pytest.mark.parametrize("text", ["12", "true", "null", "", " a", "a|b", "two\nlines", '"quoted"', "[1]", "C:\\dir\\"])
def test_a_string_that_could_be_misread_is_quoted(text):
    assert json.loads(cell(text)) == text


def test_values_that_only_python_calls_equal_are_not_stated_once():
    assert table([{"n": 1, "v": 1}, {"n": 2, "v": True}, {"n": 3, "v": 1.0}]) == "n|v\n1|1\n2|true\n3|1.0"


def test_a_table_tells_null_from_empty_from_missing():
    assert table([{"n": 1, "v": None}, {"n": 2, "v": ""}, {"n": 3}]) == 'n|v\n1|null\n2|""\n3|'
