"""`mcp-guard approve`: look at changed or suspect tool definitions, and accept them."""

from __future__ import annotations

from difflib import unified_diff
from pathlib import Path

import click

from mcp_guard.cli.common import agrees, config_option, json_option, say, say_json, yes_option
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json
from mcp_guard.guards.approvals import Approvals, Waiting, config_file_of
from mcp_guard.guards.names import matches, revealed
from mcp_guard.guards.rules import ref_refusal
from mcp_guard.installer.names import unknown


@click.command("approve")
@click.argument("globs", metavar="[TOOL]...", nargs=-1)
@yes_option
@click.option("--dry-run", is_flag=True, help="Show what waits, and accept nothing.")
@click.option("--allowed", is_flag=True, help="List the destructive tools that you have allowed always.")
@click.option("--revoke", is_flag=True, help="Have each TOOL of those asked about again.")
@config_option
@json_option
def approve_command(
    globs: tuple[str, ...],
    yes: bool,
    dry_run: bool,
    allowed: bool,
    revoke: bool,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Show changed or suspect tools, and accept them.

    Each TOOL is a glob of server.tool; the default is all that wait, under any configuration unless --config names
    one. It asks about each one. With --json it only reports, unless --yes is given.

    \b
    mcp-guard approve 'wiki.*'
    mcp-guard approve --allowed
    mcp-guard approve --revoke db.drop_table
    """
    config = load_config(config_path)
    approvals = Approvals(state_folder(), config.store.url)
    if allowed or revoke:
        _always_allowed(approvals, globs, revoke=revoke, dry_run=dry_run, as_json=as_json)
        return
    waiting = _of_interest(approvals.waiting(), config, others_too=config_path is None)
    reports = []
    for each in _chosen(waiting, globs):
        report = _report(each)
        if not as_json:
            _show(report)
        only_reports = dry_run or (as_json and not yes)
        report["approved"] = not only_reports and agrees("Accept this definition?", yes=yes)
        if report["approved"]:
            approvals.approve(each.version)
        reports.append(report)
    if as_json:
        say_json({"tools": reports})
    elif reports:
        say(f"Approved {sum(report['approved'] for report in reports)} of {len(reports)}.")
    else:
        say("No tool waits for approval.")


def _always_allowed(
    approvals: Approvals, globs: tuple[str, ...], *, revoke: bool, dry_run: bool, as_json: bool
) -> None:
    refs = {(server, name): f"{server}.{name}" for server, name in approvals.allowed()}
    if revoke and not globs:
        raise click.UsageError("Name the tools to ask about again, or '*' for all.")
    for glob in (each for each in globs if not any(matches(each, ref) for ref in refs.values())):
        raise GuardError(unknown("tool that is always allowed named", glob, refs.values()))
    chosen = {key: ref for key, ref in refs.items() if any(matches(glob, ref) for glob in globs or ["*"])}
    for key in chosen if revoke and not dry_run else ():
        approvals.revoke(*key)
    if as_json:
        say_json({"tools": [{"tool_ref": ref, "allowed": dry_run or not revoke} for ref in chosen.values()]})
        return
    for ref in chosen.values():
        say(revealed(f"{ref} will be asked about in new sessions." if revoke and not dry_run else ref))
    if not chosen:
        say("No tool is always allowed.")


def _of_interest(waiting: list[Waiting], config: Config, *, others_too: bool) -> list[Waiting]:
    """A host may run the gateway on another file than the one that a terminal finds."""
    own = {config_file_of(config) + part for part in ("", *(f"#{host}" for host in config.hosts))}
    return [
        each
        for each in waiting
        if (not ref_refusal(config.policy, each.version.tool.ref) if each.version.config_file in own else others_too)
    ]


def _chosen(waiting: list[Waiting], globs: tuple[str, ...]) -> list[Waiting]:
    for glob in globs:
        if not any(matches(glob, each.version.tool.ref) for each in waiting):
            raise GuardError(f"No waiting tool matches `{glob}`. `mcp-guard approve --dry-run` lists them.")
    return [each for each in waiting if any(matches(glob, each.version.tool.ref) for glob in globs or ["*"])]


def _report(waiting: Waiting) -> Json:
    before, after = (
        [] if definition is None else jsontext.dumps(definition, indent=2, sort_keys=True).split("\n")
        for definition in (waiting.before, waiting.version.tool.definition)
    )
    return {
        "tool_ref": waiting.version.tool.ref,
        "config": waiting.version.config_file or None,
        "changed": waiting.before is not None,
        "injection": waiting.version.signs,
        "diff": list(unified_diff(before, after, "accepted", "now", lineterm="")),
    }


def _show(report: Json) -> None:
    causes = ["changed"] * report["changed"] + [f"signs of injection ({sign})" for sign in report["injection"]]
    place = f" in {report['config']}" if report["config"] else ""
    click.secho(revealed(f"{report['tool_ref']}{place}: {', '.join(causes)}"), bold=True)
    for line in report["diff"]:
        click.secho(revealed(line), fg={"+": "green", "-": "red"}.get(line[0]))
    say()
