"""From a server's entry in the configuration to what it takes to reach it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from mcp_guard.config.model import Config
from mcp_guard.config.policy import SecretPattern
from mcp_guard.config.servers import RESERVED, Server, Timeouts, expanded, variable_name, variables_in
from mcp_guard.config.state import state_folder
from mcp_guard.config.team import SECRET
from mcp_guard.config.vault import Vault
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.guards.secrets import mask
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.upstreams.credentials import credentials, is_plain, pieces

_Value = TypeVar("_Value")

_EVERYBODYS = re.compile(
    r"HOME|PATH|PWD|USER(NAME|PROFILE)?|LOGNAME|SHELL|TERM|LANG|LC_\w+|TMPDIR|TE?MP|(LOCAL)?APPDATA|XDG_\w+"
    r"|SYSTEMROOT|PROGRAMFILES|(HTTPS?|NO|ALL)_PROXY|SSL_CERT_\w+|NODE_EXTRA_CA_CERTS|CLAUDE_PROJECT_DIR",
    re.IGNORECASE,
)
_GATEWAYS_OWN = {"MCP_GUARD_TOKEN", SECRET, RESERVED}
_STANDS_FOR_A_SECRET = re.compile(r"MCP_(?!GUARD_(?:CONFIG|HOME|PARENTS|PATH)$)\w+")
_SECRETS_READ: dict[tuple[str, str | None], str] = {}
"""By name and version, so that the keychain is asked once for each value."""
LOGINS_FOLDER = "logins-v1"
"""The SDK owns the file inside and gives it no version, so the folder's name carries ours."""
PARENTS = "MCP_GUARD_PARENTS"
"""The configuration files of the gateways above a process, one a line. A gateway must not start itself."""


