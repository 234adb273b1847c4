import sys
from pathlib import Path

import pytest
import tomlkit

from mcp_guard.config.load import load_config
from mcp_guard.installer.receipts import installed_configs
from support.hosts import (
    CURSOR,
    GEMINI,
    SAMPLES,
    SECRET,
    WINDSURF,
    all_files,
    commit,
    config_of,
    install,
    reports,
    run,
    save,
    save_sample,
    save_servers,
    servers_of,
    value_of,
)


def installed(sample):
    path = save_sample(sample)
    if not SAMPLES[sample].startswith(("~", "APP")):
        commit(path)
    report = install()[0]
    return value_of(path), config_of(report), report


def test_codex_passes_variables_by_name_and_waits_for_the_gateway():
    file, config, report = installed("codex.toml")
    entry = file["mcp_servers"]["mcp-guard"]

    assert {"PUMPS_LOGIN", "RAIN_TOKEN", "HTTPS_PROXY"} <= set(entry["env_vars"])
    assert entry["required"] is True
    assert config.servers["rain gauge"].headers == {"Authorization": "Bearer ${RAIN_TOKEN}"}
    assert config.servers["pumps"].env == {"PUMPS_LOGIN": "${PUMPS_LOGIN:-}", "PUMPS_SECRET": SECRET}
    assert (config.surface, config.profile) == ("native", "conservative")
    assert list(report["staying"]) == ["valves"]


def test_vscode_fills_in_its_own_variables_and_keeps_what_only_it_can_run():
    file, config, report = installed("vscode.jsonc")
    vents = config.servers["vents"].expanded({"MCP_GUARD_WORKSPACE": "/w", "OWNER": "me"})

    assert file["servers"]["mcp-guard-project"] == {
        "type": "stdio",
        "command": "mcp-guard",
        "args": ["start", "--host", "vscode", "--config", "${workspaceFolder}/mcp-guard.yml"],
        "env": {"MCP_GUARD_WORKSPACE": "${workspaceFolder}", "OWNER": "${env:OWNER}", "MCP_GUARD_RESERVED": "OWNER"},
    }
    assert vents.args == ("/w/vents/*.json", "/* no comment */")
    assert vents.env == {"PORT": "7001", "VERBOSE": None, "OWNER": "me"}
    assert (config.surface, config.budget.bytes) == ("generic", 8000)
    assert "prompt" in report["staying"]["lamps"]
    assert "sandbox" in report["staying"]["heater"]


@pytest.mark.parametrize(
    "odd", ["// a", '//"a"', "/* a */", "# a", "no", "1e3", "0o17", "~", "a: b", "[a]", "? a", "<<"]
)
def test_text_that_means_something_in_yaml_moves_as_it_is(odd):
    save_servers(CURSOR, a={"command": odd, "args": [odd], "env": {odd: odd}})

    server = config_of(install()[0]).servers["a"]

    assert (server.command, server.args, server.env) == (odd, (odd,), {odd: odd})


def test_a_file_of_variables_moves_with_its_server():
    commit(save_servers(".cursor/mcp.json", a={"command": "a", "envFile": "${workspaceFolder}/.env", "cwd": "tools"}))

    server = config_of(install()[0]).servers["a"]

    assert (server.expanded({"MCP_GUARD_WORKSPACE": "/w"}).env_file, server.cwd) == ("/w/.env", "tools")


def test_a_private_files_paths_still_start_from_its_project(tmp_path):
    save_servers(".cursor/mcp.json", a={"command": "a", "envFile": "${workspaceFolder}/.env", "cwd": "tools"})

    server = config_of(install()[0]).servers["a"].expanded({})

    assert (server.env_file, server.cwd) == (f"{tmp_path}/.env", str(tmp_path / "tools"))


def test_text_that_is_literal_in_its_host_stays_literal():
    _, config, _ = installed("claude-desktop.json")

    assert config.servers["Field Notes"].expanded({}).args == ("E:\\Plots & Beds\\", "--label", "${plot} m²")


