"""The state folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from mcp_guard.core.model import GuardError

_LOCK_WAIT_SECONDS = 60


def state_folder() -> Path:
    if folder := os.environ.get("MCP_GUARD_HOME"):
        return Path(folder).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("mcp-guard", appauthor=False)


def project_folder(state: Path, project: Path) -> Path:
    """Where a project's configuration stands if it holds what must not be committed."""
    project = project.resolve()
    return state / "projects" / f"{project.name}-{sha256(os.fsencode(project)).hexdigest()[:8]}"


def private_folder(folder: Path) -> Path:
    """Create a folder that only its owner can enter."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        folder.chmod(0o700)
    return folder


def random_key_file(path: Path) -> Path:
    """Made once. It is linked into place whole, so two gateways that start together get the same key."""
    import secrets
    from tempfile import NamedTemporaryFile

    if not path.exists():
        with NamedTemporaryFile("w", dir=private_folder(path.parent)) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            path.hardlink_to(draft.name)
    return path


@contextmanager
def edit_lock(state: Path) -> Iterator[None]:
    """Held from reading a file to writing it, so that two commands take turns. A thread may take it again."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(private_folder(state) / "edit.lock", _LOCK_WAIT_SECONDS, mode=0o600, is_singleton=True):
            yield
    except Timeout:
        raise GuardError("Another mcp-guard command is still editing. Try again when it has ended.") from None
