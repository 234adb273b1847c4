"""`status` and `logs`: what the gateways have recorded. Neither starts a server."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import date, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import click
import psutil

from mcp_guard.activity.entries import local_time
from mcp_guard.activity.statistics import statistics, total
from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.servers import server_fields
from mcp_guard.config.load import untrusted
from mcp_guard.config.vault import Vault
from mcp_guard.core import jsontext
from mcp_guard.core.amounts import counted, size
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line
from mcp_guard.guards.approvals import Approvals
from mcp_guard.installer import health
from mcp_guard.installer.discovery import every_listing
from mcp_guard.installer.files import Files
from mcp_guard.installer.health import Fault
from mcp_guard.installer.inventory import Configured, Inventory
from mcp_guard.installer.model import Listing, Machine
from mcp_guard.installer.recognising import config_behind, gateway_mode, part_of
from mcp_guard.storage.journal import Journal, Scope
from mcp_guard.storage.sqlite import snapshots
from mcp_guard.storage.sqlite.server_log import Line, Report, ServerLog

_POLL_SECONDS = 0.25
_ERROR_CHARACTERS = 160


@click.command("status")
@config_option
@json_option
def status_command(config_path: Path | None, as_json: bool) -> None:
    """Show the hosts, the servers and today's savings.

    Each problem comes with its fix. It starts nothing. `doctor` tries each server.

    \b
    mcp-guard status
    """
    status = _Status(Machine.current(), config_path).fields()
    if as_json:
        say_json(status)
        return
    if hosts := [
        (each["name"], each["gateway"] or "no gateway", ", ".join(each["servers"])) for each in status["hosts"]
    ]:
        say_columns([("Host", "Entry", "Servers"), *hosts], left=range(3))
        say()
    if servers := [(each["name"], each["state"], _brief(each["last_error"])) for each in status["servers"]]:
        say_columns([("Server", "State", "Last error"), *dict.fromkeys(servers)], left=range(3))
        say()
    calls, saved = status["today"]["calls"], status["today"]["tokens_saved"]
    outcome = "saved" if saved >= 0 else "more than without the gateway"
    say(f"Today: {counted(calls, 'call')}, about {counted(abs(saved), 'token')} {outcome}.")
    say(f"Stored results: {size(status['store_bytes'])}.")
    for fix, problems in groupby(status["problems"], key=itemgetter("fix")):
        click.secho("".join(f"\n{one_line(each['problem'])}" for each in problems), fg="yellow")
        say(f"  {one_line(fix)}")


def _brief(error: Json | None) -> str:
    """Both ends: the cause stands first, and the server's last words last."""
    if error is None:
        return ""
    text, half = " ".join(error["text"].split()), _ERROR_CHARACTERS // 2
    shown = text if len(text) <= _ERROR_CHARACTERS else f"{text[:half]} … {text[-half:]}"
    return f"{datetime.fromisoformat(error['time']):%b %d %H:%M}  {shown}"


