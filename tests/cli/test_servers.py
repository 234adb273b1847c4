"""`add`, `list`, `enable`, `disable`, `remove`, `secret` and the shell's completions."""

import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcp_guard.cli import main
from mcp_guard.config.load import load_config
from mcp_guard.config.parse import read_config
from mcp_guard.config.trust import trust_config
from mcp_guard.config.vault import Vault
from support import MCP_GUARD
from support.host import eventually, text_of
from support.hosts import CURSOR, GEMINI, SECRET, WINDSURF, Keyboard, all_files, install, run, save, save_servers
from support.upstream import definition

OWN = "# My note.\nsearch: {semantic: false}  # words do\n"


@pytest.fixture(autouse=True)
def own(state):
    return save(state / "mcp-guard.yml", OWN)


def add(name, *options):
    return run("add", name, "--no-check", *options, "--", name)


def listed():
    return {each["name"]: each for each in json.loads(run("list", "--json").stdout)["servers"]}


def test_a_server_is_tried_added_switched_and_removed_and_the_file_is_as_before(rig, own):
    depot = rig.server("depot", tools=[definition("one"), definition("two")])

    assert "with 2 tools" in run("add", "depot", "-e", f"KEY={SECRET}", "--", *depot.command).stdout
    assert (depot.starts, depot.runs(), load_config().servers["depot"].env) == (1, 0, {"KEY": SECRET})
    added = own.read_text()
    assert SECRET not in run("list").stdout + run("list", "--json").stdout
    run("disable", "depot")
    assert (listed()["depot"]["enabled"], load_config().enabled_servers) == (False, {})
    run("enable", "depot")
    assert own.read_text() == added
    run("remove", "depot", status=1)
    run("remove", "depot", typed=Keyboard(b"y\n"))
    assert own.read_text() == OWN


def test_a_server_that_fails_is_not_added_and_says_why(rig, own):
    broken = rig.server("broken", crash="no licence")

    assert "no licence" in run("add", "broken", "--", *broken.command, status=1).stderr
    assert own.read_text() == OWN


ENTRY = '{"command": "npx", "args": ["-y", "wiki"], "autoApprove": []}'


@pytest.mark.parametrize(
    ("words", "typed"),
    [
        (["-"], f'{{"mcpServers": {{"wiki": {ENTRY}}}}}'),
        ([], f'\ufeff```json\r\n{{"mcpServers": {{"wiki": {ENTRY}, // Yours.\r\n}}}}\r\n```\r\n'),
        (["-"], f'"mcpServers": {{"wiki": {ENTRY}}}'),
        (["-"], f'"wiki": {ENTRY},'),
        (["wiki", "-"], f'{{"mcp": {{"inputs": [], "servers": {{"@acme/long-name": {ENTRY}}}}}}}'),
        (["wiki", ENTRY], None),
        (["block.json"], None),
    ],
)
def test_a_block_is_taken_as_readmes_give_it(words, typed):
    save("block.json", f'{{"servers": {{"wiki": {ENTRY}}}}}')

    run("add", "--no-check", *words, typed=typed)

    assert {name: each["entry"] for name, each in listed().items()} == {
        "wiki": {"command": "npx", "args": ["-y", "wiki"]}
    }


