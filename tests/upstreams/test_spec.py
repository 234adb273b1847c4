"""What a server is given of the gateway's environment, and what a message about it may show."""

import json

import pytest

from mcp_guard.config import servers
from mcp_guard.config.parse import parse_config
from mcp_guard.installer.masking import hide, secrets_in
from mcp_guard.installer.variables import PLAIN
from mcp_guard.upstreams.spec import ServerSpec


def launch(environment, path=None, **entries):
    """Of the server `a`."""
    settings = {"servers": {name: {"command": name} | entry for name, entry in ({"a": {}} | entries).items()}}
    return ServerSpec.of("a", parse_config(json.dumps(settings), path), environment)


def test_a_reserved_variable_reaches_only_a_server_that_names_it():
    given = {"MCP_GUARD_RESERVED": "GONE, OWN,HOME", "GONE": "1", "OWN": "2", "PLAIN": "3", "HOME": "/h"}

    assert launch(given, a={"args": ["${OWN}"]}).environment == {"OWN": "2", "PLAIN": "3", "HOME": "/h"}


def test_a_secret_that_an_earlier_release_left_in_a_projects_entry_reaches_only_its_server(tmp_path, state):
    given = {"MCP_WIKI_TOKEN": "gone", "MCP_A_KEY": "own", "MCP_GUARD_HOME": str(state)}

    seen = launch(given, tmp_path / "mcp-guard.yml", a={"env": {"KEY": "${MCP_A_KEY}"}}).environment

    assert ("gone" in seen.values(), seen["KEY"], seen["MCP_GUARD_HOME"]) == (False, "own", str(state))
    assert "MCP_TIMEOUT" in launch({"MCP_TIMEOUT": "5"}, state / "mcp-guard.yml").environment


def test_claude_codes_project_folder_reaches_every_server():
    seen = launch({"CLAUDE_PROJECT_DIR": "/p"}, b={"args": ["${CLAUDE_PROJECT_DIR:-.}"]}).environment

    assert seen == {"CLAUDE_PROJECT_DIR": "/p"}


def test_on_windows_the_case_of_a_name_does_not_matter(monkeypatch, tmp_path):
    monkeypatch.setattr(servers, "NAMES_IGNORE_CASE", True)
    (tmp_path / "a.env").write_text("Flavour=mint")
    given = {"PROGRAMFILES": "C:/P", "PATH": "old", "OTHERS": "1", "UNWANTED": "2"}
    own = {"args": ["${ProgramFiles}", "${flavour}"], "env": {"Path": "new", "unwanted": None}, "env_file": "a.env"}

    found = launch(given, a=own, b={"args": ["${Others}"]})

    assert found.server.args == ("C:/P", "mint")
    assert found.environment == {"PROGRAMFILES": "C:/P", "PATH": "new", "FLAVOUR": "mint"}


def test_elsewhere_the_case_of_a_name_matters():
    assert launch({"PATH": "old"}, a={"env": {"Path": "new"}}).environment == {"PATH": "old", "Path": "new"}


def is_masked(name):
    """In a server's error, and in a host's entry."""
    in_error = launch({}, a={"env": {name: "opensesame"}}).scrubbed("bad opensesame")
    args = [f"--{name}", "opensesame"]
    return ["opensesame" not in text for text in (in_error, hide(" ".join(args), secrets_in(args, PLAIN), PLAIN))]


@pytest.mark.parametrize(
    "name", ["MYSQL_PWD", "PGPASSWORD", "DB_PW", "SENTRY_DSN", "cardPin", "API_KEY_2", "x-session", "TOKEN_FILE"]
)
def test_a_secrets_name_is_one_everywhere(name):
    assert is_masked(name) == [True, True]


@pytest.mark.parametrize("name", ["AUTH_MODE", "KEYCLOAK_URL", "MAX_TOKENS", "XDG_SESSION_TYPE", "SPIN", "PATTERN"])
def test_another_name_is_one_nowhere(name):
    assert is_masked(name) == [False, False]


def test_the_working_folder_is_no_password():
    assert launch({"PWD": "/srv/shop"}).scrubbed("no /srv/shop/a.db") == "no /srv/shop/a.db"
