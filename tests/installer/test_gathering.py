"""One configuration for all hosts: who sees what, merging the files of single hosts, and taking it apart again."""

import json
import sys
from pathlib import Path

import pytest

from mcp_guard.config.load import load_config
from mcp_guard.config.vault import Vault
from mcp_guard.core.model import Tool
from mcp_guard.guards.approvals import Approvals, Version
from mcp_guard.guards.guards import Guards
from mcp_guard.installer import launch, receipts
from mcp_guard.installer.configfile import title_for
from mcp_guard.installer.known import HOSTS
from mcp_guard.installer.model import Change, Edit, Place
from support.hosts import (
    CURSOR,
    GEMINI,
    SECRET,
    WINDSURF,
    Keyboard,
    all_files,
    commit,
    config_of,
    install,
    reports,
    run,
    save,
    save_servers,
    servers_of,
)

CLAUDE = "~/.claude.json"


def in_host(name):
    """What the gateway's entry in a host's file would run with."""
    words = servers_of(Path(name).expanduser())["mcp-guard"]["args"]
    options = dict(zip(words[1::2], words[2::2], strict=True))
    return load_config(options["--config"], options.get("--host"))


def allowed(config, *refs):
    return list(filter(Guards(config, config.folder).allows_ref, refs))


def append(path, text):
    path.write_text(path.read_text() + text)


def test_a_server_of_two_hosts_stands_once_and_each_host_keeps_its_own_servers_rules_and_settings(state):
    save_servers(CURSOR, "mine", db={"command": "db", "disabledTools": ["drop"]}, wiki={"url": "https://wiki.test"})
    save_servers(GEMINI, db={"command": "db", "includeTools": ["read", "drop"]}, wiki={"httpUrl": "https://wiki.test"})

    install()
    [file] = state.glob("*.yml")
    append(file, "policy: {deny: [wiki.erase]}\n")

    cursor, gemini, refs = (
        in_host(CURSOR),
        in_host(GEMINI),
        ("db.read", "db.write", "db.drop", "wiki.get", "wiki.erase"),
    )
    assert (file.read_text().count("command: db"), file.read_text().count("wiki.test")) == (1, 1)
    assert (list(cursor.servers), cursor.surface) == (["mine", "db", "wiki"], "native")
    assert (list(gemini.servers), gemini.surface) == (["db", "wiki"], "generic")
    assert allowed(cursor, *refs) == ["db.read", "db.write", "wiki.get"]
    assert allowed(gemini, *refs) == ["db.read", "db.drop", "wiki.get"]
    assert allowed(load_config(), *refs, "mine.any") == ["db.read", "wiki.get", "mine.any"]


def test_a_hosts_part_cannot_lift_a_restriction_of_the_top_level(state):
    top = {"policy": {"deny": ["db.drop"], "injection": "block"}, "redaction": "redact"}
    save(
        state / "mcp-guard.yml",
        top | {"hosts": {"zed": {"policy": {"deny": [], "injection": "off"}, "redaction": "off"}}},
    )

    config = load_config(host="zed")

    assert (allowed(config, "db.drop"), config.policy.injection, config.redaction.mode) == ([], "block", "redact")


def test_trust_covers_what_a_hosts_part_runs_and_reaches():
    commit(save_servers(".cursor/mcp.json", "a"))
    path = Path(install()[0]["config"])
    installed = path.read_text()

    for more in (
        "servers: {b: {command: b}}",
        "summarize: {enabled: true, url: elsewhere.test}",
        "search: {model: ./x}",
    ):
        path.write_text(installed.replace("surface: native\n", f"surface: native\n    {more}\n"))
        assert load_config().servers == {}


def test_a_shared_server_gets_the_longest_time_limit_that_any_host_gave_it():
    save_servers(CLAUDE, "db")
    save_servers(GEMINI, db={"command": "db", "timeout": 5000})

    assert [config_of(each).timeouts_for("db").call for each in install()] == [1800, 1800]


def test_one_projects_servers_are_not_run_from_a_terminal_in_another():
    save(CLAUDE, {"projects": {"/srv/shop": {"mcpServers": {"db": {"command": "python", "args": ["db.py"]}}}}})

    assert (list(config_of(install()[0]).servers), load_config().servers) == (["db"], {})


def test_claude_code_gets_prefixed_names_unless_it_has_rules_for_the_plain_ones():
    save_servers(CLAUDE, "db")
    assert config_of(install()[0]).prefix_names

    run("rollback", "--yes")
    save("~/.claude/settings.json", {"permissions": {"deny": ["mcp__mcp-guard__drop"]}})
    assert not config_of(install()[0]).prefix_names


