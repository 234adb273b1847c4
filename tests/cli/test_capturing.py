import json
import stat

import pytest

from mcp_guard.activity.call import Call
from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import Tool, text_result
from mcp_guard.views.result import shrink
from mcp_guard.views.view import Origin
from support.activity import BIG, SMALL, cli, cli_json, recording
from support.host import eventually

REF = "r" + "7" * 25
KEY = "ghp_" + "aB3" * 12


def shrunk_call(tool_ref, original, **more):
    shrunk = shrink(original, Shaping(), ref=REF, origin=Origin())
    return Call(tool_ref, original=original, delivered=shrunk.result if shrunk else original, **more)


def capture(*calls, **settings):
    cli("capture", "on")
    with recording(**settings) as recorder:
        for call in calls:
            recorder.call(call)


def files(state):
    return sorted((state / "captures").glob("*.json"))


def test_capture_is_switched_while_a_gateway_runs():
    with recording() as recorder:
        for count, action in enumerate(["status", "on", "off"], 1):
            assert cli_json("capture", action)["on"] == (action == "on")
            recorder.call(shrunk_call(f"after.{action}", SMALL))
            eventually(lambda count=count: len(cli_json("log")) == count)

    assert [each["tool"] for each in cli_json("compare")] == ["after.on"]
    assert "holds 1 capture," in cli("capture")
    assert cli_json("capture", "clear")["captures"] == 0


def test_a_capture_is_private_and_holds_no_secret_and_no_ref(state):
    origin = Origin(Tool("ci", {"name": "log"}), {"password": "zebra"})
    capture(
        shrunk_call("ci.log", BIG, origin=origin, focus=KEY),
        shrunk_call("ci.env", text_result(f"TOKEN={KEY} pin-4711")),
        redaction={"mode": "off", "patterns": [r"pin-\d+"]},
    )

    written = "".join(path.read_text() for path in files(state))
    assert [hidden for hidden in (KEY, REF, "zebra", "4711") if hidden in written] == []
    assert "TOKEN=[REDACTED:github]" in written
    assert [stat.S_IMODE(path.stat().st_mode) for path in files(state)] == [0o600, 0o600]


def test_a_piece_of_a_secret_in_a_view_is_not_captured(state):
    original = text_result(f"token {KEY}\n" + BIG["content"][0]["text"])
    capture(Call("ci.log", original=original, delivered=text_result(f"1: token {KEY[:20]}…")))

    assert KEY[:20] not in files(state)[0].read_text()
    assert cli_json("compare")[0]["verdict"] == "cut"


def test_a_withheld_result_is_not_captured(state):
    capture(Call("web.get", "injection", "refused", original=BIG, delivered=SMALL))

    assert files(state) == []


def test_captures_keep_to_their_size_by_dropping_the_oldest(state):
    calls = [Call(f"ci.log{number}", original=BIG, delivered=SMALL) for number in range(12)]
    capture(
        *calls, Call("ci.huge", original=text_result("x" * 400_000), delivered=SMALL), capture={"max_size": "300KB"}
    )

    assert sum(path.stat().st_size for path in files(state)) <= 300_000
    assert [json.loads(path.read_text())["tool"] for path in files(state)] == [f"ci.log{n}" for n in range(7, 12)]


def test_compare_shows_each_original_beside_what_was_delivered():
    capture(shrunk_call("db.query", SMALL), shrunk_call("ci.log", BIG), shrunk_call("ci.\x1b[2J", text_result("\x07")))

    shown = cli("compare", "--tool", "CI.*")

    assert any(line.startswith("a line of the build's log ") and "|  [" in line for line in shown.splitlines())
    assert shown.endswith("1 unchanged, 1 cut\n")
    assert r"ci.\x1b[2J" in shown
    assert "\x07" not in shown
    assert [each["verdict"] for each in cli_json("compare", "--last", 2)] == ["unchanged", "cut"]


def test_in_shadow_mode_compare_shows_what_would_have_gone_out():
    view = shrunk_call("ci.log", BIG).delivered
    capture(Call("ci.log", mode="shadow", original=BIG, delivered=BIG, projected=lambda: view))

    assert "(projected)  cut" in cli("compare", "--brief")


def test_a_changed_value_makes_compare_fail():
    capture(Call("db.query", original=text_result('{"total": 1.10}'), delivered=text_result('{"total":1.1}')))

    assert "value changed: $.total is 1.10, not 1.1" in cli("compare", exit_code=1)
    assert cli_json("compare", exit_code=1)[0]["verdict"] == "value changed"


@pytest.mark.parametrize(
    ("content", "cause"), [("{", "is not JSON"), ("[]", "is not a capture"), ('{"format": 99}', "Upgrade mcp-guard")]
)
def test_a_file_that_is_of_no_use_is_named_and_the_others_are_compared(state, content, cause):
    capture(shrunk_call("db.query", SMALL))
    (state / "captures" / "other.json").write_text(content)

    shown = cli("compare")

    assert cause in shown
    assert shown.endswith("1 unchanged\n")


def test_compare_without_captures_says_how_to_get_some():
    assert "mcp-guard capture on" in cli("compare", exit_code=1)
