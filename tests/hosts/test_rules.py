"""A tool that the host had denied stays denied, and one that needed approval is not approved behind its back."""

from pathlib import Path

import pytest

from mcp_guard.config import load_config
from mcp_guard.core.guard.rules import ref_refusal
from support.hosts import CURSOR, GEMINI, install, reports, run, save, save_sample, save_servers, servers_of, value_of

CLAUDE = "~/.claude.json"
CLAUDE_SETTINGS = "~/.claude/settings.json"
OPENCODE = "~/.config/opencode/opencode.json"
POLICY = "~/.gemini/policies/mine.toml"


def runs(report, *tool_refs):
    policy = load_config(report["config"]).policy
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
    assert install("--only", "b")[0]["servers"] == ["b"]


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
