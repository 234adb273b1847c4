import json
import os
import stat
from pathlib import Path

import pytest

from mcp_guard.config.load import load_config
from support.hosts import (
    CURSOR,
    SAMPLES,
    WINDSURF,
    all_files,
    commit,
    install,
    reports,
    run,
    save,
    save_sample,
    save_servers,
    servers_of,
    value_of,
)

MODES = pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])


@MODES
@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.slow
def test_installing_twice_into_every_host_and_rolling_back_gives_the_same_bytes(mode, committed):
    paths = [save_sample(name) for name in SAMPLES]
    if committed:
        commit(*(name for name in SAMPLES.values() if not name.startswith(("~", "APP"))))
    save("~/.claude/settings.json", {"enableAllProjectMcpServers": True})
    before = all_files()

    first = install(*mode)
    installed = all_files()
    install(*mode)

    assert all_files() == installed
    assert sum(installed[path] != before[path] for path in paths) >= len(paths) - 2
    assert all(Path(each["backup"]).is_file() for each in first if each["servers"])
    assert {each["outcome"] for each in reports("rollback", "--yes")} == {"restored"}
    assert all_files() == before


@MODES
@pytest.mark.parametrize("sample", sorted(SAMPLES.keys() - {"windsurf.json"}))
def test_a_file_that_changed_since_gets_its_servers_back_and_keeps_the_change(sample, mode):
    path = save_sample(sample)
    original = value_of(path)
    install(*mode)
    line = b"added = 1\n" if path.suffix == ".toml" else b'{"added": 1,'
    path.write_bytes(line + path.read_bytes() if path.suffix == ".toml" else path.read_bytes().replace(b"{", line, 1))

    assert [each["outcome"] for each in reports("rollback", "--yes")] == ["undone"]
    assert value_of(path) == original | {"added": 1}


def test_an_edit_elsewhere_does_not_cost_the_servers_their_layout():
    path = save_sample("codex.toml")
    original = path.read_text()
    install()
    path.write_text(path.read_text().replace('"low"', '"high"'))

    run("rollback", "--yes")

    assert path.read_text() == original.replace('"low"', '"high"')


def test_a_file_that_the_host_rewrote_is_undone():
    path = save_servers(CURSOR, "a")
    install()
    gateway = servers_of(path)["mcp-guard"] | {"type": "stdio", "timeout": 60, "autoApprove": [], "disabled": False}
    path.write_text(json.dumps({"mcpServers": {"new": {"url": "u"}, "mcp-guard": gateway}}, sort_keys=True))

    run("rollback", "--yes")

    assert json.loads(path.read_text()) == {"mcpServers": {"new": {"url": "u"}, "a": {"command": "a"}}}


def test_several_installs_are_all_undone():
    path = save_servers(CURSOR, "a")
    install()
    save_servers(CURSOR, **servers_of(path), b={"command": "${env:B}"})
    install()

    run("rollback", "--yes")

    assert servers_of(path) == {"a": {"command": "a"}, "b": {"command": "${env:B}"}}
    assert load_config().path is None


@pytest.mark.parametrize("name", ["mcp-guard", "a"])
def test_an_edited_entry_is_not_overwritten_until_the_user_deletes_it(name):
    path, other = save_servers(CURSOR, "a"), save_servers(WINDSURF, "b")
    install()
    edited = save_servers(CURSOR, **servers_of(path) | {name: {"command": "mine"}}).read_bytes()

    assert f"`{name}` was edited" in run("rollback", "--yes", status=1).stderr
    assert (path.read_bytes(), list(servers_of(other)), list(load_config().servers)) == (edited, ["b"], ["a"])

    save_servers(CURSOR, **{key: entry for key, entry in servers_of(path).items() if key != name})
    run("rollback", "--yes")
    assert servers_of(path) == {"a": {"command": "a"}}


def test_a_wrapped_entry_keeps_a_new_key_and_a_deleted_one_stays_deleted():
    path = save_servers(CURSOR, "b", a={"command": "a", "env": {"KEY": "old"}})
    install("--wrap")
    save_servers(CURSOR, a=json.loads(json.dumps(servers_of(path)["a"]).replace('"old"', '"new"')))

    run("rollback", "--yes")

    assert servers_of(path) == {"a": {"command": "a", "env": {"KEY": "new"}}}


def test_an_edited_configuration_is_kept():
    save_servers(CURSOR, "a")
    config = Path(install()[0]["config"])
    config.write_text(config.read_text() + "mode: shadow\n")

    assert reports("rollback", "--yes")[0]["kept_configs"] == [str(config)]
    assert load_config(config).mode == "shadow"


