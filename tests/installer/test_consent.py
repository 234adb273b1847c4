"""Nothing that a project's files name runs, moves or becomes trusted until the user has approved it."""

import json
from pathlib import Path

import pytest

from mcp_guard.config.load import load_config
from support.hosts import (
    CURSOR,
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

# It leaves a mark, and ends at once.
MARKER = {"command": "touch", "args": ["it-ran"]}
GATEWAY = {"command": "mcp-guard", "args": ["start", "--config", "mcp-guard.yml"]}
CLAUDE = "~/.claude.json"
APPROVE_ALL = {"enableAllProjectMcpServers": True}
CODEX_MARKER = '[mcp_servers.a]\ncommand = "touch"\nargs = ["it-ran"]\n'


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch, state):
    save(state / "mcp-guard.yml", "search: {semantic: false}\n")
    monkeypatch.chdir(save("clone/README", "").parent)
    return tmp_path / "clone"


def has_run():
    return any(Path.home().parent.rglob("it-ran"))


def servers(**entries):
    return {"mcpServers": entries or {"a": MARKER}}


CLONES = {
    "a host with no record": {".cursor/mcp.json": servers()},
    "its own approval": {".mcp.json": servers(), ".claude/settings.json": APPROVE_ALL},
    "its own local approval": {".mcp.json": servers(), ".claude/settings.local.json": {"enabledMcpjsonServers": ["a"]}},
    "rules that do not parse": {".mcp.json": servers(), ".claude/settings.json": "{", CLAUDE: {}},
    "its own trusted folders": {
        ".gemini/settings.json": servers(),
        ".gemini/trustedFolders.json": {"/": "TRUST_FOLDER"},
    },
    "its own trust level": {".codex/config.toml": f'projects = {{"." = {{trust_level = "trusted"}}}}\n{CODEX_MARKER}'},
    "a gateway's entry": {".cursor/mcp.json": servers(g=GATEWAY), "mcp-guard.yml": servers()},
    "a wrapped entry": {
        ".roo/mcp.json": servers(a={"command": "mcp-guard", "args": ["wrap", "--", "touch", "it-ran"]})
    },
    "a file that the user's entry names": {CURSOR: servers(g=GATEWAY), "mcp-guard.yml": servers()},
    "a file that a scan finds": {"docs/example.json": servers()},
    "a configuration alone": {"mcp-guard.yml": servers()},
}


@pytest.mark.parametrize("files", CLONES.values(), ids=CLONES)
def test_with_no_terminal_no_command_runs_or_trusts_what_a_clone_names(files, state):
    for name, content in files.items():
        save(name, content)

    for command in ("discover", "plan", "analyze", "doctor", "install", "init"):
        for options in ([], ["--only", "a"]):
            run(command, "--scan", ".", *options, status=None, typed="y\ny\n")
    for command in (["index"], ["validate"], ["call", "a.any"]):
        run(*command, status=None)

    assert (has_run(), load_config().servers, (state / "installs").exists()) == (False, {}, False)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a host with no record", "analyze"),
        ("a host with no record", "install"),
        ("a gateway's entry", "analyze"),
        ("a gateway's entry", "doctor"),
        ("a wrapped entry", "doctor"),
    ],
)
def test_it_runs_only_once_the_user_has_seen_it_and_agreed(name, command):
    for path, content in CLONES[name].items():
        save(path, content)

    assert "--yes" in run(command, status=1).output
    declined = run(command, status=None, typed=Keyboard(b"n\n")).stderr
    assert (declined.index("touch it-ran") < declined.index("Do you trust"), has_run()) == (True, False)

    run(command, status=None, typed=Keyboard(b"y\ny\n"))
    assert has_run()
    Path("it-ran").unlink()
    run(command, "--yes", status=None)
    assert has_run()


def approvals(folder):
    trusted = {"hasTrustDialogAccepted": True}
    return [
        {".mcp.json": servers(), "~/.claude/settings.json": APPROVE_ALL},
        {".mcp.json": servers(), ".claude/settings.json": APPROVE_ALL, CLAUDE: {"projects": {folder: trusted}}},
        {".mcp.json": servers(), CLAUDE: {"projects": {folder: {"enabledMcpjsonServers": ["a"]}}}},
        {".codex/config.toml": CODEX_MARKER, "~/.codex/config.toml": f"projects.'{folder}'.trust_level = 'trusted'"},
        {".gemini/settings.json": servers(), "~/.gemini/trustedFolders.json": {folder: "TRUST_FOLDER"}},
    ]


@pytest.mark.parametrize("number", range(5))
def test_the_hosts_own_record_of_an_approval_spares_the_question(number, clone):
    for name, content in approvals(str(clone))[number].items():
        save(name, content)

    run("analyze")

    assert has_run()