def test_opencodes_entry_has_opencodes_shape():
    file, config, _ = installed("opencode.jsonc")

    assert file["mcp"]["mcp-guard-project"] == {
        "type": "local",
        "command": ["mcp-guard", "start", "--host", "opencode", "--config", "mcp-guard.yml"],
        "environment": {"VAULT": "{env:VAULT}", "MCP_GUARD_RESERVED": "VAULT"},
    }
    assert config.servers["seed_bank"].env == {"BANK_KEY": SECRET}


def test_each_hosts_transports_and_timeouts_are_understood():
    _, gemini, _ = installed("gemini-cli.jsonc")
    save_sample("cline.json")
    cline = config_of(install("--host", "cline")[0])

    assert (gemini.servers["almanac"].type, gemini.timeouts_for("almanac").call) == ("http", 900)
    assert gemini.servers["station"].args == ("${STATION}",)
    assert (cline.servers["trailer"].type, cline.timeouts_for("example.org/tractor").call) == ("sse", 240)


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"url": "https://example.org", "oauth": {"clientId": "x"}}, "own login"),
        ({"url": "https://example.org", "headersHelper": "sign"}, "no setting for its `headersHelper`"),
        ({"url": "wss://example.org", "type": "ws"}, "no transport `ws`"),
        ({"command": "a", "args": "-y a"}, "`args` is not a list"),
        ({"command": "a", "cwd": "tools"}, "relative to wherever the host runs"),
        ({"command": "a", "args": ["${config:python.path}"]}, "only the host can fill in"),
        ({"command": "a", "args": ["${PORT}"]}, "only the host can fill in"),
        ({"command": "a", "url": "https://example.org"}, "both a command and a URL"),
        ({"command": "a", "args": [None]}, "where a text belongs"),
        ({"command": "a", "env": {"HOSTS": ["x"]}}, "where a text belongs"),
        ({"command": "a", "disabled": "true"}, "switched off"),
        ("a", "no command or URL"),
    ],
)
def test_an_entry_that_would_lose_something_stays_with_the_reason(entry, reason):
    path = save_servers(CURSOR, "b", a=entry)

    assert reason in install()[0]["staying"]["a"]
    assert servers_of(path)["a"] == entry


@pytest.mark.parametrize("wrap", [(), ("--wrap",)])
def test_a_teams_files_hold_no_path_of_this_machine(tmp_path, wrap):
    paths = [save_sample(name) for name, place in SAMPLES.items() if not place.startswith(("~", "APP"))]
    commit(*paths)

    install("--config", "../elsewhere.yml", *wrap)

    for path in [*paths, *tmp_path.glob("*.yml")]:
        assert "mcp-guard" in path.read_text()
        assert not any(
            str(mine) in path.read_text() for mine in (tmp_path.parent, "elsewhere", sys.prefix, Path(sys.executable))
        )


def test_a_timeout_that_cannot_move_is_pointed_out():
    save_servers(CURSOR, a={"command": "a", "timeout": 90000})

    assert any("`timeout` of a" in note for note in install()[0]["notes"])


@pytest.mark.parametrize(
    ("name", "block", "key", "own", "seconds", "on_the_entry"),
    [
        ("~/.claude.json", "mcpServers", "timeout", 120_000, [120, 1800], None),
        ("~/.claude.json", "mcpServers", "timeout", 3_600_000, [3600, 1800], 3_600_000),
        ("~/.claude.json", "mcpServers", "timeout", 60, [1800, 1800], None),
        ("~/.codex/config.toml", "mcp_servers", "tool_timeout_sec", 120, [120, 300], None),
        ("~/.codex/config.toml", "mcp_servers", "tool_timeout_sec", 900, [900, 300], 900),
        (GEMINI, "mcpServers", "timeout", 5000, [5, 600], None),
        ("~/.config/opencode/opencode.json", "mcp", "timeout", 90_000, [90, 60], 90_000),
    ],
)
def test_each_server_keeps_its_own_time_limit_or_its_hosts(name, block, key, own, seconds, on_the_entry):
    settings = {block: {"a": {"command": "a", key: own}, "b": {"command": "b"}}}
    path = save(name, tomlkit.dumps(settings) if name.endswith(".toml") else settings)

    config = config_of(install()[0])

    assert [config.timeouts_for(each).call for each in "ab"] == seconds
    assert value_of(path)[block]["mcp-guard"].get(key) == on_the_entry


