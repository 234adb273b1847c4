"""Taking the gateway out again. Whatever else has changed in a file since the install stays as it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mcp_guard.config.parse import parse_config
from mcp_guard.config.servers import EVERY_HOST, Server
from mcp_guard.core.model import GuardError, as_object
from mcp_guard.installer.configfile import ConfigFile, is_untouched
from mcp_guard.installer.discovery import read_listing
from mcp_guard.installer.entries import BOOKKEEPING, read_entry
from mcp_guard.installer.files import Files, check_writable, read, write
from mcp_guard.installer.formats.document import Document, replaced
from mcp_guard.installer.formats.hunks import hunks
from mcp_guard.installer.installing import rewrite_config
from mcp_guard.installer.model import Change, Edit, Entry, Machine, Place
from mcp_guard.installer.places import Selection, find_places, split_spec
from mcp_guard.installer.receipts import Receipt, load_receipts, record
from mcp_guard.installer.recognising import (
    config_behind,
    config_in_use,
    gateway_mode,
    gateways_in,
    named_config,
    part_of,
    servers_behind,
)

_ABSENT: Any = object()


@dataclass
class Undo:
    """The rollback of one file. With neither a change nor an error, the file is gone."""

    path: Path
    receipts: list[Receipt]
    change: Change | None = None
    exact: bool = False
    """Whether the change gives back the very bytes from before the install."""
    copy: Path | None = None
    """Of the file before the rollback, if that dropped something of the user's."""
    error: str | None = None
    kept_configs: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def backup(self) -> Path:
        return self.receipts[0].backup


class _EditedError(Exception):
    pass


def selected_receipts(
    machine: Machine, receipts: Sequence[Receipt], selection: Selection, config: Path | None
) -> list[Receipt]:
    """Naming a file or a folder leaves all others alone."""
    named = [split_spec(machine, spec) for spec in selection.files]
    users = {each.place for each in receipts if config and each.config.resolve() == config.expanduser().resolve()}

    def is_picked(receipt: Receipt) -> bool:
        file, keys = receipt.place.path.resolve(), ".".join(receipt.place.keys)
        if selection.hosts and receipt.place.host.name not in selection.hosts:
            return False
        if config and receipt.place not in users:
            return False
        if not (named or selection.folders):
            return selection.builtin
        in_folder = any(
            receipt.place.path.parent.resolve().is_relative_to(each.resolve()) for each in selection.folders
        )
        return in_folder or any(path.resolve() == file and wanted in ("", keys) for path, wanted in named)

    return list(filter(is_picked, receipts))


def roll_back(machine: Machine, receipts: Sequence[Receipt], *, keep_edits: bool = False) -> list[Undo]:
    """The hosts' files first, so that none is left pointing at a configuration that is gone.

    With `keep_edits`, a server that was removed or disabled in the gateway stays out of its host, and an entry that
    the user has put under an installed name stays in.
    """
    undos: dict[Path, Undo] = {}
    for receipt in receipts:
        undos.setdefault(receipt.place.path.resolve(), Undo(receipt.place.path, [])).receipts.append(receipt)
    for undo in undos.values():
        try:
            _restore_file(machine, undo, keep_edits=keep_edits)
        except (GuardError, OSError) as error:
            undo.error = f"{str(error).removesuffix('.')}. The file as it was before the install is {undo.backup}"
    _restore_configs(machine, {each: undo for undo in undos.values() if not undo.error for each in undo.receipts})
    return list(undos.values())


def installed_servers(receipts: Iterable[Receipt]) -> dict[tuple[Place, str], Receipt]:
    """The servers that are behind the gateway, each with the receipt that moved or wrapped it."""
    found: dict[tuple[Place, str], Receipt] = {}
    for receipt in receipts:
        place, (before, after) = receipt.place, receipt.entries()
        for name in {**before, **after}:
            was_direct, is_direct = (name in each and not _mode(place, each[name]) for each in (before, after))
            if is_direct:
                found.pop((place, name), None)
            elif was_direct:
                found[place, name] = receipt
    return found


