"""The `mcp-guard` command. A command's module is imported only when it runs, so that `start` starts quickly."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from mcp_guard.core.model import GuardError, first_cause
from mcp_guard.core.terminal import printable
from mcp_guard.core.version import VERSION

# Each command is the function `<name>_command` in the module named beside it.
_SECTIONS = {
    "Running": {"start": "running", "serve": "serving", "wrap": "running", "demo": "demo"},
    "The three tools": {"find": "tools", "call": "tools", "read": "tools"},
    "Setting up": {
        "discover": "discovering",
        "analyze": "discovering",
        "init": "discovering",
        "validate": "configuring",
        "index": "configuring",
        "login": "login",
        "doctor": "doctor",
        "trust": "trust",
    },
    "Changing a host": {"plan": "installing", "install": "installing", "rollback": "installing"},
    "Seeing what happened": {"stats": "stats", "log": "log", "approve": "approve"},
    "Tuning": {"try": "trying", "capture": "capturing", "bench": "bench", "compare": "capturing"},
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_MODULES[cmd_name]}"), f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl([(name, each.get_short_help_str(70)) for name, each in commands.items() if each])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it
        except (GuardError, OSError, ExceptionGroup) as error:
            cause = first_cause(error)
            if not isinstance(cause, GuardError | OSError):
                raise
            raise click.ClickException(printable(str(cause))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, prog_name="mcp-guard")
def main() -> None:
    """A gateway for the Model Context Protocol: three tools, short results, nothing lost."""
