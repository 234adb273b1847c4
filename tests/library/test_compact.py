import csv
import datetime
import json
import re
from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard import GuardError, compact_value, prune_empty, sort_keys, tabularize

HELPERS = [compact_value, sort_keys, prune_empty, tabularize]


def nested(levels, core=1):
    """A list of one record, `levels` deep in all."""
    return [reduce(lambda inner, _: {"a": inner}, range(levels - 1), core)]


def test_keys_are_sorted_at_every_level_in_a_copy():
    value = {"b": [{"d": 1, "c": 2}], "a": None}

    assert json.dumps(sort_keys(value)) == '{"a": null, "b": [{"c": 2, "d": 1}]}'
    assert list(value) == ["b", "a"]


def test_pruning_keeps_list_positions_zero_and_false():
    value = {"a": None, "b": "", "c": {"d": {"e": []}}, "f": 0, "g": False, "h": [None, "", {"i": None}, 1]}

    assert prune_empty(value) == {"f": 0, "g": False, "h": [None, "", {}, 1]}
    assert len(value) == 6


def test_a_value_is_compacted_without_loss():
    value = {"page": {"rows": ({"b": 1, "a": {"x": "1"}}, {"a": {"x": None}, "b": 2}), "of": 3}, "meta": {"z": []}}

    assert compact_value(value) == 'meta: {"z":[]}\npage.of: 3\n\npage.rows:\n\n|a.x|b|\n|-|-|\n|"1"|1|\n|null|2|'
    assert compact_value({2: float("nan"), "1": 1}, format="compact-json") == '{"1":1,"2":"nan"}'


def test_a_key_that_looks_like_a_path_hides_no_other():
    assert "first" in (text := compact_value({"a.b": "first", "a": {"b": "second", "c": [{"d": 1}, {"d": 2}]}}))
    assert "second" in text


def test_a_table_has_every_column_of_every_record():
    records = [{"b": 1, "a": None}, {"c": [1, 2], "b": ""}]

    assert tabularize(records) == '|b|a|c|\n|-|-|-|\n|1|null||\n|""||[1,2]|'
    assert tabularize(iter(records), format="tsv") == 'b\ta\tc\n1\tnull\t\n""\t\t[1,2]'
    assert tabularize([]) == ""


AWKWARD = st.text('a|\t\n\r\\" ', max_size=5)


@given(st.lists(st.tuples(AWKWARD, AWKWARD), min_size=1, max_size=3))
def test_every_cell_can_be_read_back_whatever_separators_it_holds(pairs):
    records = [{"a|b": first, "c\td": second} for first, second in pairs]

    def read_back(rows):
        names, *rest = [[json.loads(cell) if cell[0] == '"' else cell for cell in row] for row in rows]
        return [dict(zip(names, row, strict=True)) for row in rest]

    header, _, *lines = tabularize(records).split("\n")
    markdown = [[cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in [header, *lines]]
    tsv = csv.reader(tabularize(records, format="tsv").split("\n"), delimiter="\t", quoting=csv.QUOTE_NONE)
    assert read_back(markdown) == read_back(tsv) == records


@pytest.mark.parametrize("helper", HELPERS)
def test_shared_references_are_fine(helper):
    shared = {"x": 1}

    assert helper([{"a": shared, "b": shared}]) == helper([{"a": {"x": 1}, "b": {"x": 1}}])


def test_a_shared_part_is_walked_once():
    assert len(sort_keys(reduce(lambda inner, _: [inner, inner], range(200), 1))) == 2


@pytest.mark.parametrize("helper", HELPERS)
def test_a_cycle_is_a_clear_error(helper):
    value = [{}]
    value[0]["up"] = value

    with pytest.raises(GuardError, match="cycle"):
        helper(value)


@pytest.mark.parametrize("helper", HELPERS)
def test_1024_levels_work_and_more_are_a_clear_error(helper):
    assert helper(nested(1024))

    shared = nested(1000)
    for too_deep in (nested(1025), nested(50_000), [{"near": shared, "far": nested(23, shared)}]):
        with pytest.raises(ValueError, match="deeper than 1,024 levels"):
            helper(too_deep)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compact_value({"at": datetime.date(2026, 1, 1)}), "date is not a JSON value"),
        (lambda: compact_value({1: "a", "1": "b"}), "two keys"),
        (lambda: compact_value(1, format="xml"), "compact-json"),
        (lambda: tabularize([1, 2]), "list of objects"),
        (lambda: tabularize({}), "list of objects"),
        (lambda: tabularize([{"a": 1}], format="csv"), "tsv"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(GuardError, match=message):
        call()
