"""`validate` and `index`."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

import click

from mcp_guard.cli.common import agrees, config_option, has_terminal, json_option, say, say_json, yes_option
from mcp_guard.config.load import load_config, untrusted
from mcp_guard.config.model import Config
from mcp_guard.config.parse import ConfigError
from mcp_guard.config.search import Search
from mcp_guard.config.servers import EVERY_HOST
from mcp_guard.config.state import state_folder
from mcp_guard.config.vault import Vault
from mcp_guard.core.amounts import counted, size
from mcp_guard.core.model import GuardError
from mcp_guard.gateway.indexing import Probe, stored_tools, survey
from mcp_guard.guards.guards import Guards
from mcp_guard.guards.rules import unmatched_rules
from mcp_guard.upstreams.spec import ServerSpec

download_option = click.option("--no-download", is_flag=True, help="Do not download the search models.")


class Downloads:
    """Whether the search models may be fetched. It is announced once and, on a terminal, asked about."""

    def __init__(self, *, declined: bool, yes: bool) -> None:
        self._yes, self._answer = yes, False if declined else None
        self.advice: set[str] = set()
        """What has been said already about a model that is missing."""

    def are_allowed(self, settings: Search) -> bool:
        from mcp_guard.search.model import missing_models

        if self._answer is None and (missing := missing_models(settings)):
            known = [each for each in missing.values() if each]
            amount = size(sum(known)) if len(known) == len(missing) else "a model of unknown size"
            say(f"Search by meaning needs a download of {amount} from Hugging Face: {', '.join(missing)}.", err=True)
            self._answer = agrees("Download it? Without it, search goes by words.", yes=self._yes or not has_terminal())
        return self._answer is not False


@click.command("validate")
@config_option
@json_option
def validate_command(config_path: Path | None, as_json: bool) -> None:
    """Check the configuration. No server is started."""
    ignored = load_config(config_path).origin.ignored
    config = _written_config(ignored or config_path)
    warnings = [untrusted(ignored)] if ignored else _unusable_entries(config) + _idle_rules(config)
    if as_json:
        say_json({"config": str(config.path), "servers": list(config.enabled_servers), "warnings": warnings})
        return
    for warning in warnings:
        say(f"Warning: {warning}")
    say(f"{config.path} is valid, with {counted(len(config.enabled_servers), 'server')}.")


@click.command("index")
@download_option
@yes_option
@config_option
@json_option
def index_command(no_download: bool, yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Start every server once, and store the catalog and the search index."""
    probes = build_index(_written_config(config_path), Downloads(declined=no_download, yes=yes)).values()
    if as_json:
        say_json({"servers": [{"name": each.name, "tools": len(each.tools), "error": each.error} for each in probes]})
    else:
        tools, servers = sum(len(each.tools) for each in probes), sum(not each.error for each in probes)
        say(f"Indexed {counted(tools, 'tool')} of {counted(servers, 'server')}.")
    if failed := [each for each in probes if each.error]:
        raise GuardError("\n".join(f"{each.name}: {each.error}" for each in failed))


def build_index(config: Config, downloads: Downloads) -> dict[str, Probe]:
    """With progress on stderr."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    from mcp_guard.search.finder import Finder

    console, home = Console(stderr=True), state_folder()
    steps: dict[str, TaskID] = {}
    download = downloads.are_allowed(config.search)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:

        def advance(step: str, done: int, total: int) -> None:
            if step not in steps:
                steps[step] = progress.add_task(step)
            progress.update(steps[step], completed=done, total=total)

        starting = progress.add_task("Starting the servers", total=len(config.enabled_servers))
        probes = asyncio.run(survey(config, store=True, on_done=lambda _: progress.advance(starting)))
        guards = Guards(config, home)
        tools = [tool for each in probes.values() for tool in each.tools if guards.allows(tool)]
        model = Finder(config.search, home).prepare(tools, advance, download=download)
    if model.fix and model.detail not in downloads.advice:
        downloads.advice.add(model.detail)
        say(f"{model.detail} {model.fix}", err=True)
    return probes


def _written_config(path: Path | None) -> Config:
    config = load_config(path)
    if config.origin.ignored:
        raise ConfigError(untrusted(config.origin.ignored))
    if config.path is None:
        raise ConfigError("No mcp-guard.yml was found. `mcp-guard init` writes one, and --config names another.")
    return config


def _unusable_entries(config: Config) -> list[str]:
    warnings = []
    for name in config.enabled_servers:
        try:
            _ = ServerSpec.of(name, config, os.environ).key
        except GuardError as error:
            warnings.append(f"the server {name} is disabled here: {error}.")
    for name, server in config.enabled_servers.items():
        unset = sorted(server.secrets() - Vault(state_folder()).places().keys())
        warnings += (f"the server {name} needs `mcp-guard secret set {each}`." for each in unset)
        strangers = (each for each in server.hosts if each not in (*config.hosts, EVERY_HOST))
        warnings += (f"the server {name} is for `{each}`, which is not under `hosts`." for each in strangers)
    return warnings


def _idle_rules(config: Config) -> list[str]:
    known = stored_tools(config)
    refs = [tool.ref for tools in known.values() for tool in tools]
    unlisted = (config.servers.keys() - known.keys()) | {name for own in config.hosts.values() for name in own.servers}
    levels = {"": config, **{f"In {host}, ": own for host, own in config.hosts.items()}}
    return [
        where + warning
        for where, level in levels.items()
        for warning in unmatched_rules(level.policy, level.tools, refs, unlisted_servers=unlisted)
    ]
