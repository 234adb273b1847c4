import json
import signal
import subprocess
from datetime import date, timedelta

import pytest

from mcp_guard.activity.call import Call
from mcp_guard.storage.database import StoreError
from mcp_guard.storage.journal import FILE_NAME, Journal
from support import MCP_GUARD
from support.activity import SMALL, cli, cli_json, event, keep_the_log_in, put_on_record, recording

DAY = 86400
THREE_DAYS_AGO = date.today() - timedelta(days=3)


FILTERS = [
    ([], "ci.old ci.log db.drop Web.fetch"),
    (["--tool", "CI.*"], "ci.old ci.log"),
    (["--tool", "web.*"], "Web.fetch"),
    (["--since", "1d"], "ci.log db.drop Web.fetch"),
    (["--since", "2 Days"], "ci.log db.drop Web.fetch"),
    (["--since", f"{THREE_DAYS_AGO}"], "ci.log db.drop Web.fetch"),
    (["--since", f"{THREE_DAYS_AGO:%Y/%m/%d} 08:30"], "ci.log db.drop Web.fetch"),
    (["--outcome", "refused", "--outcome", "error"], "ci.log db.drop"),
    (["--flagged"], "ci.old Web.fetch"),
    (["-n", "1", "--tool", "ci.*"], "ci.log"),
    (["-n", "0"], ""),
    (["--user", "ann"], "ci.log db.drop"),
    (["--user", "ann", "--tool", "db.*"], "db.drop"),
    (["--user", "Ann"], ""),
    (["--tool", "nothing.*"], ""),
]


def test_the_log_is_filtered(store_url):
    keep_the_log_in(store_url)
    put_on_record(
        event("ci.old", ago=9 * DAY, secrets='{"aws":1}'),
        event("", kind="find"),
        event("ci.log", outcome="error", user_name="ann"),
        event("db.drop", outcome="refused", decision="policy.deny", user_name="ann"),
        event("Web.fetch", findings='["injection"]'),
    )

    assert [(options, " ".join(row["tool"] for row in cli_json("log", *options))) for options, _ in FILTERS] == FILTERS


def test_a_line_names_the_rule_and_prints_control_characters_harmlessly():
    with recording() as recorder:
        recorder.call(Call("a\x1b[2J\n\ud800.b", decision="policy.deny", outcome="refused", findings=["x\u202e\r"]))

    [line] = cli("log").splitlines()
    assert line.endswith(r"a\x1b[2J\n\ud800.b  (by policy.deny; x\u202e\r)")


def test_a_line_names_the_user_and_says_that_a_script_made_the_call():
    with recording() as recorder:
        recorder.call(Call("ci.log", original=SMALL, delivered={}, user="ann", host="Cline"))

    assert cli("log").endswith("  ann  ci.log  (in a script)\n")
    assert [(row["user"], row["host"]) for row in cli_json("log")] == [("ann", "Cline")]


@pytest.mark.parametrize(("since", "message"), [("soon", "such as 12h or 7d"), ("7", "7 needs a unit")])
def test_a_time_that_is_not_understood_is_an_error(since, message):
    assert message in cli("log", "--since", since, exit_code=2)


@pytest.mark.parametrize("command", ["log", "stats"])
def test_a_damaged_log_is_named_with_the_fix(state, command):
    state.mkdir()
    (state / FILE_NAME).write_text("something else " * 100)

    assert "remove it to start a new log" in cli(command, exit_code=1)


def heed_ctrl_c():
    """A job in a shell's background inherits an order to ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_following_prints_each_new_call_once_and_ends_quietly(store_url):
    keep_the_log_in(store_url)
    put_on_record(event("ci.before"))
    command = [*MCP_GUARD, "log", "--follow", "--json", "--tool", "ci.*"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as follower:
        try:
            seen = [json.loads(follower.stdout.readline())["tool"]]
            for tool in "ci.first", "ci.second":
                put_on_record(event("db.other"), event(tool))
                seen.append(json.loads(follower.stdout.readline())["tool"])
            follower.send_signal(signal.SIGINT)
            assert (follower.communicate(timeout=20), follower.returncode) == ((b"", b""), 0)
        finally:
            follower.kill()

    assert seen == ["ci.before", "ci.first", "ci.second"]


def test_following_outlasts_a_failure_of_the_database(monkeypatch):
    put_on_record(event("ci.before"))
    ids = Journal.ids

    def fail(_):
        raise StoreError("It cannot be reached.")

    def between_polls():
        yield monkeypatch.setattr(Journal, "ids", fail)
        yield put_on_record(event("ci.during"))
        yield monkeypatch.setattr(Journal, "ids", ids)
        raise KeyboardInterrupt

    steps = between_polls()
    monkeypatch.setattr("mcp_guard.cli.log.time.sleep", lambda _: next(steps))

    assert [line.split()[-1] for line in cli("log", "--follow").splitlines()] == ["ci.before", "trying.", "ci.during"]
