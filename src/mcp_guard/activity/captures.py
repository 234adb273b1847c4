"""Captures: results as they came and as they went out, one JSON file each, in a folder of bounded size."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mcp_guard.config.state import private_folder
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool
from mcp_guard.guards.names import matches
from mcp_guard.storage.sqlite.database import NewerFormatError
from mcp_guard.views.view import Origin

FORMAT = 1

_SWITCH = "on"
_END_OF_TIME = 2**33
_BLOCK = 4096
"""What even the smallest file takes of a disk."""


@dataclass(frozen=True)
class Capture:
    time: float
    tool_ref: str
    origin: Origin
    focus: str
    mode: str
    original: Json
    delivered: Json
    """In shadow mode, what would have been delivered."""


class Captures:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._room = 0
        """How much may be written before the folder is measured again."""

    @classmethod
    def of(cls, home: Path) -> Captures:
        return cls(home / "captures")

    @property
    def on(self) -> bool:
        return os.path.isfile(self.folder / _SWITCH)  # noqa: PTH113 - never raises

    def switch(self, on: bool) -> None:
        if on:
            private_folder(self.folder.parent)
            (private_folder(self.folder) / _SWITCH).touch(mode=0o600)
        else:
            (self.folder / _SWITCH).unlink(missing_ok=True)

    def sizes(self) -> dict[Path, int]:
        """Of each capture, oldest first."""
        sizes = {}
        for path in sorted(self.folder.glob("*.json")):
            with suppress(FileNotFoundError):  # another gateway is making room
                sizes[path] = max(path.stat().st_size, _BLOCK)
        return sizes

    def add(self, capture: Capture, max_size: int) -> None:
        """Drops the oldest captures to make room. One that is larger than the whole bound is not kept."""
        data = jsontext.encode(_document(capture))
        size = max(len(data), _BLOCK)
        if size > max_size:
            return
        if size > self._room:
            self._room = max(size, max_size // 20)
            self._shrink_to(max_size - self._room)
        self._room -= size
        handle, name = tempfile.mkstemp(prefix=f"{time.time_ns()}-", suffix=".part", dir=self.folder)
        part = Path(name)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
            part.replace(part.with_suffix(".json"))
        finally:
            part.unlink(missing_ok=True)

    def clear(self) -> None:
        for path in (*self.sizes(), *self.folder.glob("*.part")):
            path.unlink(missing_ok=True)

    def newest_first(self, tool_glob: str, skipped: Callable[[str], None]) -> Iterator[Capture]:
        """One at a time, as they may be large. `skipped` is told why a file is of no use."""
        for path in reversed(self.sizes()):
            try:
                capture = _read(path)
            except FileNotFoundError:
                continue
            except (GuardError, OSError) as error:
                skipped(str(error))
                continue
            if matches(tool_glob, capture.tool_ref):
                yield capture

    def _shrink_to(self, limit: int) -> None:
        sizes = self.sizes()
        excess = sum(sizes.values()) - limit
        for path, size in sizes.items():
            if excess <= 0:
                return
            path.unlink(missing_ok=True)
            excess -= size


def _document(capture: Capture) -> Json:
    tool = capture.origin.tool
    return {
        "format": FORMAT,
        "time": capture.time,
        "tool": capture.tool_ref,
        "server": tool and tool.server,
        "definition": tool and tool.definition,
        "arguments": capture.origin.arguments,
        "focus": capture.focus,
        "mode": capture.mode,
        "original": capture.original,
        "delivered": capture.delivered,
    }


def _read(path: Path) -> Capture:
    try:
        document = jsontext.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise GuardError(f"{path} is not JSON in UTF-8: {error}") from None
    match document:
        case {"format": int(found)} if found > FORMAT:
            raise NewerFormatError(path, found, FORMAT)
        case {
            "time": float(when) | int(when),
            "tool": str(tool_ref),
            "server": server,
            "definition": {"name": _} | None as definition,
            "arguments": dict(arguments),
            "focus": str(focus),
            "mode": str(mode),
            "original": dict(original),
            "delivered": dict(delivered),
        } if 0 <= when < _END_OF_TIME:
            origin = Origin(Tool(str(server), document["definition"]) if definition else None, arguments)
            return Capture(when, tool_ref, origin, focus, mode, original, delivered)
    raise GuardError(f"{path} is not a capture. `mcp-guard try` shows the view of any other file.")
