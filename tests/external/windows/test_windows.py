"""The installed wheel on Windows: the main job, `install`, secrets, scripts and the end of child processes."""

import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from support.host import eventually, ref_of, text_of
from support.hosts import SECRET, save, save_servers, servers_of
from support.upstream import parcels

EXE = str(Path(sysconfig.get_path("scripts"), "mcp-guard.exe"))
AWKWARD = ["two words", "a&b", 'say "hi"', "100%", "C:\\dir\\", "a^b", "", "*.toml", "é→"]


@pytest.fixture(autouse=True)
def on_windows(home, monkeypatch):
    assert sys.platform == "win32", "run these tests with `make test-windows`"
    monkeypatch.setenv("APPDATA", str(home / "AppData/Roaming"))
    monkeypatch.setenv("LOCALAPPDATA", str(home / "AppData/Local"))


def command(*words, typed="", status=0):
    done = subprocess.run([EXE, *words], input=typed, capture_output=True, encoding="utf-8", timeout=100)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def scripted(rig, name, **script):
    """The scripted server reads its input in the locale's encoding."""
    server = rig.server(name, **script)
    server.entry["env"] = {"PYTHONUTF8": "1"}
    return server


def test_a_tool_is_found_and_called_and_its_cut_result_is_read_back_and_queried(rig):
    depot = scripted(rig, "depot")
    host = rig.start()

    assert host.find("list the parcels").startswith("depot.parcels(")
    assert json.loads(text_of(host.call("depot.echo", {"text": "é→\r\n"}))) == {"text": "é→\r\n"}
    ref = ref_of(host.call("depot.parcels", {"count": 3000}))

    assert host.read_all(ref, max_tokens=50_000) == json.dumps(parcels(3000))
    assert parcels(3000)[1717]["code"] in host.read_all(ref, sql="select code from rows where id = 1717")
    assert depot.runs("parcels") == 1


def test_a_script_passes_data_from_tool_to_tool(rig):
    scripted(rig, "depot")
    script = """
rows = call("depot.parcels", {"count": 500}).rows
call("depot.echo", {"grams": sql("select sum(grams) as g from t", t=rows)[0]["g"]}).data["grams"]
"""

    reply = rig.start().use("call_tool", script=script)

    assert text_of(reply).startswith(str(sum(each["grams"] for each in parcels(500))))


def test_install_gives_an_entry_that_runs_a_batch_file_with_its_arguments_and_uninstall_undoes_it(rig, monkeypatch):
    depot = rig.server("depot")
    save("tools/launcher.cmd", f'@"{sys.executable}" %*\r\n')
    monkeypatch.setenv("PATH", str(Path("tools").absolute()), prepend=os.pathsep)
    entry = {"command": "launcher", "args": [*depot.command[1:], *AWKWARD], "env": {"KEY": SECRET}}
    path = save_servers("APP/Claude/claude_desktop_config.json", depot=entry)
    original = path.read_bytes()

    command("install", "--yes")

    [written] = servers_of(path).values()
    bare = {name: os.environ[name] for name in ("SYSTEMROOT", "USERPROFILE", "APPDATA", "PATHEXT", "COMSPEC", "TEMP")}
    host = rig.host([written["command"], *written["args"]], env=bare | written["env"], cwd=Path.home())
    seen = json.loads(text_of(host.call("depot.env", raw=True)))
    assert (written["command"].lower(), seen["argv"], seen["env"]["KEY"]) == (EXE.lower(), AWKWARD, SECRET)
    eventually(lambda: re.search("depot +running", command("status")))
    host.close()
    command("uninstall", "--yes")
    assert path.read_bytes() == original


def test_a_server_is_added_with_a_secret_from_the_credential_manager_and_its_errors_are_kept(rig, monkeypatch):
    """The credentials are those of Wine's own folder."""
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.Windows.WinVaultKeyring")
    depot = rig.server("depot")

    assert "in the keychain" in command("secret", "set", "depot", typed=f"{SECRET}\n")
    command("add", "depot", "--env", "KEY=${secret:depot}", "--", *depot.command, "*")
    seen = json.loads(command("call", "depot.env", "--raw"))
    command("call", "depot.crash", status=1)

    assert (seen["env"]["KEY"], seen["argv"]) == (SECRET, ["*"])
    assert "about to crash" in command("logs", "depot")
    command("secret", "remove", "depot")


@pytest.mark.parametrize("end", [lambda host: host.close(), lambda host: host.process.kill()], ids=["closed", "killed"])
def test_a_stubborn_server_behind_a_batch_file_and_its_child_end_with_the_gateway(rig, end):
    stubborn = rig.server("stubborn", stubborn=True)
    stubborn.entry["command"] = str(save("launcher.cmd", f'@"{sys.executable}" %*\r\n'))
    host = rig.start()
    host.call("stubborn.count")
    assert all(map(psutil.pid_exists, stubborn.pids))

    end(host)

    eventually(lambda: not set(stubborn.pids) & set(psutil.pids()))


def test_a_wrapped_server_has_its_result_cut(rig):
    host = rig.wrap(rig.server("depot"))

    assert host.read_all(ref_of(host.use("parcels", count=3000)), max_tokens=50_000) == json.dumps(parcels(3000))
