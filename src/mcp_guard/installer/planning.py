"""What `install` would change, worked out in memory. Nothing here writes a file or starts a server."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mcp_guard.config.parse import parse_config
from mcp_guard.core.model import GuardError, Json
from mcp_guard.installer import consent, destination, launch
from mcp_guard.installer import skip_reasons as staying
from mcp_guard.installer.configfile import ConfigFile
from mcp_guard.installer.discovery import discover, entry_in, read_listing
from mcp_guard.installer.files import Files, check_writable
from mcp_guard.installer.importing import Import, import_entry
from mcp_guard.installer.model import Change, Entry, Listing, Machine, Place, UnmovableError
from mcp_guard.installer.names import numbered
from mcp_guard.installer.places import Selection, find_places
from mcp_guard.installer.receipts import load_receipts
from mcp_guard.installer.recognising import config_in_use, gateway_mode, gateways_in, is_chosen, named_config

Veto = Callable[[Place, Entry], str | None]
"""A further reason for a server to stay, such as a failed start."""


@dataclass(frozen=True)
class Request:
    selection: Selection
    config: Path | None = None
    wrap: bool = False


@dataclass
class Step:
    """The plan for one place."""

    place: Place
    moving: list[Entry] = field(default_factory=list)
    staying: dict[str, str] = field(default_factory=dict)
    has_gateway: bool = False
    error: str | None = None
    edit: Edit | None = None
    unapproved: list[consent.Unapproved] = field(default_factory=list)
    """What the user has to see and agree to before the edit is made."""

    def give_up(self, error: str) -> None:
        self.moving, self.edit, self.unapproved, self.error = [], None, [], error


@dataclass(frozen=True)
class Edit:
    file: Change
    config: Change
    gateway: Entry | None
    """The gateway's entry as it will be. None if the servers are wrapped where they are."""
    settings_from: Path | None
    """The configuration whose settings a new one starts with."""


def plan(machine: Machine, request: Request, veto: Veto = lambda place, entry: None) -> list[Step]:
    """Each step starts from the files as the steps before it leave them."""
    planner = _Planner(Files(machine), request, veto)
    return [planner.step(listing) for listing in planner.listings]


class _Planner:
    def __init__(self, files: Files, request: Request, veto: Veto) -> None:
        self._files, self._machine, self._request, self._veto = files, files.machine, request, veto
        self.listings = discover(files, request.selection)
        listed = {listing.place for listing in self.listings}
        others = (place for place in find_places(files, Selection()) if place not in listed)
        self._neighbours = self.listings + [read_listing(files, place) for place in others]
        self._receipts = load_receipts(self._machine.state)
        self._gateways = [each for each in gateways_in(self._neighbours) if gateway_mode(each[1]) == "start"]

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

    def _unapproved(self, step: Step, edit: Edit, listing: Listing) -> list[consent.Unapproved]:
        """The servers that move, a gateway's entry that was there already, and all else that will be trusted."""
        gateway = [each for each in listing.entries if edit.gateway and each.name == edit.gateway.name]
        found = consent.among_entries(self._machine, step.place, [*step.moving, *gateway])
        source = edit.config.path if edit.config.path.exists() else edit.settings_from
        if source and not is_chosen(self._machine, source):
            moved = {each.name for each in step.moving if edit.gateway}
            planned = consent.in_config(source, parse_config(edit.config.after or b"", edit.config.path))
            found += (each for each in planned if each.name not in moved or "value" in each.definition)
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
        config, model = self._open(place, path)
        if self._files.content(path) is None:
            config.suggest({key: value for key, value in place.host.settings.items() if key != "surface"})
        wrapped = {}
        for entry in list(step.moving):
            with _stays(step, entry):
                raw = launch.wrapped(self._machine, place, entry, path)
                if reason := staying.reason_of_wrapping(entry, entry_in(self._files, place, entry.name, raw)):
                    raise UnmovableError(reason)
                wrapped[entry.name] = raw
        if not wrapped:
            return None
        return Edit(*self._stage(place, self._members(place) | wrapped, path, config), None, model)

    def _move(self, step: Step) -> Edit | None:
        place = step.place
        gateway, path = self._existing_gateway(place) or self._new_gateway(step)
        config, model = self._open(place, path)
        limit = place.host.call_timeout
        seconds = limit.default_for(self._files, place) if limit else 0
        if gateway.name not in self._members(place):
            config.suggest(place.host.settings | ({"timeouts": {"call": round(seconds) or 1}} if limit else {}))
        imports: list[Import] = []
        for entry in list(step.moving):
            with _stays(step, entry):
                reason = staying.reason_of_gateway(gateway, entry, named=bool(self._request.selection.only))
                if reason := reason or staying.reason_not_to_copy(self._files, place, entry, path):
                    raise UnmovableError(reason)
                imported = import_entry(self._machine, place, entry, path)
                config.add(imported)
                imports.append(imported)
        if not imports:
            return None
        raw = launch.serving(self._machine, place, gateway.raw, imports)
        raw = launch.waiting(raw, limit, seconds, imports) if limit else raw
        gateway = entry_in(self._files, place, gateway.name, raw)
        moved = {each.name for each in imports}
        members = {name: raw for name, raw in self._members(place).items() if name not in moved}
        changes = self._stage(place, members | {gateway.name: gateway.raw}, path, config)
        self._gateways.append((place, gateway))
        return Edit(*changes, gateway, model)

    def _existing_gateway(self, place: Place) -> tuple[Entry, Path] | None:
        for entry in (entry for own, entry in self._gateways if own == place):
            path = named_config(self._machine, place, entry)
            requested = self._requested_config(place)
            if path and (path == requested if requested else destination.is_its_own(self._machine, place, path)):
                return entry, path
        return None

    def _new_gateway(self, step: Step) -> tuple[Entry, Path]:
        place = step.place
        path = self._requested_config(place) or destination.free_config(
            self._files, place, self._configs_in_use(place), lambda path: list(self._importable(step, path))
        )
        return entry_in(self._files, place, self._gateway_name(place), launch.gateway_entry(place, path)), path

    def _configs_in_use(self, place: Place) -> set[Path]:
        in_use = [config_in_use(self._machine, *gateway) for gateway in self._gateways]
        in_use += (each.config for each in self._receipts if each.place != place)
        return {each.resolve() for each in in_use}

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

    def _open(self, place: Place, path: Path) -> tuple[ConfigFile, Path | None]:
        """The configuration, and the file whose settings it starts with if it is new."""
        if (content := self._files.content(path)) is not None:
            return ConfigFile(path, content), None
        model = destination.kept_config(self._files, place, self._configs_in_use(place))
        model = model or destination.users_own_config(self._files, place, self._receipts)
        return ConfigFile.new(path, destination.title(place), model), model.config.path if model else None

    def _members(self, place: Place) -> Json:
        return self._files.document(place.path).members(place.keys)

    def _stage(self, place: Place, members: Json, path: Path, config: ConfigFile) -> tuple[Change, Change]:
        document = self._files.document(place.path)
        changes = (
            Change(place.path, document.content, document.with_members(place.keys, members).content),
            Change(path, self._files.content(path), config.content()),
        )
        for change in changes:
            if change.before != change.after:
                check_writable(change.path)
        for change in changes:
            self._files.stage(change.path, change.after)
        return changes


@contextmanager
def _stays(step: Step, entry: Entry) -> Iterator[None]:
    try:
        yield
    except UnmovableError as reason:
        step.moving = [each for each in step.moving if each is not entry]
        step.staying[entry.name] = str(reason)
