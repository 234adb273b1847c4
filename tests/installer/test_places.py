from dataclasses import replace

import pytest

from mcp_guard.installer.files import Files
from mcp_guard.installer.model import Machine
from mcp_guard.installer.places import Selection, find_places
from support.hosts import CURSOR, WINDSURF, reports, run, save, save_sample, save_servers

ROO = "globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"


def hosts_found(platform="linux", **variables):
    machine = replace(Machine.current(), platform=platform, environment=variables)
    return [place.host.name for place in find_places(Files(machine), Selection())]


@pytest.mark.parametrize(
    ("platform", "path", "host"),
    [
        ("darwin", "Library/Application Support/Claude/claude_desktop_config.json", "claude-desktop"),
        ("darwin", "Library/Application Support/Code/User/mcp.json", "vscode"),
        ("darwin", f"Library/Application Support/Code/User/{ROO}", "roo-code"),
        ("darwin", ".config/zed/settings.json", "zed"),
        ("win32", "AppData/Roaming/Claude/claude_desktop_config.json", "claude-desktop"),
        (
            "win32",
            "AppData/Local/Packages/Claude_x1/LocalCache/Roaming/Claude/claude_desktop_config.json",
            "claude-desktop",
        ),
        ("win32", "AppData/Roaming/Zed/settings.json", "zed"),
        ("win32", "AppData/Roaming/devin/mcp_config.json", "windsurf"),
        ("linux", ".config/Code/User/profiles/-4f2a/mcp.json", "vscode"),
        ("linux", ".copilot/mcp-config.json", "vscode"),
        ("linux", ".config/devin/mcp_config.json", "windsurf"),
        ("linux", ".config/opencode/opencode.json", "opencode"),
    ],
)
def test_each_platform_has_its_own_places(home, platform, path, host):
    save(home / path, "")

    assert hosts_found(platform) == [host]


@pytest.mark.parametrize(
    ("variable", "path", "host"),
    [
        ("CLAUDE_CONFIG_DIR", "moved/.claude.json", "claude-code"),
        ("CODEX_HOME", "moved/config.toml", "codex"),
        ("GEMINI_CLI_HOME", "moved/.gemini/settings.json", "gemini-cli"),
        ("CLINE_DIR", "moved/data/settings/cline_mcp_settings.json", "cline"),
        ("CLINE_MCP_SETTINGS_PATH", "moved", "cline"),
        ("OPENCODE_CONFIG", "moved", "opencode"),
        ("XDG_CONFIG_HOME", "moved/zed/settings.json", "zed"),
    ],
)
def test_a_variable_moves_a_hosts_file(tmp_path, variable, path, host):
    save(path, "")

    assert hosts_found() == []
    assert hosts_found(**{variable: str(tmp_path / "moved")}) == [host]


def test_a_projects_files_are_found_from_a_subfolder(tmp_path, monkeypatch):
    save_servers(".mcp.json", "a")
    save(".git/HEAD", "")
    monkeypatch.chdir(save("src/deep/x.py", "").parent)

    assert [(each["scope"], each["project"]) for each in reports("discover")] == [("project", str(tmp_path))]


def test_a_file_with_two_names_is_one_place(home, monkeypatch):
    link = save(WINDSURF, "")
    link.unlink()
    link.symlink_to(save_servers(CURSOR, "a"))
    monkeypatch.chdir(home)

    assert [(each["host"], each["scope"]) for each in reports("discover")] == [("cursor", "user")]


@pytest.mark.parametrize(
    ("sample", "host"),
    [
        ("claude-code.json", "claude-code"),
        ("codex.toml", "codex"),
        ("gemini-cli.jsonc", "gemini-cli"),
        ("opencode.jsonc", "opencode"),
        ("vscode.jsonc", "vscode"),
        ("vscode-settings.jsonc", "vscode"),
        ("zed.jsonc", "zed"),
        ("cursor.json", "other"),
    ],
)
def test_a_file_anywhere_is_known_by_its_keys(sample, host):
    original = save_sample(sample)
    copy = save(f"copy{original.suffix}", original.read_bytes())

    assert reports("discover", "--no-builtin", "--file", copy)[0]["host"] == host


def test_a_key_path_may_hold_dots():
    save("tool.json", {"a.b": {"list": {"x": {"command": "x"}}}, "a": {}})

    [found] = reports("discover", "--file", "tool.json#a.b.list")

    assert (found["keys"], found["servers"][0]["name"]) == (["a.b", "list"], "x")
    assert "no object at `a.c`" in run("discover", "--file", "tool.json#a.c", status=1).stderr
    assert "no such file" in run("discover", "--file", "gone.json", status=1).stderr


def test_a_scan_finds_projects_and_skips_what_was_installed_in_them(tmp_path):
    for name in ("code/one/.cursor/mcp.json", "code/two/agents.json", "code/two/node_modules/x/.mcp.json", CURSOR):
        save_servers(name, "a")
    save("code/two/package.json", {"name": "two"})

    found = reports("discover", "--no-builtin", "--scan", "code")

    assert {(each["host"], each["project"]) for each in found} == {
        ("cursor", str(tmp_path / "code/one")),
        ("other", None),
    }
    assert len(found) == 2
