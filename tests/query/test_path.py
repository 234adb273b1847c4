import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.core.model import GuardError
from mcp_guard.parsers.records import json_path
from support.reading import ask, orders

SHOP = {"items": orders(3), "@next": None}


@pytest.mark.parametrize(
    "typed",
    [
        "$.items[1].buyer.name",
        "items[1].buyer.name",
        ".items[1].buyer.name",
        "items.1.buyer.name",
        "/items/1/buyer/name",
        "$.items[-2].buyer.name",
        "$.items[?(@.buyer.city == 'Bern')].buyer.name",
        "$..[?@.total > 1.5 && @.total < 40].buyer.name",
    ],
)
def test_a_value_comes_with_its_path_in_whatever_dialect_it_was_asked_for(typed):
    assert ask(SHOP, path=typed).body == '$.items[1].buyer.name: "buyer-1"'


def test_several_values_are_counted():
    answer = ask(SHOP, as_json=True, path=".items[].id")
    assert answer.summary == "3 values"
    assert json.loads(answer.body.split("\n")[2]) == {"path": "$.items[2].id", "value": 2}


def test_numbers_are_compared_by_value_and_shown_as_spelled():
    assert ask('[{"n": 1.10}, {"n": 2.50}, {"n": 1e400}]', path="$[?@.n > 2].n").body == "$[1].n: 2.50\n$[2].n: 1e400"


@given(st.text())
def test_the_path_that_is_shown_for_any_key_leads_to_it(key):
    path = json_path(("of", key))
    assert ask({"of": {key: 7}}, path=path).body == f"{path}: 7"


def test_other_syntaxes_are_data_too():
    table = "name,size\n" + "".join(f"file{n},{n}\n" for n in range(9))
    assert ask(table, path="$[4].name").body == '$[4].name: "file4"'


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("$.items[0].buyer.email", "$.items[0].buyer is an object with the keys name, city."),
        ("$.items[7]", "$.items is a list of 3 items, the first an object with the keys id, buyer, total."),
        ("$.orders[0]", "$ is an object with the keys items, @next."),
    ],
)
def test_a_path_to_nothing_says_what_is_there(typed, hint):
    assert ask(SHOP, path=typed).summary.endswith(hint)


@pytest.mark.parametrize("typed", ["$[?(", "$.items[?@.id = 1]", "$.items[?@.id =~ /(/]", "$[99999999999999999999]"])
def test_a_malformed_path_gets_examples(typed):
    with pytest.raises(GuardError, match=r"Bad JSONPath.*For example"):
        ask(SHOP, path=typed)


def test_text_has_no_paths():
    with pytest.raises(GuardError, match="Use `search`, `grep` or `lines`"):
        ask("just words", path="$")


@pytest.mark.parametrize(
    ("text", "condition", "found"),
    [
        ("ref,v\na,1.1\nb,1.10\nc,2", "@.v == '1.10'", "b"),
        ("ref,v\na,1.1\nb,1.50\nc,2", "@.v == 1.5", "b"),
        ("<r><i><ref>a</ref><v>02139</v></i><i><ref>b</ref><v>94107</v></i></r>", "@.v == '94107'", "b"),
        ('[{"ref": "a", "v": "9"}, {"ref": "b", "v": "10"}]', "@.v > 9", "b"),
        (
            '[{"ref": "a", "v": "2025-03-04T13:30:00+09:00"}, {"ref": "b", "v": "4 Mar 2025 9:45"}]',
            "@.v > '2025-03-04T05:00Z'",
            "b",
        ),
    ],
)
def test_a_filter_compares_what_the_values_mean(text, condition, found):
    assert ask(text, path=f"$..[?{condition}].ref").body.partition(": ")[2] == f'"{found}"'


@pytest.mark.parametrize(("value", "condition"), [("1,200", "@.v > 5"), ("03/04/2025", "@.v > '2025-03-15'")])
def test_a_filter_leaves_a_doubtful_value_to_sql(value, condition):
    with pytest.raises(GuardError, match="Use `sql`"):
        ask([{"v": value}], path=f"$[?{condition}]")
