"""`doctor`: everything that the gateway relies on, and the fix for whatever fails."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, TypeVar

import anyio
import click

from mcp_guard.cli.common import NoTerminalError, config_option, json_option, say, say_json, yes_option
from mcp_guard.cli.host_options import approves, server_options
from mcp_guard.cli.probing import as_launched, probe, probe_entries
from mcp_guard.config.load import find_config, load_config, own_file, untrusted
from mcp_guard.config.model import Config
from mcp_guard.config.parse import ConfigError
from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError
from mcp_guard.core.terminal import one_line
from mcp_guard.gateway.indexing import Probe
from mcp_guard.installer import consent, health
from mcp_guard.installer.discovery import discover, installed_elsewhere
from mcp_guard.installer.files import Files
from mcp_guard.installer.model import Entry, Listing, Machine, Place
from mcp_guard.installer.places import Selection
from mcp_guard.installer.recognising import config_behind, config_in_use, gateway_mode, gateways_in, is_chosen
from mcp_guard.search.finder import model_status
from mcp_guard.storage.sqlite.database import is_on_a_network
from mcp_guard.storage.sqlite.snapshots import check_store
from mcp_guard.summaries.summarizer import ollama_status

_Settings = TypeVar("_Settings")
_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@dataclass(frozen=True)
class Check:
    status: Literal["ok", "warn", "fail"]
    subject: str
    detail: str
    fix: str | None = None
    """None also where the detail gives it."""


@click.command()
@server_options
@yes_option
@config_option
@json_option
def doctor_command(selection: Selection, yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Check the configuration, the store, the servers and the hosts.

    Starts each server once, and asks first about a project's that you have not approved. Calls no tool. Exits with 1
    if a check fails.
    """
    checks = []
    for check in _Doctor(Machine.current(), selection, yes=yes).checks(config_path):
        checks.append(check)
        if not as_json:
            _show(check)
    healthy = all(check.status != "fail" for check in checks)
    if as_json:
        say_json({"ok": healthy, "checks": [asdict(check) for check in checks]})
    sys.exit(0 if healthy else 1)


def _show(check: Check) -> None:
    click.secho(check.status.ljust(6), fg=_COLOURS[check.status], nl=False)
    say(f"{one_line(check.subject)}: {check.detail}".replace("\n", "\n      "))
    if check.fix:
        say(f"      fix: {one_line(check.fix)}")


