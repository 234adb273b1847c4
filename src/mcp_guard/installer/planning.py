"""What `install` would change, worked out in memory. Nothing here writes a file or starts a server."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mcp_guard.config.parse import parse_config
from mcp_guard.config.vault import Vault
from mcp_guard.core.model import GuardError, Json
from mcp_guard.installer import consent, destination, launch
from mcp_guard.installer import skip_reasons as staying
from mcp_guard.installer.configfile import TITLE, ConfigFile, title_for
from mcp_guard.installer.discovery import discover, entry_in, installed_elsewhere, read_listing
from mcp_guard.installer.files import Files, check_writable
from mcp_guard.installer.importing import Import, import_entry
from mcp_guard.installer.known import HOSTS, OTHER
from mcp_guard.installer.model import Change, Edit, Entry, Listing, Machine, Place, UnmovableError
from mcp_guard.installer.names import numbered
from mcp_guard.installer.places import Selection, find_places
from mcp_guard.installer.receipts import load_receipts
from mcp_guard.installer.recognising import config_in_use, gateway_mode, gateways_in, is_chosen, named_config, part_of
from mcp_guard.installer.tokens import Tokens, plain_tokens

Veto = Callable[[Place, Entry], str | None]
"""A further reason for a server to stay, such as a failed start."""


@dataclass(frozen=True)
class Request:
    selection: Selection
    config: Path | None = None
    wrap: bool = False
    merge: bool = True
    """Whether the files that serve one host each are merged."""
    store_tokens: bool = False


@dataclass
class Step:
    """The plan for one place: to move or wrap its servers, or else to repair or merge a gateway's entry."""

    place: Place
    moving: list[Entry] = field(default_factory=list)
    staying: dict[str, str] = field(default_factory=dict)
    repaired: str | None = None
    """The entry that gets this mcp-guard as its command."""
    merged: Path | None = None
    """The host's own configuration, which becomes a part of the common one."""
    has_gateway: bool = False
    error: str | None = None
    edit: Edit | None = None
    unapproved: list[consent.Unapproved] = field(default_factory=list)
    """What the user has to see and agree to before the edit is made."""
    plain_tokens: list[str] = field(default_factory=list)
    settings_from: Path | None = None
    """The configuration whose settings a new one starts with."""

    def give_up(self, error: str) -> None:
        self.moving, self.edit, self.unapproved, self.plain_tokens, self.error = [], None, [], [], error
        self.repaired = self.merged = None


def plan(machine: Machine, request: Request, veto: Veto = lambda place, entry: None) -> list[Step]:
    """Each step starts from the files as the steps before it leave them."""
    planner = _Planner(Files(machine), request, veto)
    return [*planner.upkeep(), *(planner.step(listing) for listing in planner.listings)]


