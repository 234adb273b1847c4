import gc
import sqlite3
import stat
import threading
import weakref
from contextlib import closing, suppress
from functools import reduce

import pytest

from mcp_guard.activity.call import Call
from mcp_guard.core.jsontext import Number
from mcp_guard.core.model import GuardError, text_result
from mcp_guard.core.tokens import estimate
from mcp_guard.storage.journal import FILE_NAME, Filter
from mcp_guard.views.view import Origin
from support.activity import BIG, SMALL, cli_json, journal, keep_the_log_in, recording
from support.host import eventually


def test_a_call_leaves_one_row_with_its_sizes():
    with recording() as recorder:
        recorder.call(Call("ci.log", seconds=0.25, original=BIG, delivered=SMALL, cut=True, secrets={"aws": 2}))

    [row] = cli_json("log")
    assert (row["tool"], row["decision"], row["outcome"], row["ms"], row["cut"]) == ("ci.log", "allow", "ok", 250, True)
    assert (row["bytes_in"], row["bytes_out"]) == (52_000, 9)
    assert row["tokens_in"] > 100 * row["tokens_out"] > 0
    assert row["secrets"] == {"aws": 2}


def test_a_size_counts_utf8_and_what_is_not_text():
    result = {"content": [{"type": "text", "text": "é" * 50}, {"type": "image"}], "structuredContent": {"a": 1}}
    with recording() as recorder:
        recorder.call(Call("ci.log", original=result, delivered=result))

    assert cli_json("log")[0]["bytes_in"] == 100 + len('{"type":"image"}{"a":1}')


def test_the_log_is_private_and_holds_no_content(state):
    with recording() as recorder:
        recorder.find(text_result("ci.log() zebra"), 0)
        recorder.call(Call("ci.log", original=text_result("zebra"), delivered=text_result("zebra!"), focus="zebra"))
        recorder.read("ci.log", "r_zebra", text_result("zebra"), 0)

    written = b"".join(path.read_bytes() for path in state.iterdir())
    assert b"ci.log" in written
    assert b"zebra" not in written
    assert stat.S_IMODE((state / FILE_NAME).stat().st_mode) == 0o600


def test_rows_appear_and_results_are_let_go_while_the_gateway_runs():
    class Result(dict):
        pass

    result = Result(BIG)
    held = weakref.ref(result)
    with recording() as recorder:
        recorder.call(Call("ci.log", original=result, delivered=SMALL))
        del result
        eventually(lambda: cli_json("log"))
        gc.collect()
        assert held() is None


def test_a_shadow_call_does_not_wait_for_its_measurement():
    returned = threading.Event()

    with recording() as recorder:
        call = Call("ci.log", mode="shadow", original=BIG, delivered=BIG, projected=lambda: returned.wait(5) and SMALL)
        recorder.call(call)
        returned.set()

    [row] = cli_json("log")
    assert 0 < row["tokens_projected"] < row["tokens_out"] == row["tokens_in"]


def test_a_failed_projection_counts_as_no_saving_and_its_message_is_not_logged(caplog):
    def fail():
        raise ValueError("zebra")

    with recording() as recorder:
        recorder.call(Call("ci.log", mode="shadow", original=BIG, delivered=BIG, projected=fail))

    [row] = cli_json("log")
    assert row["tokens_projected"] == row["tokens_in"]
    assert "ValueError" in caplog.text
    assert "zebra" not in caplog.text


def test_a_result_that_cannot_be_measured_still_leaves_its_row():
    with recording() as recorder:
        recorder.call(Call("ci.log", original={"content": [object()]}, delivered=SMALL))

    assert [row["tool"] for row in cli_json("log")] == ["ci.log"]


@pytest.mark.parametrize("fault", ["not a folder", "not a database", "newer"])
def test_an_unusable_log_costs_one_warning_and_is_left_alone(state, caplog, fault):
    path = state if fault == "not a folder" else state / FILE_NAME
    if fault == "newer":
        state.mkdir()
        with closing(sqlite3.connect(path)) as newer:
            newer.execute("pragma user_version = 99")
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text("something else " * 100)
    before = path.read_bytes()

    with recording() as recorder:
        recorder.call(Call("ci.log"))
        eventually(lambda: caplog.records)
        recorder.call(Call("ci.log"))

    assert len(caplog.records) == 1
    assert path.read_bytes() == before