class _Status:
    def __init__(self, machine: Machine, config_path: Path | None) -> None:
        self._machine, self._inventory = machine, Inventory.read(machine, config_path)
        self._log, self._problems = ServerLog(machine.state), list[Fault]()

    def fields(self) -> Json:
        inventory, listings = self._inventory, every_listing(Files(self._machine))
        self._problems += (Fault(each, "Correct it. `mcp-guard validate` checks it.") for each in inventory.errors)
        if inventory.ignored:
            self._problems.append(Fault(untrusted(inventory.ignored), "Run `mcp-guard trust`."))
        hosts = [self._host(each, listings) for each in listings if each.entries or each.error]
        if not any(host["gateway"] for host in hosts):
            self._problems.append(Fault("No host runs the gateway.", "Run `mcp-guard install`."))
        stored = self._machine.state.glob(f"{snapshots.FILE_NAME}*")
        return {
            "hosts": hosts,
            "servers": [self._server(each) for each in inventory.servers],
            "awaiting_approval": self._awaiting_approval(),
            "store_bytes": sum(path.stat().st_size for path in stored),
            "today": self._today(),
            "problems": [asdict(each) for each in dict.fromkeys(self._problems)],
        }

    def _host(self, listing: Listing, neighbours: list[Listing]) -> Json:
        machine, place = self._machine, listing.place
        gateways, servers = list(filter(gateway_mode, listing.entries)), []
        faults = [Fault(listing.error, "Correct the file, or restore it from a backup.")] if listing.error else []
        for entry in gateways:
            faults += health.entry_faults(machine, place, entry)
            if gateway_mode(entry) == "wrap":
                servers.append(entry.name)
                continue
            with suppress(GuardError):  # reported with the file or the entry
                config = config_behind(machine, place, entry)
                servers += config.enabled_servers
                faults += health.unusable_servers(place, entry, config, config.enabled_servers)
        faults += health.outside_the_gateway(machine, listing, neighbours)
        name = next(filter(None, map(part_of, gateways)), place.host.name)
        name += f" ({place.project.name})" if place.project and place.scope == "project" else ""
        self._problems += (Fault(f"{name}: {fault.problem}", fault.fix) for fault in faults)
        entries = ", ".join(
            dict.fromkeys("wrapped" if gateway_mode(each) == "wrap" else each.name for each in gateways)
        )
        return {"name": name, **place.fields(), "gateway": entries or None, "servers": servers}

    def _server(self, found: Configured) -> Json:
        state, error, name = "off", None, shlex.quote(found.name)
        with self._reported():
            error = self._log.last_error(found.name)
            if not found.server.disabled:
                state = "unknown"
                state = self._state(found)
        if state == "needs login":
            self._problems.append(Fault(f"{found.name} needs a login.", f"Run `mcp-guard login {name}`."))
        elif state == "failed":
            fix = f"`mcp-guard logs {name}` shows why, and `mcp-guard doctor --only {name}` tries it again."
            self._problems.append(Fault(f"{found.name} failed when it last ran.", fix))
        if state != "off" and found.file.hosts and not found.hosts:
            fix = f"Run `mcp-guard enable {name} --host {shlex.quote(next(iter(found.file.hosts)))}`."
            self._problems.append(Fault(f"No host sees {found.name}.", fix))
        last_error = error and {"time": local_time(error.time), "text": error.text}
        return server_fields(found) | {"state": state, "last_error": last_error}

    def _state(self, found: Configured) -> str:
        if unset := sorted(found.server.secrets() - Vault(self._machine.state).places().keys()):
            for secret in unset:
                fix = f"Run `mcp-guard secret set {secret}`."
                self._problems.append(Fault(f"{found.name} needs the secret {secret}.", fix))
            return "needs a secret"
        reports = self._log.reports(found.spec.fingerprint)
        if any(each.state == "running" and _is_alive(each) for each in reports):
            return "running"
        return reports[0].state if reports and reports[0].state in ("failed", "needs login") else "idle"

    def _awaiting_approval(self) -> list[str]:
        refs = []
        with self._reported():
            refs = list(dict.fromkeys(each.version.tool.ref for each in Approvals(self._machine.state).waiting()))
        if refs:
            shown = ", ".join(refs[:5]) + (f" and {len(refs) - 5} more" if len(refs) > 5 else "")
            self._problems.append(
                Fault(f"Changed or suspect tools await approval: {shown}.", "Run `mcp-guard approve`.")
            )
        return refs

    def _today(self) -> Json:
        calls = saved = 0
        with self._reported():
            journal = Journal(self._machine.state, next((each.store.url for each in self._inventory.files), None))
            if journal.exists:
                figures = statistics(journal, Scope(time.mktime(date.today().timetuple())))
                calls, saved = total([*figures.actual.values(), *figures.projected.values()]).calls, figures.saved
        return {"calls": calls, "tokens_saved": saved}

    @contextmanager
    def _reported(self) -> Iterator[None]:
        """One file that cannot be read does not hide the rest."""
        try:
            yield
        except GuardError as error:
            if str(error) not in self._inventory.errors:
                self._problems.append(Fault(str(error), "`mcp-guard doctor` checks the rest."))


def _is_alive(report: Report) -> bool:
    """A gateway that was killed could not say so, and another process may have its id by now."""
    with suppress(psutil.Error):
        process = psutil.Process(report.pid)
        return process.create_time() < report.time + 1 and process.status() != psutil.STATUS_ZOMBIE
    return False


@click.command("logs")
@click.argument("server")
@click.option(
    "-n", "--last", type=click.IntRange(0), default=100, metavar="N", help="The newest N lines. Default: 100."
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines. With --json, one object a line.")
@config_option
@json_option
def logs_command(server: str, last: int, follow: bool, config_path: Path | None, as_json: bool) -> None:
    """Show a server's stderr, and when it started, stopped or failed.

    \b
    mcp-guard logs wiki
    mcp-guard logs wiki --follow
    """
    machine = Machine.current()
    log = ServerLog(machine.state)
    if not (lines := log.lines(server)):
        Inventory.read(machine, config_path).named(server)
        say(f"{server} has not run yet.", err=True)
    newest = list(lines.values())[-last:] if last else []
    if as_json and not follow:
        say_json({"lines": list(map(_line_fields, newest))})
        return
    _print(newest, as_json)
    with suppress(KeyboardInterrupt):
        while follow:
            time.sleep(_POLL_SECONDS)
            if new := log.lines(server, after=max(lines, default=0)):
                _print(list((lines := new).values()), as_json)


def _line_fields(line: Line) -> Json:
    return line._asdict() | {"time": local_time(line.time)}


def _print(lines: list[Line], as_json: bool) -> None:
    """The mark between the time and the text keeps a server's line from passing for the gateway's."""
    for line in lines:
        if as_json:
            click.echo(jsontext.dumps(_line_fields(line), ascii_only=True))
        else:
            mark = "|" if line.source == "server" else "[mcp-guard]"
            say(f"{datetime.fromtimestamp(line.time):%Y-%m-%d %H:%M:%S} {mark} {line.text}")
