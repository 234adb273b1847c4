import json
import math

import pytest

from mcp_guard.config.load import find_config, load_config
from mcp_guard.config.model import Config
from mcp_guard.config.parse import ConfigError, parse_config

CLEAN = "servers:\n  café: {command: run, args: [--port, 8080]}\nmode: off\nstore: {ttl: 2h, max_size: 1.5GB}\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        f"# ours\n---\n{CLEAN}policy:\ntools:\n".encode(),
        CLEAN.replace("off", "OFF").replace("2h", "120 Minutes").replace("1.5GB", "1500 mb").encode(),
        CLEAN.replace("command: run", "command: run, enabled: true, disabledTools: [], name: x").encode(),
        """// ours
        {"$schema": "https://x", "servers": {"mcpServers": {
            // "old": {"command": "danger"},
            "café": {"command": "run", "args": ["--port", // which
                "8080"]}, /* "older": {} */
        }}, "mode": "off", "store": {"ttl": "2h", "max_size": "1.5GB"}}""".encode(),
        json.dumps(
            {
                "mcpServers": {"café": {"command": "run", "args": ["--port", "8080"], "autoApprove": ["x"]}},
                "mode": False,
                "store": {"ttl": 7200, "max_size": 1_500_000_000},
            },
            indent="\t",
        ).encode(),
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    assert parse_config(saved).model_dump() == parse_config(CLEAN).model_dump()


def test_arguments_keep_the_spelling_that_they_were_typed_in():
    config = parse_config('servers: {a: {command: x, args: [3.10, 010, 0x_, true, 2024-01-02, no, "\\ud83d\\ude00"]}}')

    assert config.servers["a"].args == ("3.10", "010", "0x_", "true", "2024-01-02", "no", "😀")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("mode: off\nbudgit: {}", ":2: unknown key `budgit`. The nearest valid key is `budget`."),
        (
            "mcpServers:\n  a:\n    comand: x",
            ":3: unknown key `mcpServers.a.comand`. The nearest valid key is `command`.",
        ),
        ("tools:\n  a.b:\n    budget:\n      token: 1", ":4: unknown key `tools.a.b.budget.token`"),
        ("policy:\n  ssrf: {mode: log, alow: []}", "The nearest valid key is `allow`."),
        ("servers:\n  a: {command: x, disabledTools: [y]}", ":2: `servers.a`: `disabledTools` is a host's rule"),
        ("deny: [a.b]", "The nearest valid key is `policy.deny`."),
        ("policy: {deny: [*.hush]}", "single quotes"),
        ("servers:\n  a:\n    url: !hush x", ":3: put a value in single quotes"),
        ("servers: {a: {command: x, env: {T: ${T}}}}", "put a value in quotes if it holds ${...}"),
        ('servers: {\n // "old": {command: x},\n}', ":2: a comment in YAML starts with #"),
        ("\nprofile: gentle", ":2: `profile`: expected 'conservative', 'balanced' or 'aggressive'"),
        ("store: {ttl: soon}", "`store.ttl`: expected a duration"),
        ("budget: {tokens: 0}", "`budget.tokens`: expected greater than 0"),
        ("servers:\n  a: {}", ":2: `servers.a`: give either `command` or `url`"),
        ("servers:\n  a:\n    command: x\n    args: -y hush", ":4: `servers.a.args`: expected a list"),
        ("servers:\n  a: {url: x, oauth: {client_id: y}}", "`client_id` needs `issuer`"),
        ("servers:\n  a: {command: x, env: {K: hush, K: hush}}", ':2: found duplicate key "K"'),
        ("mode: off\n\tprofile: balanced", ":2: "),
        ("- a list", "expected keys with values"),
        ("a: " + "[" * 5000, "nested too deeply"),
        (b"mode: \xff", "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_one_message_with_its_place_and_no_value(source, message):
    with pytest.raises(ConfigError) as failure:
        parse_config(source)

    assert str(failure.value).startswith("mcp-guard.yml:") and message in str(failure.value)
    assert "\n" not in str(failure.value) and "hush" not in str(failure.value)


def test_variables_expand_and_an_unset_one_is_named():
    server = parse_config("servers: {a: {url: 'https://${HOST}/${P:-mcp}$${x}', headers: {K: '${env:KEY}'}}}").servers[
        "a"
    ]

    filled = server.expanded({"HOST": "h", "KEY": "${HOST}", "P": ""})

    assert (filled.url, filled.headers) == ("https://h/mcp${x}", {"K": "${HOST}"})
    with pytest.raises(Exception, match="KEY is not set"):
        server.expanded({"HOST": "h"})


def test_what_a_host_meant_by_its_own_keys_is_kept():
    config = parse_config(
        "servers: {a: {url: '${input:key}', transport: SSE, enabled: false}}\npolicy:\n  deny: a.b, a.c"
    )

    assert (config.servers["a"].type, config.servers["a"].disabled, config.policy.deny) == ("sse", True, ("a.b", "a.c"))
    with pytest.raises(Exception, match="only a host can fill in"):
        config.servers["a"].expanded({})


def test_the_first_matching_glob_is_laid_over_the_overall_settings():
    config = parse_config("budget: {view: 900}\ntools: {'DB.*': {budget: {tokens: 8000}}, '*': {format: json}}")

    database, other = config.settings_for("db.query"), config.settings_for("files.read")

    assert (database.budget.tokens, database.budget.view, database.format) == (8000, 900, "auto")
    assert (other.budget.tokens, other.format) == (Config().budget.tokens, "json")


def test_the_file_is_looked_for_in_order(tmp_path, state, monkeypatch):
    assert load_config().path is None
    state.mkdir()
    for path in (state / "mcp-guard.yml", tmp_path / "mcp-guard.yml"):
        path.touch()
        assert find_config() == path
    monkeypatch.setenv("MCP_GUARD_CONFIG", str(tmp_path / "named.yml"))
    with pytest.raises(ConfigError, match=r"named\.yml: No such file"):
        load_config()
    monkeypatch.chdir(state)
    (tmp_path / "team.yml").touch()
    assert find_config("team.yml") == tmp_path / "team.yml"


@pytest.mark.parametrize(
    ("written", "remote", "local"), [("", 600, math.inf), ("OFF", math.inf, math.inf), ("90s", 90, 90)]
)
def test_only_a_remote_server_is_stopped_when_idle_unless_a_limit_is_given(written, remote, local):
    timeouts = parse_config(f"timeouts:\n  idle: {written}").timeouts

    assert (timeouts.idle_seconds(is_personal=False), timeouts.idle_seconds(is_personal=True)) == (remote, local)