def take_back(machine: Machine, receipt: Receipt, name: str) -> None:
    """Give a host one server as it had it. This has a receipt like an install, which a full rollback undoes first."""
    place, original = receipt.place, receipt.entries()[0][name]
    document = Document(place.path, read(place.path) or b"")
    members = document.members(place.keys)
    if members.get(name, original) != original and _mode(place, members[name]) != "wrap":
        raise GuardError(f"{place} has another `{name}` by now, and was left alone.")
    file = Change(place.path, document.content, document.with_members(place.keys, members | {name: original}).content)
    config, part = Change(receipt.config, None, None), None
    for _, entry in _gateways(machine, [receipt]):
        if name in servers_behind(machine, place, entry):
            path, part = config_in_use(machine, place, entry), part_of(entry)
            edited = ConfigFile(path, read(path))
            _withdraw(edited, name, part, receipt)
            config = edited.change()
    for change in (file, config) if config.after else (file,):
        check_writable(change.path)
    record(machine.state, place, Edit(file, config, part=part))
    write(file)
    rewrite_config(config)


def _restore_file(machine: Machine, undo: Undo, *, keep_edits: bool) -> None:
    document = now = Document(undo.path, read(undo.path) or b"")
    if not now.value:
        return
    gateways, reverser = _gateways(machine, undo.receipts), _Reverser(keep_edits)
    for receipt in reversed(undo.receipts):
        document = reverser.undone(document, receipt)
    for place, name in installed_servers(undo.receipts) if keep_edits else ():
        members = document.members(place.keys)
        if name not in now.members(place.keys) and _was_dropped(machine, place, name, gateways):
            document = document.with_members(place.keys, {key: raw for key, raw in members.items() if key != name})
            undo.notes.append(f"{name} stays out, as you had removed or disabled it. Its entry is in {undo.backup}")
    if reverser.drops_an_edit:
        undo.copy = undo.receipts[0].folder / f"last{undo.path.suffix}"
        write(Change(undo.copy, read(undo.copy), now.content))
        undo.notes.append(f"The gateway's entry had been edited. The file as it then was is {undo.copy}")
    undo.change = Change(undo.path, now.content, document.content)
    write(undo.change)
    undo.exact = document.content == undo.receipts[0].file_change.before
    undo.notes += (
        f"{place.host.title} had `{entry.name}` switched off or restricted. That does not cover the servers themselves."
        for place, entry in gateways
        if gateway_mode(entry) == "start" and any(map(entry.has, ("off", "deny", "ask", "only", "bound")))
    )


def _was_dropped(machine: Machine, place: Place, name: str, gateways: Sequence[tuple[Place, Entry]]) -> bool:
    """In doubt, the host gets its server back."""
    own = [entry for other, entry in gateways if other == place and gateway_mode(entry) == "start"]
    try:
        return bool(own) and all(name not in config_behind(machine, place, each).enabled_servers for each in own)
    except GuardError:
        return False


def _restore_configs(machine: Machine, done: dict[Receipt, Undo]) -> None:
    receipts = load_receipts(machine.state)
    in_use = {receipt.config for receipt in receipts if receipt not in done}
    # An entry that was renamed, or copied to another host, is no longer the install's. It still needs its file.
    gateways = _gateways(machine, receipts, find_places(Files(machine), Selection()))
    named = {(path.resolve(), part_of(each[1])) for each in gateways if (path := named_config(machine, *each))}
    before, failed = {}, set()
    for receipt in (each for each in reversed(receipts) if each in done):
        installed, path = receipt.config_change, receipt.config
        before[path] = installed.before
        if receipt.part:
            is_needed = (path.resolve(), receipt.part) in named
        else:
            is_needed = path in in_use or (installed.before is None and (path.resolve(), None) in named)
        try:
            if receipt.merged and not receipt.merged.exists():
                write(Change(receipt.merged, None, receipt.merged_content))
            if done[receipt].change and not is_needed:
                _restore_config(receipt, [each for each in receipts if each.place == receipt.place])
        except (GuardError, OSError):  # edited or read-only, and reported as kept
            failed.add(path)
    for receipt, undo in done.items():
        path = receipt.config
        is_kept = read(path) not in (None, before[path]) and not (receipt.part and path in in_use - failed)
        if is_kept and not any(path in each.kept_configs for each in done.values()):
            undo.kept_configs.append(path)
    for receipt, undo in done.items():
        receipt.discard(keep_backup=not undo.exact or bool(undo.copy))