def test_a_configuration_that_a_renamed_entry_still_needs_is_kept():
    path = save_servers(CURSOR, "a")
    config = Path(install()[0]["config"])
    save_servers(CURSOR, tools=servers_of(path)["mcp-guard"])

    assert "still has `tools`" in run("rollback", "--yes").stdout
    assert (list(servers_of(path)), config.exists()) == (["tools", "a"], True)


def test_read_only_files_are_not_rolled_back():
    first, second = save_servers(CURSOR, "a"), save_servers(WINDSURF, "b")
    config = Path(install()[1]["config"])
    first.chmod(0o444)
    config.chmod(0o400)

    refused, restored = reports("rollback", "--yes", status=1)

    assert ("read-only" in refused["error"], list(servers_of(first))) == (True, ["mcp-guard"])
    assert (restored["kept_configs"], list(servers_of(second))) == ([str(config)], ["b"])


def test_a_scan_does_not_take_the_backups_for_hosts_files(tmp_path):
    path = save_servers(CURSOR, "a")
    original = path.read_bytes()
    install()

    assert [each["file"] for each in install("--scan", tmp_path)] == [str(path)]
    run("rollback", "--yes")
    assert path.read_bytes() == original


def test_one_host_is_rolled_back_alone(state):
    first, second = save_servers(CURSOR, "a"), save_servers(WINDSURF, "b")
    install("--config", state / "both.yml")

    run("rollback", "--yes", "--host", "cursor")
    assert (list(servers_of(first)), list(servers_of(second))) == (["a"], ["mcp-guard"])
    assert "b" in load_config(state / "both.yml").servers

    run("rollback", "--yes", "--file", second)
    assert list(servers_of(second)) == ["b"]
    assert "Nothing to roll back" in run("rollback", "--yes").output


def test_a_file_that_is_gone_is_not_brought_back_and_its_backup_stays():
    path = save_servers(CURSOR, "a")
    original = path.read_bytes()
    install()
    path.unlink()

    [report] = reports("rollback", "--yes")

    assert (report["outcome"], path.exists(), Path(report["backup"]).read_bytes()) == ("gone", False, original)


def test_links_permissions_and_line_ends_are_kept(state):
    link = save_sample("claude-desktop.json")
    target = link.rename(link.with_name("dotfile.json"))
    link.symlink_to(target.name)
    target.chmod(0o640)

    install()

    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o640)
    assert target.read_bytes().startswith(b"\xef\xbb\xbf{\r\n")
    assert b"\n" not in target.read_bytes().replace(b"\r\n", b"")
    assert not any(path.stat().st_mode & 0o077 for path in [state, *state.rglob("*")])
    run("rollback", "--yes")
    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o640)


@pytest.mark.parametrize("content", [b'{"mcpServers": {"a": }', b"[]", b'{"mcpServers": [1]}', "{}".encode("utf-16")])
def test_a_broken_file_is_reported_and_left_alone_while_the_others_go_ahead(content):
    broken = save(CURSOR, content)
    save_servers(WINDSURF, "b")

    first, second = install(status=1)

    assert str(broken) in first["error"]
    assert (broken.read_bytes(), second["servers"]) == (content, ["b"])


def test_a_receipt_of_a_later_version_is_left_alone(state):
    save_servers(CURSOR, "a")
    install()
    receipt = state / "installs/1/receipt.json"
    receipt.write_text('{"format": 2}')
    before = all_files()

    assert "Upgrade mcp-guard" in run("rollback", "--yes", status=1).stderr
    assert all_files() == before


def test_a_write_by_the_host_at_the_last_moment_is_not_overwritten(monkeypatch):
    path = save_servers(CURSOR, "a")
    monkeypatch.setattr(os, "utime", lambda *_, **__: save_servers(CURSOR, "a", "late"))

    assert "changed just now" in install(status=1)[0]["error"]
    assert list(servers_of(path)) == ["a", "late"]


def killed_at_write(number, *arguments):
    """Runs a command in a child that dies, with no clean-up, just before it puts its nth file in place."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    renames, replace = iter(range(number)), os.replace
    os.replace = lambda *names: os._exit(9) if next(renames, None) is None else replace(*names)
    try:
        run(*arguments)
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("then", ["rollback", "install"])
@pytest.mark.parametrize("writes", range(12))
@pytest.mark.slow
def test_an_install_that_is_killed_between_its_writes_loses_no_server(writes, then):
    path = save_sample("claude-code.json")
    original = path.read_bytes()

    assert killed_at_write(writes, "install", "--yes", "--no-check")

    assert "seeds" in servers_of(path) or "seeds" in load_config(servers_of(path)["mcp-guard"]["args"][-1]).servers
    if then == "install":
        install()
        assert [each["servers"][-1]["serves"] for each in reports("discover")] == [["seeds"], ["harvest"]]
    run("rollback", "--yes")
    assert path.read_bytes() == original
    assert load_config().path is None
