from mcp_guard.parsers.columns import columns
from mcp_guard.parsers.records import main_records
from support.views import flat_rows, orders


def test_the_main_list_is_the_one_that_holds_most():
    records = main_records({"links": [{"rel": "next"}] * 5, "page": {"the items": orders(40)}})
    assert (records.path, records.locate(7)) == ('$.page["the items"][*]', '$.page["the items"][7]')


def test_a_small_list_in_a_large_object_is_not_the_main_one():
    assert main_records({"tags": orders(3), "body": "long text " * 900}) is None


def test_lists_inside_groups_are_joined_and_know_their_group():
    records = main_records({"groups": [{"name": name, "orders": orders(4)} for name in ("north", "south")]})
    assert (records.path, records.locate(5)) == ("$.groups[*].orders[*]", "$.groups[1].orders[1]")
    assert [row["groups.name"] for row in flat_rows(records.rows)] == ["north"] * 4 + ["south"] * 4


def test_a_group_without_children_keeps_its_row():
    groups = [{"name": f"g{n}", "orders": orders(4)} for n in range(500)]
    groups[333]["orders"] = []
    assert main_records(groups).rows == groups


def test_a_thing_with_a_list_of_parts_is_itself_the_record():
    carts = [{"id": n, "owner": "a", "state": "open", "parts": [{"sku": "x" * 40, "n": 1}] * 9} for n in range(5)]
    assert main_records(carts).path == "$[*]"


def test_a_wrapper_in_a_list_of_one_is_looked_through():
    assert main_records({"runs": [{"tool": "lint", "results": orders(30)}]}).path == "$.runs[0].results[*]"


def test_an_object_keyed_by_name_is_records():
    records = main_records({"packages": {f"lib-{n}": {"version": n} for n in range(30)}})
    assert (records.rows[4], records.locate(4)) == ({"#key": "lib-4", "version": 4}, '$.packages["lib-4"]')


def test_a_spreadsheets_first_row_names_the_columns():
    records = main_records({"values": [["Name", "Amount"], ["Ada", "12"], ["Bo", "7"]]})
    assert (records.rows[1], records.locate(1)) == ({"Name": "Bo", "Amount": "7"}, "$.values[2]")
    assert main_records([["Ada", "Oslo"], ["Bo", "Rome"], ["Cy", "Bern"]]).rows[0] == {"c0": "Ada", "c1": "Oslo"}


def test_a_long_list_of_values_is_records():
    assert main_records({"ids": list(range(50))}).rows[9] == {"value": 9}


def test_nested_fields_and_tags_get_dotted_names():
    record = {"a": {"b": 1}, "tags": [{"Key": "env", "Value": "prod"}], "list": [1, 2], "none": {}}
    assert flat_rows([record]) == [{"a.b": 1, "tags.env": "prod", "list": [1, 2], "none": {}}]


def test_a_dotted_key_does_not_overwrite_a_nested_field():
    assert flat_rows([{"a.b": 1, "a": {"b": 2}}]) == [{"a.b": 1, "a.b_": 2}]


def test_sparse_records_take_room_only_for_what_they_have():
    assert sum(len(column.values) for column in columns([{f"k{n}": n} for n in range(3000)])) == 3000
