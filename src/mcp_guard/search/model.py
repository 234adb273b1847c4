"""Where the models' files are, how they get there, and whether they run."""

from __future__ import annotations

import io
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp_guard.config.search import ENGLISH_MODEL, MULTILINGUAL_MODEL, Search
from mcp_guard.core.model import GuardError

if TYPE_CHECKING:
    from mcp_guard.search.encoder import Encoder

_PACKAGES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
"""By preference: the int8 build is a quarter of the size, and faster."""
_TOKENIZER = "tokenizer.json"
_VOCABULARY = "vocabulary.db"
_POOLING = "1_Pooling/config.json"
_NEEDED = f"{_TOKENIZER} and one of {', '.join(_NETWORKS)}"
_BUILD = "multilingual-1"
"""The number is the version of the conversion."""

_COMMITS = {
    ENGLISH_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9",
    MULTILINGUAL_MODEL: "d0638e6c9b1f30388df3fd3187951b547c422883",
}
_DOWNLOAD_BYTES = {ENGLISH_MODEL: 23_684_031, MULTILINGUAL_MODEL: 220_192_456}

INSTALL_EXTRA = "Reinstall from the git URL or the wheel with the extra `semantic`, on Python 3.11 to 3.14."

Progress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is done, and how much there is."""


class NoModelError(GuardError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix


class ModelFiles(NamedTuple):
    network: Path
    tokenizer: Path
    pooling: Path | None


@dataclass(frozen=True)
class ModelStatus:
    by_meaning: bool
    detail: str
    fix: str | None = None
    """None when all is as configured."""


def at_hand(settings: Search) -> list[ModelFiles]:
    """The models' files in order, up to the first that is missing. Quick enough to ask at every search."""
    found = []
    with suppress(NoModelError):
        for model in settings.models:
            found.append(_locate(model))
    return found


def missing_models(settings: Search) -> dict[str, int | None]:
    """The models that `Finder.prepare` would download, and their bytes where those are known. Uses no network."""
    missing = {}
    for model in settings.models:
        with suppress(NoModelError):  # a download would not cure it
            _check_packages()
            if not _folder(model) and not _files_in(_cache_folder(model)):
                missing[model] = _DOWNLOAD_BYTES.get(model)
    return missing


def load(settings: Search, *, download_with: Progress | None = None) -> tuple[list[Encoder], ModelStatus]:
    """The encoders in order, up to the first that fails. `download_with` fetches a missing or damaged model."""
    if not settings.semantic:
        return [], ModelStatus(False, "Search goes by words alone, as `search.semantic` is false.")
    encoders: list[Encoder] = []
    for model in settings.models:
        try:
            encoders.append(_open_or_download(model, download_with) if download_with else _open(model))
        except NoModelError as error:
            how = "by meaning in English only" if encoders else "by words alone"
            return encoders, ModelStatus(bool(encoders), f"Search goes {how}: {error.cause}.", error.fix)
    return encoders, ModelStatus(True, f"Search goes by meaning and by words, with {' and '.join(settings.models)}.")


def _locate(model: str) -> ModelFiles:
    _check_packages()
    folder = _folder(model)
    if files := _files_in(folder or _cache_folder(model)):
        return files
    if folder:
        raise NoModelError(f"the folder {folder} holds no model", f"It needs {_NEEDED}.")
    raise NoModelError(f"the model {model} is not downloaded", "Run `mcp-guard index`.")


def _open(model: str) -> Encoder:
    files = _locate(model)
    try:
        from mcp_guard.search.encoder import Encoder

        return Encoder(*files)
    except ImportError as error:
        raise NoModelError(str(error), INSTALL_EXTRA) from error
    except Exception as error:  # onnxruntime's errors share no other base
        fix = "Run `mcp-guard index` to download it again, or name another in `search.model`."
        raise NoModelError(f"the model cannot be run ({_reason(error)})", fix) from error


