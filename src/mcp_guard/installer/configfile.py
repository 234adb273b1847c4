"""Editing the gateway's configuration. Only the lines that change are written anew."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import deepcopy
from pathlib import Path
from types import ModuleType
from typing import Any

from mcp_guard.config.load import FOR_ONE_HOST, own_file
from mcp_guard.config.model import Config, all_tools_of
from mcp_guard.config.parse import opens_as_json, parse_config
from mcp_guard.config.policy import Policy
from mcp_guard.config.servers import EVERY_HOST, Server
from mcp_guard.core.model import Json, as_object
from mcp_guard.guards.names import matches_some_extension
from mcp_guard.installer.formats import jsonc, yaml
from mcp_guard.installer.formats.document import Document
from mcp_guard.installer.formats.lines import Keys, value_at
from mcp_guard.installer.importing import Import
from mcp_guard.installer.model import Change, Host, UnmovableError
from mcp_guard.installer.tokens import Tokens

TITLE = "The configuration of mcp-guard. It is yours to edit."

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
# A key at the top holds in every host, and one under `hosts` in that host alone.
# A server has `command`, `args` and `env`, or `url` and `headers`. ${VAR} and ${secret:NAME} expand.

"""
_SERVER_KEYS = ("servers", "mcpServers")


class _Source(Document):
    @property
    def _editor(self) -> ModuleType:
        return jsonc if opens_as_json(self.content) and jsonc.parses(self.text) else yaml


