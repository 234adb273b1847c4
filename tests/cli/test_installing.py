"""`install` with real servers, and the entry that it writes, started as a host would start it."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support.host import text_of
from support.hosts import (
    CURSOR,
    SECRET,
    WINDSURF,
    Keyboard,
    all_files,
    commit,
    install,
    reports,
    run,
    save,
    save_servers,
    servers_of,
)

BARE_PATH = "/usr/bin:/bin"
AWKWARD = ["two words", "a&b", 'say "hi"', "100%", "C:\\dir\\", "${plain}", "", "3.10", "é"]


@pytest.fixture(autouse=True)
def search_by_words(state):
    """Otherwise `install` would download the search model."""
    save(state / "mcp-guard.yml", "search: {semantic: false}\n")


def launch(rig, entry, **options):
    """With nothing but a desktop app's few variables."""
    env = {"HOME": str(Path.home()), "PATH": BARE_PATH, **options.pop("env", {}), **entry.get("env", {})}
    return rig.host([entry["command"], *entry["args"]], env=env, **{"cwd": "/", **options})


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
@pytest.mark.slow
def test_the_entry_works_with_a_bare_path_from_another_folder(rig, tmp_path, monkeypatch, mode):
    server = rig.server("depot")
    # Like npx, the launcher finds its own interpreter on the PATH.
    save("tools/launcher", '#!/bin/sh\nexec runtime "$@"\n').chmod(0o755)
    save("tools/runtime", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'tools'}:{os.environ['PATH']}")
    entry = {
        "command": "launcher",
        "args": [*server.command[1:], *AWKWARD],
        "env": {"KEY": SECRET},
        "cwd": str(tmp_path),
    }
    path = save_servers("APP/Claude/claude_desktop_config.json", depot=entry)

    assert reports("install", "--yes", *mode)[0]["servers"] == ["depot"]

    [written] = servers_of(path).values()
    host = launch(rig, written, cwd=written.get("cwd", "/"))
    seen = json.loads(text_of(host.use("env") if mode else host.call("depot.env", raw=True)))
    assert (seen["argv"], seen["env"]["KEY"], seen["cwd"]) == (AWKWARD, SECRET, str(tmp_path))


def test_a_teams_entry_works_in_a_subfolder_of_another_checkout(rig, tmp_path, monkeypatch):
    save_servers(
        "mine/.mcp.json", depot=rig.server("depot").entry | {"env": {"KEY": SECRET}}, other=rig.server("o").entry
    )
    monkeypatch.chdir("mine")
    commit(".mcp.json")
    run("install", "--yes", "--no-check")
    monkeypatch.chdir(tmp_path)
    theirs = Path("mine").rename(tmp_path / "theirs")
    (theirs / "src").mkdir()

    entry = servers_of(theirs / ".mcp.json")["mcp-guard-project"]
    host = launch(rig, entry, cwd=theirs / "src", env={"PATH": f"{Path(sys.executable).parent}:{BARE_PATH}"})

    seen = {name: text_of(host.use(name)) for name in host.tools() if name.endswith("env")}
    assert sorted((name.startswith("depot"), SECRET in text) for name, text in seen.items()) == [
        (False, False),
        (True, True),
    ]


class _AsksForLogin(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Bearer")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


def test_a_server_that_does_not_start_stays_with_the_reason(rig):
    good, bad = rig.server("good"), rig.server("bad", crash=f"bad licence {SECRET}")
    with HTTPServer(("127.0.0.1", 0), _AsksForLogin) as remote:
        threading.Thread(target=remote.serve_forever, args=(0.01,), daemon=True).start()
        path = save_servers(
            WINDSURF,
            "missing-command",
            good=good.entry,
            bad=bad.entry | {"env": {"LICENCE": SECRET}},
            remote={"serverUrl": f"http://127.0.0.1:{remote.server_port}/mcp"},
        )
        [report] = reports("install", "--yes")
        remote.shutdown()

    assert list(servers_of(path)) == ["missing-command", "bad", "remote", "mcp-guard"]
    assert "missing-command" in report["staying"]["missing-command"]
    assert "bad licence ****" in report["staying"]["bad"]
    assert "needs a login" in report["staying"]["remote"]
    assert (good.starts, good.runs()) == (1, 0)


def test_the_other_commands_find_what_was_installed(rig):
    server = rig.server("depot")
    path = save_servers(WINDSURF, depot=server.entry | {"disabledTools": ["crash"]})
    run("install", "--yes")

    assert run("find", "list parcels").stdout.startswith("depot.parcels(")
    assert server.starts == 1

    host = launch(rig, servers_of(path)["mcp-guard"])
    assert host.call("depot.crash")["isError"]
    assert text_of(host.call("depot.count")) == "call 1"
    host.close()
    assert "depot.count" in run("log").stdout


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked_first_and_what_changes_meanwhile_is_kept(rig, answer):
    first, second = rig.server("first"), rig.server("second")
    path = save_servers(CURSOR, first=first.entry)
    at_the_prompt = {}

    class Slow(Keyboard):
        def read1(self, size):
            save_servers(CURSOR, first=first.entry, second=second.entry)
            at_the_prompt.update(all_files())
            return super().read1(size)

    shown = run("install", status=0 if answer == "y" else 1, typed=Slow(f"{answer}\n".encode())).stderr

    assert shown.index("will move: first") < shown.index("Go ahead?")
    if answer == "y":
        assert (list(servers_of(path)), second.starts) == (["second", "mcp-guard"], 0)
    else:
        assert all_files() == at_the_prompt


@pytest.mark.parametrize("piped", [None, "y\n"])
def test_with_no_terminal_nothing_is_started_installed_or_rolled_back(rig, piped):
    server = rig.server("depot")
    save_servers(CURSOR, depot=server.entry)
    before = all_files()

    assert "--yes" in run("install", status=1, typed=piped).stderr
    assert (all_files(), server.starts) == (before, 0)

    install()
    installed = all_files()
    assert "--yes" in run("rollback", status=1, typed=piped).stderr
    assert all_files() == installed
