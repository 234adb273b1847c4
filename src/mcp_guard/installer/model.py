"""The values of this package: a machine, a host, a place where it keeps servers, and what stands there."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Literal

from mcp_guard.config.state import state_folder
from mcp_guard.core.model import Json
from mcp_guard.installer.formats.lines import Keys

if TYPE_CHECKING:
    from mcp_guard.installer.files import Files
    from mcp_guard.installer.variables import Syntax

Scope = Literal["user", "local", "project"]
"""`local` is one person's servers for one project. `project` is a file that a team may share."""


@dataclass(frozen=True)
class Machine:
    platform: str
    home: Path
    folder: Path
    state: Path
    environment: Mapping[str, str]

    @classmethod
    def current(cls) -> Machine:
        return cls(sys.platform, Path.home(), Path.cwd(), state_folder(), dict(os.environ))

    def absolute(self, typed: str | Path) -> Path:
        """A path from the command line, with no `~` or `..` left in it."""
        return Path(os.path.normpath(self.folder / os.path.expanduser(typed)))  # noqa: PTH111 - never raises

    def named_by(self, variable: str, otherwise: Path) -> Path:
        """The path in a variable, if it is set."""
        return self.folder / value if (value := self.environment.get(variable)) else otherwise

    @property
    def xdg_config(self) -> Path:
        return self.named_by("XDG_CONFIG_HOME", self.home / ".config")

    @property
    def app_data(self) -> Path:
        """Where desktop applications keep their settings."""
        if self.platform == "win32":
            return self.named_by("APPDATA", self.home / "AppData/Roaming")
        return self.home / "Library/Application Support" if self.platform == "darwin" else self.xdg_config

    def keeps_private(self, path: Path) -> bool:
        """Anywhere but in the state folder, a file may be committed or synced, whatever its permissions."""
        return path.resolve().is_relative_to(self.state.resolve())

    def managed(self, *, linux: str, darwin: str, win32: str) -> Path:
        """Where an organisation keeps a host's settings. `MCP_GUARD_SYSTEM_ROOT` moves all such places, for tests."""
        path = {"darwin": darwin, "win32": win32}.get(self.platform, linux)
        root = self.environment.get("MCP_GUARD_SYSTEM_ROOT")
        return Path(root, *PureWindowsPath(path).parts[1:]) if root else Path(path)

    def repository(self, folder: Path) -> Path | None:
        """The root of the one that a folder is in. A home under version control is no project."""
        above = (each for each in (folder, *folder.parents) if each != self.home)
        return next((each for each in above if os.path.exists(each / ".git")), None)  # noqa: PTH110 - never raises

    def up_to_root(self, folder: Path) -> list[Path]:
        """A folder, and those above it within its repository."""
        root = self.repository(folder) or folder
        return [each for each in (folder, *folder.parents) if each.is_relative_to(root)]

    @property
    def projects(self) -> list[Path]:
        return self.up_to_root(self.folder)


@dataclass(frozen=True)
class Rule:
    """What a host's settings say of one server.

    `off`: it is switched off or blocked. `trust`: its calls need no approval.
    `approved`, `pending`: the host's record shows that the user has approved this project's server, or has not.
    `deny`, `ask`, `only`: `tools` are denied, need approval, or are the only ones allowed.
    `bound`: a setting refers to it in a way that the gateway cannot take over. If that setting shuts the server out
    somewhere, `tools` is `*`.
    """

    effect: Literal["off", "approved", "pending", "trust", "deny", "ask", "only", "bound"]
    tools: tuple[str, ...] = ()
    reason: str = ""


@dataclass(frozen=True)
class CallTimeout:
    """The key of an entry that limits a call, with its unit and its default in seconds."""

    key: str
    unit: float
    default: float
    configured: Callable[[Files, Place], float] = lambda files, place: 0.0
    """The default that the user has set instead, in the same unit."""
    least: float = 0
    """The host ignores a smaller value."""

    def default_for(self, files: Files, place: Place) -> float:
        return self.configured(files, place) * self.unit or self.default


