"""How each host is given a server, pointed at the scripted model, and run once.

The server takes `KEY` from the host's `DEPOT_TOKEN`, and its tool `count` is denied.
"""

from dataclasses import dataclass
from pathlib import Path

import tomlkit

from support.hosts import save


@dataclass
class Setup:
    file: Path
    command: list[str]
    variables: dict[str, str]


def save_settings(user_file, settings, project_file, servers, dumps=lambda value: value):
    """Returns the file with the servers: the project's, or with none the user's."""
    if project_file is None:
        return save(user_file, dumps(settings | servers))
    save(user_file, dumps(settings))
    return save(project_file, dumps(servers))


def claude_code(entry, url, in_project, name):
    save(
        "~/.claude/settings.json",
        {"permissions": {"deny": ["mcp__depot__count"]}, "enableAllProjectMcpServers": True},
    )
    file = save_settings(
        "~/.claude.json",
        {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}},
        ".mcp.json" if in_project else None,
        {"mcpServers": {"depot": entry | {"env": {"KEY": "${DEPOT_TOKEN}"}}}},
    )
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return Setup(file, ["claude", "-p", "hi", "--allowedTools", f"mcp__{name}"], variables)


def codex(entry, url, in_project, name):
    settings = {
        "model": "mock",
        "model_provider": "mock",
        "model_providers": {"mock": {"name": "mock", "base_url": f"{url}/v1", "wire_api": "responses"}},
        "projects": {str(Path.cwd()): {"trust_level": "trusted"}},
    }
    if name != "mcp-guard":
        settings["mcp_optional_startup_grace_ms"] = 0  # as `install` advises
    servers = {"mcp_servers": {"depot": entry | {"env_vars": ["DEPOT_TOKEN"], "disabled_tools": ["count"]}}}
    project_file = ".codex/config.toml" if in_project else None
    file = save_settings("~/.codex/config.toml", settings, project_file, servers, tomlkit.dumps)
    approval = f'mcp_servers.{name}.default_tools_approval_mode="approve"'
    return Setup(file, ["codex", "exec", "--skip-git-repo-check", "-c", approval, "hi"], {})


def gemini_cli(entry, url, in_project, name):
    file = save_settings(
        "~/.gemini/settings.json",
        {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}},
        ".gemini/settings.json" if in_project else None,
        {"mcpServers": {"depot": entry | {"env": {"KEY": "$DEPOT_TOKEN"}, "excludeTools": ["count"]}}},
    )
    variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return Setup(file, ["gemini", "-m", "gemini-2.5-flash", "--yolo", "-p", "hi"], variables)


def opencode(entry, url, in_project, name):
    options = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
    server = {"type": "local", "command": [entry["command"], *entry["args"]]}
    file = save_settings(
        "~/.config/opencode/opencode.json",
        {"model": "mock/m", "provider": {"mock": provider}, "permission": {"depot_count": "deny"}},
        "opencode.json" if in_project else None,
        {"mcp": {"depot": server | {"environment": {"KEY": "{env:DEPOT_TOKEN}"}}}},
    )
    return Setup(file, ["opencode", "run", "hi"], {"OPENCODE_DISABLE_MODELS_FETCH": "1"})
