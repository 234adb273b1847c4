"""`plan` and `install`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from mcp_guard.cli.common import agrees, config_option, json_option, say, say_json, yes_option
from mcp_guard.cli.configuring import Downloads, download_option
from mcp_guard.cli.discovering import NOTHING_FOUND
from mcp_guard.cli.host_options import approves, say_indented, selected_listings, server_options
from mcp_guard.cli.probing import start_failures
from mcp_guard.config.state import edit_lock
from mcp_guard.config.vault import has_keychain
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line, printable
from mcp_guard.installer.advice import notes
from mcp_guard.installer.consent import DECLINED, Unapproved
from mcp_guard.installer.installing import install
from mcp_guard.installer.model import Entry, Machine, Place
from mcp_guard.installer.places import Selection
from mcp_guard.installer.planning import Request, Step, Veto, plan
from mcp_guard.installer.showing import config_diff, file_diff

_wrap_option = click.option("--wrap", is_flag=True, help="Wrap each entry where it is, instead of moving it.")
_LABELS = {
    "unapproved": "needs your approval",
    "repaired": "entry to point at this mcp-guard",
    "merged": "configuration to merge",
    "config": "configuration",
    "backup": "backup",
    "error": "error",
}
_LABELS_AFTERWARDS = {"repaired": "repaired", "merged": "merged"}
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@server_options
@_wrap_option
@config_option
@json_option
def plan_command(selection: Selection, wrap: bool, config_path: Path | None, as_json: bool) -> None:
    """Show the diff that `install` would make. Secrets are masked."""
    machine = Machine.current()
    steps = _worth_telling(plan(machine, _request(machine, selection, config_path, wrap)))
    reports = [
        _report(machine, step, checked=True)
        | {"diff": _diff(machine, step), "unapproved": ", ".join(each.name for each in step.unapproved)}
        for step in steps
    ]
    _tell(steps, reports, as_json, "would be wrapped" if wrap else "would move")


@click.command()
@server_options
@_wrap_option
@yes_option
@click.option("--no-check", is_flag=True, help="Do not start the servers or build the index.")
@download_option
@click.option("--keep-tokens", is_flag=True, help="Leave plain tokens in the configuration, not in the keychain.")
@config_option
@json_option
def install_command(
    selection: Selection,
    wrap: bool,
    yes: bool,
    no_check: bool,
    no_download: bool,
    keep_tokens: bool,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Put the hosts' servers behind the gateway, and repair its entries.

    It asks first, and separately about a project's servers that you have not approved. Each server is then started
    once, and stays where it is if it fails. Each file is backed up, and `rollback` restores it.

    \b
    mcp-guard install
    mcp-guard install --host cursor --only wiki
    """
    machine = Machine.current()
    request = _request(machine, selection, config_path, wrap)
    steps = _worth_telling(plan(machine, request))
    if merged := [str(step.merged) for step in steps if step.merged]:
        question = (
            f"Hosts have configurations of their own: {', '.join(merged)}. Merge them, so that a rule holds in all?"
        )
        if not agrees(question, yes=yes):
            steps = _worth_telling(plan(machine, request := replace(request, merge=False)))
    declined = {step.place for step in steps if not approves(step.unapproved, yes=yes)}
    approved = [each for step in steps if step.place not in declined for each in step.unapproved]
    if declined:
        steps = _planned_again(machine, request, approved, lambda place, _: DECLINED if place in declined else None)
    backups: list[str | None] = [None] * len(steps)
    if any(step.edit for step in steps):
        if not yes:
            for step in steps:
                verb = "will be wrapped" if wrap else "will move"
                _show(step, _report(machine, step, checked=not no_check), verb, err=True)
        if not agrees("Go ahead?", yes=yes):
            raise click.Abort
        request = replace(request, store_tokens=not keep_tokens and _may_store_tokens(steps, yes=yes))
        veto = _veto(machine, steps, check=not no_check, downloads=Downloads(declined=no_download, yes=yes))
        # Hosts rewrite their files all the time, so the edits are worked out again once the waiting is over.
        with edit_lock(machine.state):
            steps = _planned_again(machine, request, approved, veto)
            backups = [_carry_out(machine, step) for step in steps]
    reports = [_report(machine, s, checked=not no_check) | {"backup": b} for s, b in zip(steps, backups, strict=True)]
    _tell(steps, reports, as_json, "wrapped" if wrap else "moved")


