import json
import re
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.installer.formats import jsonc

TEXTS = st.lists(st.sampled_from(["a", "é", "//", "/*", "*/", '"', "\\", ",", "}", "]", " ", "\n"]), max_size=3).map(
    "".join
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 99) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)
GAPS = st.sampled_from(["", "", " ", "\n", "\n\t", ' // <N> "},\n', "/* <N>, { */", "\n  /* <N>\n */ "])


@st.composite
def documents(draw):
    """A value with an object at `servers`, and its text with a numbered comment in any gap."""
    numbers = count()

    def gap():
        return draw(GAPS).replace("<N>", f"<{next(numbers)}>")

    def written(value):
        if not isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict):
            items = [f"{written(key)}{gap()}:{gap()}{written(item)}" for key, item in value.items()]
        else:
            items = list(map(written, value))
        last_comma = "," if items and draw(st.booleans()) else ""
        inside = ",".join(gap() + item + gap() for item in items) + last_comma + gap()
        return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"

    value = {"before": draw(VALUES), "servers": draw(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=3)), "z": 1}
    return value, (gap() + written(value) + gap()).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def assert_only_servers_changed(before, after):
    assert sorted(re.findall(r"<\d+>", after)) == sorted(re.findall(r"<\d+>", before))
    assert after.startswith(before[: before.index('"servers"')])
    assert after.endswith(before[before.rindex('"z"') :])
    assert "\r\n" not in before or "\n" not in after.replace("\r\n", "")


@given(documents(), TEXTS, VALUES, st.data())
def test_putting_a_member_changes_that_member_alone(document, new_key, item, data):
    value, text = document
    key = data.draw(st.sampled_from([new_key, *value["servers"]]))

    edited = jsonc.put(text, ("servers", key), item)

    assert json.dumps(jsonc.parse(edited)) == json.dumps(value | {"servers": value["servers"] | {key: item}})
    assert_only_servers_changed(text, edited)


@given(documents(), st.data())
def test_removing_a_member_keeps_every_other_and_every_comment(document, data):
    value, text = document
    key = data.draw(st.sampled_from(list(value["servers"])))

    edited = jsonc.remove(text, ("servers", key))

    del value["servers"][key]
    assert json.dumps(jsonc.parse(edited)) == json.dumps(value)
    assert_only_servers_changed(text, edited)


@given(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=3), st.sampled_from([None, 2, "\t"]), st.data())
def test_plain_json_stays_plain(value, indent, data):
    key = data.draw(st.sampled_from(list(value)))

    text = jsonc.remove(jsonc.put(json.dumps(value, indent=indent), ("new",), {"a": [1]}), (key,))

    assert json.loads(text) == {k: v for k, v in value.items() if k != key} | {"new": {"a": [1]}}


def test_a_new_member_is_laid_out_like_its_neighbours():
    text = '{\r\n\t"a": 1, // one\r\n}'

    assert jsonc.put(text, ("b",), {"c": [1]}) == '{\r\n\t"a": 1, // one\r\n\t"b": {\r\n\t\t"c": [1]\r\n\t},\r\n}'


def test_removing_a_repeated_key_does_not_uncover_the_earlier_one():
    assert jsonc.remove('{"a": 1, "b": 2, "a": 3}', ("a",)) == '{"b": 2}'


@pytest.mark.parametrize("text", ['{"a": 1} /* open', '{"a": "open}', "{,}", '{"a": 1,,}', "{'a': 1}", '{"a" 1}'])
def test_a_broken_text_is_refused_with_its_place(text):
    with pytest.raises(ValueError, match="line 3 column"):
        jsonc.parse(f"/* one\ntwo */\n{text}")
