import json
import os
import socket
import sys
from pathlib import Path

import pytest

from mcp_guard.config.parse import read_config
from mcp_guard.config.trust import trust_config
from support.hosts import CURSOR, GEMINI, WINDSURF, install, run, save, save_servers, servers_of


def checks(*arguments, status=0):
    found = json.loads(run("doctor", "--json", *arguments, status=status).stdout)["checks"]
    return [each for each in found if each["subject"] != "search"]


def problems(*arguments, status=1):
    return [each for each in checks(*arguments, status=status) if each["status"] != "ok"]


def test_doctor_checks_every_installed_configuration_and_calls_no_tool(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # a team's entry has no path
    first, second = rig.server("first"), rig.server("second")
    save_servers(CURSOR, first=first.entry)
    save_servers(".roo/mcp.json", second=second.entry | {"env": {"KEY": "stays-in-the-host"}})
    install("--host", "cursor", "--wrap")
    install()

    found = {each["subject"]: each["status"] for each in checks(status=0)}

    subjects = ["store", "configuration", "entry first", "server first", "entry mcp-guard-project", "server second"]
    assert found == dict.fromkeys(subjects, "ok")
    assert (first.starts, second.starts, first.runs(), second.runs()) == (1, 1, 0, 0)


def test_a_file_that_was_named_to_install_is_checked_too(rig):
    save("tool.json", {"plugins": {"a": rig.server("a").entry}})
    install("--file", "tool.json#plugins")

    assert [each["subject"] for each in checks()] == ["store", "entry mcp-guard", "configuration", "server a"]


def test_with_nothing_set_up_it_says_how_to_begin():
    shown = run("doctor").stdout

    assert "mcp-guard install" in shown
    assert "search:" in shown


def test_a_server_that_fails_is_named_with_its_cause_and_its_file(rig):
    rig.server("bad", crash="no licence")

    [_, failure] = problems("--config", rig.configure().config)

    assert (failure["subject"], "no licence" in failure["detail"]) == ("server bad", True)
    assert str(rig.config) in failure["fix"]


@pytest.mark.parametrize(
    ("change", "detail", "fix"),
    [
        ({"command": "/gone/mcp-guard"}, "is not found", "mcp-guard install"),
        ({"args": ["start", "--config", "/gone/mcp-guard.yml"]}, "is missing", "Restore"),
        ({"disabled": True}, "switched off", "Switch it on"),
    ],
)
def test_a_broken_entry_comes_with_its_fix(rig, change, detail, fix):
    path = save_servers(WINDSURF, a=rig.server("a").entry)
    install()
    save_servers(WINDSURF, **{"mcp-guard": servers_of(path)["mcp-guard"] | change})

    [failure] = problems()

    assert detail in failure["detail"]
    assert fix in failure["fix"]


def test_a_variable_that_the_host_would_not_pass_on_is_pointed_out(rig, monkeypatch):
    save_servers(GEMINI, a=rig.server("a").entry)
    config = Path(install()[0]["config"])
    config.write_text(config.read_text() + "    env: {KEY: '${NEW_KEY}'}\n")
    monkeypatch.setenv("NEW_KEY", "set here only")

    [warning] = problems(status=0)

    assert warning["fix"] == "Set NEW_KEY to ${NEW_KEY} in the entry's `env`, and list it in MCP_GUARD_RESERVED."


def test_one_failure_does_not_hide_the_next(state):
    save(state, "a file where the folder belongs")
    save(CURSOR, "{")
    save("mcp-guard.yml", "polcy: {}")

    found = problems("--config", "mcp-guard.yml")

    assert [each["subject"] for each in found if each["status"] == "fail"] == ["store", "host", "configuration"]


def test_ollama_is_checked_when_it_is_on():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        save("mcp-guard.yml", {"summarize": {"enabled": True, "url": f"http://127.0.0.1:{unused.getsockname()[1]}"}})
        trust_config(read_config(Path("mcp-guard.yml").absolute()))

        assert problems()[-1]["subject"] == "Ollama"


def test_only_the_named_servers_are_started(rig):
    first, second, wrapped = rig.server("first"), rig.server("second"), rig.server("wrapped")
    save_servers(CURSOR, first=first.entry, second=second.entry, wrapped=wrapped.entry)
    install("--only", "wrapped", "--wrap")
    install()

    [failure] = problems("--only", "first,misspelt")

    assert failure["subject"] == "server misspelt"
    assert (first.starts, second.starts, wrapped.starts) == (1, 0, 0)
