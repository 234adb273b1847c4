"""A tool that the host had denied stays denied, and one that needed approval is not approved behind its back."""

import plistlib
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomlkit

from mcp_guard.guards.rules import ref_refusal
from mcp_guard.installer.discovery import discover
from mcp_guard.installer.files import Files
from mcp_guard.installer.model import Machine
from mcp_guard.installer.places import Selection
from mcp_guard.installer.rules import claude_managed
from support.hosts import (
    CURSOR,
    GEMINI,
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

CLAUDE = "~/.claude.json"
CLAUDE_SETTINGS = "~/.claude/settings.json"
OPENCODE = "~/.config/opencode/opencode.json"
POLICY = "~/.gemini/policies/mine.toml"
CODEX = "~/.codex/config.toml"
MANAGED = "system/etc/claude-code/managed-settings.json"


def names(*servers):
    return [{"serverName": name} for name in servers]


def runs(report, *tool_refs):
    policy = config_of(report).policy
    return [ref for ref in tool_refs if not ref_refusal(policy, ref)]


@pytest.mark.parametrize(
    ("sample", "allowed", "denied"),
    [
        ("codex.toml", ["pumps.fill", "rain gauge.today"], ["pumps.drain", "rain gauge.reset"]),
        ("gemini-cli.jsonc", ["station.wind", "almanac.read"], ["station.reboot", "almanac.erase"]),
        ("opencode.jsonc", ["seed_bank.list"], ["seed_bank.burn", "seed_bank.burn_all"]),
        ("roo-code.json", ["ферма.sella"], ["ферма.sell[all]"]),
        ("windsurf.json", ["silo.fill"], ["silo.empty"]),
        ("zed.jsonc", ["fences.mend"], ["fences.cut"]),
    ],
)
def test_a_samples_denied_tools_stay_denied(sample, allowed, denied):
    save_sample(sample)

    assert runs(install()[0], *allowed, *denied) == allowed


@pytest.mark.parametrize(
    ("host_file", "rule_file", "rules"),
    [
        (CLAUDE, CLAUDE_SETTINGS, {"permissions": {"deny": ["mcp__a_b__drop_all"]}}),
        (CLAUDE, CLAUDE_SETTINGS, {"permissions": {"deny": ["mcp__*__drop*"]}}),
        (CURSOR, "~/.cursor/cli-config.json", {"permissions": {"deny": ["Mcp(a.b:drop*)"]}}),
        (GEMINI, POLICY, '[[rule]]\nmcpName = "a.b"\ntoolName = "drop_all"\ndecision = "deny"'),
        (GEMINI, GEMINI, {"mcpServers": {"a.b": {"command": "a"}}, "tools": {"exclude": ["drop_all", "mcp_b_read"]}}),
        (GEMINI, POLICY, '[[rule]]\ntoolName = "mcp_*_drop*"\ndecision = "deny"'),
    ],
)
def test_a_denial_in_another_file_is_carried(host_file, rule_file, rules):
    save_servers(host_file, "a.b")
    save(rule_file, rules)

    assert runs(install()[0], "a.b.read", "a.b.drop_all", "a.b.drop.all", "a.b.drop/all") == ["a.b.read"]


@pytest.mark.parametrize(
    ("host_file", "rule_file", "rules", "reason"),
    [
        (CLAUDE, CLAUDE_SETTINGS, {"permissions": {"ask": ["mcp__a__push"]}}, "asks before it runs push"),
        (CLAUDE, CLAUDE_SETTINGS, {"permissions": {"deny": ["mcp__a"]}}, "all its tools are denied"),
        (CLAUDE, CLAUDE_SETTINGS, {"hooks": {"PreToolUse": [{"matcher": "mcp__a__.*"}]}}, "a hook"),
        (CLAUDE, ".claude/settings.json", {"permissions": {"deny": ["mcp__a__push"]}}, "a rule of its own"),
        (CLAUDE, "~/.claude/agents/x.md", "---\ndisallowedTools: mcp__a__push\n---\nUse mcp__b__get.", "the agent"),
        (".mcp.json", ".claude/agents/team/x.md", "---\r\ntools: Read, mcp__a, mcp__b_c\r\n---\r\n", "the agent"),
        (".mcp.json", ".claude/settings.local.json", {"disabledMcpjsonServers": ["a"]}, "switched off"),
        (".mcp.json", ".claude/settings.local.json", {"enabledMcpjsonServers": ["b"]}, "not been told to trust"),
        (GEMINI, "~/.gemini/mcp-server-enablement.json", {"a": {"enabled": False}}, "switched off"),
        (GEMINI, POLICY, '[[rule]]\nmcpName = "a"\ndecision = "ask_user"', "asks before"),
        (GEMINI, POLICY, '[[rule]]\nmcpName = "a"\ndecision = "deny"\nargsPattern = "x"', "a condition"),
        (CLAUDE, CLAUDE_SETTINGS, {"hooks": {"PreToolUse": [{"matcher": "^mcp__[ax]+__"}]}}, "a hook"),
        (CLAUDE, CLAUDE_SETTINGS, {"hooks": {"PreToolUse": [{"hooks": [{"if": "mcp__a__push"}]}]}}, "a hook"),
        (CLAUDE, CLAUDE_SETTINGS, {"deniedMcpServers": [{"serverName": "a"}]}, "in `deniedMcpServers`"),
        (CLAUDE, CLAUDE_SETTINGS, {"deniedMcpServers": [{"serverCommand": ["${UNSET:-a}"]}]}, "in `deniedMcpServers`"),
        (CLAUDE, CLAUDE_SETTINGS, {"allowedMcpServers": names("b", "mcp-guard")}, "not in `allowedMcpServers`"),
        (CLAUDE, ".claude/settings.json", {"deniedMcpServers": names("a")}, "switched off in the project"),
        (".mcp.json", ".claude/settings.local.json", {"deniedMcpServers": names("a")}, "in `deniedMcpServers`"),
        (CLAUDE, MANAGED, {"deniedMcpServers": names("a")}, "in `deniedMcpServers`"),
        (CLAUDE, MANAGED, {"permissions": {"deny": ["mcp__a__push"]}}, "your organisation's settings"),
        (CLAUDE, MANAGED, {"permissions": {"ask": ["mcp__a__push"]}}, "asks before"),
        (CLAUDE, MANAGED, {"hooks": {"PreToolUse": [{"matcher": "mcp__a__.*"}]}}, "a hook"),
        (CLAUDE, "system/etc/claude-code/managed-settings.d/1.json", {"deniedMcpServers": names("a")}, "switched off"),
        (CLAUDE, "~/.claude/remote-settings.json", {"deniedMcpServers": names("a")}, "switched off"),
        (GEMINI, "system/etc/gemini-cli/settings.json", {"mcp": {"excluded": ["a"]}}, "in `mcp.excluded`"),
        (GEMINI, "system/etc/gemini-cli/system-defaults.json", {"mcpServers": {"a": {}}}, "settings of its own"),
        (GEMINI, "system/etc/gemini-cli/policies/x.toml", '[[rule]]\ntoolName="mcp_a_x"\ndecision="deny"', "organis"),
        (CURSOR, ".cursor/mcp.json", {"mcpServers": {"a": {"url": "https://a.example.org"}}}, "one hides the other"),
    ],
)
def test_a_server_stays_if_its_rule_would_not_survive_the_move(host_file, rule_file, rules, reason):
    path = save_servers(host_file, "a", "b")
    save(rule_file, rules)

    report = install()[0]

    assert report["servers"] == ["b"]
    assert reason in report["staying"]["a"]
    assert servers_of(path)["a"] == {"command": "a"}


@pytest.mark.parametrize(
    "rules",
    [
        {"tools": {"a*": False}},
        {"agent": {"review": {"tools": {"a_write": False}}}},
        {"permission": {"a_get*": "deny", "a_get_one": "allow"}},
        {"permission": {"a_write": "ask"}},
    ],
)
def test_opencodes_rules_keep_a_server_in_place(rules):
    save(OPENCODE, {"mcp": {name: {"type": "local", "command": [name]} for name in "ab"}, **rules})

    assert install()[0]["servers"] == ["b"]


def test_an_agent_in_a_markdown_file_keeps_opencodes_server_in_place():
    save(OPENCODE, {"mcp": {name: {"type": "local", "command": [name]} for name in "ab"}})
    save(".opencode/agent/review.md", "---\ndescription: no b_write\ntools:\n  a_write: false\n---\n")

    assert install()[0]["servers"] == ["b"]


@pytest.mark.parametrize("picked", [(), ("--host", "claude-code")])
def test_a_file_that_two_hosts_share_through_a_link_keeps_the_rules_of_both(picked):
    path = save_servers(".mcp.json", "a", b={"command": "b", "env": {"KEY": "${env:KEY}"}})
    save(".cursor/cli.json", {"permissions": {"deny": ["Mcp(a:drop)"]}})
    Path(".cursor/mcp.json").symlink_to(path)

    [report] = install(*picked)

    assert runs(report, "a.read", "a.drop") == ["a.read"]
    assert "Cursor uses this file too" in report["staying"]["b"]


def test_a_server_stays_if_the_users_list_of_allowed_tools_would_hide_it(state):
    save(state / "mcp-guard.yml", "policy: {allow: [a.get]}\n")
    save_servers(CURSOR, "b")

    assert "none of its tools" in install()[0]["staying"]["b"]


def test_a_denial_that_the_user_added_outlasts_a_rollback_and_a_new_install():
    save_servers(CURSOR, "a", "b")
    config = Path(install()[0]["config"])
    config.write_text(config.read_text() + "policy: {deny: [a.drop]}\n")
    run("rollback", "--yes")
    save_servers(CURSOR, "a")

    assert runs(install()[0], "a.read", "a.drop") == ["a.read"]


def test_rollback_says_that_a_rule_on_the_gateways_entry_lapses():
    save_servers(CLAUDE, "a")
    save_servers(CURSOR, "b")
    install()
    save(CLAUDE_SETTINGS, {"permissions": {"deny": ["mcp__mcp-guard__drop"]}})

    assert [len(each["notes"]) for each in reports("rollback", "--yes")] == [1, 0]


def test_a_switch_counts_however_its_project_is_spelled():
    projects = {"/srv/shop/": {"disabledMcpServers": ["a"]}, "/srv/shop": {}}
    save(CLAUDE, {"mcpServers": {"a": {"command": "a"}}, "projects": projects})

    assert "switched off in the project" in install()[0]["staying"]["a"]


def test_rules_that_cannot_be_read_keep_every_server_in_place():
    save_servers(CLAUDE, "a")
    save(CLAUDE_SETTINGS, '{"permissions": ')

    assert "settings.json does not parse" in install()[0]["staying"]["a"]


def test_servers_stay_if_the_host_would_not_start_the_gateway():
    save(GEMINI, {"mcpServers": {"a": {"command": "a"}}, "mcp": {"allowed": ["a"]}})

    assert "not in `mcp.allowed`" in install()[0]["staying"]["a"]


def test_a_project_that_codex_does_not_trust_moves_only_by_name():
    save("~/.codex/config.toml", 'model = "m"')
    save_sample("codex-project.toml")

    assert install()[0]["servers"] == []
    assert install("--only", "tides")[0]["servers"] == ["tides"]


def test_no_approval_is_passed_on_to_the_gateway():
    path = save_servers(GEMINI, a={"command": "a", "trust": True, "autoApprove": ["call_tool"]})

    install()

    assert servers_of(path)["mcp-guard"].keys() == {"command", "args", "env"}


def test_a_new_server_does_not_slip_under_a_blanket_approval():
    path = save_servers(GEMINI, "a")
    install()
    save_servers(GEMINI, "b", **{"mcp-guard": servers_of(path)["mcp-guard"] | {"trust": True}})

    assert "without asking" in install()[0]["staying"]["b"]
    [report] = install("--only", "b")
    assert (report["servers"], any("without asking" in note for note in report["notes"])) == (["b"], True)


def test_a_list_of_allowed_tools_does_not_shut_out_a_server_that_is_added_later():
    path = save_servers(GEMINI, a={"command": "a", "includeTools": ["one"]})
    install()
    save_servers(GEMINI, "b", **servers_of(path))

    assert runs(install()[0], "a.one", "a.two", "b.two") == ["a.one", "b.two"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_server_whose_name_starts_like_anothers_cannot_widen_its_list(order):
    servers = {"a": {"command": "a"}, "a.b": {"command": "b", "includeTools": ["one"]}}
    save_servers(GEMINI, **dict(list(servers.items())[::order]))

    [report] = install()

    assert report["servers"] == list(servers)[::order][:1]


def test_a_server_with_no_allowed_tools_stays():
    save_servers(GEMINI, "b", a={"command": "a", "includeTools": []})

    assert install()[0]["servers"] == ["b"]


def test_a_wrapped_server_may_read_its_results_back():
    path = save(Path("~/.codex/config.toml"), '[mcp_servers.a]\ncommand = "a"\nenabled_tools = ["one"]\n')

    install("--wrap")

    assert value_of(path)["mcp_servers"]["a"]["enabled_tools"] == ["one", "read_result"]


def test_gemini_cli_allows_a_tool_that_is_listed_with_its_arguments():
    save_servers(GEMINI, a={"command": "a", "includeTools": ["read(path)", "list"], "excludeTools": ["list(all)"]})

    assert runs(install()[0], "a.read", "a.list", "a.write") == ["a.read", "a.list"]


@pytest.mark.parametrize(
    ("url", "pattern", "allowed", "denied"),
    [
        ("https://mcp.example.org/api", "https://Mcp.Example.org/*", True, True),
        ("https://MCP.example.org.:443/api", "https://mcp.example.org", True, True),
        ("https://me@a.example.org", "*://*.example.org/*", True, True),
        ("http://localhost:8080/mcp", "http://localhost:*/*", True, True),
        ("https://a.example.org/mcp", "*", True, True),
        ("https://a.example.org:8443/mcp", "https://a.example.org/*", False, True),
        ("https://a.example.org/mcp?x=1", "https://a.example.org/mcp", False, True),
        ("https://a.example.org/MCP", "https://a.example.org/mcp", False, False),
        ("https://other.test/a.example.org/", "https://*.example.org/*", False, False),
        ("https://a.example.org@other.test/", "https://a.example.org*", False, False),
    ],
)
def test_claude_codes_lists_match_a_url(url, pattern, allowed, denied):
    save_servers(CLAUDE, a={"type": "http", "url": url})

    def is_on(key):
        save(CLAUDE_SETTINGS, {key: [{"serverUrl": pattern}]})
        return reports("discover")[0]["servers"][0]["enabled"]

    assert (is_on("allowedMcpServers"), is_on("deniedMcpServers")) == (allowed, not denied)


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
@pytest.mark.parametrize(
    "files",
    [
        {CLAUDE_SETTINGS: {"allowedMcpServers": [{"serverCommand": ["a"]}, *names("a", "mcp-guard")]}},
        {".claude/settings.json": {"allowedMcpServers": [{"serverCommand": ["a"]}]}},
        {".claude/settings.json": {"deniedMcpServers": [{"serverCommand": ["a"]}]}},
        {CLAUDE_SETTINGS: {"allowedMcpServers": []}},
        {MANAGED: {"strictPluginOnlyCustomization": ["mcp"]}},
        {"system/etc/claude-code/managed-mcp.json": {"mcpServers": {}}},
        {
            MANAGED: {"allowManagedMcpServersOnly": True, "allowedMcpServers": names("other")},
            CLAUDE_SETTINGS: {"allowedMcpServers": names("a", "mcp-guard")},
        },
    ],
)
def test_nothing_changes_if_claude_code_would_judge_the_new_entry_otherwise(files, mode):
    path = save_servers(CLAUDE, "a")
    for name, settings in files.items():
        save(name, settings)

    assert list(install(*mode)[0]["staying"]) == ["a"]
    assert servers_of(path) == {"a": {"command": "a"}}


def test_a_server_that_its_host_blocks_is_never_started(rig):
    server = rig.server("a")
    save_servers(CLAUDE, a=server.entry)
    save(MANAGED, {"deniedMcpServers": [{"serverCommand": server.command}]})

    for command in ("analyze", "install"):
        run(command, "--yes", "--only", "a")

    assert server.starts == 0


def is_on(platform):
    machine = replace(Machine.current(), platform=platform)
    return discover(Files(machine), Selection(hosts=("claude-code",)))[0].entries[0].enabled


@pytest.mark.parametrize(
    ("platform", "name"),
    [
        ("darwin", "Library/Application Support/ClaudeCode/managed-settings.json"),
        ("darwin", "Library/Managed Preferences/com.anthropic.claudecode.plist"),
        ("win32", "Program Files/ClaudeCode/managed-settings.json"),
    ],
)
def test_each_platform_has_its_own_managed_settings(platform, name):
    save_servers(CLAUDE, "a")
    settings = {"deniedMcpServers": names("a")}
    save(f"system/{name}", plistlib.dumps(settings) if name.endswith(".plist") else settings)

    assert (is_on(platform), is_on("linux")) == (False, True)


def test_managed_settings_in_the_registry_count(monkeypatch):
    def open_key(hive, name):
        if (hive, name) != ("machine", r"SOFTWARE\Policies\ClaudeCode"):
            raise FileNotFoundError
        return nullcontext({"Settings": ('{"allowedMcpServers": []}', 1)})

    hives = {"HKEY_LOCAL_MACHINE": "machine", "HKEY_CURRENT_USER": "user"}
    monkeypatch.setitem(sys.modules, "winreg", SimpleNamespace(OpenKey=open_key, QueryValueEx=dict.get, **hives))
    monkeypatch.setattr(claude_managed, "sys", SimpleNamespace(platform="win32"))
    save_servers(CLAUDE, "a")

    assert not is_on("win32")


HOOK = {"hooks": {"PreToolUse": [{"matcher": "mcp__my_db__.*", "hooks": [{"type": "command", "command": "no"}]}]}}
SWITCH = {"mcp_servers": {"my-db": {"enabled": False}}}


@pytest.mark.parametrize("host_file", [CODEX, ".codex/config.toml"])
@pytest.mark.parametrize(
    ("rule_file", "rules", "reason"),
    [
        (CODEX, HOOK, "a hook"),
        ("~/.codex/hooks.json", HOOK, "a hook"),
        (".codex/hooks.json", HOOK, "a hook"),
        (".codex/config.toml", HOOK, "a hook"),
        ("~/.codex/work.config.toml", HOOK, "a hook"),
        ("system/etc/codex/requirements.toml", HOOK, "a hook"),
        ("~/.codex/work.config.toml", SWITCH, "work.config.toml has settings"),
        (CODEX, {"profiles": {"work": SWITCH}}, "config.toml has settings"),
        ("~/.codex/agents/review.toml", SWITCH, "review.toml has settings"),
        ("system/etc/codex/managed_config.toml", SWITCH, "managed_config.toml has settings"),
    ],
)
def test_codexs_hooks_and_profiles_keep_a_server_in_place(host_file, rule_file, rules, reason, tmp_path):
    files = {CODEX: {"projects": {str(tmp_path): {"trust_level": "trusted"}}}}
    for name, more in ((host_file, {"mcp_servers": {n: {"command": n} for n in ("my-db", "b")}}), (rule_file, rules)):
        files[name] = files.get(name, {}) | more
    for name, settings in files.items():
        save(name, tomlkit.dumps(settings) if name.endswith(".toml") else settings)

    [report] = install()

    assert (report["servers"], reason in report["staying"]["my-db"]) == (["b"], True)


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
def test_codexs_list_of_required_servers_is_not_bypassed(mode):
    save(CODEX, '[mcp_servers.a]\ncommand = "a"\n[mcp_servers.b]\ncommand = "b"\n')
    save("system/etc/codex/requirements.toml", '[mcp_servers.a]\nidentity = {command = "a"}\n')

    assert [each["enabled"] for each in reports("discover")[0]["servers"]] == [True, False]
    assert install(*mode)[0]["servers"] == []


def save_opencode(name, **settings):
    return save(name, {"mcp": {each: {"type": "local", "command": [each]} for each in "ab"}, **settings})


@pytest.mark.parametrize(
    "rule_file",
    ["~/.opencode/opencode.jsonc", ".opencode/opencode.json", "apps/opencode.json", "apps/.opencode/opencode.jsonc"],
)
def test_opencodes_denials_count_in_each_folder_up_to_the_root(rule_file, monkeypatch):
    save(".git/HEAD", "")
    save(rule_file, {"permission": {"a_drop": "deny"}})
    monkeypatch.chdir(save_opencode("apps/web/opencode.json").parent)

    assert runs(install()[0], "a.read", "a.drop") == ["a.read"]


@pytest.mark.parametrize("name", ["~/.opencode/opencode.json", ".opencode/opencode.jsonc"])
def test_opencodes_servers_are_found_in_its_own_folder(name):
    save_opencode(name)

    assert install()[0]["servers"] == ["a", "b"]


@pytest.mark.parametrize(
    ("rule_file", "rules"),
    [
        (".opencode/opencode.json", {"tools": {"a_drop": False}}),
        ("~/.opencode/opencode.json", {"mcp": {"a": {"enabled": False}}}),
        ("system/etc/opencode/opencode.json", {"permission": {"a_drop": "deny"}}),
    ],
)
def test_opencodes_other_files_keep_a_server_in_place(rule_file, rules):
    save_opencode(OPENCODE)
    save(rule_file, rules)

    assert install()[0]["servers"] == ["b"]


def test_opencodes_denial_in_a_variable_is_carried(monkeypatch):
    save_opencode(OPENCODE)
    monkeypatch.setenv("OPENCODE_PERMISSION", '{"a_drop": "deny"}')

    assert runs(install()[0], "a.read", "a.drop") == ["a.read"]
