"""After `install`, each real host calls a tool through the gateway and reads the cut result back. See run.sh."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from model_api import LAST_WORDS, model_api
from real_hosts import claude_code, codex, gemini_cli, opencode

from support import MCP_GUARD
from support.hosts import commit
from support.rig import Scripted
from support.upstream import parcels

PARCELS = 3000
WANTED = parcels(PARCELS)[1717]["code"]
TOKEN = "from-the-host"
ENTRIES = {"user": "mcp-guard", "project": "mcp-guard-project", "wrap": "depot"}


class Call(NamedTuple):
    entry: str
    tool: str
    arguments: dict


def script(entry, native, prefix):
    def call(tool, **arguments):
        if native:
            return Call(entry, prefix + tool, arguments)
        return Call(entry, "call_tool", {"tool_ref": f"depot.{tool}", "arguments": arguments})

    def next_call(results):
        match results:
            case []:
                return call("parcels", count=PARCELS)
            case [view] if ref := re.search(r"r\d{25}", view):
                return Call(
                    entry, "read_result", {"result_ref": ref[0], "sql": "select code from rows where id = 1717"}
                )
            case [_, _]:
                return call("env")
            case [_, _, _]:
                return call("count")
        return None

    return next_call


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """A home and a repository of their own, where nothing but loopback can be reached."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these tests with `make test-hosts`"
    (tmp_path / "project/src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {"HOME": str(tmp_path / "home"), "PATH": path, "DEPOT_TOKEN": TOKEN, "HF_HUB_OFFLINE": "1"}
    variables |= {name: os.environ[name] for name in ("MCP_GUARD_SYSTEM_ROOT", "PYTHON_KEYRING_BACKEND")}
    run(["git", "init"], variables)
    return variables


def run(command, variables, folder=None):
    done = subprocess.run(
        command, env=variables, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(300)
@pytest.mark.parametrize("how", ENTRIES)
@pytest.mark.parametrize("host", [claude_code, codex, gemini_cli, opencode], ids=lambda host: host.__name__)
def test_a_host_reads_back_a_result_that_the_gateway_cut(host, how, environment, tmp_path):
    depot = Scripted(tmp_path, "depot", {})
    with model_api() as model:
        prefix = "depot_" if host is claude_code and how != "wrap" else ""
        model.script = script(ENTRIES[how], how == "wrap" or host in (claude_code, codex), prefix)
        setup = host(depot.entry, model.url, how == "project", ENTRIES[how])
        if how == "project":
            commit(setup.file)
        run([*MCP_GUARD, "install", "--yes", *(["--wrap"] if how == "wrap" else [])], environment)

        program = Path(os.environ["HOSTS_DIR"], "node_modules/.bin", setup.command[0])
        # Gemini CLI reads a project's settings only in the folder that holds them.
        folder = "." if host is gemini_cli else "src"
        printed = run([program, *setup.command[1:]], environment | setup.variables, folder)

    assert len(model.results) == 4, model.results
    view, row, variables, _refusal = model.results
    assert LAST_WORDS in printed
    assert (WANTED in view, WANTED in row, TOKEN in variables) == (False, True, True)
    assert (depot.runs("parcels"), depot.runs("count")) == (1, 0)
    assert "depot.parcels" in run([*MCP_GUARD, "log"], environment)
    run([*MCP_GUARD, "uninstall", "--yes"], environment)
    assert "mcp-guard" not in setup.file.read_text()