def _may_store_tokens(steps: Sequence[Step], *, yes: bool) -> bool:
    """Without a keychain they would only move from one private file to another."""
    names = dict.fromkeys(name for step in steps for name in step.plain_tokens)
    return bool(names) and has_keychain() and agrees(f"Move {', '.join(names)} into the system's keychain?", yes=yes)


def _request(machine: Machine, selection: Selection, config_path: Path | None, wrap: bool) -> Request:
    if selection.only:
        selected_listings(machine, selection)
    named = config_path or machine.environment.get("MCP_GUARD_CONFIG")
    return Request(selection, machine.absolute(named) if named else None, wrap)


def _worth_telling(steps: Sequence[Step]) -> list[Step]:
    busy = [step for step in steps if step.edit or step.staying or step.error]
    places = {step.place for step in busy}
    return [step for step in steps if step in busy or (step.has_gateway and step.place not in places)]


def _planned_again(machine: Machine, request: Request, approved: Sequence[Unapproved], veto: Veto) -> list[Step]:
    steps = _worth_telling(plan(machine, request, veto))
    for step in steps:
        if new := next((each for each in step.unapproved if each not in approved), None):
            step.give_up(f"You were not shown `{new.name}` of {new.path} as it is now. Run `mcp-guard install` again")
    return steps


def _veto(machine: Machine, agreed: Sequence[Step], *, check: bool, downloads: Downloads) -> Veto:
    """Lets through only the entries that the user saw, and that started."""
    seen = {(step.place, entry.name): entry.raw for step in agreed for entry in step.moving}
    tried = agreed if check else ()
    failed = {(s.place, name): why for s in tried for name, why in start_failures(machine, s, downloads).items()}

    def veto(place: Place, entry: Entry) -> str | None:
        if seen.get((place, entry.name)) == entry.raw:
            return failed.get((place, entry.name))
        stayed = (step.staying.get(entry.name) for step in agreed if step.place == place and entry.name in step.staying)
        return next(stayed, None) or "its entry changed just now. Run `mcp-guard install` again"

    return veto


def _carry_out(machine: Machine, step: Step) -> str | None:
    """Returns the backup. A file that cannot be written does not stop the others."""
    try:
        return str(install(machine, step.place, step.edit)) if step.edit else None
    except (GuardError, OSError) as error:
        step.give_up(str(error))
        return None


def _diff(machine: Machine, step: Step) -> str:
    if step.edit is None:
        return ""
    syntax = step.place.host.syntax.on(machine.platform)
    return "\n".join(filter(None, [file_diff(step.edit.file, syntax), config_diff(step.edit.config)]))


def _report(machine: Machine, step: Step, *, checked: bool) -> Json:
    return {
        **step.place.fields(),
        "servers": [entry.name for entry in step.moving],
        "staying": step.staying,
        "repaired": step.repaired,
        "merged": step.merged and str(step.merged),
        "config": step.edit and str(step.edit.config.path),
        "part": step.edit and step.edit.part,
        "secrets": list(step.edit.secrets) if step.edit else [],
        "notes": list(notes(machine, step, checked=checked)),
        "error": step.error,
    }


def _tell(steps: Sequence[Step], reports: Sequence[Json], as_json: bool, verb: str) -> None:
    if as_json:
        say_json({"files": reports})
    else:
        for step, report in zip(steps, reports, strict=True):
            _show(step, report, verb)
        if any(report.get("backup") for report in reports):
            say("Restart the host. `mcp-guard status` shows the setup, and `mcp-guard uninstall` undoes it.")
        elif not any(step.edit or step.error for step in steps):
            say("Nothing to change." if steps else NOTHING_FOUND)
    if any(step.error for step in steps):
        sys.exit(1)


def _show(step: Step, report: Json, verb: str, *, err: bool = False) -> None:
    lines = [f"{verb}: {', '.join(report['servers'])}"] if step.moving else []
    lines += (f"{name} stays: {reason}" for name, reason in step.staying.items())
    labels = _LABELS | (_LABELS_AFTERWARDS if "backup" in report else {})
    lines += (f"{label}: {report[key]}" for key, label in labels.items() if report.get(key))
    lines += [f"in the keychain: {', '.join(report['secrets'])}"] if report["secrets"] else []
    lines += (f"note: {note}" for note in report["notes"])
    click.secho(one_line(str(step.place)), bold=True, err=err)
    for line in lines or ["the gateway is installed, and there are no new servers"]:
        say_indented(line, err=err)
    for line in printable(report.get("diff", "")).splitlines():
        click.secho(line, fg=_COLOURS.get(line[:1]))
    say(err=err)