@pytest.mark.parametrize(
    ("words", "typed", "message"),
    [
        (["add", "-"], '{"mcpServers":\n{"a": }}', "line 2"),
        (["add", "-"], "", "no servers"),
        (["add", "-"], ENTRY, "has no name"),
        (["add", "-"], '{"a": {"comand": "a"}}', "nearest valid key is `command`"),
        (["add", "-"], '{"a": {"command": "a", "disabledTools": ["x"]}}', "policy.deny"),
        (["add", "a"], None, "either a command"),
        (["add", "a", "https://a.test"], None, "with --url"),
        (["add", "a", "-e", "KEY", "a"], None, "NAME=VALUE"),
        (["add", "a", "--host", "cursr", "a"], None, "Did you mean cursor?"),
        (["add", "wiki", "a"], None, "already"),
        (["disable", "wiik"], None, "Did you mean wiki?"),
        (["disable", "wiki.delete_page"], None, "under `policy.deny`"),
        (["logs", "Wiki"], None, "Did you mean wiki?"),
        (["login", "wik"], None, "Did you mean wiki?"),
        (["secret", "set", "a b"], "x", "only letters"),
        (["secret", "set", "a"], "\n", "Nothing was stored"),
        (["secret", "set", "a", SECRET], None, "history"),
        (["statsu"], None, "Did you mean 'stat"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(words, typed, message):
    save_servers(CURSOR, "wiki")
    install()
    before = all_files()

    result = run(*words, typed=typed, status=None)

    assert (result.exit_code > 0, message in result.stderr, SECRET in result.output) == (True, True, False), (
        result.output
    )
    assert all_files() == before


@pytest.mark.parametrize("words", [["add", "b", "b"], ["disable", "a"], ["remove", "a", "--yes"], ["list"]])
def test_a_broken_file_is_left_alone_and_its_line_is_named(own, words):
    own.write_text(text := "servers:\n  a: {command: a}\n   b: [")

    assert f"{own}:3" in run(*words, status=1).stderr
    assert own.read_text() == text


def test_commands_that_edit_one_file_at_once_lose_nothing():
    commands = [subprocess.Popen([*MCP_GUARD, "add", name, "--no-check", name]) for name in "abcd"]

    assert ([each.wait() for each in commands], sorted(listed())) == ([0] * 4, list("abcd"))


def test_a_new_server_reaches_every_host_or_those_named():
    save_servers(CURSOR, "a")
    save_servers(GEMINI, b={"command": "b", "includeTools": ["read"]})
    install()

    assert "Hosts: cursor, gemini-cli." in add("all").stdout
    add("one", "--host", "cursor")
    run("enable", "a", "--host", "gemini-cli")
    run("disable", "all", "--host", "cursor")

    hosts = {name: each["hosts"] for name, each in listed().items()}
    assert hosts == {"a": ["cursor", "gemini-cli"], "b": ["gemini-cli"], "all": ["gemini-cli"], "one": ["cursor"]}
    assert load_config(host="gemini-cli").policy.allow == ("b.read", "all.*", "a.*")
    run("enable", "b", "--host", "gemini-cli")
    assert "b.*" not in load_config(host="gemini-cli").policy.allow


def test_of_two_servers_of_one_name_the_hosts_own_is_switched():
    save_servers(CURSOR, db={"command": "test-db"})
    save_servers(WINDSURF, db={"command": "live-db"})
    install()

    run("disable", "db", "--host", "windsurf")

    assert [list(load_config(host=each).enabled_servers) for each in ("cursor", "windsurf")] == [["db"], []]


def test_a_named_file_that_does_not_exist_is_made():
    add("a", "--config", "new.yml")

    assert list(load_config("new.yml").servers) == ["a"]


def test_what_a_host_would_lack_is_supplied_or_pointed_out(tmp_path, monkeypatch):
    save_servers(WINDSURF, "a")
    install()
    program = save("tools/new-server", "")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")

    shown = run("add", "new", "--no-check", "-e", "KEY=${NEW_KEY}", "--", "new-server", "tools").stdout

    server = load_config().servers["new"]
    assert (server.command, server.cwd, "does not pass on NEW_KEY" in shown) == (str(program), str(tmp_path), True)


def test_a_trusted_projects_file_stays_trusted_and_gets_nothing_unseen():
    project = save("mcp-guard.yml", "servers:\n  sleeper: {command: sleeper, disabled: true}\n")
    trust_config(read_config(project))

    add("a")
    assert "may be committed" in run("add", "b", "-e", f"KEY={SECRET}", "b", status=1).stderr
    assert "sleeper" in run("enable", "sleeper", status=1).stderr
    assert (load_config().path, list(load_config().enabled_servers)) == (project, ["a"])

    project.write_text(project.read_text().replace("command: a", "command: changed"))
    run("disable", "sleeper", "--config", project)
    assert load_config().origin.ignored == project


def test_a_secret_goes_to_the_keychain_and_reaches_only_its_server(rig, keychain, state):
    depot = rig.server("depot")
    run("secret", "set", "depot", typed=f"{SECRET}\r\n")
    run("add", "depot", "-e", "LICENCE=${secret:depot}", "--", *depot.command)

    assert json.loads(run("call", "depot.env", "--raw").stdout)["env"]["LICENCE"] == SECRET
    assert (list(keychain().values()), "keychain  depot" in run("secret", "list").stdout) == ([SECRET], True)
    assert not any(SECRET.encode() in path.read_bytes() for path in state.glob("*") if "snapshots" not in path.name)

    run("secret", "remove", "depot")
    assert (keychain(), "mcp-guard secret set depot" in run("call", "depot.env", status=1).stderr) == ({}, True)


def test_a_locked_keychain_stops_only_the_calls_that_need_it(rig, keychain, home):
    Vault(Path("state").absolute()).set("key", SECRET)
    rig.server("depot").entry["env"] = {"KEY": "${secret:key}"}
    rig.configure(search={"semantic": False}).run("index")
    save(home / "locked", "")
    host = rig.start()

    assert host.find("list parcels").startswith("depot.parcels(")
    assert "keychain is locked" in text_of(host.call("depot.count"))
    (home / "locked").unlink()
    assert text_of(host.call("depot.count")) == "call 1"


def test_with_no_keychain_a_private_file_is_used_and_that_is_said_once(state):
    said = [run("secret", "set", name, typed=SECRET).stderr for name in "ab"]

    assert ["no keychain" in each for each in said] == [True, False]
    assert (Vault(state).get("b"), Vault(state).path.stat().st_mode & 0o777) == (SECRET, 0o600)


def test_a_running_gateway_picks_up_a_new_server_and_a_new_secret(rig):
    def key():
        reply = host.call("depot.env", raw=True)
        return not reply.get("isError") and json.loads(reply["content"][0]["text"])["env"]["KEY"]

    host = rig.host([*MCP_GUARD, "start"])
    run("secret", "set", "key", typed="first")
    run("add", "depot", "--no-check", "-e", "KEY=${secret:key}", "--", *rig.server("depot").command)
    eventually(lambda: key() == "first")

    run("secret", "set", "key", typed="second")
    eventually(lambda: key() == "second")


def completions(line):
    variables = {"_MCP_GUARD_COMPLETE": "bash_complete", "COMP_WORDS": f"mcp-guard {line}"}
    variables["COMP_CWORD"] = str(line.count(" ") + 1)
    result = CliRunner().invoke(main, prog_name="mcp-guard", env=variables)
    return [each.removeprefix("plain,") for each in result.output.split()]


def test_the_shell_is_offered_servers_and_tools_but_no_denied_one_and_none_that_it_would_run(rig, own):
    depot = rig.server("depot", tools=[definition(name) for name in ("get", "drop", "$(reboot)")])
    own.write_text(OWN + "policy: {deny: [depot.drop]}\n")
    run("add", "depot", "--", *depot.command)

    assert "_MCP_GUARD_COMPLETE" in run("completion", "bash").stdout
    assert [completions(line) for line in ("dis", "logs d", "call de")] == [
        ["discover", "disable"],
        ["depot"],
        ["depot.get"],
    ]
    assert depot.starts == 1


def test_a_tool_is_told_from_its_server_when_that_has_a_dot():
    save_servers(CURSOR, "docs.example")
    install()

    assert "under `policy.deny`" in run("disable", "docs.example.delete_page", status=1).stderr
