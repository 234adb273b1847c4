"""Claude Code's managed settings, and its lists of the servers that may run."""

from __future__ import annotations

import glob
import plistlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from xml.parsers.expat import ExpatError

from mcp_guard.core.model import GuardError, Json, as_list, as_object
from mcp_guard.installer.entries import texts
from mcp_guard.installer.files import Files
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.model import Entry, Machine, Place, Rule
from mcp_guard.installer.recognising import filled

_PREFERENCES = "/Library/Managed Preferences"
_PLIST = "com.anthropic.claudecode.plist"
_REGISTRY_KEY = r"SOFTWARE\Policies\ClaudeCode"
_ADDRESS = re.compile(r"([^/]*)://(?:[^/?#]*@)?([^/?#]*?)\.?(:[\d*]*)?([/?#].*)?", re.DOTALL)
_USUAL_PORTS = {"http": ":80", "https": ":443"}


def managed_folder(machine: Machine) -> Path:
    return machine.managed(
        linux="/etc/claude-code", darwin="/Library/Application Support/ClaudeCode", win32="C:/Program Files/ClaudeCode"
    )


def managed_sources(files: Files, personal: Path) -> list[list[Json]]:
    """The settings that reach this machine in each way: as files, from the vendor's server, or by device management."""
    machine, folder = files.machine, managed_folder(files.machine)
    paths = [folder / "managed-settings.json", *sorted(folder.glob("managed-settings.d/*.json"))]
    sources = [[files.value(path) for path in paths], [files.value(personal / "remote-settings.json")]]
    if machine.platform == "darwin":
        preferences = machine.managed(linux=_PREFERENCES, darwin=_PREFERENCES, win32=_PREFERENCES)
        sources += ([_plist(files, each / _PLIST)] for each in (preferences, preferences / machine.home.name))
    sources += ([settings] for settings in _in_registry())
    return [source for source in sources if any(source)]


def _plist(files: Files, path: Path) -> Json:
    try:
        return as_object(plistlib.loads(content)) if (content := files.content(path)) else {}
    except (ValueError, ExpatError):
        raise GuardError(f"{path} does not parse") from None


def _in_registry() -> Iterator[Json]:
    if sys.platform == "win32":
        import winreg

        for hive in (winreg.HKEY_LOCAL_MACHINE, winreg.HKEY_CURRENT_USER):
            with suppress(FileNotFoundError), winreg.OpenKey(hive, _REGISTRY_KEY) as key:
                yield Document(Path(_REGISTRY_KEY), str(winreg.QueryValueEx(key, "Settings")[0]).encode()).value
    yield from ()


def blocks(files: Files, place: Place, entry: Entry, managed: list[list[Json]], others: list[Json]) -> Iterator[Rule]:
    """Claude Code may heed only one of the managed sources, so a server has to pass under each."""
    if files.content(exclusive := managed_folder(files.machine) / "managed-mcp.json") is not None:
        yield Rule("off", reason=f"only the servers in {exclusive} may run")
    for source in managed or [[]]:
        locks = [settings.get("strictPluginOnlyCustomization") for settings in source]
        if any(lock is True or "mcp" in texts(lock) for lock in locks):
            yield Rule("off", reason="your organisation allows only the servers of plugins")
        denied = _listed([*source, *others], "deniedMcpServers")
        if any(_matches(files.machine, place, entry, each, loosely=True) for each in denied):
            yield Rule("off", reason="it is in `deniedMcpServers`")
        is_locked = any(settings.get("allowManagedMcpServersOnly") is True for settings in source)
        if not _is_allowed(files.machine, place, entry, source if is_locked else [*source, *others]):
            yield Rule("off", reason="it is not in `allowedMcpServers`")


def _listed(sources: Sequence[Json], key: str) -> list[Json]:
    return [as_object(each) for settings in sources for each in as_list(settings.get(key))]


def _is_allowed(machine: Machine, place: Place, entry: Entry, sources: Sequence[Json]) -> bool:
    """A name counts only while the list has no command, or for a remote server no URL."""
    if all(settings.get("allowedMcpServers") is None for settings in sources):
        return True
    allowed = _listed(sources, "allowedMcpServers")
    stricter = [each for each in allowed if ("serverUrl" if "url" in entry.server else "serverCommand") in each]
    return any(_matches(machine, place, entry, each, loosely=False) for each in stricter or allowed)


def _matches(machine: Machine, place: Place, entry: Entry, listed: Json, *, loosely: bool) -> bool:
    def expanded(words: Sequence[object]) -> list[str]:
        return [filled(machine, place, str(word)) for word in words]

    if "serverCommand" in listed:
        return bool(entry.argv) and expanded(as_list(listed["serverCommand"])) == expanded(entry.argv)
    if "serverUrl" in listed and "url" in entry.server:
        pattern, url = expanded([listed["serverUrl"], entry.server["url"]])
        return _url_matches(pattern, url, loosely=loosely)
    return listed.get("serverName") == entry.name


def _url_matches(pattern: str, url: str, *, loosely: bool) -> bool:
    """A pattern with no path takes any. A denial is read `loosely`: on any port, and with any query."""
    wanted, found = _ADDRESS.fullmatch(pattern), _ADDRESS.fullmatch(url)
    if not (wanted and found):
        return _fits(pattern, url)
    scheme, host, port, path = wanted.groups("")
    usual = _USUAL_PORTS.get(found[1].lower(), "")
    own_port, own_path = found[3] or usual, found[4] or "/"
    paths = [own_path, own_path.partition("?")[0]] if loosely else [own_path]
    return (
        _fits(f"{scheme}://{host}".lower(), f"{found[1]}://{found[2]}".lower())
        and (_fits(port, own_port) if port else loosely or own_port == usual or host.endswith("*"))
        and any(_fits(path or "*", each) for each in paths)
    )


def _fits(pattern: str, text: str) -> bool:
    """`*` is the only wildcard."""
    return fnmatchcase(text, "*".join(map(glob.escape, pattern.split("*"))))