def test_opencodes_overall_time_limit_is_kept():
    servers = {"a": {"command": ["a"], "timeout": 90_000}, "b": {"command": ["b"]}}
    path = save("~/.config/opencode/opencode.json", {"mcp": servers, "experimental": {"mcp_timeout": 900_000}})

    config = config_of(install()[0])

    assert (config.timeouts_for("b").call, "timeout" in value_of(path)["mcp"]["mcp-guard"]) == (900, False)


def test_the_folder_that_claude_code_sets_for_each_server_is_not_overwritten():
    path = save_servers("~/.claude.json", a={"command": "a", "args": ["${CLAUDE_PROJECT_DIR:-.}"]})

    assert config_of(install()[0]).servers["a"].args == ("${CLAUDE_PROJECT_DIR:-.}",)
    assert "CLAUDE_PROJECT_DIR" not in path.read_text()


def test_scopes_keep_their_own_servers_under_names_that_do_not_hide_each_other():
    path = save_sample("claude-code.json")

    user, local = install()

    assert list(servers_of(path)) == ["frost", "mcp-guard"]
    assert list(value_of(path)["projects"]["/srv/orchard.v2"]["mcpServers"]) == ["mcp-guard-local"]
    assert [list(config_of(each).servers) for each in (user, local)] == [["seeds"], ["harvest"]]
    assert b'"lastCost": 2.50' in path.read_bytes()


def test_two_hosts_keep_their_own_definitions_of_one_name(state):
    save_servers(CURSOR, db={"command": "test-db"})
    save_servers(WINDSURF, db={"command": "live-db"})

    assert [config_of(each).servers["db"].command for each in install()] == ["test-db", "live-db"]
    assert [load_config().path] == installed_configs(state)


def test_a_second_run_picks_up_new_servers_and_keeps_the_users_edits():
    path = save_servers(GEMINI, "a")
    config = Path(install()[0]["config"])
    edited = config.read_text().replace("bytes: 38000", "tokens: 900   # mine")
    config.write_text(edited)
    save_servers(GEMINI, **servers_of(path), a={"command": "other"}, b={"command": "b", "args": ["$B"]})

    [report] = install()

    assert config.read_text().startswith(edited)
    assert list(load_config(config).servers) == ["a", "b"]
    assert "has another server of that name" in report["staying"]["a"]
    assert servers_of(path)["mcp-guard"]["env"]["B"] == "${B}"


@pytest.mark.parametrize(
    "text",
    [
        "# Mine.\r\npolicy:\r\n    deny:\r\n    - '*.drop'  # never\r\nservers:\r\n",
        "\ufeff# Mine.\npolicy: {deny: '*.drop'}\n",
        "# Mine.\n---\nservers: {}  # none yet\n# Careful.\npolicy:\n  deny: ['*.drop']  # never\n# The end.",
        "servers:  # none yet\n  # a: {command: a}\npolicy:\n  deny: '*.drop'  # never\n",
        '{"policy": {"deny": ["*.drop"]}, "servers": {}}',
    ],
)
def test_the_users_own_configuration_is_extended_and_its_policy_holds_in_every_host(state, text):
    mine = save(state / "mcp-guard.yml", text)
    save_servers(CURSOR, a={"command": "a", "disabledTools": ["x"]})
    save_servers(WINDSURF, "b")

    first, second = (config_of(each) for each in install())

    assert (first.path, [each.policy.deny for each in first.layers]) == (mine, [("a.x",), ("*.drop",)])
    assert list(first.servers) == ["a"]
    assert (second.policy.deny, second.surface, list(second.servers)) == (("*.drop",), "generic", ["b"])
    assert mine.read_bytes().count(b"#") == text.count("#")
    run("rollback", "--yes")
    assert mine.read_bytes() == text.encode()


