"""`plan`, `install` and `rollback`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from mcp_guard.cli.common import agrees, config_option, json_option, say, say_json, yes_option
from mcp_guard.cli.discovering import NOTHING_FOUND
from mcp_guard.cli.host_options import approves, place_options, say_indented, selected_listings, server_options
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line, printable
from mcp_guard.installer.advice import notes
from mcp_guard.installer.consent import DECLINED, Unapproved
from mcp_guard.installer.installing import install
from mcp_guard.installer.model import Entry, Machine, Place
from mcp_guard.installer.places import Selection
from mcp_guard.installer.planning import Request, Step, Veto, plan
from mcp_guard.installer.receipts import load_receipts
from mcp_guard.installer.recognising import gateways_in
from mcp_guard.installer.rollback import Undo, roll_back, selected_receipts
from mcp_guard.installer.showing import config_diff, file_diff

_wrap_option = click.option("--wrap", is_flag=True, help="Wrap each entry where it is, instead of moving it.")
_LABELS = {"unapproved": "needs your approval", "config": "configuration", "backup": "backup", "error": "error"}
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
@config_option
@json_option
def install_command(
    selection: Selection, wrap: bool, yes: bool, no_check: bool, config_path: Path | None, as_json: bool
) -> None:
    """Put the hosts' servers behind the gateway.

    It asks first, and separately about a project's servers that you have not approved. Each server is then started
    once, and stays where it is if it fails. Each file is backed up, and `rollback` restores it.
    """
    machine = Machine.current()
    request = _request(machine, selection, config_path, wrap)
    steps = _worth_telling(plan(machine, request))
    declined = {step.place for step in steps if not approves(step.unapproved, yes=yes)}
    approved = [each for step in steps if step.place not in declined for each in step.unapproved]
    if declined:
        steps = _planned_again(machine, request, approved, lambda place, _: DECLINED if place in declined else None)
    if any(step.edit for step in steps):
        if not yes:
            for step in steps:
                verb = "will be wrapped" if wrap else "will move"
                _show(step, _report(machine, step, checked=not no_check), verb, err=True)
        if not agrees("Go ahead?", yes=yes):
            raise click.Abort
        # Hosts rewrite their files all the time, so the edits are worked out again once the waiting is over.
        steps = _planned_again(machine, request, approved, _veto(machine, steps, check=not no_check))
    backups = [_carry_out(machine, step) for step in steps]
    reports = [_report(machine, s, checked=not no_check) | {"backup": b} for s, b in zip(steps, backups, strict=True)]
    _tell(steps, reports, as_json, "wrapped" if wrap else "moved")


def _request(machine: Machine, selection: Selection, config_path: Path | None, wrap: bool) -> Request:
    if selection.only:
        selected_listings(machine, selection)
    named = config_path or machine.environment.get("MCP_GUARD_CONFIG")
    return Request(selection, machine.absolute(named) if named else None, wrap)


def _worth_telling(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.moving or step.staying or step.error or step.has_gateway]


def _planned_again(machine: Machine, request: Request, approved: Sequence[Unapproved], veto: Veto) -> list[Step]:
    steps = _worth_telling(plan(machine, request, veto))
    for step in steps:
        if new := next((each for each in step.unapproved if each not in approved), None):
            step.give_up(f"You were not shown `{new.name}` of {new.path} as it is now. Run `mcp-guard install` again")
    return steps


def _veto(machine: Machine, agreed: Sequence[Step], *, check: bool) -> Veto:
    """Lets through only the entries that the user saw, and that started."""
    seen = {(step.place, entry.name): entry.raw for step in agreed for entry in step.moving}
    failed = {}
    if check:
        from mcp_guard.cli.probing import start_failures

        failed = {(step.place, name): why for step in agreed for name, why in start_failures(machine, step).items()}

    def veto(place: Place, entry: Entry) -> str | None:
        if seen.get((place, entry.name)) == entry.raw:
            return failed.get((place, entry.name))
        stayed = (step.staying.get(entry.name) for step in agreed if step.place == place)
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
        "config": step.edit and str(step.edit.config.path),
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
            say("Restart the host. `mcp-guard doctor` checks the setup, and `mcp-guard rollback` undoes it.")
        elif not any(step.edit or step.error for step in steps):
            say("Nothing to change." if steps else NOTHING_FOUND)
    if any(step.error for step in steps):
        sys.exit(1)


def _show(step: Step, report: Json, verb: str, *, err: bool = False) -> None:
    lines = [f"{verb}: {', '.join(report['servers'])}"] if step.moving else []
    lines += (f"{name} stays: {reason}" for name, reason in step.staying.items())
    lines += (f"{label}: {report[key]}" for key, label in _LABELS.items() if report.get(key))
    lines += (f"note: {note}" for note in report["notes"])
    click.secho(one_line(str(step.place)), bold=True, err=err)
    for line in lines or ["the gateway is installed, and there are no new servers"]:
        say_indented(line, err=err)
    for line in printable(report.get("diff", "")).splitlines():
        click.secho(line, fg=_COLOURS.get(line[:1]))
    say(err=err)


@click.command()
@place_options
@yes_option
@config_option
@json_option
def rollback_command(selection: Selection, yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Take the gateway out of the hosts again.

    Undoes every install, or those that the options pick. A file that has not changed since is restored byte for byte.
    In one that has, only the installed entries are undone.
    """
    machine = Machine.current()
    receipts = selected_receipts(machine, load_receipts(machine.state), selection, config_path)
    if receipts and not yes:
        for path in dict.fromkeys(receipt.place.path for receipt in receipts):
            say(one_line(str(path)), err=True)
        say("Their servers return as they were. No rule that you have set for the gateway will cover them.", err=True)
    if receipts and not agrees("Take the gateway out of these files?", yes=yes):
        raise click.Abort
    undos = roll_back(machine, receipts)
    if as_json:
        say_json({"files": [_undo_fields(undo) for undo in undos]})
    else:
        for undo in undos:
            _show_undo(undo)
        if not undos:
            say("Nothing to roll back.")
        _show_unrecorded(machine, selection)
    if any(undo.error for undo in undos):
        sys.exit(1)