def _open_or_download(model: str, progress: Progress) -> Encoder:
    _check_packages()
    if _folder(model):
        return _open(model)
    try:
        with suppress(NoModelError, ValueError, KeyError):
            _add_vocabulary(model)
            return _open(model)
        (_download_and_convert if model == MULTILINGUAL_MODEL else _download_onnx)(model, progress)
        _add_vocabulary(model)
    except NoModelError:
        raise
    except ImportError as error:
        raise NoModelError(str(error), INSTALL_EXTRA) from error
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        fix = "Check the network and `search.model`, then run `mcp-guard index`."
        raise NoModelError(f"the model {model} could not be downloaded ({_reason(error)})", fix) from error
    return _open(model)


def _add_vocabulary(model: str) -> None:
    """The multilingual model runs without this table too, but is then slow to load."""
    if model == MULTILINGUAL_MODEL and (tokenizer := _locate(model).tokenizer).name != _VOCABULARY:
        from mcp_guard.search.bpe import write_vocabulary

        with suppress(OSError):  # the cache may be read-only
            write_vocabulary(tokenizer, tokenizer.with_name(_VOCABULARY))


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _download_onnx(model: str, progress: Progress) -> None:
    from huggingface_hub import model_info

    offered = {file.rfilename for file in model_info(model, revision=_COMMITS.get(model)).siblings or []}
    files = _files(lambda name: Path(name) if name in offered else None)
    if not files:
        raise NoModelError(f"the model {model} has no ONNX build", f"Set `search.model` to one with {_NEEDED}.")
    # The network comes last, so that an interrupted download never looks complete.
    for path in filter(None, (files.pooling, files.tokenizer, files.network)):
        _fetch(model, path, progress)


def _download_and_convert(model: str, progress: Progress) -> None:
    """Only the build is kept. It appears whole or not at all."""
    from mcp_guard.search import modernbert

    target = _cache_folder(model)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as scratch:
        source, build = Path(scratch), Path(scratch, _BUILD)
        for name in (_TOKENIZER, *modernbert.SOURCE_FILES):
            _fetch(model, Path(name), progress, into=source)
        progress("Converting the model", 0, 1)
        build.mkdir()
        modernbert.convert(source, build / "model_quantized.onnx")
        (source / _TOKENIZER).rename(build / _TOKENIZER)
        shutil.rmtree(target, ignore_errors=True)
        build.rename(target)
        progress("Converting the model", 1, 1)


def _fetch(model: str, file: Path, progress: Progress, into: Path | None = None) -> None:
    from huggingface_hub import hf_hub_download

    bar = _bar(f"Downloading {file.name}", progress)
    revision = _COMMITS.get(model)
    hf_hub_download(model, file.as_posix(), revision=revision, local_dir=into, force_download=True, tqdm_class=bar)


def _cache_folder(model: str) -> Path:
    """By the documented layout of the hub's cache. Its client would take 0.2 s and 10 MB of a gateway to import."""
    from huggingface_hub import constants

    if model == MULTILINGUAL_MODEL:
        return Path(constants.HF_ASSETS_CACHE, "mcp-guard", _BUILD)
    repository, commit = Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}"), _COMMITS.get(model)
    with suppress(OSError, ValueError):
        commit = commit or (repository / "refs/main").read_text().strip()
    return repository / "snapshots" / (commit or "main")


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


def _files_in(folder: Path) -> ModelFiles | None:
    try:
        return _files(lambda name: folder / name if (folder / name).is_file() else None)
    except OSError as error:
        raise NoModelError(f"the folder {folder} cannot be read ({error})", "Correct `search.model`.") from error


def _files(find: Callable[[str], Path | None]) -> ModelFiles | None:
    network, tokenizer = next(filter(None, map(find, _NETWORKS)), None), find(_VOCABULARY) or find(_TOKENIZER)
    return ModelFiles(network, tokenizer, find(_POOLING)) if network and tokenizer else None
