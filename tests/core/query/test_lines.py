import json

import pytest

from mcp_guard.core.model import GuardError
from support.reading import ask

TEXT = "".join(f"text {n}\n" for n in range(1, 21))


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        *((typed, [3, 4, 5]) for typed in ("3-5", "3 - 5", "3–5", "3:5", "3..5", "3 to 5", "L3-L5", "lines 3-5")),
        *((typed, [3, 4, 5]) for typed in ("5-3", "3,5", "3 5", "[3, 5]", "3-4,4-5")),
        *((typed, [19, 20]) for typed in ("19-", "19-end", "19-999", "-2")),
        *((typed, [1, 2]) for typed in ("0-2", ":2")),
        ("7", [7]),
        ("9,1-2,99", [1, 2, 9]),
    ],
)
def test_a_range_may_be_typed_in_many_ways(typed, numbers):
    assert ask(TEXT, lines=typed).body == "\n".join(f"{n}: text {n}" for n in numbers)


def test_lines_are_exact_and_only_a_line_feed_ends_one():
    text = "a\r\n\t\x1b[1mb\rc\x0cd\u2028e \r\n\r\nf"
    assert ask(text, lines="2-4").body == "2: \t\x1b[1mb\rc\x0cd\u2028e \n3: \n4: f"
    assert json.loads(ask(text, as_json=True, lines="4").body) == {"lines": "4", "text": "f"}


@pytest.mark.parametrize("typed", ["21", "50-60", "50-"])
def test_a_range_past_the_end_says_how_many_lines_there_are(typed):
    assert ask(TEXT, lines=typed).summary == "No such line. The result has 20 lines."


@pytest.mark.parametrize("typed", ["first", "-", "1-2-3", "9" * 5000])
def test_anything_else_gets_examples(typed):
    with pytest.raises(GuardError, match="such as 120-180"):
        ask(TEXT, lines=typed)
