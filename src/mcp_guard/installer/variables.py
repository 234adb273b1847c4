"""Each host's way of writing a variable. Text that is literal in one host is a variable in another."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_guard.config.servers import variable_name
from mcp_guard.installer.model import UnmovableError

_NAME = r"[A-Za-z_]\w*"
_WITH_DEFAULT = rf"\$\{{(?P<name>{_NAME})(?::-(?P<default>[^{{}}]*))?\}}"

WORKSPACE = "MCP_GUARD_WORKSPACE"
"""Carries an editor's `${workspaceFolder}` to the gateway."""


@dataclass(frozen=True)
class Variable:
    name: str
    default: str | None
    in_host: str | None
    """How the host spells its value, or None if the host passes it on by name."""

    def __str__(self) -> str:
        return f"${{{self.name}}}" if self.default is None else f"${{{self.name}:-{self.default}}}"


_EDITOR_VARIABLES = {
    "workspaceFolder": Variable(WORKSPACE, ".", "${workspaceFolder}"),
    "workspaceRoot": Variable(WORKSPACE, ".", "${workspaceFolder}"),
    "userHome": Variable("HOME", None, "${userHome}"),
    "pathSeparator": Variable("MCP_GUARD_SEPARATOR", "/", "${pathSeparator}"),
    "/": Variable("MCP_GUARD_SEPARATOR", "/", "${pathSeparator}"),
}


@dataclass(frozen=True)
class Syntax:
    pattern: str = "(?!)"
    """Its groups: `name` (or `bare`, `percent`) and `default` of an environment variable, or `own` for the host's."""
    reference: str = ""
    optional_reference: str = ""
    workspace: str | None = None
    on_windows: Syntax | None = None

    def on(self, platform: str) -> Syntax:
        return (self.on_windows if platform == "win32" else None) or self

    def literal(self, text: str, blank: str = "") -> str:
        """A text with each variable's default, or `blank`, in its place."""
        return re.sub(self.pattern, lambda found: found.groupdict().get("default") or blank, text)

    def spellings(self, text: str) -> list[str]:
        """The variables in a text, as it spells them."""
        return [found[0] for found in re.finditer(self.pattern, text)]

    def split(self, text: str) -> Iterator[str | Variable]:
        """Raises UnmovableError for a variable that only the host can fill in."""
        start = 0
        for found in re.finditer(self.pattern, text):
            yield text[start : found.start()]
            yield self._variable(found)
            start = found.end()
        yield text[start:]

    def _variable(self, found: re.Match[str]) -> Variable:
        groups = found.groupdict()
        if own := groups.get("own"):
            if own.startswith("input:"):
                raise UnmovableError(f"it needs the host's own prompt for {found[0]}")
            if own not in _EDITOR_VARIABLES:
                raise UnmovableError(f"only the host can fill in {found[0]}")
            return _EDITOR_VARIABLES[own]
        name, default = groups["name"] or groups.get("bare") or groups["percent"], groups.get("default")
        spelling = self.reference if default is None else self.optional_reference
        return Variable(name, default, spelling.replace("NAME", name))


PLAIN = Syntax()
BRACES = Syntax(_WITH_DEFAULT, "${NAME}", "${NAME:-}")
_SHELL = rf"{_WITH_DEFAULT}|\$(?P<bare>{_NAME})"
SHELL = Syntax(_SHELL, "${NAME}", "${NAME}", None, Syntax(rf"{_SHELL}|%(?P<percent>{_NAME})%", "${NAME}", "${NAME}"))
_ENV = rf"\$\{{env:(?P<name>{_NAME})\}}"
ENV = Syntax(rf"{_ENV}|\$\{{(?P<own>file:[^{{}}]*)\}}", "${env:NAME}")
# Editors differ on whether ${PORT} is text or a variable, so it counts among those that only they can fill in.
EDITOR = Syntax(rf"{_ENV}|\$\{{(?P<own>[^{{}}]+)\}}", "${env:NAME}", workspace="${workspaceFolder}")
OPENCODE = Syntax(rf"\{{env:(?P<name>{_NAME})\}}|\{{(?P<own>file:[^{{}}]*)\}}", "{env:NAME}")
ANY = Syntax(rf"\$\{{(?:env:)?(?P<name>{_NAME})(?::-(?P<default>[^{{}}]*))?\}}|\$\{{(?P<own>secret:[^{{}}]+)\}}")
"""The gateway's own, and that of a host that is not known, which is taken to pass its environment on."""


class Spelled(str):
    """A text that is in the gateway's syntax already, for a host that names variables outside its texts."""

    variable: Variable

    @classmethod
    def of(cls, variable: Variable, prefix: str = "") -> Spelled:
        text = cls(f"{prefix}{variable}")
        text.variable = variable
        return text


def translate(text: str, syntax: Syntax, workspace: Path | None = None) -> tuple[str, list[Variable]]:
    """A text in the gateway's syntax, and the variables in it. `workspace` is for when no editor names one."""
    if isinstance(text, Spelled):
        return str(text), [text.variable]
    written, variables = "", []
    for part in syntax.split(text):
        if isinstance(part, str):
            written += part.replace("${", "$${")
        elif written.endswith("$"):
            raise UnmovableError("it has a `$` just before a variable")
        else:
            has_default = part.name == WORKSPACE and workspace and "}" not in str(workspace)
            written += str(replace(part, default=str(workspace)) if has_default else part)
            variables.append(part)
    return written, variables


def fill(text: str, syntax: Syntax, values: Mapping[str, str]) -> str:
    """A text as the host would expand it."""
    return "".join(
        part if isinstance(part, str) else values.get(variable_name(part.name)) or part.default or ""
        for part in syntax.split(text)
    )