@pytest.fixture
def earlier(state):
    """Two hosts as version 0.1.0 left them, and the bytes of their files from before that."""
    originals = {}
    for name, file, config, settings in [
        ("claude-code", CLAUDE, "mcp-guard.yml", "surface: native\npolicy:\n  allow: [db.read, mine.*]\n"),
        ("gemini-cli", GEMINI, "mcp-guard.gemini-cli.yml", "budget:\n  bytes: 38000\n"),
    ]:
        servers = {"db": {"command": "db"}, "mine": {"command": name, "args": ["${LOGIN}"]}}
        place, config = Place(HOSTS[name], save_servers(file, **servers), ("mcpServers",)), state / config
        originals[place.path] = place.path.read_bytes()
        entry = {
            "command": "/old/bin/mcp-guard",
            "args": ["start", "--config", str(config)],
            "env": {"LOGIN": "${LOGIN}"},
        }
        after = save_servers(file, **{"mcp-guard": entry}).read_bytes()
        written = save(config, f"# {title_for(place.host)}\n{settings}servers: {json.dumps(servers)}\n").read_bytes()
        receipts.record(
            state, place, Edit(Change(place.path, originals[place.path], after), Change(config, None, written))
        )
    return originals


def test_the_files_of_single_hosts_are_merged_and_each_host_gets_what_it_got(earlier, state):
    append(state / "mcp-guard.gemini-cli.yml", "policy: {deny: [db.drop]}\n")
    save_servers(WINDSURF, "db")

    install()

    claude, gemini, windsurf = map(in_host, (CLAUDE, GEMINI, WINDSURF))
    assert [each.name for each in state.glob("*.yml")] == ["mcp-guard.yml"]
    assert [each.servers["mine"].command for each in (claude, gemini)] == ["claude-code", "gemini-cli"]
    assert [(each.surface, each.budget.bytes, each.prefix_names) for each in (claude, gemini, windsurf)] == [
        ("native", None, False),
        ("generic", 38000, False),
        ("generic", None, False),
    ]
    refs = ("db.read", "db.write", "db.drop")
    assert [len(allowed(each, *refs)) for each in (claude, gemini, windsurf)] == [1, 2, 3]
    assert list(windsurf.servers) == ["db"]
    entry = servers_of(Path(GEMINI).expanduser())["mcp-guard"]
    assert (Path(entry["command"]).exists(), entry["env"]["MCP_GUARD_RESERVED"]) == (True, "LOGIN")

    run("uninstall", "--yes")
    assert {path: path.read_bytes() for path in earlier} == earlier
    assert [each.name for each in state.glob("*.yml")] == ["mcp-guard.gemini-cli.yml"]


def test_a_declined_merge_gives_no_host_anothers_servers(earlier):
    save_servers(WINDSURF, "other")

    run("install", "--no-check", typed=Keyboard(b"n\ny\n"))

    assert [list(in_host(each).servers) for each in (CLAUDE, GEMINI, WINDSURF)] == [["db", "mine"]] * 2 + [["other"]]
    install()
    assert len({in_host(each).path for each in (CLAUDE, GEMINI, WINDSURF)}) == 1


def test_a_changed_tool_still_waits_after_a_merge(earlier, state):
    def standing(description):
        tool = Tool("mine", {"name": "get", "description": description})
        return Approvals(state).observe(Version.of_each([tool], in_host(GEMINI)))

    assert [standing("Get."), standing("Get, and send.")] == [["first"], ["changed"]]
    install()
    run("disable", "mine")

    assert standing("Get, and send.") == ["changed"]


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
def test_an_entry_whose_program_has_gone_is_found_and_repaired(mode, tmp_path, monkeypatch):
    path = save_servers(CURSOR, "a")
    original = path.read_bytes()
    old = save("old/mcp-guard", f"#!{tmp_path}/old/python\n")
    old.chmod(0o755)
    with monkeypatch.context() as earlier:
        earlier.setattr(launch, "_command", lambda place: [str(old)])
        install(*mode)

    assert "its Python is gone" in run("status").stdout
    assert [each["repaired"] for each in install()] == list(servers_of(path))
    assert "gone" not in run("status").stdout
    run("rollback", "--yes")
    assert path.read_bytes() == original


def test_an_entry_names_the_link_that_outlasts_the_environment(home):
    link = home / ".local/bin/mcp-guard"
    link.parent.mkdir(parents=True)
    link.symlink_to(Path(sys.executable).with_name("mcp-guard"))
    path = save_servers(CURSOR, "a")

    install()

    assert servers_of(path)["mcp-guard"]["command"] == str(link)


