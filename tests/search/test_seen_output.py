"""What `find_tool` says that a tool returns, once it has been called."""

import json

import pytest

from mcp_guard.core.model import Tool
from mcp_guard.search.output import output_line
from mcp_guard.search.seen_output import seen_schema
from support.host import eventually
from support.team import Team
from support.upstream import definition, parcels, text

TOOL = Tool("shop", definition("list_orders", "List the orders."))


def schema_of(data, **arguments):
    return seen_schema(TOOL, arguments, text(data if isinstance(data, str) else json.dumps(data)))


@pytest.mark.parametrize(
    ("data", "names"),
    [
        ({"orders": [{"sku": "a", "qty": 1}, {"sku": "b", "qty": 2}]}, ["orders", "sku", "qty"]),
        ({"headline": "Ann's", "revision": 3, "labels": ["x"]}, ["headline", "revision", "labels"]),
        ({"results": parcels(20_000)}, ["results", "town", "grams"]),
        ("town,grams\n" + "".join(f"Essen,{n}\n" for n in range(30_000)), ["town", "grams"]),
    ],
    ids=["wrapped", "one record", "long", "csv"],
)
def test_field_names_are_shown(data, names):
    line = output_line(schema_of(data))

    assert [name for name in names if name in line] == names


@pytest.mark.parametrize(
    "data",
    [
        {"marta": "admin", "olaf": "guest"},
        {"marta": {"age": 30, "role": "admin"}, "olaf": {"age": 41, "role": "guest"}},
        {"total": 2, "by_owner": {"marta": 1, "olaf": 1.5}},
        {"marta@example.com": 1, "olaf@example.com": "guest", "total": 2},
        {"marta": ["admin"]},
        [{"id": 1, "marta": True}, {"id": 2, "olaf": True}],
        {"guest": [1], "count": 1},
        {"id": 1, "name": "marta", "tags": ["olaf"]},
    ],
)
def test_no_value_is_kept_and_no_key_that_is_data(data):
    kept = json.dumps(schema_of(data, role="guest"))

    assert not [word for word in ("marta", "olaf", "admin", "guest") if word in kept]


def test_prose_has_no_schema():
    assert schema_of("It rained. " * 500) == {}


def test_the_line_outlasts_a_restart_and_is_its_users_alone(rig):
    rig.server("depot")
    (team := Team(rig)).serve()
    ann = team.host("ann")
    assert "returns" not in ann.find("depot.parcels")

    ann.call("depot.parcels", {"count": 3})

    assert eventually(lambda: "grams" in ann.find("depot.parcels"))
    team.serve()
    assert "grams" in team.host("ann").find("depot.parcels")
    assert "returns" not in team.host("bob").find("depot.parcels")
