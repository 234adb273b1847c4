"""Reading one configuration file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode

from mcp_guard.config.mistakes import explain_syntax, explain_value
from mcp_guard.config.model import Config, Origin, Settings
from mcp_guard.core.model import GuardError

FILE_NAME = "mcp-guard.yml"

_Settings = TypeVar("_Settings", bound=Settings)
_OPENS_AS_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:/[/*]|\{\s*["/])')
_STRING_OR_COMMENT = re.compile(rb'("(?:[^"\\\n]|\\.)*+")|(?<![:\w])(?://[^\n]*|/\*(?s:.*?)(?:\*/|\Z))')


class ConfigError(GuardError):
    pass


def read_config(path: Path) -> Config:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. `mcp-guard init` writes a configuration.") from None
    return parse_config(source, path)


def parse_config(source: str | bytes, path: Path | None = None) -> Config:
    name = str(path or FILE_NAME)
    text = _without_json_comments(source.encode() if isinstance(source, str) else source)
    try:
        config = Config.model_validate(load_yaml(text))
    except YAMLError as error:
        raise ConfigError(explain_syntax(name, error)) from None
    except RecursionError:
        raise ConfigError(f"{name}: nested too deeply") from None
    except ValidationError as error:
        raise ConfigError(explain_value(name, text, error)) from None
    if path:
        hosts = {host: _with_model_in(path.parent, own) for host, own in config.hosts.items()}
        config = _with_model_in(path.parent, config).model_copy(update={"hosts": hosts} if hosts else {})
    return config.with_origin(Origin(path, source))


def load_yaml(text: str | bytes) -> Any:
    """Raises YAMLError."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTyped
    return yaml.load(text)


def opens_as_json(source: bytes) -> bool:
    return bool(_OPENS_AS_JSON.match(source))


def _with_model_in(folder: Path, settings: _Settings) -> _Settings:
    if not (settings.search.model or "").startswith("."):
        return settings
    search = settings.search.model_copy(update={"model": str(folder / str(settings.search.model))})
    return settings.model_copy(update={"search": search})


def config_from(settings: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(dict(settings))
    except ValidationError as error:
        raise ConfigError(explain_value("the configuration", None, error)) from None


def _without_json_comments(source: bytes) -> bytes:
    """Editors' JSON files have comments, which YAML would read as text. The lines keep their numbers."""
    if not opens_as_json(source):
        return source
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or b"\n" * found[0].count(b"\n"), source)


class _Decimal(float):
    """A float that prints as it was typed: in a list of arguments, `3.10` is not `3.1`."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _AsTyped(SafeConstructor):
    """Keeps the spelling of unquoted numbers and dates, which may be on their way to a command line."""

    def _integer(self, node: ScalarNode) -> Any:
        return int(node.value) if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", node.value) else node.value

    def _decimal(self, node: ScalarNode) -> float | str:
        try:
            value = _Decimal(node.value)
        except ValueError:
            return str(node.value)
        value.spelling = node.value
        return value

    def _string(self, node: ScalarNode) -> str:
        if not node.style and re.match(r'//[\s"]|/\*\s', node.value):
            raise ConstructorError(None, None, "a comment in YAML starts with #", node.start_mark)
        # JSON writes an emoji as two escapes, which YAML reads as two halves.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


for _tag, _construct in {
    "int": _AsTyped._integer,
    "float": _AsTyped._decimal,
    "str": _AsTyped._string,
    "timestamp": _AsTyped._string,
}.items():
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_tag}", _construct)
