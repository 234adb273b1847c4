"""Why a server stays where it is."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from mcp_guard.core.model import GuardError
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.model import Entry, Listing, Machine, Place

_WRAP_HINT = ". `install --wrap` shortens its results where it is"


def reason_not_to_start(entry: Entry, *, named: bool) -> str | None:
    """A server that the host is still waiting to have approved is not even asked about, unless it is `named`."""
    if not entry.enabled:
        return f"it is switched off{entry.why_off}"
    if entry.has("pending") and not named:
        return "the host has not been told to trust it. Approve it there, or name it with --only"
    return None


def reason_not_to_wrap(place: Place, entry: Entry) -> str | None:
    if "url" in entry.server:
        return "only a server with a command can be wrapped"
    if place.shared and place.project and not place.host.syntax.workspace:
        folder = os.path.normpath(place.project / os.path.expanduser(entry.server.get("cwd", "")))  # noqa: PTH111 - never raises
        if not Path(folder).is_relative_to(place.project):
            return "it runs outside the project, where the team's configuration would not be found"
    return entry.obstacle


def reason_of_wrapping(entry: Entry, wrapped: Entry) -> str | None:
    """A rule may name a server by its command, which wrapping changes."""
    before, after = ({rule for rule in each.rules if rule.effect in ("off", "bound")} for each in (entry, wrapped))
    if before != after:
        return f"the host has a rule about commands, which would judge it differently once wrapped{wrapped.why_off}"
    return None


def reason_not_to_copy(files: Files, place: Place, entry: Entry, config: Path) -> str | None:
    """Any part of an entry may be a secret. So outside the state folder, only what is committed already is written."""
    if files.machine.keeps_private(config):
        return None
    if not (place.shared and place.project and _is_in_repository(files.machine, place.project, config)):
        return f"its entry is private, and {config} may be committed or synced. Use a file in {files.machine.state}"
    committed = files.committed(place.path, place.project)
    if committed is None or not _has(committed, place, entry):
        return f"its entry has changes that are not committed, and {config.name} is for the team. Commit them first"
    return None


def _is_in_repository(machine: Machine, project: Path, config: Path) -> bool:
    return config.resolve().is_relative_to((machine.repository(project) or project).resolve())


def _has(document: Document, place: Place, entry: Entry) -> bool:
    try:
        return bool(document.members(place.keys).get(entry.name) == entry.raw)
    except GuardError:
        return False


def reason_not_to_move(place: Place, entry: Entry, neighbours: Iterable[Listing]) -> str | None:
    reason = rule_in_the_way(place, entry, neighbours)
    return reason + _WRAP_HINT if reason and not reason_not_to_wrap(place, entry) else reason


def reason_of_gateway(gateway: Entry, entry: Entry, *, named: bool) -> str | None:
    """What the host's rules for the gateway's own entry would do to a server behind it."""
    if not gateway.enabled or "*" in gateway.tools("deny"):
        return f"the host would not use the entry `{gateway.name}`{gateway.why_off}"
    if (partly := next((rule for rule in gateway.rules if rule.effect == "bound" and rule.tools), None)) and not named:
        return f"the host would not use the entry `{gateway.name}` everywhere: {partly.reason}"
    if gateway.has("trust") and not entry.has("trust") and not named:
        return (
            f"the host runs the calls of `{gateway.name}` without asking, and would then run this server's too. "
            "Name it with --only to accept that"
        )
    return None


def rule_in_the_way(place: Place, entry: Entry, neighbours: Iterable[Listing]) -> str | None:
    if "*" in entry.tools("deny") or (entry.has("only") and not entry.tools("only")):
        return "all its tools are denied"
    if asked := entry.tools("ask"):
        return f"the host asks before it runs {', '.join(asked)}, and would no longer see that name"
    if bound := next((rule for rule in entry.rules if rule.effect == "bound"), None):
        return bound.reason
    for other in neighbours:
        if place.meets(other.place) and any(each.name == entry.name for each in other.entries):
            return f"{other.place} has a server of that name too, and one hides the other"
    return None
