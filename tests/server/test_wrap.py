import json
import signal
import subprocess

import pytest

from support import MCP_GUARD
from support.guards import AWS_KEY
from support.host import LEGACY, MODERN, eventually, ref_of, text_of
from support.rig import is_running
from support.upstream import BUILT_IN, parcels


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_results_are_cut_and_everything_else_passes_as_it_is(rig, version, monkeypatch):
    monkeypatch.setenv("DEPOT_TOKEN", "passed on")
    depot = rig.server("depot", modern=version == MODERN, page=5, instructions="Weigh in grams.")
    depot.command.append("${HOME} stays")
    host = rig.wrap(depot, version=version, capabilities={"elicitation": {}}, answer=lambda _: {"action": "accept"})
    welcome = host.welcome if version == LEGACY else host.result("server/discover")

    assert welcome["instructions"] == "Weigh in grams."
    assert list(host.tools()) == [*BUILT_IN, "read_result"]
    assert json.loads(host.read_all(ref_of(host.use("parcels", count=2000)))) == parcels(2000)
    assert host.result("x-custom/mirror", {"odd": [None, 2**70]})["mirrored"]["odd"] == [None, 2**70]
    assert host.request("x-custom/missing")["error"] == {"code": -32601, "message": "Method not found"}
    host.write({"method": "x-custom/nudge", "params": {"n": 1}})
    host.use("say", method="x-custom/news", params={"n": 2})
    assert host.heard("x-custom/news") == [{"n": 2}]
    assert eventually(lambda: depot.received("x-custom/nudge"))[0]["params"] == {"n": 1}
    host.result("tools/call", {"name": "sleep", "arguments": {"steps": 2}, "_meta": {"progressToken": "mine"}})
    assert [each["progressToken"] for each in host.heard("notifications/progress")] == ["mine"] * 2
    shown = host.use("env")
    seen = json.loads(host.read_all(ref_of(shown)) if "_meta" in shown else text_of(shown))
    assert (seen["env"]["DEPOT_TOKEN"], seen["argv"]) == ("passed on", ["${HOME} stays"])

    call = {"name": "ask", "arguments": {"method": "elicitation/create", "params": {"message": "Sure?"}}}
    asked = host.result("tools/call", call)
    if version == MODERN:
        answers = dict.fromkeys(asked["inputRequests"], {"action": "accept"})
        asked = host.result("tools/call", call | {"inputResponses": answers, "requestState": asked["requestState"]})
    assert json.loads(text_of(asked)) == {"action": "accept"}

    hanging = host.send("tools/call", {"name": "hang"})
    eventually(lambda: depot.runs("hang"))
    host.write({"method": "notifications/cancelled", "params": {"requestId": hanging.id}})
    [cancelled] = eventually(lambda: depot.received("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == depot.received("tools/call")[-1]["id"]


def test_a_crash_is_reported_as_unknown_and_ends_the_wrapper(rig):
    depot = rig.server("depot")
    host = rig.wrap(depot)

    assert "unknown" in text_of(host.use("crash"))
    assert host.process.wait(20) == 7
    assert "about to crash" in rig.log.read_text() and "exited with code 7" in rig.log.read_text()
    assert depot.runs() == 1


def test_a_killed_wrapper_takes_its_server_along(rig):
    stubborn = rig.server("stubborn", stubborn=True)

    rig.wrap(stubborn).process.send_signal(signal.SIGKILL)

    eventually(lambda: not any(map(is_running, stubborn.pids)), 10)


def test_it_needs_no_configuration_and_names_a_missing_command():
    done = subprocess.run([*MCP_GUARD, "wrap", "--", "no-such-server", "-y"], capture_output=True, text=True, input="")

    assert (done.returncode, done.stdout) == (1, "")
    assert "`no-such-server` was not found" in done.stderr and "Traceback" not in done.stderr


def test_a_secret_in_the_error_of_a_failed_listing_is_redacted(rig):
    host = rig.configure(redaction="redact").wrap(rig.server("depot", list_error=f"bad key {AWS_KEY}"))

    for reply in (host.request("tools/list"), host.request("tools/call", {"name": "echo"})):
        assert reply["error"]["message"] == "bad key [REDACTED:aws]"