def test_a_configuration_with_other_servers_is_not_given_to_a_host_unasked(state):
    text = "servers:\n  other: {command: other}\npolicy: {read_only: true}\n"
    mine = save(state / "mcp-guard.yml", text)
    save_servers(CURSOR, "a")

    config = config_of(install()[0])

    assert (list(config.servers), config.policy.read_only, list(load_config(mine).servers)) == (
        ["a"],
        True,
        ["other", "a"],
    )


def test_a_named_configuration_takes_the_servers(state):
    mine = save(state / "all.yml", "servers:\n  other: {command: other}\n")
    save_servers(CURSOR, a={"command": "a", "env": {"KEY": SECRET}})

    [report] = install("--config", mine)

    assert any("also has other" in note for note in report["notes"])
    assert (list(load_config(mine).servers), mine.stat().st_mode & 0o777) == (["other", "a"], 0o600)


def test_one_hosts_list_of_allowed_tools_does_not_go_into_the_file_that_limits_all_others(state):
    mine = save(state / "mcp-guard.yml", "policy: {deny: ['*.drop']}\n")
    save_servers(GEMINI, a={"command": "a", "includeTools": ["one"]})

    config = config_of(install()[0])

    assert (config.policy.allow, config.policy.deny, load_config(mine).policy.allow) == (
        ("a.one",),
        ("*.drop",),
        ("*",),
    )


def test_the_users_own_list_of_allowed_tools_is_not_widened(state):
    mine = save(state / "mcp-guard.yml", "policy: {allow: ['*.get_*']}\n")
    save_servers(CURSOR, "a", "b")

    install()

    assert load_config(mine).policy.allow == ("*.get_*",)


def test_a_gateway_that_was_registered_by_hand_is_used_and_never_moved(state):
    mine = save(state / "mine.yml", "servers: {}\n")
    path = save_servers(CURSOR, "a", guard={"command": "uvx", "args": ["mcp-guard", "start", f"--config={mine}"]})

    install()

    assert (list(servers_of(path)), list(load_config(mine).servers)) == (["guard"], ["a"])


def test_a_broken_configuration_stops_the_install(state):
    save(state / "mcp-guard.yml", "polcy: {}\n")
    save_servers(CURSOR, "a")
    before = all_files()

    assert "mcp-guard.yml:1: unknown key" in install(status=1)[0]["error"]
    assert all_files() == before


def test_a_read_only_file_is_left_alone():
    path = save_servers(CURSOR, "a")
    path.chmod(0o444)

    assert "read-only" in install(status=1)[0]["error"]
    assert list(servers_of(path)) == ["a"]


def test_wrapping_keeps_each_entry_and_its_rules_in_the_host():
    zed, cline = save_sample("zed.jsonc"), save_sample("cline.json")

    staying = {name for each in install("--wrap") for name in each["staying"]}

    fences, tractor = value_of(zed)["context_servers"]["fences"]["command"], servers_of(cline)["example.org/tractor"]
    assert fences["args"][:3] + fences["args"][-3:] == ["wrap", "--name", "fences", "--", "fences-mcp", "--all"]
    assert (tractor["autoApprove"], tractor["transport"]["env"]["TRACTOR_PIN"]) == (["fuel"], SECRET)
    assert load_config(tractor["transport"]["args"][4]).budget.bytes == 8000
    assert staying == {"gates", "trailer"}


def test_a_teams_server_that_runs_outside_the_project_is_not_wrapped():
    servers = {"a": {"command": "a", "cwd": "../other"}, "b": {"command": "b", "cwd": "tools"}}
    commit(save_servers(".gemini/settings.json", **servers))

    assert install("--wrap")[0]["servers"] == ["b"]


def test_the_plan_is_the_diff_that_install_makes():
    path = save_servers(CURSOR, "a", "b")
    before, files = path.read_text().splitlines(), all_files()

    [planned] = reports("plan", "--only", "a")
    assert all_files() == files
    install("--only", "a")

    lines = planned["diff"].splitlines()
    added, removed = ([each[1:] for each in lines if each[0] == sign and each[:3] != sign * 3] for sign in "+-")
    after = path.read_text().splitlines() + Path(planned["config"]).read_text().splitlines()
    assert sorted(before + added) == sorted(after + removed)
