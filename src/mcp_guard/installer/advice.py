"""What a person should know about an install that its diff does not say."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Iterator

from mcp_guard.config.parse import FILE_NAME, parse_config
from mcp_guard.installer.launch import COMMAND, runs_from_a_cache
from mcp_guard.installer.model import Edit, Machine
from mcp_guard.installer.planning import Step
from mcp_guard.installer.recognising import is_chosen


def notes(machine: Machine, step: Step, *, checked: bool) -> Iterator[str]:
    place, edit = step.place, step.edit
    if edit is None or not step.moving:
        return
    if step.settings_from:
        yield f"{edit.config.path} starts with the settings of {step.settings_from}, but not its servers."
    found = (place.project or machine.folder) / FILE_NAME
    if edit.config.before is None and not place.shared and found.is_file() and not is_chosen(machine, found):
        yield f"{found} is not trusted, so its settings were not taken over."
    if place.scope == "project" and not place.shared:
        yield (
            "This file is not committed, so it counts as private, and its entry gets paths of this machine. "
            "To share the gateway with a team, commit the file before you install."
        )
    if place.shared:
        yield f"Commit {edit.config.path.name} with this file. Everyone who uses it needs `{COMMAND}` on their PATH."
        if not shutil.which(COMMAND, path=machine.environment.get("PATH")):
            yield f"`{COMMAND}` is not on your own PATH. Add it before you start {place.host.title}."
    elif runs_from_a_cache():
        yield "This mcp-guard runs from uv's cache, which may be cleared. Run `uv tool install` with its URL or wheel."
    if place.host.start_up_advice and (place.shared or not edit.gateway):
        yield place.host.start_up_advice
    if edit.gateway:
        yield from _gateway_notes(step, edit, checked=checked)


def _gateway_notes(step: Step, edit: Edit, *, checked: bool) -> Iterator[str]:
    title = step.place.host.title
    if step.place.shared:
        yield "Rules that others in your team have for these servers' tools will no longer match. Tell them."
    if step.place.host.rules_in_app:
        yield (
            f"What was switched off or denied inside {title} cannot be read from its files. "
            "Add such tools to `policy.deny`, or leave their servers out with --only."
        )
    if not step.place.host.call_timeout and (timed := [each.name for each in step.moving if each.raw.get("timeout")]):
        yield f"The `timeout` of {', '.join(timed)} does not move. If calls need it, set it on the gateway's entry."
    if edit.gateway and edit.gateway.has("trust"):
        yield f"{title} runs the calls of `{edit.gateway.name}` without asking, and will run these servers' too."
    whole = parse_config(edit.config.after or b"")
    config = whole.for_host(edit.part) if edit.part else whole
    if (others := config.servers.keys() - {entry.name for entry in step.moving}) and not step.has_gateway:
        yield (
            f"{edit.config.path} also has {', '.join(sorted(others))}, "
            f"which {title} will reach too, whatever its own rules for them."
        )
    if edit.part and step.place.scope != "local":
        for name in whole.hosts[edit.part].servers.keys() & {entry.name for entry in step.moving}:
            yield f"Another host's {name} is not the same, so this one stands under `hosts.{edit.part}.servers`."
    if config.surface == "generic":
        yield (
            f"{title} will ask about `call_tool`, which runs every tool behind the gateway. "
            "The gateway asks before a tool that is marked destructive. List other risky ones under `policy.confirm`."
        )
    else:
        yield f"The tools now belong to `{edit.gateway and edit.gateway.name}`, so {title} may ask about each anew."
    if not checked and any("url" in entry.server and "headers" not in entry.server for entry in step.moving):
        login = f"{COMMAND} login SERVER --config {shlex.quote(str(edit.config.path))}"
        yield f"A login that {title} holds for a remote server does not move. To log in again: {login}"
