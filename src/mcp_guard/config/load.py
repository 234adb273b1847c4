"""Which configuration is in force: the file to use, whether it is trusted, and the user's restrictions on top."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mcp_guard.config.model import Config, all_tools_of
from mcp_guard.config.parse import FILE_NAME, ConfigError, read_config
from mcp_guard.config.state import project_folder, state_folder
from mcp_guard.config.trust import is_trusted, was_trusted

log = logging.getLogger(__name__)

FOR_ONE_HOST = "Written by `mcp-guard install` for "
"""Heads a file that serves one host alone. Version 0.1.0 wrote one for each."""

Named = str | os.PathLike[str] | None


def own_file() -> Path:
    """The user's own configuration."""
    return state_folder() / FILE_NAME


def find_config(given: Named = None) -> Path | None:
    """The file that was asked for, else the first of the usual places that exists, trusted or not."""
    return _named(given) or next(filter(os.path.isfile, (Path(FILE_NAME).absolute(), *_private_files())), None)


def load_config(given: Named = None, host: str | None = None) -> Config:
    """The configuration in force. With no file anywhere, that is the defaults."""
    return in_force(read_chosen(given), host)


def read_chosen(given: Named = None) -> Config:
    """The file to use, as it is written."""
    path = find_config(given)
    if path is None:
        return Config()
    if _named(given) or _is_own(path) or path in _private_files():
        return read_config(path)
    if found := _if_trusted(path):
        return found
    log.warning("%s", untrusted(path))
    private = next(filter(os.path.isfile, _private_files()), None)
    config = read_config(private) if private else Config()
    return config.with_origin(replace(config.origin, ignored=path))


def reload_config(config: Config) -> Config:
    """The same file as it is now. Raises GuardError."""
    assert config.path
    fresh = _if_trusted(config.path) if config.origin.needs_trust else read_config(config.path)
    if fresh is None:
        raise ConfigError(untrusted(config.path))
    return in_force(fresh, config.origin.host)


def in_force(written: Config, host: str | None) -> Config:
    """What a file means for one host, or for none."""
    return with_own_restrictions(written.for_no_host() if host is None else written.for_host(host))


def with_own_restrictions(config: Config) -> Config:
    """A broken file of the user's own is an error, since its rules could not be kept."""
    if not os.path.isfile(own_file()) or (config.path and _is_own(config.path)):  # noqa: PTH113
        return config
    own = read_config(own_file())
    if isinstance(own.origin.source, bytes) and FOR_ONE_HOST.encode() in own.origin.source:
        # Such a file's allow list is one host's, and says nothing about the servers of the others.
        others = (all_tools_of(name) for name in config.servers if name not in own.servers)
        own = own.model_copy(update={"policy": own.policy.model_copy(update={"allow": (*own.policy.allow, *others)})})
    return config.restricted_by(own)


def untrusted(path: Path) -> str:
    cause = "has changed since it was trusted" if was_trusted(path) else "is not trusted"
    return f"{path} {cause}, so it is ignored. `mcp-guard trust` in its folder shows what it runs."


def _named(given: Named) -> Path | None:
    if not (named := given or os.environ.get("MCP_GUARD_CONFIG")):
        return None
    # A team's shared entry names its file relatively, and a host may be started in a subfolder of the project.
    path = Path(named).expanduser()
    places = [folder / path for folder in (Path.cwd(), *Path.cwd().parents)]
    return next(filter(os.path.exists, places), places[0])


def _private_files() -> tuple[Path, Path]:
    return project_folder(state_folder(), Path()) / FILE_NAME, own_file()


def _if_trusted(path: Path) -> Config | None:
    """A stranger's file is not even parsed."""
    if was_trusted(path) and is_trusted(config := read_config(path)):
        return config.with_origin(replace(config.origin, needs_trust=True))
    return None


def _is_own(path: Path) -> bool:
    with suppress(OSError):
        return path.name == FILE_NAME and path.parent.samefile(state_folder())
    return False
