"""Taking the gateway out again. Whatever else has changed in a file since the install stays as it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_guard.config.parse import parse_config
from mcp_guard.config.trust import distrust, is_trusted, trust_config
from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.installer.discovery import read_listing
from mcp_guard.installer.entries import BOOKKEEPING
from mcp_guard.installer.files import Files, read, write
from mcp_guard.installer.formats.document import Document, replaced
from mcp_guard.installer.formats.hunks import hunks
from mcp_guard.installer.model import Change, Entry, Machine, Place
from mcp_guard.installer.places import Selection, find_places, split_spec
from mcp_guard.installer.receipts import Receipt, load_receipts
from mcp_guard.installer.recognising import gateway_mode, gateways_in, named_config

_ABSENT: Any = object()


@dataclass
class Undo:
    """The rollback of one file. With neither a change nor an error, the file is gone."""

    path: Path
    receipts: list[Receipt]
    change: Change | None = None
    exact: bool = False
    """Whether the change gives back the very bytes from before the install."""
    error: str | None = None
    kept_configs: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def backup(self) -> Path:
        return self.receipts[0].backup


class _EditedError(Exception):
    pass


def selected_receipts(
    machine: Machine, receipts: Iterable[Receipt], selection: Selection, config: Path | None
) -> list[Receipt]:
    """Naming a file or a folder leaves all others alone."""
    named = [split_spec(machine, spec) for spec in selection.files]

    def is_picked(receipt: Receipt) -> bool:
        file, keys = receipt.place.path.resolve(), ".".join(receipt.place.keys)
        if selection.hosts and receipt.place.host.name not in selection.hosts:
            return False
        if config and config.expanduser().resolve() != receipt.config.resolve():
            return False
        if not (named or selection.folders):
            return selection.builtin
        in_folder = any(
            receipt.place.path.parent.resolve().is_relative_to(each.resolve()) for each in selection.folders
        )
        return in_folder or any(path.resolve() == file and wanted in ("", keys) for path, wanted in named)

    return list(filter(is_picked, receipts))


def roll_back(machine: Machine, receipts: Sequence[Receipt]) -> list[Undo]:
    """The hosts' files first, so that none is left pointing at a configuration that is gone."""
    undos: dict[Path, Undo] = {}
    for receipt in receipts:
        undos.setdefault(receipt.place.path.resolve(), Undo(receipt.place.path, [])).receipts.append(receipt)
    for undo in undos.values():
        try:
            _restore_file(machine, undo)
        except (GuardError, OSError) as error:
            undo.error = f"{str(error).removesuffix('.')}. The file as it was before the install is {undo.backup}"
    _restore_configs(machine, {each: undo for undo in undos.values() if not undo.error for each in undo.receipts})
    return list(undos.values())


def _restore_file(machine: Machine, undo: Undo) -> None:
    document = now = Document(undo.path, read(undo.path) or b"")
    if not now.value:
        return
    gateways = _gateways(machine, undo.receipts)
    for receipt in reversed(undo.receipts):
        document = _undone(document, receipt)
    undo.change = Change(undo.path, now.content, document.content)
    write(undo.change)
    undo.exact = document.content == undo.receipts[0].file_change.before
    undo.notes += (
        f"{place.host.title} had `{entry.name}` switched off or restricted. That does not cover the servers themselves."
        for place, entry in gateways
        if gateway_mode(entry) == "start" and any(map(entry.has, ("off", "deny", "ask", "only", "bound")))
    )


def _restore_configs(machine: Machine, done: dict[Receipt, Undo]) -> None:
    receipts = load_receipts(machine.state)
    in_use = {receipt.config for receipt in receipts if receipt not in done}
    # An entry that was renamed, or copied to another host, is no longer the install's. It still needs its file.
    gateways = _gateways(machine, receipts, find_places(Files(machine), Selection()))
    named = {path.resolve() for each in gateways if (path := named_config(machine, *each))}
    for receipt in (each for each in reversed(receipts) if each in done):
        undo, installed = done[receipt], receipt.config_change
        is_needed = installed.path in in_use or (installed.before is None and installed.path.resolve() in named)
        if undo.change and not is_needed:
            with suppress(GuardError, OSError):  # edited or read-only, and reported as kept
                _restore_config(installed)
        if read(installed.path) not in (None, installed.before) and installed.path not in undo.kept_configs:
            undo.kept_configs.append(installed.path)
        receipt.discard(keep_backup=not undo.exact)


