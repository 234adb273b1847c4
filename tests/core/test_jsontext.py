import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.core import jsontext

NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)


@given(st.lists(NUMBERS))
def test_numbers_keep_their_spelling(numbers):
    text = f'{{"a":[{",".join(numbers)}],"b":-0,"c":"x-0"}}'

    assert jsontext.dumps(jsontext.loads_exact(text)) == text


@pytest.mark.parametrize("text", ["9" * 5000, "-0", "[" * 1024 + "]" * 1024, '["' + "[" * 2000 + '"]', '"\\ud83d é"'])
def test_extremes_survive_the_wire(text):
    assert jsontext.encode(jsontext.loads_exact(text)) == text.encode()


@pytest.mark.parametrize("text", ['{"a":1,"a":2}', "[NaN]", "[" * 1025 + "]" * 1025, "[" * 100_000, "{"])
def test_text_that_a_value_would_not_do_justice_to_is_refused(text):
    with pytest.raises(ValueError):
        jsontext.loads_exact(text)


def test_plain_gives_pythons_own_types():
    assert json.dumps(jsontext.plain(jsontext.loads('{"a":[1.10,2]}'))) == '{"a": [1.1, 2]}'


def test_the_recursion_limit_is_put_back_when_the_last_deep_walk_ends():
    before, is_deep, may_end = sys.getrecursionlimit(), threading.Event(), threading.Event()

    def descend(levels, at_bottom):
        return descend(levels - 1, at_bottom) if levels else at_bottom()

    def wait():
        is_deep.set()
        may_end.wait(10)
        return descend(10, lambda: "done")

    with ThreadPoolExecutor() as pool:
        other = pool.submit(jsontext.with_deep_stack, lambda: descend(3000, wait))
        is_deep.wait(10)
        jsontext.with_deep_stack(lambda: descend(3000, list))
        assert sys.getrecursionlimit() > 3000
        may_end.set()
        assert other.result() == "done"
    assert sys.getrecursionlimit() == before < 3000


@given(st.lists(st.sampled_from(["\\", '"', "\n", "😀", "\ud83d", "\ude00", "é", "u", "text"])), st.booleans())
def test_a_long_text_that_is_parsed_in_pieces_is_the_same(parts, ascii_only):
    message = json.dumps({"a": [{"text": "".join(parts) * 30, "n": 1}], "text": "short"}, ensure_ascii=ascii_only)
    message = message.encode(errors="backslashreplace")

    with mock.patch.multiple(jsontext, LONG=0, _SHORT=0, _PIECE=41):
        assert list(jsontext.loads(message).items()) == list(json.loads(message).items())
        with pytest.raises(ValueError, match="no end"):
            jsontext.loads(message[: message.rindex(b'", "n"')])