def _undo_fields(undo: Undo) -> Json:
    outcome = "refused" if undo.error else "restored" if undo.exact else "undone" if undo.change else "gone"
    return {
        "file": str(undo.path),
        "outcome": outcome,
        "error": undo.error,
        "backup": None if outcome == "restored" else str(undo.backup),
        "notes": undo.notes,
        "kept_configs": [str(path) for path in undo.kept_configs],
    }


def _show_undo(undo: Undo) -> None:
    fields = _undo_fields(undo)
    messages = {
        "refused": f"Error: {undo.error}",
        "restored": f"{undo.path} is as it was before the install.",
        "undone": f"{undo.path} has its servers back. What else had changed since the install was kept.",
        "gone": f"{undo.path} is gone or empty. The file as it was before the install is {fields['backup']}",
    }
    say(one_line(messages[fields["outcome"]]), err=bool(undo.error))
    for path in undo.kept_configs:
        say(one_line(f"  {path} was kept, as it was edited or is in use. Its policy no longer covers these servers."))
    for note in undo.notes:
        say(one_line(f"  {note}"))


def _show_unrecorded(machine: Machine, selection: Selection) -> None:
    """A teammate's install, an entry written by hand, or one in a project that has moved."""
    recorded = {receipt.place for receipt in load_receipts(machine.state)}
    with suppress(GuardError):  # a file that was named may be gone
        for place, entry in gateways_in(selected_listings(machine, selection)):
            if place not in recorded:
                say(one_line(f"{place} still has `{entry.name}`, which no install here recorded. Take it out by hand."))
