import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.summaries.passages import prose_chunks, sentences
from mcp_guard.summaries.verdict import Answer, Refusal, judge
from support.ollama import paragraph

TEXT = paragraph(7)
EVERY = sentences(TEXT)
FILLER = " ".join(EVERY[1:12])


def verdict(answer, text=TEXT, min_facts_kept=0.97, complete=True):
    [chunk] = prose_chunks(text)
    answer = answer if isinstance(answer, str) else json.dumps({"keep": answer})
    return judge(chunk, Answer(answer, complete), min_facts_kept)


def test_the_chosen_sentences_come_in_their_order_with_each_gap_marked():
    assert verdict([5, 1, 2, 5]) == f"{EVERY[0]} {EVERY[1]} … {EVERY[4]} …"


@given(st.lists(st.integers(1, len(EVERY)), min_size=1, max_size=8))
def test_all_that_is_shown_stands_in_the_original(numbers):
    assert all(run.strip() in TEXT for run in verdict(numbers).split("…"))


def test_a_truncated_answer_is_thrown_away():
    assert verdict([1], complete=False) is Refusal.TRUNCATED


@pytest.mark.parametrize("answer", ["", "The team did not talk.", "[1]", [], [0], [99], [1, "2"], [True]], ids=repr)
def test_what_is_not_a_choice_of_sentences_is_refused(answer):
    assert verdict(answer) is Refusal.NOT_A_CHOICE


def test_lost_facts_are_put_back_in_their_sentence_as_far_as_the_setting_asks():
    assert verdict([3]) == f"{EVERY[0]} … {EVERY[2]} …"
    assert verdict([3], min_facts_kept=0) == f"… {EVERY[2]} …"


def test_a_choice_that_saves_little_is_refused():
    dense = " ".join(f"The team talked about the slow release for {minutes} minutes." for minutes in range(20))

    assert verdict([1], dense) is verdict(list(range(1, len(EVERY)))) is Refusal.TOO_LONG


@pytest.mark.parametrize(
    ("text", "number", "kept"),
    [
        ("The disk was to blame. That turned out to be wrong.", 1, "turned out to be wrong"),
        ("The disk may be wiped. But first it must be copied.", 1, "must be copied"),
        ("The copy is kept in the vault. It may be deleted.", 2, "The copy is kept"),
        ("Never do these things:\n- Stop the pump.\n- Open the valve.\n- Wipe the disk.", 3, "Never do"),
        ("Never do these things:\n1. Stop the pump.\n2. Open the valve.\n3. Wipe the disk.", 3, "Never do"),
        ("Do not let tools, e.g. Sweeper, or Dr. Lee wipe the disk.", 1, "wipe the disk"),
        ("The list is long. Ask again with cursor abcdefghijklmnop for the rest.", 1, "abcdefghijklmnop"),
    ],
)
def test_a_sentence_brings_what_would_change_its_meaning(text, number, kept):
    assert kept in verdict([number], f"{text} {FILLER}", min_facts_kept=0)
