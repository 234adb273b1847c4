"""Whether a path stays within the folders that a rule gives."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

_LONGEST_PATH = 4096


def lies_under(base: Path, path: str, folders: Sequence[str]) -> bool:
    """`base` is what the folders are relative to. A relative `path` never passes: only its server knows its base."""
    if len(path) > _LONGEST_PATH or not Path(path).is_absolute():
        return False
    try:
        roots = [(base / Path(folder).expanduser()).resolve() for folder in folders]
        # Some servers drop `..` before they follow links, and some after.
        targets = [Path(path).resolve(), Path(os.path.normpath(path)).resolve()]
    except (OSError, RuntimeError, ValueError):
        return False
    return all(any(target.is_relative_to(root) for root in roots) for target in targets)
