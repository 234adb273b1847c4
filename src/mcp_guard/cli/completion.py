"""`completion`, and the names that the shell is offered."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem, get_completion_class

from mcp_guard.cli.common import config_option
from mcp_guard.config.load import in_force
from mcp_guard.config.vault import Vault
from mcp_guard.core.model import GuardError
from mcp_guard.gateway.indexing import stored_tools
from mcp_guard.guards.guards import Guards
from mcp_guard.installer.inventory import Inventory
from mcp_guard.installer.model import Machine

_SAFE_IN_A_SHELL = re.compile(r"\w[\w./@+-]*")
"""Bash puts a completion on the command line unquoted, and a server chooses its tools' names."""

_Names = Callable[[Machine, Inventory], Iterable[str]]


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@config_option
@click.pass_context
def completion_command(context: click.Context, shell: str, config_path: Path | None) -> None:
    """Print a shell's completion of commands, servers and tools.

    \b
    mcp-guard completion bash >> ~/.bashrc
    mcp-guard completion zsh >> ~/.zshrc
    mcp-guard completion fish > ~/.config/fish/completions/mcp-guard.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "mcp-guard", "_MCP_GUARD_COMPLETE").source())


def offer_names(command: click.Command) -> None:
    """Each parameter is completed by what its name says that it holds."""
    for parameter in command.params:
        names = _NAMES.get(f"{command.name} {parameter.name}") or _NAMES.get(str(parameter.name))
        if names and not isinstance(parameter.type, click.Choice):
            parameter.type = _Completed(names)


class _Completed(click.types.StringParamType):
    def __init__(self, names: _Names) -> None:
        self._names = names

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        logging.getLogger("mcp_guard").setLevel(logging.CRITICAL)  # a warning would land in the command line
        machine, names = Machine.current(), []
        with suppress(GuardError, OSError):
            names = sorted(set(self._names(machine, Inventory.read(machine, ctx.params.get("config_path")))))
        return [
            CompletionItem(each) for each in names if each.startswith(incomplete) and _SAFE_IN_A_SHELL.fullmatch(each)
        ]


def _servers(machine: Machine, inventory: Inventory) -> Iterable[str]:
    return (each.name for each in inventory.servers)


def _hosts(machine: Machine, inventory: Inventory) -> Iterable[str]:
    return (host for file in inventory.files for host in file.hosts)


def _secrets(machine: Machine, inventory: Inventory) -> Iterable[str]:
    return [*Vault(machine.state).places(), *(name for each in inventory.servers for name in each.server.secrets())]


def _tools(machine: Machine, inventory: Inventory) -> Iterable[str]:
    for config in (in_force(file, None) for file in inventory.files[:1]):
        guards = Guards(config, machine.state)
        yield from (tool.ref for tools in stored_tools(config).values() for tool in tools if guards.allows(tool))


_NAMES: dict[str, _Names] = {
    **dict.fromkeys(("server", "only"), _servers),
    **dict.fromkeys(("hosts", "start host"), _hosts),
    **dict.fromkeys(("tool", "tool_ref", "globs"), _tools),
    "secret name": _secrets,
}
