"""Loads the models that the settings name, as far as they are at hand, and says how search will go."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_guard.config.search import Search
from mcp_guard.search.model import INSTALL_EXTRA, NoModelError, Progress, download, locate

if TYPE_CHECKING:
    from mcp_guard.search.encoder import Encoder


@dataclass(frozen=True)
class ModelStatus:
    by_meaning: bool
    detail: str
    fix: str | None = None
    """None when all is as configured."""


def load(settings: Search, *, download_with: Progress | None = None) -> tuple[list[Encoder], ModelStatus]:
    """The encoders in order, up to the first that fails. `download_with` fetches a missing or damaged model."""
    if not settings.semantic:
        return [], ModelStatus(False, "Search goes by words alone, as `search.semantic` is false.")
    encoders: list[Encoder] = []
    for model in settings.models:
        try:
            encoders.append(_encoder(model, download_with))
        except NoModelError as error:
            how = "by meaning in English only" if encoders else "by words alone"
            return encoders, ModelStatus(bool(encoders), f"Search goes {how}: {error.cause}.", error.fix)
    return encoders, ModelStatus(True, f"Search goes by meaning and by words, with {' and '.join(settings.models)}.")


def download_times(settings: Search) -> list[int]:
    """Changes when a model arrives or is replaced. Quick enough to ask at every search."""
    times = []
    for model in settings.models:
        with suppress(NoModelError, ImportError, OSError):
            times.append(locate(model).network.stat().st_mtime_ns)
    return times


def _encoder(model: str, download_with: Progress | None) -> Encoder:
    try:
        if download_with:
            with suppress(NoModelError):
                return _open(model)
            download(model, download_with)
        return _open(model)
    except ImportError as error:
        raise NoModelError(str(error), INSTALL_EXTRA) from error


def _open(model: str) -> Encoder:
    files = locate(model)
    from mcp_guard.search.encoder import Encoder

    return Encoder(files)