class _Doctor:
    def __init__(self, machine: Machine, selection: Selection, *, yes: bool) -> None:
        self._machine, self._selection, self._yes = machine, selection, yes
        self._started: set[str] = set()
        self._tried: list[object] = []
        self._unstarted: set[Path] = set()
        """The configurations of entries that are off or await approval."""
        self._configs: dict[Path | None, Config | None] = {}

    def checks(self, config_path: Path | None) -> Iterator[Check]:
        """The hosts come first, so that a configuration's servers start with what its host would give them."""
        yield self._store()
        if is_on_a_network(self._machine.state):
            fix = "Set MCP_GUARD_HOME to a folder on this machine's own disk, and install again."
            yield Check("warn", "store", "it is on a network file system, where it is slow and locks may fail", fix)
        listings = discover(Files(self._machine), self._selection)
        if self._selection == Selection(only=self._selection.only):
            listings += installed_elsewhere(Files(self._machine), listings)
        for listing in listings:
            yield from self._listing(listing, config_path)
            for fault in health.outside_the_gateway(self._machine, listing, listings):
                yield Check("warn", "host", f"{listing.place}: {fault.problem}", fault.fix)
        if not gateways_in(listings):
            yield Check("warn", "hosts", "none runs the gateway", "Run `mcp-guard install`.")
        in_force = find_config(config_path)
        is_named = config_path or self._machine.environment.get("MCP_GUARD_CONFIG")
        if in_force and not is_named and not is_chosen(self._machine, in_force):
            by_name = " A host's entry names it, and goes on using it." if self._configs.get(in_force.resolve()) else ""
            yield Check("warn", "configuration", untrusted(in_force) + by_name)
            in_force = own_file() if own_file().is_file() else None
        if in_force or not (self._configs or self._unstarted):
            yield from self._config(in_force)
        if in_force and (config := self._configs.get(in_force.resolve())) and in_force.resolve() not in self._unstarted:
            yield from self._probed(config)
        for name in sorted(self._selection.only - self._started):
            yield Check("fail", f"server {name}", "no gateway runs it", "`mcp-guard discover` lists the servers.")
        yield from self._models([config for config in self._configs.values() if config])

    def _store(self) -> Check:
        try:
            check_store(self._machine.state)
        except GuardError as error:
            return Check("fail", "store", str(error))
        return Check("ok", "store", str(self._machine.state))

    def _listing(self, listing: Listing, only_config: Path | None) -> Iterator[Check]:
        if listing.error:
            yield Check("fail", "host", listing.error, "Correct the file, or restore it from a backup.")
        for entry in filter(gateway_mode, listing.entries):
            path = config_in_use(self._machine, listing.place, entry)
            is_picked = gateway_mode(entry) == "start" or self._selection.picks(entry.name)
            if is_picked and (only_config is None or only_config.expanduser().resolve() == path.resolve()):
                yield from self._entry(listing.place, entry, path)

    def _entry(self, place: Place, entry: Entry, path: Path) -> Iterator[Check]:
        subject = f"entry {entry.name}"
        faults = list(health.entry_faults(self._machine, place, entry))
        yield from (Check("fail", subject, f"{place}: {fault.problem}", fault.fix) for fault in faults)
        if not faults:
            yield Check("ok", subject, str(place))
        if not entry.enabled or entry.has("pending"):
            self._unstarted.add(path.resolve())
            return
        if not self._may_start(place, entry):
            fix = "Run `mcp-guard doctor` in a terminal and agree, or pass --yes."
            yield Check("fail", subject, f"{place}: its servers were not started, as {consent.DECLINED}", fix)
            return
        with as_launched(self._machine, place, entry):
            yield from self._config(path) if path.is_file() else ()
            if gateway_mode(entry) == "wrap":
                yield from self._servers(probe_entries(self._machine, place, [entry]), place.path)
                return
            try:
                config = config_behind(self._machine, place, entry)
            except GuardError:
                return  # reported with the file or the entry
            yield from self._probed(config)
        for fault in health.unusable_servers(place, entry, config, config.enabled_servers):
            yield Check("warn", subject, f"{place}: {fault.problem}", fault.fix)

    def _may_start(self, place: Place, entry: Entry) -> bool:
        try:
            return approves(consent.behind_gateway(self._machine, place, entry), yes=self._yes)
        except NoTerminalError:
            return False

    def _config(self, path: Path | None) -> Iterator[Check]:
        key = path and path.resolve()
        if key in self._configs:
            return
        self._configs[key] = None
        try:
            self._configs[key] = load_config(path) if path else Config()
        except ConfigError as error:
            yield Check("fail", "configuration", str(error), "Correct the file. `mcp-guard validate` checks it.")
            return
        if path is None:
            yield Check("warn", "configuration", "none was found", "Run `mcp-guard install` or `mcp-guard init`.")
        else:
            yield Check("ok", "configuration", str(path))

    def _probed(self, config: Config) -> list[Check]:
        """A server that several hosts share is started once."""
        assert config.path
        keys = {name: (config.path.resolve(), name, server) for name, server in config.enabled_servers.items()}
        names = [name for name, key in keys.items() if self._selection.picks(name) and key not in self._tried]
        self._tried += (keys[name] for name in names)
        return self._servers(probe(config, names, store=True), config.path)

    def _servers(self, probes: dict[str, Probe], path: Path) -> list[Check]:
        self._started.update(probes)
        return [_server(found, path) for found in probes.values()]

    def _models(self, configs: list[Config]) -> Iterator[Check]:
        for search in _distinct([config.search for config in configs]):
            status = model_status(search)
            yield Check("warn" if status.fix else "ok", "search", status.detail, status.fix)
        for summarize in _distinct([config.summarize for config in configs if config.summarize.enabled]):
            ollama = anyio.run(ollama_status, summarize)
            yield Check("ok" if ollama.ready else "fail", "Ollama", ollama.detail)


def _distinct(settings: list[_Settings]) -> list[_Settings]:
    return [each for at, each in enumerate(settings) if each not in settings[:at]]


def _server(found: Probe, path: Path) -> Check:
    subject = f"server {found.name}"
    if found.needs_login:
        login = shlex.join(["mcp-guard", "login", found.name, "--config", str(path)])
        return Check("fail", subject, "it needs a login", f"Run `{login}`.")
    if found.error:
        fix = f"Correct its entry in {path}, or switch it off there."
        return Check("fail", subject, found.error, fix)
    return Check("ok", subject, counted(len(found.tools), "tool"))