class _Planner:
    def __init__(self, files: Files, request: Request, veto: Veto) -> None:
        self._files, self._machine, self._request, self._veto = files, files.machine, request, veto
        self.listings = discover(files, request.selection)
        listed = {listing.place for listing in self.listings}
        others = (place for place in find_places(files, Selection()) if place not in listed)
        self._neighbours = self.listings + [read_listing(files, place) for place in others]
        self._receipts = load_receipts(self._machine.state)
        self._elsewhere = installed_elsewhere(files, self._neighbours)
        self._gateways = gateways_in(self._neighbours + self._elsewhere)
        self._tokens = Tokens(Vault(self._machine.state))

    def upkeep(self) -> Iterator[Step]:
        """Of the user's own entries. Those that use a common file come first, as the others are merged into it."""
        is_whole = self._request.selection == Selection(only=self._request.selection.only)
        gateways = [
            (place, entry)
            for place, entry in gateways_in(self.listings + (self._elsewhere if is_whole else []))
            if not place.shared and not consent.among_entries(self._machine, place, [entry])
        ]
        for place, entry in sorted(gateways, key=lambda each: not self._uses_common_file(*each)):
            step = Step(place, has_gateway=True)
            try:
                self._keep_up(step, entry)
            except GuardError as error:
                step.give_up(str(error))
            if step.edit or step.error:
                yield step

    def step(self, listing: Listing) -> Step:
        step = Step(listing.place, has_gateway=any(map(gateway_mode, listing.entries)), error=listing.error)
        for entry in listing.entries:
            if self._request.selection.picks(entry.name) and not gateway_mode(entry):
                with _stays(step, entry):
                    self._admit(listing.place, entry)
                    step.moving.append(entry)
        try:
            if step.moving:
                step.edit = self._wrap(step) if self._request.wrap else self._move(step)
            if step.edit:
                step.unapproved = self._unapproved(step, step.edit, listing)
        except GuardError as error:
            step.give_up(str(error))
        return step

    def _keep_up(self, step: Step, entry: Entry) -> None:
        place, path = step.place, config_in_use(self._machine, step.place, entry)
        raw = launch.repaired(place, entry) or entry.raw
        step.repaired = entry.name if raw != entry.raw else None
        if own := self._mergeable(place, entry, path):
            step.merged, step.edit = path, self._merge(step, entry_in(self._files, place, entry.name, raw), own)
        elif step.repaired:
            step.edit = self._stage(Edit(self._with(place, {entry.name: raw}), Change(path, None, None)))
        if step.edit:
            self._note_gateway(place, entry_in(self._files, place, entry.name, self._members(place)[entry.name]))

    def _mergeable(self, place: Place, entry: Entry, path: Path) -> ConfigFile | None:
        """The configuration of an entry that names no part, if it is the common one or `install` wrote it."""
        request, common = self._request, destination.gathering_config(self._machine, place)
        if not request.merge or request.wrap or request.config or gateway_mode(entry) != "start" or part_of(entry):
            return None
        if path.parent != common.parent or not destination.is_its_own(self._machine, place, path):
            return None
        if (content := self._files.content(path)) is None:
            return None
        file = ConfigFile(path, content)
        if path == common:
            return file
        is_alone = sum(self._config_of(*each) == path.resolve() for each in self._gateways) == 1
        return file if file.is_for_one_host and is_alone and not file.config.hosts and self._can_gather(place) else None

    def _merge(self, step: Step, entry: Entry, own: ConfigFile) -> Edit:
        place, path = step.place, destination.gathering_config(self._machine, step.place)
        part, seen = self._new_part(place, path), own.config
        config = self._open_common(path, place, part)
        if own.path == path:
            for name in seen.servers:
                config.show(name, part)
        else:
            config.absorb(own, part)
        raw = launch.redirected(place, entry, path, part, seen.variables)
        secrets, merged = self._take_tokens(step, config, part), own.change()
        removal = None if own.path == path else Change(own.path, merged.before, None)
        gateway = entry_in(self._files, place, entry.name, raw)
        return self._stage(Edit(self._with(place, {entry.name: raw}), config.change(), gateway, part, removal, secrets))

    def _unapproved(self, step: Step, edit: Edit, listing: Listing) -> list[consent.Unapproved]:
        """The servers that move, a gateway's entry that was there already, and all else that will be trusted."""
        gateway = [each for each in listing.entries if edit.gateway and each.name == edit.gateway.name]
        found = consent.among_entries(self._machine, step.place, [*step.moving, *gateway])
        source = edit.config.path if edit.config.path.exists() else step.settings_from
        if source and not is_chosen(self._machine, source):
            planned = ConfigFile(edit.config.path, edit.config.after)
            for name in (each.name for each in step.moving if edit.gateway):
                planned.drop(name, edit.part if name in planned.entries(edit.part) else None)
            found += consent.in_config(source, parse_config(planned.change().after or b"", edit.config.path))
        return found

    def _admit(self, place: Place, entry: Entry) -> None:
        reason = staying.reason_not_to_start(entry, named=bool(self._request.selection.only))
        if self._request.wrap:
            reason = reason or staying.reason_not_to_wrap(place, entry)
        else:
            reason = reason or staying.reason_not_to_move(place, entry, self._neighbours)
        if reason := reason or self._veto(place, entry):
            raise UnmovableError(reason)

    def _wrap(self, step: Step) -> Edit | None:
        place = step.place
        path = self._requested_config(place) or destination.wrap_config(self._files, place)
        config = self._open(step, path, None)
        if self._files.content(path) is None:
            config.suggest({key: value for key, value in place.host.settings.items() if key != "surface"})
        wrapped = {}
        for entry in list(step.moving):
            with _stays(step, entry):
                raw = launch.wrapped(self._machine, place, entry, path)
                if reason := staying.reason_of_wrapping(entry, entry_in(self._files, place, entry.name, raw)):
                    raise UnmovableError(reason)
                wrapped[entry.name] = raw
        return self._stage(Edit(self._with(place, wrapped), config.change())) if wrapped else None

    def _move(self, step: Step) -> Edit | None:
        place = step.place
        gateway, path = self._existing_gateway(place) or self._new_gateway(step)
        config = self._open(step, path, part := part_of(gateway))
        limit = place.host.call_timeout
        seconds = limit.default_for(self._files, place) if limit else 0
        if gateway.name not in self._members(place):
            config.suggest(place.host.settings | ({"timeouts": {"call": round(seconds) or 1}} if limit else {}), part)
            # Rules that are left from an earlier install name the tools without a prefix.
            if place.host.searches_names and part and not (gateway.has("deny") or gateway.has("ask")):
                config.suggest({"prefix_names": True}, part)
        imports: list[Import] = []
        for entry in list(step.moving):
            with _stays(step, entry):
                reason = staying.reason_of_gateway(gateway, entry, named=bool(self._request.selection.only))
                if reason := reason or staying.reason_not_to_copy(self._files, place, entry, path):
                    raise UnmovableError(reason)
                imported = import_entry(self._machine, place, entry, path)
                config.add(imported, part, apart=place.scope == "local")
                imports.append(imported)
        if not imports:
            return None
        raw = launch.serving(self._machine, place, gateway.raw, imports)
        raw = launch.waiting(raw, limit, seconds, imports) if limit else raw
        gateway = entry_in(self._files, place, gateway.name, raw)
        secrets = self._take_tokens(step, config, part)
        file = self._with(place, {each.name: None for each in imports} | {gateway.name: raw})
        edit = self._stage(Edit(file, config.change(), gateway, part, secrets=secrets))
        self._note_gateway(place, gateway)
        return edit

    def _take_tokens(self, step: Step, config: ConfigFile, part: str | None) -> dict[str, str]:
        entries = config.entries_for(part) if self._machine.keeps_private(config.path) else {}
        step.plain_tokens = plain_tokens(entries)
        return self._tokens.take_from(entries) if self._request.store_tokens else {}

    def _existing_gateway(self, place: Place) -> tuple[Entry, Path] | None:
        for entry in (entry for own, entry in self._gateways if own == place and gateway_mode(entry) == "start"):
            path = named_config(self._machine, place, entry)
            requested = self._requested_config(place)
            if path and (path == requested if requested else destination.is_its_own(self._machine, place, path)):
                return entry, path
        return None

    def _new_gateway(self, step: Step) -> tuple[Entry, Path]:
        place, path, part = step.place, self._requested_config(step.place), None
        if path is None and self._can_gather(place):
            path = destination.gathering_config(self._machine, place)
            part = self._new_part(place, path)
        path = path or destination.free_config(
            self._files, place, self._configs_in_use(place), lambda path: list(self._importable(step, path))
        )
        return entry_in(self._files, place, self._gateway_name(place), launch.gateway_entry(place, path, part)), path

    def _can_gather(self, place: Place) -> bool:
        """An entry that uses the common file and names no part would see every server that is added to it."""
        path = destination.gathering_config(self._machine, place)
        users = (entry for other, entry in self._gateways if self._config_of(other, entry) == path.resolve())
        has_parts_only = all(part_of(entry) or gateway_mode(entry) == "wrap" for entry in users)
        return has_parts_only and destination.is_its_own(self._machine, place, path)

    def _uses_common_file(self, place: Place, entry: Entry) -> bool:
        return self._config_of(place, entry) == destination.gathering_config(self._machine, place).resolve()

    def _config_of(self, place: Place, entry: Entry) -> Path:
        return config_in_use(self._machine, place, entry).resolve()

    def _new_part(self, place: Place, path: Path) -> str:
        taken = [part_of(entry) for other, entry in self._gateways if self._config_of(other, entry) == path.resolve()]
        taken += (each.part for each in self._receipts if each.config == path and each.place != place)
        return destination.part_name(place, taken)

    def _note_gateway(self, place: Place, entry: Entry) -> None:
        self._gateways = [each for each in self._gateways if (each[0], each[1].name) != (place, entry.name)]
        self._gateways.append((place, entry))

    def _configs_in_use(self, place: Place) -> set[Path]:
        in_use = {self._config_of(*gateway) for gateway in self._gateways}
        return in_use | {each.config.resolve() for each in self._receipts if each.place != place}

    def _gateway_name(self, place: Place) -> str:
        """An entry hides those of the same name in the host's other files."""

        def rivals(other: Place) -> bool:
            beside = other.path.parent == place.path.parent and other.host is place.host and other.scope == "user"
            return place.meets(other) or (other.project == place.project if place.project else beside)

        taken = {*self._members(place), *(entry.name for other, entry in self._gateways if rivals(other))}
        stem = launch.COMMAND if place.scope == "user" else f"{launch.COMMAND}-{place.scope}"
        return next(name for name in numbered(stem) if name not in taken)

    def _importable(self, step: Step, path: Path) -> Iterator[Import]:
        for entry in step.moving:
            with suppress(UnmovableError):
                yield import_entry(self._machine, step.place, entry, path)

    def _requested_config(self, place: Place) -> Path | None:
        named = self._request.config
        return named if named and destination.can_name(place, named) else None

    def _open(self, step: Step, path: Path, part: str | None) -> ConfigFile:
        """A new file starts with the user's own settings. A new file or part takes those that `rollback` kept."""
        place, content = step.place, self._files.content(path)
        config = ConfigFile(path, content, TITLE if part else title_for(place.host), self._tokens)
        is_new = part not in config.config.hosts if part else content is None
        kept = destination.kept_config(self._files, place, {*self._configs_in_use(place), path}) if is_new else None
        own = destination.users_own_config(self._files, place, self._receipts) if content is None else None
        if part:
            config = self._open_common(path, place, part)
        if model := kept or own:
            config.take_settings(model, part if kept else None)
            step.settings_from = model.path
        return config

    def _open_common(self, path: Path, place: Place, part: str) -> ConfigFile:
        content = self._files.content(path)
        config = ConfigFile(path, content, tokens=self._tokens)
        for host in (*HOSTS.values(), OTHER):
            if title_for(host).encode() in (content or b""):
                config.share(host, part if host is place.host else host.name)
        config.open_part(part)
        return config

    def _members(self, place: Place) -> Json:
        return self._files.document(place.path).members(place.keys)

    def _with(self, place: Place, entries: Json) -> Change:
        """The place's file with some entries set or, where they are None, removed."""
        document = self._files.document(place.path)
        members = {
            name: raw for name, raw in (self._members(place) | entries).items() if entries.get(name, ...) is not None
        }
        return Change(place.path, document.content, document.with_members(place.keys, members).content)

    def _stage(self, edit: Edit) -> Edit:
        changes = [each for each in (edit.file, edit.config, edit.merged) if each and each.before != each.after]
        for change in changes:
            check_writable(change.path)
        for change in changes:
            self._files.stage(change.path, change.after)
        return edit


@contextmanager
def _stays(step: Step, entry: Entry) -> Iterator[None]:
    try:
        yield
    except UnmovableError as reason:
        step.moving = [each for each in step.moving if each is not entry]
        step.staying[entry.name] = str(reason)
