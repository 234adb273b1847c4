"""The `mcp-guard` command. A command's module is imported only when it runs, so that `start` starts quickly."""

from __future__ import annotations

import io
import sys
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
        "completion": "completion",
    },
    "Servers": {**dict.fromkeys(("add", "list", "enable", "disable", "remove"), "servers"), "secret": "secret"},
    "A team": {"keys": "keys"},
    "Changing a host": {
        "plan": "installing",
        "install": "installing",
        "rollback": "uninstalling",
        "uninstall": "uninstalling",
    },
    "Seeing what happened": {
        "status": "status",
        "logs": "status",
        "stats": "stats",
        "log": "log",
        "approve": "approve",
    },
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
        if ctx.resilient_parsing:  # a shell is asking for completions
            import_module(f"{__name__}.completion").offer_names(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            from difflib import get_close_matches

            if near := get_close_matches(args[0].lower(), _MODULES, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """On Windows, pipes have a code page that lacks most characters. A `*` on the command line is no glob."""
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(
                    encoding="utf-8", errors="surrogateescape" if stream is sys.stdin else "backslashreplace"
                )
        return super().main(*args, windows_expand_args=False, **kwargs)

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