def test_rows_that_meet_a_locked_log_are_written_later(state, caplog, monkeypatch):
    monkeypatch.setattr("mcp_guard.storage.sqlite.database.LOCK_WAIT_SECONDS", 0.01)
    journal().ids()
    with closing(sqlite3.connect(state / FILE_NAME, isolation_level=None)) as other, recording() as recorder:
        other.execute("begin immediate")
        recorder.call(Call("ci.first"))
        eventually(lambda: caplog.records)
        other.execute("rollback")
        recorder.call(Call("ci.second"))

    assert [row["tool"] for row in cli_json("log")] == ["ci.first", "ci.second"]


@pytest.mark.slow
def test_events_wait_while_the_database_is_down_and_are_written_with_no_further_call(postgres, caplog):
    """It takes some seconds, as it stops and starts a real PostgreSQL."""
    keep_the_log_in(postgres.new_database())

    def tools():
        with suppress(GuardError):
            return [call.tool for call in journal().calls(Filter(), journal().ids())]

    with recording() as recorder:
        recorder.call(Call("ci.before"))
        eventually(tools)
        postgres.stop()
        try:
            recorder.call(Call("ci.during"))
            eventually(lambda: "Calls are not affected" in caplog.text)
        finally:
            postgres.start()
        eventually(lambda: tools() == ["ci.before", "ci.during"])


def test_a_name_that_a_database_cannot_hold_is_escaped_and_can_be_asked_for(store_url):
    keep_the_log_in(store_url)
    with recording() as recorder:
        recorder.call(Call("a.\0\ud800'%:b", user="z\udcff", host="\0", findings=["\0"], secrets={"\0": 1}))

    [row] = cli_json("log", "--user", "z\udcff")
    assert (row["tool"], row["user"]) == (r"a.\x00\ud800'%:b", r"z\udcff")
    assert cli_json("stats")["secrets"] == {row["tool"]: {"\0": 1}}


@pytest.mark.parametrize("odd", [Number("1.10"), "\ud800", reduce(lambda inner, _: [inner], range(900), [])])
def test_arguments_of_any_json_are_measured(odd, caplog):
    with recording() as recorder:
        recorder.call(Call("ci.log", origin=Origin(arguments={"odd": odd, "text": "word " * 100})))

    assert (cli_json("log")[0]["typed"] > 100, caplog.text) == (True, "")


def test_under_load_the_tokens_of_short_results_are_still_about_right():
    texts = [f"Order A-{number} was shipped to {'the depot ' * (number % 9)}today." for number in range(1000)]
    with recording() as recorder:
        for result in map(text_result, texts):
            recorder.call(Call("shop.get", original=result, delivered=result))

    assert cli_json("stats")["total"]["tokens_in"] == pytest.approx(sum(map(estimate, texts)), rel=0.15)


def test_gateways_that_share_the_log_lose_no_row(store_url):
    keep_the_log_in(store_url)
    with recording() as first, recording() as second:
        for _ in range(500):
            first.call(Call("a.one"))
            second.call(Call("b.two"))

    assert [(tool["tool"], tool["calls"]) for tool in cli_json("stats")["tools"]] == [("a.one", 500), ("b.two", 500)]


def test_the_log_keeps_to_its_size_by_dropping_the_oldest_rows(state):
    with recording(audit={"max_size": "150KB"}) as recorder:
        for number in range(5000):
            recorder.call(Call(f"ci.tool_{number % 7}", seconds=number))

    kept = [row["ms"] / 1000 for row in cli_json("log", "--since", "1h")]
    assert 100_000 < (state / FILE_NAME).stat().st_size <= 150_000
    assert kept == list(range(5000 - len(kept), 5000))
    assert cli_json("stats")["total"]["calls"] == len(kept)


def test_a_flood_of_made_up_names_does_not_push_out_the_whole_log(state):
    with recording(audit={"max_size": "150KB"}) as recorder:
        for number in range(3000):
            recorder.call(Call(f"{number}.{'x' * 5000}"))

    assert (state / FILE_NAME).stat().st_size <= 150_000
    assert len(cli_json("log")) == 50


def test_nothing_is_written_with_the_audit_log_off(state):
    with recording(audit={"enabled": False}) as recorder:
        recorder.call(Call("ci.log"))

    assert not (state / FILE_NAME).exists()