def _restore_config(installed: Change) -> None:
    """What a file held before an install is part of what it held after, so trust in that covers it."""
    write(Change(installed.path, installed.after, installed.before))
    if installed.before is None:
        distrust(installed.path)
    elif is_trusted(parse_config(installed.after or b"", installed.path)):
        trust_config(parse_config(installed.before, installed.path))


def _gateways(machine: Machine, receipts: Iterable[Receipt], others: Iterable[Place] = ()) -> list[tuple[Place, Entry]]:
    files = Files(machine)
    places = dict.fromkeys([*(receipt.place for receipt in receipts), *others])
    return gateways_in(read_listing(files, place) for place in places)


def _undone(document: Document, receipt: Receipt) -> Document:
    change = receipt.file_change
    if change.before is None or change.after is None:
        raise GuardError(f"The copies in {receipt.folder} are missing.")
    before, after = Document(document.path, change.before), Document(document.path, change.after)
    if document.content == after.content:
        return before
    old, installed, now = (each.members(receipt.place.keys) for each in (before, after, document))
    members = _undone_entries(document.path, old, installed, now)
    if members == now:
        return document
    patched = document.with_text(_unpatched(document.text, after.text, before.text))
    if patched.holds(replaced(document.value, receipt.place.keys, members)):
        return patched
    return document.with_members(receipt.place.keys, members)


def _undone_entries(path: Path, old: Json, installed: Json, now: Json) -> Json:
    if now.keys() & (old.keys() ^ installed.keys()) == old.keys() - installed.keys() != set():
        return now  # every server is here and the gateway is not: the install never reached this file
    members = {}
    for name in dict.fromkeys([*old, *now]):
        try:
            members[name] = _undone_entry(*(each.get(name, _ABSENT) for each in (old, installed, now)))
        except _EditedError:
            raise GuardError(
                f"{path} was left alone: its entry `{name}` was edited after the install. "
                "Undo that edit, or delete the entry, and run `mcp-guard rollback` again."
            ) from None
    return {name: entry for name, entry in members.items() if entry is not _ABSENT}


def _undone_entry(old: Any, installed: Any, now: Any) -> Any:
    if old is _ABSENT and _essence(now) == _essence(installed):
        return _ABSENT
    if installed is _ABSENT and _essence(now) == _essence(old):
        return now
    deleted_since = now is _ABSENT and installed is not _ABSENT
    return now if deleted_since else _undone_value(old, installed, now)


def _undone_value(old: Any, installed: Any, now: Any) -> Any:
    if old == installed or now == old:
        return now
    if now == installed:
        return old
    if not all(isinstance(each, dict) for each in (old, installed, now)):
        raise _EditedError
    values = {key: _undone_value(*(each.get(key, _ABSENT) for each in (old, installed, now))) for key in {**old, **now}}
    return {key: value for key, value in values.items() if value is not _ABSENT}


def _essence(entry: Any) -> Any:
    """An entry without what a host adds when it saves its file."""
    if entry is _ABSENT:
        return entry
    return {key: value for key, value in as_object(entry).items() if value and key not in BOOKKEEPING}


def _unpatched(text: str, installed: str, original: str) -> str:
    """Reverse the install's edits line by line, which brings back their order, layout and comments."""
    for hunk in hunks(installed.splitlines(keepends=True), original.splitlines(keepends=True), context=1):
        found, restored = ("".join(hunk.side(sign)) for sign in "-+")
        if text.count(found) == 1:
            text = text.replace(found, restored)
    return text
