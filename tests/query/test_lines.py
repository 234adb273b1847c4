import json
import re

import pytest

from mcp_guard.core.model import GuardError
from mcp_guard.query.cursor import Cursors
from mcp_guard.query.paging import Frame, answer_page
from support.reading import ask, next_cursor, true_tokens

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
    assert ask(TEXT, lines=typed).body == "".join(f"text {n}\n" for n in numbers)


def test_lines_are_exact_and_only_a_line_feed_ends_one():
    text = "a\r\n\t\x1b[1mb\rc\x0cd\u2028e \r\n\r\nf"
    assert ask(text, lines="2-4").body == "\t\x1b[1mb\rc\x0cd\u2028e \r\n\r\nf\n"
    assert json.loads(ask(text, as_json=True, lines="4").body) == {"lines": "4", "text": "f"}


@pytest.mark.parametrize("typed", ["21", "50-60", "50-"])
def test_a_range_past_the_end_says_how_many_lines_there_are(typed):
    assert ask(TEXT, lines=typed).summary == "No such line. The result has 20 lines."


@pytest.mark.parametrize("typed", ["first", "-", "1-2-3", "9" * 5000])
def test_anything_else_gets_examples(typed):
    with pytest.raises(GuardError, match="such as 120-180"):
        ask(TEXT, lines=typed)


def pages(answer, tokens):
    replies = [answer_page(answer, "", Cursors(""), Frame(tokens))]
    while cursor := next_cursor(replies[-1]):
        replies.append(answer_page(answer, cursor, Cursors(""), Frame(tokens)))
    return [reply["content"][0]["text"] for reply in replies]


def test_each_run_of_lines_has_one_label_and_costs_little_more_than_its_text():
    text = "".join(f"total = add({n})\n" for n in range(1, 901))
    assert pages(ask(text, lines="7-8,20"), 3500) == [
        "[Lines 7-8 of 900, exact]\ntotal = add(7)\ntotal = add(8)\n[Lines 20 of 900, exact]\ntotal = add(20)"
    ]
    [page] = pages(ask(text, lines="101-200"), 3500)
    assert true_tokens(page) < 1.03 * true_tokens("".join(text.splitlines(keepends=True)[100:200]))


def test_every_page_names_the_lines_that_it_holds():
    lines = [f"step {n} of the build" for n in range(1, 901)]
    shown = []
    for page in pages(ask("\n".join(lines), lines="5-400,600-"), 300):
        for first, last, run in re.findall(r"\[Lines (\d+)-?(\d*) of 900, exact\]\n([^\[]*)", page):
            assert run.splitlines() == lines[int(first) - 1 : int(last or first)]
            shown += run.splitlines()
    assert shown == lines[4:400] + lines[599:]


def test_a_line_that_is_longer_than_a_page_is_said_to_be_split():
    first, *_, last = pages(ask("word " * 600, lines="1"), 300)
    assert first.startswith("[Lines 1 of 1, the last in part, exact]")
    assert last.startswith("[Lines 1 of 1, the first from its middle, exact]")


def test_in_data_that_is_mostly_one_text_the_lines_are_those_that_its_view_numbers():
    answer = ask({"code": 0, "stdout": TEXT}, lines="3-4")
    assert pages(answer, 300) == ["[Lines 3-4 of 20 in the text at $.stdout, exact]\ntext 3\ntext 4"]
