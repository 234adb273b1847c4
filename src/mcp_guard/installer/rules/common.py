"""What several hosts' rules have in common."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mcp_guard.core.model import as_list, as_object
from mcp_guard.core.patterns import compile_pattern, to_bytes
from mcp_guard.installer.files import Files
from mcp_guard.installer.model import Rule

_FRONT_MATTER = re.compile(r"---.*?\n---", re.DOTALL)


def folded(name: str) -> str:
    """A name as it stands in the tool names that a host sends to its model."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def tools_after(prefix: str, patterns: Iterable[str]) -> tuple[str, ...]:
    """Globs of the tools that some patterns match, where a tool's full name is `prefix` and its own."""
    rests = []
    for pattern in patterns:
        for cut in range(1, len(pattern) + 1):
            if fnmatchcase(prefix, pattern[:cut]):
                rests.append(pattern[cut - 1 if pattern[cut - 1] == "*" else cut :])
    return tuple(rest for rest in dict.fromkeys(rests) if rest)


def only_in(where: object, rules: Iterable[Rule]) -> Iterator[Rule]:
    """One gateway entry serves everywhere, so it cannot take over a rule that holds in one project or profile."""
    for rule in rules:
        if rule.effect == "trust":
            yield rule
        elif rule.effect == "off":
            yield Rule("bound", ("*",), f"it is switched off in {where} alone")
        else:
            shuts_out = rule.effect == "deny" and "*" in rule.tools
            yield Rule("bound", ("*",) if shuts_out else (), f"{where} has a rule of its own for it")


def enforced(rules: Iterable[Rule]) -> Iterator[Rule]:
    """An organisation's rule cannot move into a file that the user may edit."""
    for rule in rules:
        yield rule
        if rule.effect == "deny":
            yield Rule("bound", reason="your organisation's settings deny some of its tools")


def agent_rules(files: Files, folders: Iterable[Path], names_it: str) -> Iterator[Rule]:
    """An agent's Markdown file grants and denies tools in its front matter."""
    for path in (path for folder in folders for path in files.markdown_under(folder)):
        head = _FRONT_MATTER.match((files.content(path) or b"").decode("utf-8-sig", "replace"))
        if head and re.search(names_it, head[0]):
            yield Rule("bound", reason=f"the agent {path} has a rule of its own for it")


def hook_rules(hooks: Any, server: str, separator: str = "__") -> Iterator[Rule]:
    """A hook that picks this server's tools by name would stop running. Hosts differ on how they fold a name."""
    spelled = "[^A-Za-z0-9]+".join(re.findall("[A-Za-z0-9]+", server)) or folded(server)
    names_it = re.compile(rf"mcp_+(\(.{{0,500}})?{spelled}(?![A-Za-z0-9-])|mcp_+\.[*+]_+[^_.]")
    now, moved = (f"mcp{separator}{name}{separator}tool" for name in (folded(server), "mcp-guard"))
    for group in (group for groups in as_object(hooks).values() for group in as_list(groups)):
        matcher = str(as_object(group).get("matcher"))
        if names_it.search(str(group)) or (_matches(matcher, now) and not _matches(matcher, moved)):
            yield Rule("bound", reason="a hook matches its tools by name")


def _matches(matcher: str, tool: str) -> bool:
    try:
        return "mcp" in matcher and bool(compile_pattern(matcher).search(to_bytes(tool)))
    except ValueError:
        return False
