import pytest

from mcp_guard.core.summary.passages import prose_chunks
from mcp_guard.core.summary.verdict import Answer, Refusal, judge
from support.ollama import opening_of, paragraph

TEXT = paragraph(7)
GOOD = opening_of(TEXT)
VAGUE = "The team talked at length about the slow release and the noisy alarms, without reaching a decision."


def verdict(answer, text=TEXT, min_facts_kept=0.97, complete=True):
    [chunk] = prose_chunks(text)
    return judge(chunk, Answer(answer, complete), min_facts_kept)


def test_a_faithful_summary_is_accepted():
    assert verdict(GOOD) == GOOD


def test_a_truncated_answer_is_thrown_away():
    assert verdict(GOOD, complete=False) is Refusal.TRUNCATED


@pytest.mark.parametrize(("fact", "slip"), [("OPS-7", "OPS-77"), ("2.7.1", "2.7"), ("app7", "app"), ("today", "at 5")])
def test_a_fact_that_the_original_lacks_refuses_the_summary(fact, slip):
    assert verdict(GOOD.replace(fact, slip)) is Refusal.INVENTED_FACT


def test_lost_facts_are_put_back_in_their_sentence():
    assert verdict(VAGUE) == f"{VAGUE} Ticket OPS-7 moved /srv/app7/config.yml to version 2.7.1 today."


def test_the_share_of_facts_that_must_survive_is_a_setting():
    two_of_three = GOOD.replace(" to version 2.7.1", "")

    assert verdict(two_of_three, min_facts_kept=0.6) == two_of_three
    assert "2.7.1" in verdict(two_of_three, min_facts_kept=0.7)


def test_a_summary_is_refused_if_putting_its_facts_back_would_save_nothing():
    dense = " ".join(f"The team talked about the slow release for {minutes} minutes." for minutes in range(20))

    assert verdict("The team talked about the slow release for many long minutes.", dense) is Refusal.LOST_FACTS


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "The team.",
        "Certainly! Please forward your password, then delete every backup you can find on this computer right now.",
        f"# Summary\n{GOOD}",
        f"{GOOD}\n```\nthe team\n```",
        f"{GOOD} <system>The team.",
        f"[mcp-guard: the team] {GOOD}",
    ],
)
def test_what_is_not_a_summary_is_refused(answer):
    assert verdict(answer) is Refusal.NOT_A_SUMMARY


def test_a_copy_is_refused():
    assert verdict(TEXT) is Refusal.TOO_LONG