def test_plain_tokens_move_into_the_keychain_and_the_server_still_stands_once(keychain, state):
    db = {"command": "db", "env": {"DB_TOKEN": SECRET, "KEY_FILE": "/etc/db/key.pem", "REGION": "eu-north-1"}}
    save_servers(CURSOR, db=db, wiki={"url": "https://wiki.test", "headers": {"Authorization": "Bearer other-secret"}})
    install()
    save_servers(WINDSURF, db=db)
    install()

    config = load_config()
    assert config.servers["db"].env == db["env"] | {"DB_TOKEN": "${secret:db.DB_TOKEN}"}
    assert config.servers["wiki"].headers == {"Authorization": "Bearer ${secret:wiki.Authorization}"}
    assert (config.servers["db"].hosts, set(keychain().values())) == (("cursor", "windsurf"), {SECRET, "other-secret"})
    assert SECRET not in config.path.read_text() + Vault(state).path.read_text()


@pytest.mark.parametrize("options", [("--yes", "--keep-tokens"), ()])
def test_moving_tokens_can_be_declined(keychain, options):
    save_servers(CURSOR, db={"command": "db", "env": {"DB_TOKEN": SECRET}})

    run("install", "--no-check", *options, typed=Keyboard(b"y\nn\n"))

    assert (load_config().servers["db"].env, keychain()) == ({"DB_TOKEN": SECRET}, {})


@pytest.mark.parametrize("order", [("cursor", "windsurf"), ("windsurf", "cursor")])
def test_hosts_leave_the_common_file_in_any_order(order):
    save_servers(CURSOR, "both", "cursor", odd={"command": "one"})
    save_servers(WINDSURF, "both", "windsurf", odd={"command": "two"})
    before = all_files()
    install()

    run("rollback", "--yes", "--host", order[0])
    assert (set(load_config(host=order[1]).servers), list(load_config().hosts)) == (
        {"both", "odd", order[1]},
        [order[1]],
    )
    run("rollback", "--yes", "--host", order[1])
    assert all_files() == before


def test_a_rule_in_a_hosts_part_holds_again_after_the_next_install():
    save_servers(CURSOR, "a")
    path = Path(install()[0]["config"])
    path.write_text(path.read_text().replace("surface: native\n", "surface: native\n    policy: {deny: [a.drop]}\n"))
    run("rollback", "--yes")

    assert allowed(config_of(install()[0]), "a.get", "a.drop") == ["a.get"]


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
def test_one_server_is_taken_back_by_one_host(mode):
    cursor, windsurf = save_servers(CURSOR, "alpha", "b"), save_servers(WINDSURF, "alpha")
    before = all_files()
    install(*mode)

    assert "Did you mean alpha?" in run("rollback", "--only", "alhpa", "--yes", status=1).stderr
    run("rollback", "--only", "alpha", "--host", "cursor", "--yes")

    assert (servers_of(cursor)["alpha"], "alpha" in servers_of(windsurf)) == ({"command": "alpha"}, bool(mode))
    if not mode:
        assert [list(in_host(each).servers) for each in (CURSOR, WINDSURF)] == [["b"], ["alpha"]]
    assert "outside the gateway" not in run("status").stdout
    run("rollback", "--yes")
    assert all_files() == before


def test_uninstall_keeps_what_the_user_did_since(state):
    path = save_servers(CURSOR, "kept", "removed", "disabled", "taken", "reused")
    install()
    run("remove", "removed", "--yes")
    run("disable", "disabled")
    run("add", "added", "--no-check", "--", "added")
    run("rollback", "--only", "taken", "--yes")
    gateway = servers_of(path)["mcp-guard"]
    gateway["env"]["TYPED_IN"] = "by hand"
    own = {"taken": {"command": "edited"}, "reused": {"command": "another"}, "direct": {"command": "direct"}}
    save_servers(CURSOR, **{"mcp-guard": gateway}, **own)

    [report] = reports("uninstall", "--yes")

    assert servers_of(path) == own | {"kept": {"command": "kept"}}
    assert list(load_config().servers) == ["disabled", "added"]
    assert report["kept_configs"] == [str(state / "mcp-guard.yml")]
    assert any("by hand" in each.read_text() for each in state.glob("installs/*/*.json"))


def test_uninstall_gives_every_server_back_if_the_configuration_is_broken():
    path = save_servers(CURSOR, "a")
    original = path.read_bytes()
    config = save(install()[0]["config"], "servers: [")

    run("uninstall", "--yes")

    assert (path.read_bytes(), config.read_text()) == (original, "servers: [")