@dataclass(frozen=True)
class ServerSpec:
    """Two are equal when a running server can stay as it is."""

    name: str
    entry: Server
    """As written: its variables are not filled in, so it is safe to name in a message."""
    folder: Path
    """What relative paths in the entry start from."""
    timeouts: Timeouts = field(compare=False)
    inherited: Mapping[str, str] = field(compare=False, repr=False)
    secret_versions: tuple[tuple[str, str | None], ...] = ()
    """The name and version of each of its secrets. One that is not set has none."""
    patterns: tuple[SecretPattern, ...] = field(default=(), compare=False)
    """The user's own, of secrets."""

    @classmethod
    def of(cls, name: str, config: Config, environment: Mapping[str, str]) -> ServerSpec:
        """A variable that was set for other servers is often their credential, even after they are gone."""
        # Which hosts see a server is no reason to restart it.
        entry, environment = config.servers[name].model_copy(update={"hosts": ()}), _by_name(environment)
        withheld = (_reserved(config, environment) - entry.variables()) | _GATEWAYS_OWN
        inherited = {
            key: value for key, value in environment.items() if key not in withheld or _EVERYBODYS.fullmatch(key)
        }
        if config.path:
            inherited[PARENTS] = f"{environment.get(PARENTS, '')}{config.path.resolve()}\n"
        versions = tuple((each, _version_of(each)) for each in sorted(entry.secrets()))
        return cls(
            name, entry, config.folder, config.timeouts_for(name), inherited, versions, config.redaction.patterns
        )

    def read_secrets(self) -> None:
        """Blocks while the keychain waits for the user. Raises GuardError."""
        for name, version in (each for each in self.secret_versions if each not in _SECRETS_READ):
            if (value := Vault(state_folder()).get(name)) is None or version is None:
                raise NotRunError(f"its secret {name} is not set. Run: mcp-guard secret set {name}")
            _SECRETS_READ[name, version] = value

    @property
    def _secret_values(self) -> dict[str, str]:
        return {each[0]: _SECRETS_READ[each] for each in self.secret_versions if each in _SECRETS_READ}

    @cached_property
    def server(self) -> Server:
        """Raises GuardError."""
        self.read_secrets()
        server = self.entry.expanded({**self._from_env_file, **self.inherited}, self._secret_values)
        if server.url and not _is_web_address(server.url):
            raise NotRunError("its url is not a valid http:// or https:// address")
        headers = {name: value.strip() for name, value in server.headers.items()}
        if odd := [name for name, value in headers.items() if not (name + value).isprintable() or not value.isascii()]:
            raise NotRunError(f"its header {odd[0]} holds a character that HTTP does not allow")
        return server.model_copy(update={"headers": headers})

    @cached_property
    def environment(self) -> dict[str, str]:
        layered = {**self.inherited, **self._from_env_file, **_by_name(self.server.env)}
        variables = {key: value for key, value in layered.items() if value is not None}
        # `install` notes the PATH of the shell that it ran in, as a desktop app starts the gateway with a bare one.
        if installed_path := variables.pop("MCP_GUARD_PATH", None):
            variables["PATH"] = os.pathsep.join(filter(None, [variables.get("PATH"), installed_path]))
        return variables

    @property
    def transports(self) -> list[str]:
        """Those to try on a remote server, the likelier first."""
        if self.server.type or self.server.protocol != "auto":
            return [self.server.type or "http"]
        return ["sse", "http"] if urlsplit(self.server.url or "").path.rstrip("/").endswith("/sse") else ["http", "sse"]

    @property
    def has_own_credentials(self) -> bool:
        server = self.server
        return "authorization" in map(str.lower, server.headers) or urlsplit(server.url or "").password is not None

    def path(self, written: str) -> Path:
        return self.folder / os.path.expanduser(written)  # noqa: PTH111 - it leaves an unknown ~user alone

    @cached_property
    def key(self) -> str:
        """Changes with whatever may change the server's tools, and not with a credential. Raises GuardError."""
        server = self._without_secrets
        parts = [server.command, *server.args, server.url, server.env_file, server.cwd and str(self.path(server.cwd))]
        parts += [f"{name}={value}" for name, value in sorted({**server.env, **server.headers}.items())]
        # `python server.py` is another server in each project.
        here = self.path(server.cwd) if server.cwd else Path.cwd()
        parts += [str(here / word) for word in (server.command, *server.args) if word and os.path.lexists(here / word)]
        # A long part of a path may be a key or a tenant. It stays, as nobody can guess it from a hash.
        told_apart_by = [self.name, urlsplit(server.url or "").path]
        told_apart_by += (mask(_without(self._credentials, part or "")) for part in parts)
        return hashlib.sha256(jsontext.encode(told_apart_by)).hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the entry is edited or one of its secrets is set, and is the same in any environment."""
        written = self.entry.model_dump(mode="json", exclude={"disabled"})
        return hashlib.sha256(jsontext.encode([self.name, str(self.folder), written, self.secret_versions])).hexdigest()

    def scrubbed(self, text: str) -> str:
        """Text without this server's credentials, or anything else that looks like one. Raises GuardError."""
        return mask(_without([*pieces(self._secret_values.values()), *self._credentials], text), self.patterns)

    def for_the_log(self, text: str) -> str:
        """Also without the values of its variables and headers, any of which may be a secret that is not on disk."""
        try:
            server = self._without_secrets
        except GuardError:  # an entry that cannot be filled in has sent its credentials nowhere
            return mask(text, self.patterns)
        named = (self.inherited.get(name) for name in self.entry.variables())
        values = [*named, *server.env.values(), *server.headers.values(), *self._from_env_file.values()]
        return _without(pieces(each for each in values if each and not is_plain(each)), self.scrubbed(text))

    @cached_property
    def _without_secrets(self) -> Server:
        """With each `${secret:NAME}` as it is written, so that a stored catalog is found without the keychain."""
        return self.entry.expanded({**self._from_env_file, **self.inherited}) if self.secret_versions else self.server

    @cached_property
    def _from_env_file(self) -> dict[str, str]:
        if not self.entry.env_file:
            return {}
        from dotenv import dotenv_values

        path = self.path(expanded(self.entry.env_file, self.inherited))
        try:
            with path.open(encoding="utf-8-sig") as lines:
                values = dotenv_values(stream=lines, interpolate=False)
        except (OSError, UnicodeError) as error:
            raise NotRunError(f"its env_file {path} cannot be read ({type(error).__name__})") from None
        return _by_name({name: value for name, value in values.items() if value is not None})

    @cached_property
    def _credentials(self) -> list[str]:
        server = self._without_secrets
        own = [(name, value) for name, value in server.env.items() if value is not None]
        return credentials(server, [*own, *self._from_env_file.items(), *self.inherited.items()])


def _without(secrets: Iterable[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def _version_of(secret: str) -> str | None:
    with suppress(GuardError):  # reported when the value is read
        return Vault(state_folder()).version(secret)
    return None


def _by_name(variables: Mapping[str, _Value]) -> dict[str, _Value]:
    return {variable_name(name): value for name, value in variables.items()}


def _reserved(config: Config, environment: Mapping[str, str]) -> set[str]:
    """The variables that only the servers which name them may see."""
    names = config.variables | {variable_name(name.strip()) for name in environment.get(RESERVED, "").split(",")}
    if config.path is None:
        return names
    path, state = config.path.resolve(), state_folder().resolve()
    # An entry that an earlier release wrote has no such list. Its install's record tells what it passes, and in a
    # file that may have been installed on another machine, a secret's variable is known by its prefix.
    if not path.is_relative_to(state):
        names |= set(filter(_STANDS_FOR_A_SECRET.fullmatch, environment))
    for receipt in () if config.origin.host else state.glob("installs/*/receipt.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            installed = Path(json.loads(receipt.read_bytes())["config"])
            if installed.resolve() == path:
                names |= variables_in(receipt.with_name(f"config-after{installed.suffix}").read_text("utf-8"))
    return names


def _is_web_address(url: str) -> bool:
    try:
        address = urlsplit(url)
        return address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False
