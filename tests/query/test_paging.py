import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.core.model import GuardError
from mcp_guard.query.answer import Answer
from mcp_guard.query.cursor import Cursors
from mcp_guard.query.paging import Frame, answer_page, message_page, text_page
from support.reading import next_cursor, text_of, true_tokens

CURSORS = Cursors("a result")
SCRAPS = st.text(st.characters(exclude_categories=())) | st.sampled_from(
    ["a line\r\n", "日本語。", "👩‍🔬", " ", "0f3a"]
)
TEXTS = st.lists(st.tuples(SCRAPS, st.integers(1, 12)), min_size=1, max_size=8).map(
    lambda runs: "." + "".join(scrap * times for scrap, times in runs)
)
FORMATS = st.sampled_from(["auto", "json", "json-pretty"])
FRAMES = st.builds(Frame, st.integers(90, 400), st.none() | st.integers(160, 900), FORMATS)


def pages(page, subject, frame):
    replies = [page(subject, "", CURSORS, frame)]
    while cursor := next_cursor(replies[-1]):
        assert cursor in replies[-1]["content"][-1]["text"]
        replies.append(page(subject, cursor, CURSORS, frame))
    return replies


def assert_within(frame, replies):
    for text in map(text_of, replies):
        assert true_tokens(text) <= frame.tokens
        assert not frame.bytes or len(text.encode(errors="surrogatepass")) <= frame.bytes


def first_blocks(replies):
    return [reply["content"][0]["text"] for reply in replies]


@given(TEXTS, FRAMES)
def test_pages_join_to_the_text_and_each_fits_the_budget(text, frame):
    replies = pages(text_page, text, frame)
    assert "".join(first_blocks(replies)) == text
    assert_within(frame, replies)


@pytest.mark.parametrize("character", ["e\u0301", "👩‍🔬", "👍🏽", "❤️", "कि"])
@pytest.mark.parametrize("size", [200, 201, 203])
def test_no_page_ends_inside_a_character(character, size):
    for page in first_blocks(pages(text_page, character * 150, Frame(3500, size))):
        assert page.replace(character, "") == "", unicodedata.name(page[-1])


def test_pages_end_with_a_line_and_are_mostly_full():
    text = "".join(f"step {n} of the build is done\n" for n in range(3000))
    replies = pages(text_page, text, Frame(3500))
    assert all(page.endswith("\n") for page in first_blocks(replies))
    assert all(true_tokens(text_of(reply)) > 2300 for reply in replies[:-1])


@given(st.lists(TEXTS, min_size=1, max_size=5), FRAMES.filter(lambda frame: frame.as_json))
def test_in_a_json_format_every_page_of_an_answer_parses_and_nothing_is_lost(values, frame):
    body = "\n".join(json.dumps([value], ensure_ascii=False) for value in values)
    replies = pages(answer_page, Answer("Found", body), frame)
    found, parts = [], ""
    for page in map(json.loads, map(text_of, replies)):
        found += page.get("results", [])
        parts += page.get("part", "")
        if parts and parts == json.dumps([values[len(found)]], ensure_ascii=False):
            found, parts = [*found, json.loads(parts)], ""
    assert json.dumps(found) == json.dumps([[value] for value in values])
    assert_within(frame, replies)


def test_every_page_of_rows_has_the_summary_and_the_header():
    rows = [f"{n}|name {n}" for n in range(300)]
    replies = pages(answer_page, Answer("300 rows", "\n".join(rows), ("id", "name")), Frame(300))
    lines = [page.split("\n") for page in first_blocks(replies)]
    assert len(lines) > 3
    assert all(page[:2] == ["300 rows", "id|name"] for page in lines)
    assert [row for page in lines for row in page[2:]] == rows


def test_the_first_page_ends_after_the_best_entries():
    assert first_blocks(pages(answer_page, Answer("Hits", "good\nweak", best=5), Frame(3500))) == [
        "Hits\ngood",
        "Hits\nweak",
    ]


@given(TEXTS, FRAMES)
def test_a_message_fits_the_budget(message, frame):
    reply = message_page(message, frame, error=True)
    assert_within(frame, [reply])
    assert not frame.as_json or "error" in json.loads(text_of(reply))


def test_a_budget_too_small_for_any_page_says_so():
    with pytest.raises(GuardError, match="Raise `max_tokens`"):
        text_page("word " * 100, "", CURSORS, Frame(5))


@given(st.integers(1, 2**26))
def test_a_cursor_leads_back_to_its_place(offset):
    assert CURSORS.offset(CURSORS.at(offset)) == offset


@pytest.mark.parametrize("cursor", ["2", "100", "3500", "-1000", "next", "9" * 5000, Cursors("another").at(4000)])
def test_a_guessed_or_foreign_cursor_is_refused(cursor):
    with pytest.raises(GuardError, match="cursor from the last reply"):
        CURSORS.offset(cursor)
