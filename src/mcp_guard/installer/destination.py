"""Which configuration takes a place's servers, and under which part.

A committed file's servers go into its project, and all others into the state folder: the user's own at its top, and a
project's in a folder for that project. Each of these folders gathers its hosts in one file. Where that cannot be done,
a host gets a file of its own, which a later install merges.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from mcp_guard.config.load import FOR_ONE_HOST
from mcp_guard.config.parse import FILE_NAME
from mcp_guard.config.state import project_folder
from mcp_guard.installer.configfile import ConfigFile, title_for
from mcp_guard.installer.files import Files, read
from mcp_guard.installer.importing import Import
from mcp_guard.installer.model import Machine, Place
from mcp_guard.installer.names import numbered
from mcp_guard.installer.receipts import Receipt
from mcp_guard.installer.recognising import is_chosen


def can_name(place: Place, config: Path) -> bool:
    """An entry that a team shares can name only a file in its project."""
    return not (place.shared and place.project) or config.is_relative_to(place.project)


def is_its_own(machine: Machine, place: Place, config: Path) -> bool:
    """Whether a file lies where the place's servers belong, and is no link to elsewhere."""
    return can_name(place, config) and config.resolve().is_relative_to(_folder(machine, place).resolve())


def gathering_config(machine: Machine, place: Place) -> Path:
    return _folder(machine, place) / FILE_NAME


def part_name(place: Place, taken: Collection[str | None]) -> str:
    project = f"-{place.project.name}" if place.scope == "local" and place.project else ""
    return next(name for name in numbered(place.host.name + re.sub(r"[^\w.-]", "_", project)) if name not in taken)


def free_config(files: Files, place: Place, in_use: Collection[Path], imports: Callable[[Path], list[Import]]) -> Path:
    """One for this place alone. A file that exists is taken only if it would bring no server that the place lacks."""
    for path in (_folder(files.machine, place) / f"mcp-guard.{name}.yml" for name in numbered(place.host.name)):
        if path.resolve() in in_use or not is_its_own(files.machine, place, path):
            continue
        file = ConfigFile(path, files.content(path))
        if file.config.servers.keys() <= {each.name for each in imports(path) if file.has(each)}:
            return path
    raise AssertionError("the candidates never end")


def wrap_config(files: Files, place: Place) -> Path:
    """Wrapped servers need only settings, so a host's can share one file."""
    paths = (_folder(files.machine, place) / f"mcp-guard.{name}.yml" for name in numbered(f"{place.host.name}-wrap"))
    return next(path for path in paths if not _leads_out(files.machine, place, path))


def kept_config(files: Files, place: Place, in_use: Collection[Path]) -> ConfigFile | None:
    """The latest file of the host's own that `rollback` kept, as it was edited. What it denies stays denied."""
    paths = filter(Path.is_file, _folder(files.machine, place).glob("mcp-guard*.yml"))
    for path in sorted(paths, key=os.path.getmtime, reverse=True):
        is_free = path.resolve() not in in_use and path != wrap_config(files, place)
        content = b"" if _leads_out(files.machine, place, path) else files.content(path) or b""
        if is_free and title_for(place.host).encode() in content:
            return ConfigFile(path, content)
    return None


def users_own_config(files: Files, place: Place, receipts: Sequence[Receipt]) -> ConfigFile | None:
    """The configuration that the user wrote, as it was before any install. Its policy holds for new ones too."""
    machine = files.machine
    here = (place.project or machine.folder) / FILE_NAME
    chosen = (path for path in (here, machine.state / FILE_NAME) if is_chosen(machine, path))
    for path in (each for each in ([here] if place.shared else chosen) if not _leads_out(machine, place, each)):
        first = next((receipt for receipt in receipts if receipt.config == path), None)
        content = first.config_change.before if first else read(path)
        if content is not None and FOR_ONE_HOST.encode() not in content:
            return ConfigFile(path, content)
    return None


def _leads_out(machine: Machine, place: Place, config: Path) -> bool:
    """A link in a clone could lead to the user's own files, which are neither read into the project nor written."""
    return place.shared and not is_its_own(machine, place, config)


def _folder(machine: Machine, place: Place) -> Path:
    if place.scope != "project" or place.project is None:
        return machine.state
    return place.project if place.shared else project_folder(machine.state, place.project)
