"""Why a server stays where it is."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from mcp_guard.hosts.model import Entry, Listing, Place

_WRAP_HINT = ". `install --wrap` shortens its results where it is"


def reason_not_to_start(entry: Entry, *, named: bool) -> str | None:
    """Naming a server on the command line is consent to run it."""
    if not entry.enabled:
        return "it is switched off"
    if entry.has("unapproved") and not named:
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


def reason_not_to_move(place: Place, entry: Entry, neighbours: Iterable[Listing]) -> str | None:
    reason = rule_in_the_way(place, entry, neighbours)
    return reason + _WRAP_HINT if reason and not reason_not_to_wrap(place, entry) else reason


def reason_of_gateway(gateway: Entry, entry: Entry, *, named: bool) -> str | None:
    """What the host's rules for the gateway's own entry would do to a server behind it."""
    if not gateway.enabled or "*" in gateway.tools("deny"):
        cause = next((f": {rule.reason}" for rule in gateway.rules if rule.effect == "off" and rule.reason), "")
        return f"the host would not use the entry `{gateway.name}`{cause}"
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