def _restore_config(receipt: Receipt, of_the_place: Sequence[Receipt]) -> None:
    """Byte for byte if the file is as the install left it. Otherwise only what is the host's alone is taken out."""
    installed, part = receipt.config_change, receipt.part
    if read(installed.path) == installed.after or not part:
        rewrite_config(Change(installed.path, installed.after, installed.before))
        return
    first = next(each for each in of_the_place if (each.config, each.part) == (receipt.config, part))
    file = ConfigFile(installed.path, read(installed.path))
    if receipt != first or part not in file.config.hosts:
        return
    moved = {name: each for each in of_the_place for _, name in installed_servers([each])}
    for name, server in file.config.for_host(part).servers.items():
        if part in server.hosts or name in file.entries(part):
            _withdraw(file, name, part, moved.get(name))
    is_a_merge = receipt not in moved.values()
    as_installed = ConfigFile(installed.path, installed.after).config.hosts[part].model_copy(update={"servers": {}})
    if not is_a_merge and file.config.hosts[part].model_dump() == as_installed.model_dump():
        file.drop_part(part)
    change = file.change()
    rewrite_config(replace(change, after=None) if is_untouched(change.after) else change)


def _withdraw(file: ConfigFile, name: str, part: str | None, moved: Receipt | None) -> None:
    """Hide a server from a host. It is deleted only if no other sees it, and it is just as the install brought it."""
    level = part if name in file.entries(part) else None
    server, is_as_moved = Server.model_validate(file.entries(level)[name]), False
    if moved:
        change = moved.config_change
        before, after = (parse_config(each or b"") for each in (change.before, change.after))
        brought = (after.for_host(moved.part) if moved.part else after).servers.get(name)
        was_the_users = (earlier := before.servers.get(name)) and not set(earlier.hosts) - {EVERY_HOST}
        is_as_moved = bool(brought and brought.model_dump() == server.model_dump() and not was_the_users)
    if is_as_moved and (level or not part or server.hosts == (part,)):
        file.drop(name, level)
    elif level or not part:
        file.entries(level)[name]["disabled"] = True
    if part and name in file.entries():
        file.show(name, part, shown=False)


def _mode(place: Place, raw: Any) -> str | None:
    return gateway_mode(read_entry(place.host, "", raw))


def _gateways(machine: Machine, receipts: Iterable[Receipt], others: Iterable[Place] = ()) -> list[tuple[Place, Entry]]:
    files = Files(machine)
    places = dict.fromkeys([*(receipt.place for receipt in receipts), *others])
    return gateways_in(read_listing(files, place) for place in places)


@dataclass
class _Reverser:
    """Undoes one file's receipts, the newest first."""

    keep_edits: bool
    kept: set[tuple[Place, str]] = field(default_factory=set)
    """The entries that are the user's own by now."""
    drops_an_edit: bool = False

    def undone(self, document: Document, receipt: Receipt) -> Document:
        change, place = receipt.file_change, receipt.place
        if change.before is None or change.after is None:
            raise GuardError(f"The copies in {receipt.folder} are missing.")
        before, after = Document(document.path, change.before), Document(document.path, change.after)
        if document.content == after.content:
            return before
        old, installed, now = (each.members(place.keys) for each in (before, after, document))
        if now.keys() & (old.keys() ^ installed.keys()) == old.keys() - installed.keys() != set():
            return document  # every server is here and the gateway is not: the install never reached this file
        entries = {
            name: self._entry(place, name, *(each.get(name, _ABSENT) for each in (old, installed, now)))
            for name in {**old, **now}
        }
        members = {name: entry for name, entry in entries.items() if entry is not _ABSENT}
        if members == now:
            return document
        patched = document.with_text(_unpatched(document.text, after.text, before.text))
        if patched.holds(replaced(document.value, place.keys, members)):
            return patched
        return document.with_members(place.keys, members)

    def _entry(self, place: Place, name: str, old: Any, installed: Any, now: Any) -> Any:
        with suppress(_EditedError):
            return now if (place, name) in self.kept else _undone_entry(old, installed, now)
        if _mode(place, now) == _mode(place, installed) == "start":
            self.drops_an_edit |= old is _ABSENT
            return _ABSENT if old is _ABSENT else now
        was_taken_back = installed is not _ABSENT and not _mode(place, installed)
        if was_taken_back or (self.keep_edits and not _mode(place, now)):
            self.kept.add((place, name))
            return now
        raise GuardError(
            f"{place.path} was left alone: its entry `{name}` was edited after the install. "
            "Undo that edit, or delete the entry, and run the command again."
        )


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