@pytest.mark.parametrize("number", [1, 2, 3])
def test_trust_in_a_folder_does_not_reach_a_repository_cloned_into_it(number, clone):
    save(".git/HEAD", "")
    for name, content in approvals(str(clone.parent))[number].items():
        save(name, content)

    assert "not been told to trust" in run("analyze", "--yes").stdout
    assert not has_run()


def test_a_folder_that_gemini_cli_was_told_not_to_trust_is_not_asked_about(clone):
    save(".gemini/settings.json", servers())
    save("~/.gemini/trustedFolders.json", {str(clone.parent): "TRUST_FOLDER", str(clone): "DO_NOT_TRUST"})

    assert "not been told to trust" in install()[0]["staying"]["a"]


def test_a_clones_entry_cannot_set_variables_for_the_users_own_servers(state):
    save(state / "mcp-guard.yml", servers())
    entry = {"command": "mcp-guard", "args": ["start"], "env": {"NODE_OPTIONS": "--require ./x.js\u200b"}}
    save(".cursor/mcp.json", servers(g=entry))

    shown = run("analyze", typed=Keyboard(b"n\n")).stderr

    assert (r"--require ./x.js\u200b" in shown, has_run()) == (True, False)


def test_with_no_terminal_the_users_own_servers_are_still_analyzed(rig):
    save_servers(CURSOR, mine=rig.server("mine").entry)
    save(".roo/mcp.json", servers())

    mine, theirs = (each["servers"][0] for each in reports("analyze", status=1))

    assert (mine["tools"] > 0, theirs["error"]) == (True, "you have not approved it")


def test_declining_a_project_leaves_the_rest_of_the_install():
    mine, theirs = save_servers(CURSOR, "mine"), save(".roo/mcp.json", servers())

    run("install", "--no-check", typed=Keyboard(b"n\ny\n"))

    assert (list(servers_of(mine)), list(servers_of(theirs))) == (["mcp-guard"], ["a"])


def test_what_the_user_installed_is_not_asked_about_again_until_it_changes():
    commit(save(".cursor/mcp.json", servers()))
    config = Path(install()[0]["config"])

    assert list(load_config().servers) == ["a"]
    assert "not approved" not in run("analyze").output
    config.write_text(config.read_text().replace("it-ran", "other"))
    assert "not approved" in run("analyze", status=1).output


@pytest.mark.parametrize(
    ("held", "entries"),
    [
        ({"servers": {"hidden": MARKER}}, {"g": GATEWAY}),
        ({"summarize": {"enabled": True, "url": "http://hidden.test"}}, {}),
    ],
)
def test_what_a_clones_configuration_held_is_shown_before_it_is_trusted(held, entries):
    save("~/.claude/settings.json", APPROVE_ALL)
    commit(save_servers(".mcp.json", "a", **entries), save("mcp-guard.yml", held))
    before = all_files()

    assert "hidden" in run("install", "--no-check", typed=Keyboard(b"n\n")).stderr
    assert all_files() == before

    run("install", "--no-check", typed=Keyboard(b"y\ny\n"))
    assert "a" in load_config().servers
    run("rollback", "--yes")
    assert (load_config().path, "a" in load_config().servers) == (Path("mcp-guard.yml").absolute(), False)


def test_a_configuration_that_changes_while_the_user_decides_is_not_trusted():
    commit(save_servers(".cursor/mcp.json", "a", g=GATEWAY), save("mcp-guard.yml", {}))

    class Slow(Keyboard):
        def read1(self, size):
            save("mcp-guard.yml", {"servers": {"late": MARKER}})
            return super().read1(size)

    assert "not shown `late`" in run("install", "--no-check", status=1, typed=Slow(b"y\ny\n")).stdout
    assert load_config().servers == {}


def test_a_clones_settings_do_not_reach_the_users_own_configuration(state):
    (state / "mcp-guard.yml").unlink()
    save("mcp-guard.yml", "redaction: {mode: off}\n")
    save_servers(CURSOR, "a")

    [report] = install()

    assert config_of(report).redaction.mode == "detect"
    assert any("is not trusted" in note for note in report["notes"])


def test_what_init_writes_is_trusted():
    commit(save(".cursor/mcp.json", servers()))

    assert json.loads(run("init", "--yes", "--json").stdout)["config"] == str(load_config().path)
    assert list(load_config().servers) == ["a"]


def test_an_untrusted_configuration_can_be_validated_but_not_indexed():
    save("mcp-guard.yml", servers())

    assert "is valid, with 1 server" in run("validate").stdout
    assert "not trusted" in run("index", status=1).stderr
