"""Writing the gateway's configuration: a new file, or more servers in one that exists."""

from __future__ import annotations

import glob
import io
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.util import load_yaml_guess_indent

from mcp_guard.config.load import own_file
from mcp_guard.config.parse import parse_config
from mcp_guard.config.policy import Policy
from mcp_guard.config.servers import Server
from mcp_guard.core.model import GuardError, Json
from mcp_guard.guards.names import matches_some_extension
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.formats.lines import line_end
from mcp_guard.installer.importing import Import
from mcp_guard.installer.model import UnmovableError

INSTALLED = "Written by `mcp-guard install`"

_GUIDE = """\
# Every key is optional, and `mcp-guard validate` checks this file. The ones most often changed:
#
#   surface: generic      three tools; native: the servers' own tools, and read_result
#   profile: balanced     how readily a result is cut: conservative, balanced or aggressive
#   budget:
#     tokens: 3500        a larger result is stored, and the agent gets a view of it
#   policy:
#     deny: [db.drop_*]   globs of server.tool that never run
#     confirm: [db.*]     those that you are asked about first
#
# A server has `command`, `args` and `env`, or `url` and `headers`. ${VAR} and ${VAR:-default} expand.

"""
_SERVER_KEYS = ("servers", "mcpServers")
# The writer leaves these unquoted. The loader takes them for a JSONC comment or, in a list, for a mapping.
_MISREAD_IF_BARE = ("//", "/*", "?", ":")