class ConfigFile:
    """A configuration on its way to `path`. Raises ConfigError if `content` is not one. With None, it is new.

    A `part` is a name under `hosts`. None stands for the top level.
    """

    def __init__(self, path: Path, content: bytes | None, title: str = TITLE, tokens: Tokens | None = None) -> None:
        self.path, self._before, self._tokens = path, content, tokens
        self._source: Document = _Source(path, _template(title) if content is None else content)
        parse_config(self._source.content, path)
        self.values = deepcopy(self._source.value)

    @property
    def config(self) -> Config:
        return Config.model_validate(self.values)

    @property
    def settings(self) -> Json:
        return {key: value for key, value in self.values.items() if key not in (*_SERVER_KEYS, "hosts")}

    @property
    def is_for_one_host(self) -> bool:
        return FOR_ONE_HOST in self._source.text

    def change(self) -> Change:
        """Raises GuardError."""
        edited = self._source if self.values == self._source.value else self._source.with_members((), self.values)
        parse_config(edited.content, self.path)
        return Change(self.path, self._before, edited.content)

    def suggest(self, settings: Json, part: str | None = None) -> None:
        """Set the keys that the file does not set itself."""
        for keys, value in _leaves(settings):
            if value_at(self.values, keys) is None and value_at(self._part(part), keys) is None:
                _opened(self._part(part), keys[:-1])[keys[-1]] = value

    def entries(self, part: str | None = None) -> Json:
        """The servers that stand at one level, as written. Changing one changes the file."""
        return as_object(value_at(self.values, self._servers_at(part)))

    def has(self, imported: Import) -> bool:
        return self._is_same(self.config.servers.get(imported.name), imported.server)

    def add(self, imported: Import, part: str | None = None, *, apart: bool = False) -> None:
        """With `apart`, a new server is that host's alone. Raises UnmovableError, and then changes nothing."""
        config, name = self.config, imported.name
        shared, own = config.servers.get(name), config.hosts[part].servers.get(name) if part else None
        seen = own or (shared if shared and (not part or part in shared.hosts) else None)
        if seen and not self._is_same(seen, imported.server):
            raise UnmovableError(f"{self.path} has another server of that name")
        if part and not _reaches(config.policy.allow, name):
            raise UnmovableError(f"`policy.allow` for {self.path} would let none of its tools run")
        self.admit(imported, part)
        if not seen:
            self._place(name, imported.server, part, apart=apart)

    def admit(self, imported: Import, part: str | None) -> None:
        """Add a server's rules to one level's policy. Raises UnmovableError, and then changes nothing."""
        config = self.config
        before = config.hosts[part].policy if part else config.policy
        policy = self._policy_with(before, imported, config.for_host(part).servers if part else config.servers, part)
        for key in ("allow", "deny"):
            if getattr(policy, key) != getattr(before, key):
                _opened(self._part(part), ("policy",))[key] = list(getattr(policy, key))

    def put(self, name: str, entry: Json, part: str | None = None) -> None:
        _opened(self.values, self._servers_at(part))[name] = entry

    def drop(self, name: str, part: str | None = None) -> None:
        _delete(self.values, (*self._servers_at(part), name), keep=2 if part else 0)

    def drop_part(self, part: str) -> None:
        _delete(self.values, ("hosts", part))

    def open_part(self, part: str) -> None:
        """The servers that a file had before it told hosts apart are not given to a host unasked."""
        if not self.values.get("hosts"):
            for entry in self.entries().values():
                entry.setdefault("hosts", [])
        self._part(part)

    def show(self, name: str, part: str, *, shown: bool = True) -> None:
        """Let a host see one of the top level's servers, or not."""
        config = self.config
        if (server := config.servers[name]).is_for(part) != shown:
            hosts = config.hosts if EVERY_HOST in server.hosts else server.hosts
            self.entries()[name]["hosts"] = [*(each for each in hosts if each != part), *([part] if shown else [])]

    def share(self, host: Host, part: str) -> None:
        """Make a file that was written for one host everybody's: what suited that host moves into its part."""
        self.open_part(part)
        suited = [keys for keys, _ in _leaves(host.settings)] + [("policy", "allow")]
        for keys in suited + ([("timeouts", "call")] if host.call_timeout else []):
            if (value := value_at(self.values, keys)) is not None:
                _opened(self._part(part), keys[:-1])[keys[-1]] = value
                _delete(self.values, keys)
        self._source = self._source.with_text(self._source.text.replace(title_for(host), TITLE))

    def absorb(self, other: ConfigFile, part: str) -> None:
        """Take in one host's own file, so that the host gets from its part what it got from there."""
        self.open_part(part)
        self.take_settings(other, part)
        for name, entry in other.entries().items():
            self._place(name, deepcopy(entry), part, apart=False)

    def take_settings(self, other: ConfigFile, part: str | None) -> None:
        differing = {key: value for key, value in other.settings.items() if value != self.values.get(key)}
        self._part(part).update(deepcopy(differing))

    def entries_for(self, part: str | None) -> Json:
        """The servers that a host sees, as written."""
        servers = self.config.servers
        shared = {name: entry for name, entry in self.entries().items() if not part or servers[name].is_for(part)}
        return shared | self.entries(part) if part else shared

    def _part(self, part: str | None) -> Json:
        return _opened(self.values, ("hosts", part) if part else ())

    def _servers_at(self, part: str | None) -> Keys:
        level = ("hosts", part) if part else ()
        key = next((key for key in _SERVER_KEYS if key in as_object(value_at(self.values, level))), "servers")
        is_pasted = not part and list(as_object(self.values.get(key))) == ["mcpServers"]
        return (*level, key, "mcpServers") if is_pasted else (*level, key)

    def _place(self, name: str, entry: Json, part: str | None, *, apart: bool) -> None:
        """A server keeps its name, which rules refer to. So another of the same name stands in its host's part."""
        shared = self.config.servers.get(name)
        if part and self._is_same(shared, entry):
            self._wait_as_long(name, Server.model_validate(entry), part)
            self.show(name, part)
        elif part and (shared or apart):
            self.put(name, entry, part)
        else:
            self.put(name, entry | {"hosts": [part]} if part else entry)

    def _is_same(self, known: Server | None, entry: Json) -> bool:
        """Hosts differ on time limits, and on whether an entry has to name its transport."""
        if known is None:
            return False
        pair = known, Server.model_validate(entry)
        if len({each.type or "http" for each in pair if each.url}) > 1:
            return False
        first, second = (each.model_dump(exclude={"type", "timeouts"}) for each in pair)
        return first == second or bool(self._tokens and self._tokens.filled(first) == self._tokens.filled(second))

    def _wait_as_long(self, name: str, joining: Server, part: str) -> None:
        """A limit of the server's own holds in every host, so it becomes the longest that any of them had."""
        config = self.config
        known, newcomer = config.servers[name], config.for_host(part).model_copy(update={"servers": {name: joining}})
        views = [newcomer, *(config.for_host(each) for each in config.hosts if known.is_for(each))]
        for key in {"start", "call"} & (known.timeouts.model_fields_set | joining.timeouts.model_fields_set):
            longest = max(getattr(view.timeouts_for(name), key) for view in views)
            if key not in known.timeouts.model_fields_set or longest > getattr(known.timeouts, key):
                _opened(self.entries()[name], ("timeouts",))[key] = round(longest) or 1

    def _policy_with(self, policy: Policy, imported: Import, servers: Iterable[str], part: str | None) -> Policy:
        """`allow` is one list for all servers, so limiting one means naming the others."""
        allow, own = policy.allow, imported.allow
        others = {name: all_tools_of(name) for name in servers if name != imported.name}
        prefixes = tuple(every[:-1] for every in others.values())
        unclaimed = [rule for rule in allow if not rule.startswith(prefixes)]
        # A host's list may also name servers that it once had.
        by_server = bool(allow) and all(part and "*" not in rule.partition(".")[0] for rule in unclaimed)
        if allow == ("*",) and own is not None:
            if not part and self.path == own_file() and not self.is_for_one_host:
                raise UnmovableError("its list of allowed tools would hide the servers of your other configurations")
            allow = (*others.values(), *own)
        elif by_server and not _reaches(unclaimed, imported.name):
            added = [all_tools_of(imported.name)] if own is None else own
            if any(_reaches(added, name) for name, every in others.items() if every not in allow):
                raise UnmovableError(f"its name would widen another server's rule in {self.path}")
            allow = (*allow, *added)
        if own is not None and _reaches((rule for rule in allow if rule not in own), imported.name):
            raise UnmovableError(f"its list of allowed tools does not fit `policy.allow` in {self.path}")
        if not _reaches(allow, imported.name):
            raise UnmovableError(f"`policy.allow` for {self.path} would let none of its tools run")
        return policy.model_copy(update={"allow": allow, "deny": tuple(dict.fromkeys([*policy.deny, *imported.deny]))})


def title_for(host: Host) -> str:
    return f"{FOR_ONE_HOST}{host.title}. It is yours to edit."


def is_untouched(content: bytes | None) -> bool:
    """Whether a file holds nothing but what a new one starts with."""
    return content == _template(TITLE)


def _template(title: str) -> bytes:
    return f"# {title}\n{_GUIDE}".encode()


def _reaches(rules: Iterable[str], server: str) -> bool:
    return any(matches_some_extension(rule, f"{server}.") for rule in rules)


def _leaves(settings: Json, above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in settings.items():
        yield from _leaves(value, (*above, key)) if isinstance(value, dict) else [((*above, key), value)]


def _opened(values: Json, keys: Keys) -> Json:
    """The mapping under some keys, which is made if it is not there."""
    for key in keys:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    return values


def _delete(values: Json, keys: Keys, keep: int = 0) -> None:
    """Delete a key, and each mapping that this empties, except the outermost `keep`."""
    holder = value_at(values, keys[:-1])
    del holder[keys[-1]]
    if not holder and len(keys) > keep + 1:
        _delete(values, keys[:-1], keep)
