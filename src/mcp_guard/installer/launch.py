"""Writing the entry that starts the gateway, in a host's shape."""

from __future__ import annotations

import filecmp
import os
import shutil
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mcp_guard.config.servers import RESERVED
from mcp_guard.core.model import Json, as_object
from mcp_guard.installer.entries import ALLOW_LISTS, amount, texts
from mcp_guard.installer.importing import Import
from mcp_guard.installer.model import CallTimeout, Entry, Machine, Place
from mcp_guard.installer.recognising import gateway_command
from mcp_guard.installer.variables import WORKSPACE, Variable

COMMAND = "mcp-guard"

_AS_MODULE = ["-P", "-m", "mcp_guard"]
_STATE_VARIABLES = ("MCP_GUARD_HOME", "XDG_DATA_HOME")
_NETWORK_VARIABLES = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE")
_MODEL_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")


def gateway_entry(place: Place, config: Path, part: str | None) -> Json:
    """A new entry, with no server's needs yet."""
    host = place.host
    argv = [*_command(place), "start", *(["--host", part] if part else []), *_config_option(place, config)]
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
    raw = _relaunched(entry, argv, lambda launch: _passing(machine, place, launch, ()))
    # Without it, a result that was cut could not be read back.
    return raw | {key: [*texts(raw[key]), "read_result"] for key in ALLOW_LISTS if raw.get(key)}


def repaired(place: Place, entry: Entry) -> Json | None:
    """An entry that names another copy of mcp-guard by its path, with this one instead."""
    old, new = gateway_command(entry), _command(place)
    if old == new or old[1:] not in ([], _AS_MODULE) or not Path(old[0]).is_absolute():
        return None
    return None if runs_from_a_cache() and can_run(old[0]) else _relaunched(entry, [*new, *entry.argv[len(old) :]])


def redirected(place: Place, entry: Entry, config: Path, part: str, variables: Collection[str]) -> Json:
    """A gateway's entry that uses one part of a configuration. `variables` are those of its servers."""
    argv = [*gateway_command(entry), "start", "--host", part, *_config_option(place, config)]
    passed = [name for name in entry.server.get("env", ()) if name in variables and name not in ("HOME", WORKSPACE)]
    return _relaunched(entry, argv, lambda launch: _reserving(launch, passed))


def can_run(program: str, search_path: str | None = None) -> bool:
    """A script is left behind when the Python that it names is removed."""
    if (found := shutil.which(program, path=search_path)) is None:
        return False
    with suppress(OSError), open(found, "rb") as script:  # noqa: PTH123
        if (first := script.readline(4096)).startswith(b"#!/"):
            return os.path.exists(first[2:].split()[0])  # noqa: PTH110
    return True


def runs_from_a_cache() -> bool:
    """As under `uvx`."""
    return "archive-v0" in Path(sys.prefix).parts


def _relaunched(entry: Entry, argv: list[str], amend: Callable[[Json], Json] = dict) -> Json:
    raw = dict(entry.raw)
    nest = next((key for key in ("transport", "command") if isinstance(raw.get(key), dict)), None)
    launch = dict(raw[nest]) if nest else raw
    if isinstance(launch.get("command"), list):
        launch["command"] = argv
    else:
        launch |= {"path" if nest == "command" else "command": argv[0], "args": argv[1:]}
    return {**raw, nest: amend(launch)} if nest else amend(launch)


def _command(place: Place) -> list[str]:
    """pipx, uv and package managers replace an environment, and keep their link to it or copy of its script."""
    if place.shared:
        return [COMMAND]
    # On Windows `which` would look in the working folder first, which may be a stranger's.
    script = Path(sysconfig.get_path("scripts"), COMMAND + (".exe" if os.name == "nt" else ""))
    if not script.is_file():
        return [sys.executable, *_AS_MODULE]
    folders = [Path.home() / ".local/bin", *map(Path, os.get_exec_path()), Path(sys.argv[0]).parent]
    lasting = (each / script.name for each in folders if each.is_absolute() and each != script.parent)
    return [str(next((each for each in lasting if os.path.isfile(each) and filecmp.cmp(each, script)), script))]  # noqa: PTH113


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
