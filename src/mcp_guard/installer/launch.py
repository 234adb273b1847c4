"""Writing the entry that starts the gateway, in a host's shape."""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

from mcp_guard.config.servers import RESERVED
from mcp_guard.core.model import Json, as_object
from mcp_guard.installer.entries import ALLOW_LISTS, amount, texts
from mcp_guard.installer.importing import Import
from mcp_guard.installer.model import CallTimeout, Entry, Machine, Place
from mcp_guard.installer.variables import WORKSPACE, Variable

COMMAND = "mcp-guard"

_STATE_VARIABLES = ("MCP_GUARD_HOME", "XDG_DATA_HOME")
_NETWORK_VARIABLES = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE")
_MODEL_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")


def gateway_entry(place: Place, config: Path) -> Json:
    """A new entry, with no server's needs yet."""
    host = place.host
    argv = [*_command(place), "start", *_config_option(place, config)]
    entry: Json = {"type": host.stdio_type} if host.stdio_type else {}
    entry |= {"command": argv} if host.stdio_type == "local" else {"command": argv[0], "args": argv[1:]}
    return entry if place.shared else entry | host.start_up_keys


def serving(machine: Machine, place: Place, entry: Json, imports: Sequence[Import]) -> Json:
    """A gateway's entry, with what it must be given to run more servers."""
    variables = [one for each in imports for one in each.variables if one.name not in place.host.sets_variables]
    entry = _reserving(entry, [each.name for each in variables if each.name not in ("HOME", WORKSPACE)])
    if any("url" in each.server for each in imports) and place.host.passes_by_name:
        variables += (Variable(name, "", None) for name in _NETWORK_VARIABLES)
    return _passing(machine, place, entry, variables, _MODEL_VARIABLES)


def waiting(entry: Json, limit: CallTimeout, default: float, imports: Sequence[Import]) -> Json:
    """A gateway's entry for which the host waits as long as it did for the slowest of the servers."""
    longest = max(each.server.get("timeouts", {}).get("call", default) for each in imports)
    is_longer = longest > (amount(entry.get(limit.key)) * limit.unit or default)
    return entry | {limit.key: round(longest / limit.unit)} if is_longer else entry


def wrapped(machine: Machine, place: Place, entry: Entry, config: Path) -> Json:
    """An entry that runs its command behind `wrap`. The host still expands its variables and applies its rules."""
    argv = [*_command(place), "wrap", "--name", entry.name, *_config_option(place, config), "--", *entry.argv]
    raw = dict(entry.raw)
    nest = next((key for key in ("transport", "command") if isinstance(raw.get(key), dict)), None)
    launch = dict(raw[nest]) if nest else raw
    if isinstance(launch.get("command"), list):
        launch["command"] = argv
    else:
        launch |= {"path" if nest == "command" else "command": argv[0], "args": argv[1:]}
    launch = _passing(machine, place, launch, ())
    raw = {**raw, nest: launch} if nest else launch
    # Without it, a result that was cut could not be read back.
    return raw | {key: [*texts(raw[key]), "read_result"] for key in ALLOW_LISTS if raw.get(key)}


def _command(place: Place) -> list[str]:
    if place.shared:
        return [COMMAND]
    script = shutil.which(COMMAND, path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "mcp_guard"]


def _config_option(place: Place, config: Path) -> list[str]:
    if not (place.shared and place.project):
        return ["--config", str(config)]
    relative = config.relative_to(place.project).as_posix()
    return ["--config", f"{folder}/{relative}" if (folder := place.host.syntax.workspace) else relative]


def _env_key(entry: Json) -> str:
    return "environment" if isinstance(entry.get("command"), list) else "env"


def _reserving(entry: Json, names: Sequence[str]) -> Json:
    """The entry itself lists what it passes for particular servers, as it outlasts their place in a configuration."""
    env = as_object(entry.get(_env_key(entry)))
    listed = dict.fromkeys(filter(None, [*str(env.get(RESERVED, "")).split(","), *names]))
    return entry | {_env_key(entry): env | {RESERVED: ",".join(listed)}} if listed else entry


def _passing(
    machine: Machine, place: Place, entry: Json, variables: Iterable[Variable], pinned: Iterable[str] = ()
) -> Json:
    """An entry that passes on variables too. A personal one also gets what a desktop app's environment lacks."""
    key = _env_key(entry)
    env, names = dict(as_object(entry.get(key))), texts(entry.get("env_vars"))
    if not place.shared:
        env.setdefault("MCP_GUARD_HOME", str(machine.state))
        env["MCP_GUARD_PATH"] = _search_path(machine, str(env.get("MCP_GUARD_PATH", "")))
        env = env | {name: machine.environment[name] for name in pinned if name in machine.environment} | env
    elif place.host.passes_by_name:
        names += _STATE_VARIABLES
    for variable in variables:
        if variable.in_host is None:
            names.append(variable.name)
        elif variable.in_host:
            env.setdefault(variable.name, variable.in_host)
    return entry | {name: value for name, value in {key: env, "env_vars": list(dict.fromkeys(names))}.items() if value}


def _search_path(machine: Machine, earlier: str) -> str:
    folders = os.pathsep.join([earlier, machine.environment.get("PATH", "")]).split(os.pathsep)
    return os.pathsep.join(dict.fromkeys(each for each in folders if Path(each).is_absolute() and os.path.isdir(each)))  # noqa: PTH112 - never raises
