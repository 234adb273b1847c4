"""Nothing of a private entry is written outside the state folder, and no server gets another's variables."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import tomlkit

from mcp_guard.config.load import load_config
from mcp_guard.installer import receipts
from mcp_guard.installer.known import HOSTS
from mcp_guard.installer.model import Change, Edit, Place
from mcp_guard.upstreams.spec import ServerSpec
from support.hosts import CURSOR, GEMINI, commit, config_of, install, run, save, save_servers, servers_of, value_of

PROJECT = ".cursor/mcp.json"
# Nothing marks it as a secret.
PRIVATE = {"command": "db", "args": ["plum"]}


def copies(state):
    """The files outside the state folder that hold the private word."""
    files = (path for path in state.parent.rglob("*") if path.is_file() and not path.is_relative_to(state))
    return [path for path in files if b"plum" in path.read_bytes()]


def ignored():
    commit(save(".gitignore", PROJECT))


def staged():
    ignored()
    subprocess.run(["git", "add", "--force", PROJECT], check=True)


def linked():
    Path(PROJECT).rename("mine.json")
    Path(PROJECT).symlink_to("../mine.json")
    commit(PROJECT)


@pytest.mark.parametrize("prepare", [lambda: None, ignored, staged, linked])
@pytest.mark.parametrize("command", [("init",), ("install", "--no-check")])
def test_a_projects_file_that_is_not_committed_is_private(prepare, command, state):
    path = save_servers(PROJECT, a=PRIVATE)
    prepare()

    run(*command, "--yes")

    assert {each.resolve() for each in copies(state)} <= {path.resolve()}
    [config] = state.rglob("mcp-guard*.yml")
    assert (load_config(config).servers["a"].args, config.stat().st_mode & 0o777) == (("plum",), 0o600)


def test_a_projects_private_servers_do_not_run_in_other_folders(tmp_path):
    save_servers(PROJECT, a=PRIVATE)
    run("init", "--yes")
    assert load_config().servers["a"].cwd == str(tmp_path)
    load_config().path.unlink()

    install()
    assert list(load_config().servers) == ["a"]
    (tmp_path / "other").mkdir()
    os.chdir(tmp_path / "other")
    assert load_config().servers == {}


def test_of_a_committed_file_only_the_committed_entries_go_into_the_project(state):
    commit(save_servers(PROJECT, "a", "b"))
    path = save_servers(PROJECT, "a", b=PRIVATE, c=PRIVATE)

    [report] = install()

    assert (report["servers"], "not committed" in report["staying"]["b"]) == (["a"], True)
    assert (list(load_config("mcp-guard.yml").servers), copies(state)) == (["a"], [path])


@pytest.mark.parametrize("command", [("init",), ("install", "--no-check")])
def test_a_named_file_outside_the_state_folder_takes_no_private_entry(command, state):
    path = save_servers(CURSOR, a=PRIVATE)

    assert "its entry is private" in run(*command, "--yes", "--config", "team.yml").stdout
    assert copies(state) == [path]


def test_a_link_does_not_lead_a_private_entry_out_of_the_state_folder(state):
    state.mkdir()
    (state / "mcp-guard.yml").symlink_to(save("dotfiles/guard.yml", "mode: shadow\n"))
    save_servers(CURSOR, a=PRIVATE)

    assert (config_of(install()[0]).mode, copies(state)) == ("shadow", [])


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
def test_a_clones_links_neither_read_nor_write_the_users_files(mode, state, monkeypatch):
    mine = save(state / "mcp-guard.yml", "policy: {deny: [plum]}")
    monkeypatch.chdir(save("clone/README", "").parent)
    Path("mcp-guard.yml").symlink_to(mine)
    Path("mcp-guard.cursor-wrap.yml").symlink_to(state / "new.yml")
    commit(save_servers(PROJECT, "a"))

    [report] = install(*mode)

    assert (report["servers"], "plum" in Path(report["config"]).read_text()) == (["a"], False)
    assert (mine.read_text(), (state / "new.yml").exists()) == ("policy: {deny: [plum]}", False)


def seen_by_the_other(config, environment):
    config.write_text("servers: {other: {command: other}}")
    return ServerSpec.of("other", load_config(config), environment).environment


@pytest.mark.parametrize("on_another_machine", [False, True])
def test_a_variable_that_was_passed_for_a_removed_server_reaches_no_other(on_another_machine, monkeypatch, tmp_path):
    wiki = {"command": "wiki", "env_vars": ["WIKI_LOGIN"]}
    path = commit(save(".codex/config.toml", tomlkit.dumps({"mcp_servers": {"wiki": wiki}})))
    config = Path(install()[0]["config"])
    if on_another_machine:
        monkeypatch.setenv("MCP_GUARD_HOME", str(tmp_path / "theirs"))
    given = value_of(path)["mcp_servers"]["mcp-guard-project"]["env"] | {"WIKI_LOGIN": "plum", "EDITOR": "ed"}

    assert seen_by_the_other(config, given).keys() == {"EDITOR", "MCP_GUARD_PARENTS"}


def installed_earlier(state, place, config, entry, variables):
    """As version 0.1.0 left an install: with no list of reserved variables, and no record of trust."""
    gateway = {"command": "mcp-guard", "args": ["start", "--config", str(config)], "env": variables}
    before = save_servers(place.path, wiki=PRIVATE).read_bytes()
    after = save_servers(place.path, **{"mcp-guard": gateway}).read_bytes()
    written = save(config, {"servers": {"wiki": entry}}).read_bytes()
    receipts.record(state, place, Edit(Change(place.path, before, after), Change(config, None, written)))
    return before


def test_a_variable_that_an_earlier_install_passed_reaches_no_other_server(state):
    place, config = Place(HOSTS["gemini-cli"], Path(GEMINI).expanduser(), ("mcpServers",)), state / "mcp-guard.yml"
    installed_earlier(state, place, config, {"command": "wiki", "args": ["${LOGIN}"]}, {"LOGIN": "${LOGIN}"})

    assert "LOGIN" not in seen_by_the_other(config, {"LOGIN": "plum"})
    assert "LOGIN" in seen_by_the_other(state / "another.yml", {"LOGIN": "plum"})


def test_an_earlier_install_in_a_private_file_still_works_grows_privately_and_rolls_back(state, tmp_path, rig):
    place = Place(HOSTS["cursor"], tmp_path / PROJECT, ("mcpServers",), "project", tmp_path)
    config, wiki = tmp_path / "mcp-guard.yml", rig.server("wiki").entry | {"env": {"KEY": "${MCP_WIKI_KEY}"}}
    installed_earlier(state, place, config, wiki, {"MCP_WIKI_KEY": "old"})

    assert json.loads(run("analyze", "--json").stdout)["files"][0]["servers"][0]["tools"]

    save_servers(PROJECT, **servers_of(place.path), new=PRIVATE)
    assert (install()[0]["servers"], copies(state)) == (["new"], [])

    run("rollback", "--yes")
    assert (servers_of(place.path), config.exists()) == ({"wiki": PRIVATE, "new": PRIVATE}, False)
