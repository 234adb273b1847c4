"""What each install changed, with a backup. A receipt is complete before the first of its changes is made."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from mcp_guard.config.state import private_folder
from mcp_guard.core.model import GuardError, Json
from mcp_guard.installer.files import read, write
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.known import HOSTS, OTHER
from mcp_guard.installer.model import Change, Edit, Place
from mcp_guard.storage.sqlite.database import NewerFormatError

_FORMAT = 1
_FOLDER = "installs"
_RECORD = "receipt.json"


@dataclass(frozen=True)
class Receipt:
    folder: Path
    place: Place
    config: Path
    part: str | None = None
    merged: Path | None = None

    @property
    def backup(self) -> Path:
        return self._copy("before", self.place.path)

    @property
    def file_change(self) -> Change:
        return Change(self.place.path, read(self.backup), read(self._copy("after", self.place.path)))

    @property
    def config_change(self) -> Change:
        return Change(self.config, *(read(self._copy(f"config-{when}", self.config)) for when in ("before", "after")))

    @property
    def merged_content(self) -> bytes | None:
        return read(self._copy("merged", self.merged)) if self.merged else None

    def entries(self) -> tuple[Json, Json]:
        """The host file's server entries, before and after the install."""
        change = self.file_change
        before, after = (Document(change.path, each or b"") for each in (change.before, change.after))
        return before.members(self.place.keys), after.members(self.place.keys)

    def discard(self, *, keep_backup: bool) -> None:
        (self.folder / _RECORD).unlink()
        if not keep_backup:
            shutil.rmtree(self.folder)

    def _copy(self, label: str, original: Path) -> Path:
        return self.folder / f"{label}{original.suffix}"


def record(state: Path, place: Place, edit: Edit) -> Receipt:
    installs = private_folder(private_folder(state) / _FOLDER)
    folder = installs / str(max((int(each.name) for each in _folders(state)), default=0) + 1)
    folder.mkdir(mode=0o700)
    receipt = Receipt(folder, place, edit.config.path, edit.part, edit.merged.path if edit.merged else None)
    for prefix, change in (("", edit.file), ("config-", edit.config)):
        write(Change(receipt._copy(f"{prefix}before", change.path), None, change.before))
        write(Change(receipt._copy(f"{prefix}after", change.path), None, change.after))
    fields = {"format": _FORMAT, **place.fields(), "config": str(receipt.config), "part": edit.part}
    if edit.merged:
        write(Change(receipt._copy("merged", edit.merged.path), None, edit.merged.before))
        fields["merged"] = str(edit.merged.path)
    write(Change(folder / _RECORD, None, json.dumps(fields, indent=2).encode()))
    return receipt


def load_receipts(state: Path) -> list[Receipt]:
    """Oldest first."""
    return [_load(folder) for folder in _folders(state) if (folder / _RECORD).exists()]


def installed_configs(state: Path) -> list[Path]:
    """The configurations that `install` wrote and that still exist, oldest first."""
    return [path for path in dict.fromkeys(receipt.config for receipt in load_receipts(state)) if path.is_file()]


def _folders(state: Path) -> list[Path]:
    numbered = (each for each in (state / _FOLDER).glob("*") if each.name.isdecimal())
    return sorted(numbered, key=lambda each: int(each.name))


def _load(folder: Path) -> Receipt:
    path = folder / _RECORD
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > _FORMAT:
            raise NewerFormatError(path, fields["format"], _FORMAT)
        host, project = HOSTS.get(fields["host"], OTHER), fields["project"] and Path(fields["project"])
        place = Place(host, Path(fields["file"]), tuple(fields["keys"]), fields["scope"], project)
        merged = Path(fields["merged"]) if "merged" in fields else None
        return Receipt(folder, place, Path(fields["config"]), fields.get("part"), merged)
    except (ValueError, KeyError, TypeError):
        raise GuardError(f"{path} is damaged. Delete it to go on; the backup beside it stays.") from None
