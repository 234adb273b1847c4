import json
import stat

import pytest

from mcp_guard.config.load import load_config
from support.hosts import (
    CURSOR,
    GEMINI,
    SAMPLES,
    SECRET,
    WINDSURF,
    all_files,
    reports,
    run,
    save,
    save_sample,
    save_servers,
)

ON_AND_OFF = {
    "claude-code.json": ("claude-code", ["seeds", "frost"], []),
    "claude-code-project.json": ("claude-code", ["soil.lab", "pests"], []),
    "claude-desktop.json": ("claude-desktop", ["Field Notes"], []),
    "cline.json": ("cline", ["example.org/tractor", "trailer"], []),
    "codex.toml": ("codex", ["pumps", "rain gauge", "valves"], []),
    "codex-project.toml": ("codex", ["tides"], ["moon"]),
    "cursor.json": ("cursor", ["hives", "honey"], []),
    "gemini-cli.jsonc": ("gemini-cli", ["station", "almanac"], ["radar"]),
    "opencode.jsonc": ("opencode", ["market", "seed_bank"], []),
    "roo-code.json": ("roo-code", ["ферма"], []),
    "vscode.jsonc": ("vscode", ["vents", "lamps", "heater"], []),
    "vscode-settings.jsonc": ("vscode", ["compost"], []),
    "windsurf.json": ("windsurf", ["silo"], ["barn"]),
    "zed.jsonc": ("zed", ["fences", "gates"], []),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_discover_lists_each_hosts_servers_and_writes_nothing(sample, state):
    save_sample(sample)
    before = all_files()

    found = reports("discover")[0]

    on, off = ([each["name"] for each in found["servers"] if each["enabled"] is want] for want in (True, False))
    assert (found["host"], on, off) == ON_AND_OFF[sample]
    assert (all_files(), state.exists()) == (before, False)


@pytest.mark.parametrize("text", ["", " \n", "// nothing yet\n", "{}", '{"mcpServers": null}'])
def test_an_empty_file_has_no_servers_and_is_no_error(text):
    save(CURSOR, text)

    assert [(each["servers"], each["error"]) for each in reports("discover")] == [([], None)]


def test_options_narrow_what_is_listed():
    save_servers(CURSOR, "a", "b", "c")
    save_servers(WINDSURF, "a")

    [found] = reports("discover", "--host", "Cursor", "--only", "a, c")

    assert [each["name"] for each in found["servers"]] == ["a", "c"]
    assert "There is no server in a host named d" in run("discover", "--only", "a,d", status=1).stderr
    assert "No host's servers were found" in run("discover", "--no-builtin").output


def test_a_name_cannot_steer_the_terminal():
    save_servers(CURSOR, "a\x1b[2J\nb")

    for command in (["discover"], ["plan"], ["init"], ["install", "--yes", "--no-check"]):
        assert "\x1b" not in run(*command).stdout_bytes.decode()


def test_init_gathers_the_servers_of_all_hosts(state):
    save_servers(
        CURSOR, "same", db={"command": "test-db", "env": {"TOKEN": SECRET}}, off={"url": "u", "disabled": True}
    )
    save_servers(WINDSURF, "same", db={"command": "live-db", "disabledTools": ["drop"]})

    run("init")

    config = load_config()
    assert [(name, each.command) for name, each in config.servers.items()] == [
        ("same", "same"),
        ("db", "test-db"),
        ("db-2", "live-db"),
    ]
    assert (config.policy.deny, config.path) == (("db-2.drop",), state / "mcp-guard.yml")
    assert stat.S_IMODE(config.path.stat().st_mode) == 0o600


def test_init_keeps_servers_apart_that_differ_only_in_a_secret():
    test, live = ({"command": "db", "env": {"TOKEN": token}} for token in ("test-token", "live-token"))
    save_servers(CURSOR, db=test, DB=live)
    save_servers(WINDSURF, db=test)
    save_servers(GEMINI, db=live)

    report = json.loads(run("init", "--json").stdout)

    assert report["servers"] == ["db", "DB", "db-2"]
    assert [each.env["TOKEN"] for each in load_config().servers.values()] == ["test-token", "live-token", "live-token"]


def test_init_without_servers_writes_a_starter_whose_examples_are_valid():
    run("init")
    path = load_config().path
    examples = [line[2:] for line in path.read_text().split("\n\n")[1].splitlines()]

    assert load_config().servers == {}
    assert list(load_config(save("example.yml", "\n".join(examples))).servers) == ["files", "wiki"]


def test_init_never_overwrites():
    path = save("mcp-guard.yml", "mode: off\n")

    assert "exists" in run("init", status=1).stderr
    assert path.read_text() == "mode: off\n"
