"""The hosts, as data."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from mcp_guard.installer import variables
from mcp_guard.installer.model import CallTimeout, Host, Machine
from mcp_guard.installer.rules import claude_code, codex, cursor, gemini, opencode, zed

_VSCODE_BUILDS = ("Code", "Code - Insiders", "VSCodium")


def _claude_desktop_files(machine: Machine) -> Iterator[Path]:
    name = "Claude/claude_desktop_config.json"
    if machine.platform == "win32":
        packages = machine.named_by("LOCALAPPDATA", machine.home / "AppData/Local") / "Packages"
        yield from sorted(packages.glob(f"Claude_*/LocalCache/Roaming/{name}"))
    yield machine.app_data / name


def _vscode_files(machine: Machine) -> Iterator[Path]:
    for user in (machine.app_data / build / "User" for build in _VSCODE_BUILDS):
        yield from (user / "mcp.json", user / "settings.json", *sorted(user.glob("profiles/*/mcp.json")))
    yield machine.named_by("COPILOT_HOME", machine.home / ".copilot") / "mcp-config.json"


def _extension_files(machine: Machine, extension: str, name: str) -> list[Path]:
    return [machine.app_data / build / "User/globalStorage" / extension / "settings" / name for build in _VSCODE_BUILDS]


def _cline_files(machine: Machine) -> Iterator[Path]:
    name = "cline_mcp_settings.json"
    data = machine.named_by("CLINE_DATA_DIR", machine.named_by("CLINE_DIR", machine.home / ".cline") / "data")
    yield machine.named_by("CLINE_MCP_SETTINGS_PATH", data / "settings" / name)
    yield from _extension_files(machine, "saoudrizwan.claude-dev", name)


def _windsurf_files(machine: Machine) -> Iterator[Path]:
    yield machine.home / ".codeium/windsurf/mcp_config.json"
    yield (machine.app_data if machine.platform == "win32" else machine.home / ".config") / "devin/mcp_config.json"


# `surface: native` suits a host that loads tool schemas on demand. `budget.bytes` lies within the size at which the
# host would cut a result or move it to a file.
HOSTS = {
    host.name: host
    for host in (
        Host(
            "claude-code",
            "Claude Code",
            variables.BRACES,
            lambda machine: [claude_code.user_file(machine)],
            (".mcp.json",),
            rules=claude_code.rules,
            searches_names=True,
            folds_names=True,
            passes_environment=True,
            sets_variables=("CLAUDE_PROJECT_DIR",),
            stdio_type="stdio",
            # By default a call ends only after half an hour without progress.
            call_timeout=CallTimeout("timeout", 0.001, 1800, least=1000),
            settings={"surface": "native", "budget": {"bytes": 48000}},
        ),
        Host(
            "claude-desktop",
            "Claude Desktop",
            variables.PLAIN,
            _claude_desktop_files,
            rules_in_app=True,
            settings={"budget": {"bytes": 140000}},
        ),
        Host(
            "codex",
            "Codex",
            variables.PLAIN,
            lambda machine: [codex.user_file(machine)],
            (".codex/config.toml",),
            keys=(("mcp_servers",),),
            rules=codex.rules,
            passes_by_name=True,
            call_timeout=CallTimeout("tool_timeout_sec", 1.0, 300),
            # Its models call tools from scripts, which rely on a result's shape.
            settings={"surface": "native", "profile": "conservative", "budget": {"bytes": 38000}},
            # Otherwise it waits a second for the gateway, and sends the first request without it.
            start_up_keys={"required": True},
            start_up_advice="Codex waits only a second for a server. To make it wait until the tools are there, "
            "put `mcp_optional_startup_grace_ms = 0` at the top of its config.toml.",
        ),
        Host(
            "vscode",
            "VS Code",
            variables.EDITOR,
            _vscode_files,
            (".vscode/mcp.json", ".vscode/settings.json"),
            keys=(("servers",), ("mcp", "servers"), ("mcpServers",)),
            rules_in_app=True,
            passes_environment=True,
            stdio_type="stdio",
            settings={"budget": {"bytes": 8000}},
        ),
        Host(
            "cursor",
            "Cursor",
            variables.EDITOR,
            lambda machine: [machine.home / ".cursor/mcp.json"],
            (".cursor/mcp.json",),
            rules=cursor.rules,
            rules_in_app=True,
            settings={"surface": "native"},
        ),
        Host("windsurf", "Windsurf", variables.ENV, _windsurf_files, (".devin/mcp_config.json",), rules_in_app=True),
        Host(
            "gemini-cli",
            "Gemini CLI",
            variables.SHELL,
            lambda machine: [gemini.user_file(machine)],
            (".gemini/settings.json",),
            rules=gemini.rules,
            folds_names=True,
            call_timeout=CallTimeout("timeout", 0.001, 600),
            settings={"budget": {"bytes": 38000}},
        ),
        Host(
            "cline",
            "Cline",
            variables.ENV,
            _cline_files,
            untyped_url="sse",
            call_timeout=CallTimeout("timeout", 1.0, 60),
            settings={"budget": {"bytes": 8000}},
        ),
        Host(
            "roo-code",
            "Roo Code",
            variables.EDITOR,
            lambda machine: _extension_files(machine, "rooveterinaryinc.roo-cline", "mcp_settings.json"),
            (".roo/mcp.json",),
            call_timeout=CallTimeout("timeout", 1.0, 60),
        ),
        Host(
            "opencode",
            "OpenCode",
            variables.OPENCODE,
            opencode.user_files,
            opencode.PROJECT_FILES,
            keys=(("mcp",),),
            rules=opencode.rules,
            folds_names=True,
            passes_environment=True,
            stdio_type="local",
            call_timeout=CallTimeout("timeout", 0.001, 60, opencode.call_timeout),
            settings={"budget": {"bytes": 48000}},
        ),
        Host(
            "zed",
            "Zed",
            variables.PLAIN,
            lambda machine: [zed.user_file(machine)],
            (".zed/settings.json",),
            keys=(("context_servers",),),
            rules=zed.rules,
            passes_environment=True,
        ),
    )
}

OTHER = Host("other", "another host", variables.ANY, rules_in_app=True, passes_environment=True)
"""For a file with `mcpServers` in a place that no known host uses."""
