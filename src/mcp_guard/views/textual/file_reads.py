"""Tells from a call whether its result is a file's content, which an agent may go on to edit."""

from __future__ import annotations

import re

from mcp_guard.core.words import words
from mcp_guard.views.view import Origin

_READS = {"read", "cat", "view", "open"}
_FETCHES = {"get", "fetch", "download", "show", "load", "retrieve"}
_FILES = {"file", "files", "blob"}
_CONTENT = {"content", "contents", "text", "raw", "source"}
_NOT_CONTENT = {"list", "search", "tree", "directory", "dir", "info", "metadata", "history", "comments"}
_PATH_ARGUMENTS = {"path", "paths", "file", "files", "filename", "filepath"}
_COMMAND_ARGUMENTS = {"command", "commands", "cmd", "script", "args", "argv"}
_NAME_ARGUMENTS = _PATH_ARGUMENTS | {"key", "name", "uri"}
_FILE_NAME = re.compile(r"(?!https?:).*\w\.[A-Za-z]\w{0,7}")

_LONGEST_COMMAND = 2000
_QUOTED = re.compile(r"""(?<=\s)(["'])(.*?)\1""")
_BETWEEN_COMMANDS = re.compile(r"&&|\|\||[;\n]")
_RUNS_ANOTHER = r"(?:(?:sudo|ssh|docker|podman|kubectl|adb|(?:\S*/)?(?:ba|z)?sh|cmd|pwsh|powershell) .*?)?"
_PRINTS = re.compile(
    rf"""{_RUNS_ANOTHER}(?<![\w.-])(?:/(?:usr/)?bin/)?"""
    r"(?:(?:cat|bat|nl|less|more|head|tail|type|get-content|sed -n|[jy]q \.)(?: |$)|git (?:show \S*:|cat-file ))",
    re.IGNORECASE,
)
_KEEPS_LINES = re.compile(r"(?:cat|nl|head|tail|sed -n)\b")


def reads_a_file(origin: Origin) -> bool:
    name = set(words(origin.tool.name)) if origin.tool else set()
    arguments = [(set(words(key)), value) for key, value in origin.arguments.items()]
    has_path = any(key & _PATH_ARGUMENTS for key, _ in arguments)
    commands = [_spelled(value) for key, value in arguments if key & _COMMAND_ARGUMENTS]
    if _prints_a_file(" ".join(commands)) or (has_path and not _READS.isdisjoint(commands)):
        return True
    if name & _NOT_CONTENT or not name & (_READS | _FETCHES):
        return False
    if name & _READS and (has_path or name & _FILES):
        return True
    if name & _FILES and (has_path or name & _CONTENT or "download" in name):
        return True
    names = (_spelled(value) for key, value in arguments if key & _NAME_ARGUMENTS)
    return bool(name & (_READS | _CONTENT | {"object"})) and any(map(_FILE_NAME.fullmatch, names))


def _spelled(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    return " ".join(part for part in parts if isinstance(part, str))[:_LONGEST_COMMAND]


def _prints_a_file(line: str) -> bool:
    """Whether a command in the line prints a file, through no filter but those that pick or number its lines."""
    for command in _BETWEEN_COMMANDS.split(_QUOTED.sub(r"\2", line)):
        first, *filters = (stage.strip() for stage in command.split("|"))
        writes = re.search(r"(?<!2)>|<<", first)
        if _PRINTS.match(first) and not writes and all(map(_KEEPS_LINES.match, filters)):
            return True
    return False
