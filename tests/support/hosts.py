"""Hosts' files in the temporary home and working folder, and the commands that work on them."""

import io
import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from mcp_guard.cli import main
from mcp_guard.config.load import load_config
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.model import Machine
from support import ROOT

SECRET = "sample-secret"
CURSOR = "~/.cursor/mcp.json"
WINDSURF = "~/.codeium/windsurf/mcp_config.json"
GEMINI = "~/.gemini/settings.json"

SAMPLES = {
    "claude-code.json": "~/.claude.json",
    "claude-code-project.json": ".mcp.json",
    "claude-desktop.json": "APP/Claude/claude_desktop_config.json",
    "cline.json": "~/.cline/data/settings/cline_mcp_settings.json",
    "codex.toml": "~/.codex/config.toml",
    "codex-project.toml": ".codex/config.toml",
    "cursor.json": CURSOR,
    "gemini-cli.jsonc": GEMINI,
    "opencode.jsonc": "opencode.jsonc",
    "roo-code.json": ".roo/mcp.json",
    "vscode.jsonc": ".vscode/mcp.json",
    "vscode-settings.jsonc": "APP/Code/User/settings.json",
    "windsurf.json": WINDSURF,
    "zed.jsonc": "APP/Zed/settings.json" if sys.platform == "win32" else "~/.config/zed/settings.json",
}


def save(name, content):
    """`content` is bytes, text, or a value to write as JSON."""
    path = Path(str(name).replace("APP/", f"{Machine.current().app_data}/")).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes | str):
        content = json.dumps(content, indent=2)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def save_sample(name):
    return save(SAMPLES[name], (ROOT / "fixtures/hosts" / name).read_bytes())


def save_servers(name, *plain, **servers):
    """A file of `mcpServers`. A name alone stands for a server with a command of that name."""
    return save(name, {"mcpServers": {each: {"command": each} for each in plain} | servers})


def commit(*paths):
    """In a repository in the working folder. This makes a project's file the team's."""
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "--force", *paths], ["commit", "--message", "Add servers"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    return paths[0]


def value_of(path):
    return Document(path, path.read_bytes()).value


def servers_of(path):
    return value_of(path)["mcpServers"]


class Keyboard(io.BytesIO):
    """What is typed at a terminal."""

    def isatty(self):
        return True


def run(*arguments, status=0, typed=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=typed, catch_exceptions=False)
    assert status in (None, result.exit_code), result.output
    return result


def reports(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)["files"]


def install(*arguments, status=0):
    return reports("install", "--yes", "--no-check", *arguments, status=status)


def config_of(report):
    """What the host of an install's report gets."""
    return load_config(report["config"], report["part"])


def all_files():
    """The content of every file that a command could have touched."""
    return {
        path: path.read_bytes() for path in Path.home().parent.rglob("*") if path.is_file() and path.suffix != ".lock"
    }