@dataclass(frozen=True, eq=False)
class Host:
    name: str
    title: str
    syntax: Syntax
    user_files: Callable[[Machine], Iterable[Path]] = lambda machine: ()
    project_files: tuple[str, ...] = ()
    keys: tuple[Keys, ...] = (("mcpServers",),)
    """Where in a file the servers may stand."""
    rules: Callable[[Files, Place, Entry], Iterable[Rule]] = lambda files, place, entry: ()
    """The rules for a server that stand outside its entry."""
    folds_names: bool = False
    """Its rules have an underscore for a character of a tool's name that models refuse, such as `.` or `/`."""
    searches_names: bool = False
    """Its model finds a tool by its name, so the name should say which server it belongs to."""
    rules_in_app: bool = False
    """It keeps some switches and tool rules where they cannot be read."""
    passes_environment: bool = False
    """Its servers get all of its variables, not only a few and those that their entry names."""
    passes_by_name: bool = False
    """An entry lists the variables to pass on under `env_vars`, as it cannot spell one in a text."""
    sets_variables: tuple[str, ...] = ()
    """It sets these for each server, and does not have them itself, so an entry cannot refer to them."""
    untyped_url: str | None = None
    """The transport of a URL with no `type`, if that is not Streamable HTTP."""
    stdio_type: str | None = None
    """The `type` that an entry with a command needs."""
    call_timeout: CallTimeout | None = None
    settings: Json = field(default_factory=dict)
    """The gateway's settings that suit it."""
    start_up_keys: Json = field(default_factory=dict)
    """Make the host wait for the gateway. An entry that a team shares does not get them."""
    start_up_advice: str | None = None
    """What to tell the user where no entry gets those keys."""


@dataclass(frozen=True)
class Place:
    """One object of servers in one file."""

    host: Host
    path: Path
    keys: Keys
    scope: Scope = "user"
    project: Path | None = None
    twins: tuple[Place, ...] = field(default=(), compare=False)
    """The places of other hosts that a link makes the same file."""
    shared: bool = field(default=False, compare=False)
    """It is a project's file that is committed. Any other file is private."""
    scanned: bool = field(default=False, compare=False)
    """It only turned up in a folder that was searched."""

    @property
    def needs_approval(self) -> bool:
        """Whether somebody other than the user may have written it."""
        return self.scope == "project" or self.scanned

    def meets(self, other: Place) -> bool:
        """Whether a host lays one of the two over the other."""
        same_project = None in (self.project, other.project) or self.project == other.project
        return self.host is other.host and self.scope != other.scope and same_project

    def fields(self) -> Json:
        project = self.project and str(self.project)
        return {
            "host": self.host.name,
            "scope": self.scope,
            "project": project,
            "file": str(self.path),
            "keys": self.keys,
        }

    def __str__(self) -> str:
        scope = f"local to {self.project}" if self.scope == "local" else self.scope
        return f"{self.path} ({self.host.title}, {scope})"


@dataclass(frozen=True)
class Entry:
    """A server as a host has it."""

    name: str
    raw: Json
    server: Json
    """Under the gateway's keys, with its texts still in the host's syntax."""
    rules: tuple[Rule, ...]
    obstacle: str | None = None
    """Why only the host can run it."""

    @property
    def enabled(self) -> bool:
        return not self.has("off")

    @property
    def why_off(self) -> str:
        """To follow a sentence that says that it is."""
        return next((f": {rule.reason}" for rule in self.rules if rule.effect == "off" and rule.reason), "")

    def has(self, effect: str) -> bool:
        return any(rule.effect == effect for rule in self.rules)

    def tools(self, effect: str) -> list[str]:
        return list(dict.fromkeys(tool for rule in self.rules if rule.effect == effect for tool in rule.tools))

    @property
    def argv(self) -> list[str]:
        return [self.server["command"], *self.server.get("args", ())] if "command" in self.server else []


@dataclass(frozen=True)
class Listing:
    place: Place
    entries: tuple[Entry, ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class Change:
    """A file's bytes before and after. None is no file."""

    path: Path
    before: bytes | None
    after: bytes | None


@dataclass(frozen=True)
class Edit:
    """What one step of an install writes."""

    file: Change
    config: Change
    gateway: Entry | None = None
    """The entry that serves the place's servers, as it will be. None if they are wrapped, or none are added."""
    part: str | None = None
    """The place's name under the configuration's `hosts`."""
    merged: Change | None = None
    """The removal of a configuration that has become that part."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


class UnmovableError(Exception):
    """The message is why a server has to stay in its host."""
