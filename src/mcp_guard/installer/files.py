"""Reading each file once, and writing one so that it is never half there."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from mcp_guard.core.model import GuardError, Json
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.model import Change, Machine


class Files:
    """The machine's files as they were first read, or as a plan would leave them."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._contents: dict[Path, bytes | None] = {}
        self._documents: dict[Path, Document] = {}
        self._markdown: dict[Path, list[Path]] = {}
        self._committed: dict[Path, bytes | None] = {}

    def content(self, path: Path) -> bytes | None:
        if path not in self._contents:
            self._contents[path] = read(path)
        return self._contents[path]

    def document(self, path: Path) -> Document:
        """A missing file is an empty one."""
        if path not in self._documents:
            self._documents[path] = Document(path, self.content(path) or b"")
        return self._documents[path]

    def value(self, path: Path) -> Json:
        return self.document(path).value

    def markdown_under(self, folder: Path) -> list[Path]:
        if folder not in self._markdown:
            names = glob.glob("**/*.md", root_dir=folder, recursive=True)  # noqa: PTH207 - follows links
            self._markdown[folder] = [folder / name for name in sorted(names)]
        return self._markdown[folder]

    def committed(self, path: Path, project: Path) -> Document | None:
        """A project's file as the last commit has it."""
        if path not in self._committed:
            root = self.machine.repository(project)
            self._committed[path] = _at_head(self.machine, root.resolve(), path.resolve()) if root else None
        return None if (content := self._committed[path]) is None else Document(path, content)

    def stage(self, path: Path, content: bytes | None) -> None:
        self._contents[path] = content
        self._documents.pop(path, None)


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        raise GuardError(f"{path} cannot be read: {error.strerror}") from None


def _at_head(machine: Machine, root: Path, path: Path) -> bytes | None:
    git = shutil.which("git", path=machine.environment.get("PATH"))
    # On Windows the search includes the working folder, which may be a stranger's.
    if not (git and Path(git).is_absolute() and path.is_relative_to(root)):
        return None
    command = [git, "-C", str(root), "cat-file", "blob", f"HEAD:{path.relative_to(root).as_posix()}"]
    # A missing object would be fetched, by a command that the repository's own settings can name.
    environment = {**machine.environment, "GIT_ALLOW_PROTOCOL": ""}
    try:
        return subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def check_writable(path: Path) -> None:
    """Replacing a file would get past its own permissions, and so would root."""
    target = path.resolve()
    if not target.exists():
        return
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK) and os.access(target.parent, os.W_OK)):
        raise GuardError(f"{path} is read-only, so it was left alone")


def write(change: Change, *, mode: int = 0o600) -> None:
    """Make a change in one step, if the file is still as the change expects.

    A link stays a link, and a file keeps its owner and permissions. `mode` is for a new one.
    """
    path, before, after = change.path, change.before, change.after
    if before == after:
        return
    check_writable(path)
    target = path.resolve()
    if after is None:
        _expect(path, before)
        target.unlink()
        return
    handle, name = tempfile.mkstemp(prefix=f".{target.name}.", suffix=".tmp", dir=target.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(after)
            stream.flush()
            os.fsync(handle)
        if target.exists():
            _copy_access(target, draft)
        else:
            draft.chmod(mode)
        _expect(path, before)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if read(path) != after:
        raise GuardError(f"{path} does not read back as it was written. Close the host, and run `mcp-guard doctor`.")


def _expect(path: Path, content: bytes | None) -> None:
    if read(path) != content:
        raise GuardError(f"{path} changed just now, so it was left alone. Run the command again.")


def _copy_access(source: Path, draft: Path) -> None:
    old, new = source.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        shutil.chown(draft, old.st_uid, old.st_gid)
    shutil.copystat(source, draft)
    os.utime(draft)  # hosts notice a change by its time
