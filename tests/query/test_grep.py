import json
import re

import pytest

from mcp_guard.core.model import GuardError
from support.reading import ask, orders

LOG = "".join(f"step {n}\r\n" for n in range(1, 100)).replace("step 50", "\x1b[31mFAIL\x1b[0m cost $5 (net)")


def test_a_match_comes_with_its_line_number_and_context():
    answer = ask(LOG, grep=r"^FAIL cost.*\)$")
    assert answer.summary == "1 matching line of 99"
    assert answer.body == "48- step 48\n49- step 49\n50: FAIL cost $5 (net)\n51- step 51\n52- step 52"
    entries = [json.loads(line) for line in ask(LOG, as_json=True, grep="FAIL").body.split("\n")]
    assert entries[1:3] == [{"lines": "49", "context": "step 49"}, {"lines": "50", "text": "FAIL cost $5 (net)"}]


def test_many_matches_come_without_context():
    assert "-" not in ask(LOG, grep=r"step \d*[135]$").body


@pytest.mark.parametrize(
    ("typed", "reading"),
    [
        ("fail", "ignoring case"),
        (r"FAIL\|panic", r"reading \| as |"),
        ("/fail/i", "slashes"),
        ("$5 (net)", "plain text"),
    ],
)
def test_a_pattern_that_finds_nothing_is_read_another_way_and_the_reply_says_so(typed, reading):
    answer = ask(LOG, grep=typed)
    assert answer.summary.endswith(reading)
    assert "50: FAIL" in answer.body


def test_letter_case_counts_while_anything_matches():
    assert ask("Error\n" + "\n" * 5 + "error", grep="Error").body == "1: Error"


def test_a_pattern_may_span_lines():
    assert "7: step 7\n8: step 8" in ask(LOG, grep=r"step 7\nstep 8").body


def test_a_long_line_shows_only_the_stretches_around_its_matches():
    body = ask(f"{'hay ' * 5000}needle one{' hay' * 5000} needle two{' hay' * 5000}", grep="needle").body
    assert re.fullmatch("1: ….*hay needle one hay.*…\n1: ….*hay needle two hay.*…", body)
    assert len(body) < 600


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        (r"^buyer-71$", '$[71].buyer.name: "buyer-71"'),
        (r'"id":71$', "$[71].id: 71"),
        (r'"id": 71,', "$[71].id: 71"),
        (r'"name": "buyer-71"', '$[71].buyer.name: "buyer-71"'),
        ("gift", '$[5].gift: {"wrapped":true}'),
    ],
)
def test_in_one_line_json_a_match_is_a_value_with_its_path(pattern, found):
    records = orders(500)
    records[5]["gift"] = {"wrapped": True}
    assert ask(records, grep=pattern).body == found


def test_a_pattern_across_the_members_of_one_line_json_still_matches():
    assert '"buyer-71", "city": "Cusco"' in ask(orders(500), grep='buyer-71", "city').body


def test_no_match_says_what_to_try():
    assert "No match in 99 lines" in ask(LOG, grep="absent").summary


@pytest.mark.parametrize("pattern", ["(", "*.py", "a{99999999999999999999}", "(" * 9000 + ")" * 9000])
def test_a_malformed_pattern_is_an_error(pattern):
    with pytest.raises(GuardError, match="Bad regular expression"):
        ask(LOG, grep=pattern)
