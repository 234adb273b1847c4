"""Where the sentence encoder's files are, and how they get there."""

from __future__ import annotations

import io
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mcp_guard.config.search import ENGLISH_MODEL, MULTILINGUAL_MODEL, Search
from mcp_guard.core.model import GuardError

_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
"""By preference: the int8 build is a quarter of the size, and faster."""
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_NEEDED = f"{_TOKENIZER} and one of {', '.join(_NETWORKS)}"
_BUILD = "multilingual-1"
"""The number is the version of the conversion."""

_DOWNLOAD_BYTES = {ENGLISH_MODEL: 23_684_031, MULTILINGUAL_MODEL: 220_192_456}

INSTALL_EXTRA = "Run `pip install '.[semantic]'` in the project's folder, with a Python from 3.11 to 3.14."

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and how much there is."""


class NoModelError(GuardError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix


@dataclass(frozen=True)
class ModelFiles:
    network: Path
    tokenizer: Path
    pooling: Path | None


def locate(model: str) -> ModelFiles:
    """The model's files in its folder or in the hub's cache. Never uses the network. Raises NoModelError."""
    _check_packages()
    if folder := _folder(model):
        if files := _files(lambda name: folder / name if (folder / name).is_file() else None):
            return files
        raise NoModelError(f"the folder {folder} holds no model", f"It needs {_NEEDED}.")
    if files := _files(lambda name: _cached(model, name)):
        return files
    raise NoModelError(f"the model {model} is not downloaded", "Run `mcp-guard index`.")


def missing_models(settings: Search) -> dict[str, int | None]:
    """The models that `Finder.prepare` would download, and their bytes where those are known. Uses no network."""
    missing = {}
    for model in settings.models:
        with suppress(NoModelError):  # a download would not cure it
            _check_packages()
            if not _folder(model) and not _files(partial(_cached, model)):
                missing[model] = _DOWNLOAD_BYTES.get(model)
    return missing


def download(model: str, progress: Progress) -> None:
    """Fetch a hub model afresh. Raises NoModelError."""
    _check_packages()
    if _folder(model):
        return
    try:
        if model == MULTILINGUAL_MODEL:
            _download_and_convert(model, progress)
        else:
            _download_onnx(model, progress)
    except (NoModelError, ImportError):
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        fix = "Check the network and `search.model`, then run `mcp-guard index`."
        raise NoModelError(f"the model {model} could not be downloaded ({reason})", fix) from error


def _download_onnx(model: str, progress: Progress) -> None:
    from huggingface_hub import model_info

    offered = {file.rfilename for file in model_info(model).siblings or []}
    files = _files(lambda name: Path(name) if name in offered else None)
    if not files:
        raise NoModelError(f"the model {model} has no ONNX build", f"Set `search.model` to one with {_NEEDED}.")
    # The network comes last, so that an interrupted download never looks complete.
    for path in filter(None, (files.pooling, files.tokenizer, files.network)):
        _fetch(model, path, progress)


def _download_and_convert(model: str, progress: Progress) -> None:
    """Only the build is kept. It appears whole or not at all."""
    from mcp_guard.search import modernbert

    target = _build_folder()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as scratch:
        source, build = Path(scratch), Path(scratch, _BUILD)
        for name in modernbert.SOURCE_FILES:
            _fetch(model, Path(name), progress, into=source)
        progress("Converting the model", 0, 1)
        build.mkdir()
        modernbert.convert(source, build / _TOKENIZER, build / "model_quantized.onnx")
        shutil.rmtree(target, ignore_errors=True)
        build.rename(target)
        progress("Converting the model", 1, 1)


def _fetch(model: str, file: Path, progress: Progress, into: Path | None = None) -> None:
    from huggingface_hub import hf_hub_download

    bar = _bar(f"Downloading {file.name}", progress)
    hf_hub_download(model, file.as_posix(), local_dir=into, force_download=True, tqdm_class=bar)


def _build_folder() -> Path:
    """In the place that the hub's client keeps for what programs derive from its files."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "mcp-guard", _BUILD)


def _bar(step: str, progress: Progress) -> Any:
    """A class for the hub client's progress bars that draws nothing, and tells `progress` instead."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": False, "file": io.StringIO()})  # type: ignore[no-untyped-call]

        def display(self, *_: Any, **__: Any) -> None:
            progress(step, self.n, self.total or self.n)

    return Bar


def _check_packages() -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise NoModelError("the extra `semantic` is not installed", INSTALL_EXTRA)


def _folder(model: str) -> Path | None:
    """The folder that the setting names. None for a name on the hub, which has the form `owner/name`."""
    try:
        path = Path(model).expanduser()
        if path.is_dir():
            return path
    except (OSError, RuntimeError) as error:
        raise NoModelError(f"the folder {model} cannot be read ({error})", "Correct `search.model`.") from error
    if path.is_absolute() or model.startswith(".") or model.count("/") > 1:
        raise NoModelError(f"the folder {path} does not exist", "Correct `search.model`.")
    return None


def _cached(model: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        if model == MULTILINGUAL_MODEL:
            return built if (built := _build_folder() / name).is_file() else None
        found = try_to_load_from_cache(model, name)
    except (OSError, ValueError) as error:
        raise NoModelError(f"the model {model} cannot be read ({error})", "Correct `search.model`.") from error
    return Path(found) if isinstance(found, str) else None


def _files(find: Callable[[str], Path | None]) -> ModelFiles | None:
    network, tokenizer = next(filter(None, map(find, _NETWORKS)), None), find(_TOKENIZER)
    return ModelFiles(network, tokenizer, find(_POOLING)) if network and tokenizer else None