class ConfigFile:
    """A configuration on its way to `path`. Raises ConfigError if `content` is not one."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.config = parse_config(content, path)
        self._source = Document(path, content)
        self._yaml = _yaml_like(self._source.text)
        # The library drops the comments at the top if `---` or nothing follows them.
        lines = self._source.text.splitlines()
        head = list(takewhile(lambda line: line.strip() in ("", "---") or line.lstrip().startswith("#"), lines))
        self._head = "".join(f"{line}\n" for line in head)
        self._is_new = len(head) == len(lines)
        self._tree = self._yaml.load("".join(f"{line}\n" for line in lines[len(head) :])) or CommentedMap()
        self._servers = dict(self.config.servers)
        self._policy = self.config.policy
        self._changed = False

    @classmethod
    def new(cls, path: Path, title: str, like: ConfigFile | None = None) -> ConfigFile:
        """A commented file with no servers, and the other settings of `like`."""
        file = cls(path, f"# {title}\n{_GUIDE}".encode())
        if like:
            file.suggest({key: value for key, value in like.values.items() if key not in _SERVER_KEYS})
            file._policy = like.config.policy
        return file

    @property
    def values(self) -> Json:
        return dict(_plain(self._tree))

    @property
    def limits_every_server(self) -> bool:
        """Whether its `policy.allow` holds for the servers of other configurations too."""
        return self._source.path == own_file() and INSTALLED not in self._source.text

    def suggest(self, settings: Json) -> None:
        """Set the keys that the file does not set itself."""
        self._changed |= _fill(self._tree, settings)

    def has(self, imported: Import) -> bool:
        return self._servers.get(imported.name) == Server.model_validate(imported.server)

    def add(self, imported: Import) -> None:
        """Raises UnmovableError, and then changes nothing."""
        name = imported.name
        if name in self._servers and not self.has(imported):
            raise UnmovableError(f"{self._source.path} has another server of that name")
        policy = self._policy_with(imported)
        for key in ("allow", "deny"):
            if (wanted := getattr(policy, key)) != getattr(self._policy, key):
                _set_list(_section(self._tree, "policy"), key, wanted)
                self._changed = True
        self._policy = policy
        if name not in self._servers:
            key = next((key for key in _SERVER_KEYS if key in self._tree), "servers")
            _section(self._tree, key)[_styled(name)] = _styled(imported.server)
            self._servers[name] = Server.model_validate(imported.server)
            self._changed = True

    def content(self) -> bytes:
        if not self._changed:
            return self._source.content
        if self._is_new and "servers" in self._tree:
            self._tree.move_to_end("servers")
        written = io.StringIO()
        self._yaml.dump(self._tree, written)
        text = (self._head + written.getvalue()).replace("\n", line_end(self._source.text))
        config = parse_config(text, self._source.path)
        lost_a_comment = text.count("#") < self._source.text.count("#")
        if lost_a_comment or config.servers != self._servers or config.policy != self._policy:
            raise GuardError(f"{self._source.path} is laid out in a way that cannot be edited safely.")
        return self._source.with_text(text).content

    def _policy_with(self, imported: Import) -> Policy:
        """`allow` is one list for all servers, so limiting one means naming the others."""
        allow, own = self._policy.allow, imported.allow
        others = {name: _all_of(name) for name in self._servers if name != imported.name}
        by_server = bool(allow) and all(
            rule.startswith(tuple(every[:-1] for every in others.values())) for rule in allow
        )
        if allow == ("*",) and own is not None:
            if self.limits_every_server:
                raise UnmovableError("its list of allowed tools would hide the servers of your other configurations")
            allow = (*others.values(), *own)
        elif by_server:
            added = [_all_of(imported.name)] if own is None else own
            if any(_reaches(added, name) for name, every in others.items() if every not in allow):
                raise UnmovableError(f"its name would widen another server's rule in {self._source.path}")
            allow = (*allow, *added)
        if own is not None and _reaches((rule for rule in allow if rule not in own), imported.name):
            raise UnmovableError(f"its list of allowed tools does not fit `policy.allow` in {self._source.path}")
        if not _reaches(allow, imported.name):
            raise UnmovableError(f"`policy.allow` for {self._source.path} would let none of its tools run")
        deny = tuple(dict.fromkeys([*self._policy.deny, *imported.deny]))
        return self._policy.model_copy(update={"allow": allow, "deny": deny})


def _all_of(server: str) -> str:
    return f"{glob.escape(server)}.*"


def _reaches(rules: Iterable[str], server: str) -> bool:
    return any(matches_some_extension(rule, f"{server}.") for rule in rules)


def _yaml_like(text: str) -> YAML:
    """A writer that indents as the text does."""
    lines = (line for line in text.splitlines() if line.strip() and not line.lstrip().startswith(("#", "- ")))
    step = next((len(line) - len(line.lstrip(" ")) for line in lines if line.startswith(" ")), 2)
    _, _, dash = load_yaml_guess_indent(text)
    offset = step if dash is None else dash
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 2**20
    yaml.indent(mapping=step, sequence=offset + 2, offset=offset)
    return yaml


def _section(tree: Any, key: str) -> Any:
    if tree.get(key) is None:
        tree[key] = CommentedMap()
    elif not tree[key]:
        tree[key].fa.set_block_style()
    return tree[key]


def _set_list(section: Any, key: str, items: tuple[str, ...]) -> None:
    """A list that only grows is extended in place, which keeps its comments."""
    old = section.get(key)
    if isinstance(old, list) and old and tuple(old) == items[: len(old)]:
        old.extend(items[len(old) :])
    else:
        section[key] = CommentedSeq(items)


def _fill(tree: Any, settings: Json) -> bool:
    changed = False
    for key, value in settings.items():
        if tree.get(key) is None:
            tree[key], changed = _styled(value), True
        elif isinstance(value, dict) and isinstance(tree[key], dict):
            changed |= _fill(tree[key], value)
    return changed


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _styled(value: Any) -> Any:
    """Lists on one line, and no text over several."""
    if isinstance(value, dict):
        return CommentedMap((_styled(key), _styled(item)) for key, item in value.items())
    if isinstance(value, list):
        items = CommentedSeq(map(_styled, value))
        items.fa.set_flow_style()
        return items
    needs_quotes = isinstance(value, str) and (value.startswith(_MISREAD_IF_BARE) or not value.isprintable())
    return DoubleQuotedScalarString(value) if needs_quotes else value
