"""What holds of the audit log in SQLite and in PostgreSQL alike."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from mcp_guard.storage.journal import FILE_NAME, Event, Filter, Journal, Scope
from support.activity import cli_json

NO_LIMIT = 10**9


@pytest.fixture
def journal(state, store_url, monkeypatch):
    monkeypatch.setattr("mcp_guard.storage.journal.BLOCK", 50)
    return Journal(state, store_url)


def history(count):
    """Out of order by up to an hour, as when a gateway's events had to wait."""
    random = Random(count)
    return [
        Event(
            1000 * number + random.randrange(3600),
            1,
            random.choice(["call", "call", "read", "list"]),
            random.choice(["a.one", "b.two"]),
            tokens_in=random.randrange(999),
            user_name=random.choice(["ann", "bob"]),
        )
        for number in range(count)
    ]


def assert_sums_match(journal, events, scope):
    by_tool, by_hour = Counter(), Counter()
    for each in events:
        if each.time >= scope.since and scope.user in (None, each.user_name) and each.kind != "list":
            by_tool[each.user_name, each.kind, each.tool] += each.tokens_in
            by_hour[each.time // 3600 * 3600] += each.tokens_in
    for row in journal.sums(scope):
        by_tool[row["user_name"], row["kind"], row["tool"]] -= row["tokens_in"]
    for start, _, read, _ in journal.savings(scope):
        by_hour[start] -= read
    assert by_tool == by_hour == Counter()


def test_an_event_comes_back_as_it_was(journal):
    counts = range(2**40, 2**40 + 5)
    event = Event(
        1750000000.25,
        2**60,
        "call",
        "ä.'\"\\",
        "x",
        "ok",
        "active",
        0.5,
        *counts,
        1,
        2,
        "{}",
        "[]",
        "ann",
        "Zed",
        1,
        3,
        4,
        5,
    )
    journal.append([event, bare := Event(1750000001, 1, "call")], NO_LIMIT)

    assert journal.calls(Filter(), journal.ids()) == [event, bare]


@pytest.mark.parametrize("batch", [30, 330], ids=["all blocks summed", "some not yet"])
def test_sums_are_exact_wherever_a_period_starts(journal, batch):
    events = history(330)
    for start in range(0, len(events), batch):
        journal.append(events[start : start + batch], NO_LIMIT)

    for since in 0, 20_000, 49_500, 50_500, 101_000, 298_000, 310_000, 10**6:
        for user in None, "ann":
            assert_sums_match(journal, events, Scope(since, user))


def test_past_its_size_the_oldest_events_go_and_the_sums_forget_them(journal):
    events = history(2000)
    for start in range(0, len(events), 80):
        journal.append(events[start : start + 80], 120_000)

    ids = journal.ids()
    assert (ids.stop, 100 < len(ids) < 1500) == (2001, True)
    assert_sums_match(journal, events[-len(ids) :], Scope())


def test_a_second_try_adds_only_what_the_first_did_not(journal):
    events = [Event(1750000000.123456 + number / 10**5, 7, "call", str(number)) for number in range(40)]
    journal.append(events[:30], NO_LIMIT)

    journal.append(events, NO_LIMIT, again=True)

    assert [call.tool for call in journal.calls(Filter(), journal.ids())] == list(map(str, range(40)))


def test_a_log_of_format_1_opens_whole(state):
    state.mkdir()
    with closing(sqlite3.connect(state / FILE_NAME)) as old:
        old.executescript(Path(__file__).with_name("activity-format-1.sql").read_text(encoding="utf-8"))
        before = old.execute("select * from events").fetchall()

    Journal(state, None).append([Event(1750009000, 1, "call", "ci.new", user_name="ann")], NO_LIMIT)

    with closing(sqlite3.connect(state / FILE_NAME)) as new:
        assert [row[:18] for row in new.execute("select * from events limit 6")] == before
        assert new.execute("pragma user_version").fetchone() == (2,)
    stats = cli_json("stats")
    assert (stats["saved_tokens"], stats["projected"]["saved_tokens"]) == (47_800, 7000)  # as that version reported
    assert (stats["catalog"]["tokens_out"], stats["secrets"]) == (400, {"ci.log": {"aws": 2}})
    assert [row["user"] for row in cli_json("log")] == [None, None, None, "ann"]


def test_calls_are_picked_by_tool_from_summed_blocks_and_from_the_rest(journal):
    journal.append([Event(1, 1, "call", f"a.{number}") for number in range(1, 121)], NO_LIMIT)
    wanted = Filter(is_wanted=lambda tool: tool in ("a.1", "a.60", "a.120"))

    assert [call.tool for call in journal.calls(wanted, journal.ids())] == ["a.1", "a.60", "a.120"]
    assert [call.tool for call in journal.calls(wanted, range(55, 120))] == ["a.60"]
