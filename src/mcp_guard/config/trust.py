"""Which configurations the user has agreed to, of those that are merely found in a working folder."""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path

from mcp_guard.config.model import Config
from mcp_guard.config.servers import Server
from mcp_guard.config.state import private_folder, state_folder
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json

_FOLDER = "trusted"


def reach(config: Config) -> Json:
    """What a configuration would run, load, or send data to. Trust ends when any of it changes."""
    reached = _reach_of(config, config.servers)
    for host, own in config.hosts.items():
        of_host = _reach_of(config.for_host(host), own.servers)
        for label, entry in of_host.pop("servers").items():
            label += f" (in {host})"
            while label in reached["servers"]:  # or a server could hide another from the user
                label += "'"
            reached["servers"][label] = entry
        reached |= {f"hosts.{host}.{key}": value for key, value in of_host.items() if value != reached[key]}
    return reached


def _reach_of(config: Config, servers: dict[str, Server]) -> Json:
    enabled = {name: server for name, server in servers.items() if not server.disabled}
    return {
        "servers": {name: server.model_dump(mode="json", exclude_defaults=True) for name, server in enabled.items()},
        "summarize.url": config.summarize.url if config.summarize.enabled else None,
        "search.model": config.search.model,
        "store.url": config.store.url,
    }


def trust_config(config: Config) -> None:
    """Trust what was read, and not what the file may have become since the user saw it."""
    assert config.path
    private_folder(private_folder(state_folder()) / _FOLDER)
    record_of(config.path).write_text(_digest(reach(config)))


def distrust(path: Path) -> None:
    record_of(path).unlink(missing_ok=True)


def is_trusted(config: Config) -> bool:
    return config.path is not None and _recorded(config.path) == _digest(reach(config))


def was_trusted(path: Path) -> bool:
    """Whether any version of the file was."""
    return bool(_recorded(path))


def _recorded(path: Path) -> str:
    try:
        return record_of(path).read_text(errors="replace")
    except OSError:
        return ""


def record_of(path: Path) -> Path:
    """The file itself is not resolved: a link to a trusted file would run its commands in another folder."""
    return state_folder() / _FOLDER / _digest(str(path.parent.resolve() / path.name))


def _digest(value: object) -> str:
    return sha256(jsontext.dumps(value, sort_keys=True, ascii_only=True).encode()).hexdigest()
