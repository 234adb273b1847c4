"""The settings of a gateway that several users share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PositiveInt

from mcp_guard.config.policy import Policy, Redaction, ToolGuards
from mcp_guard.config.section import Seconds, Section, Text, Texts
from mcp_guard.config.servers import expanded
from mcp_guard.config.state import random_key_file
from mcp_guard.core.model import GuardError

SECRET = "MCP_GUARD_SECRET"

_SHORTEST_SECRET = 32


def login_secret(home: Path | None) -> str:
    """What users' logins are encrypted under. Replicas have no common `home` to keep one in."""
    if len(secret := os.environ.get(SECRET, "").strip()) >= _SHORTEST_SECRET:
        return secret
    if secret or home is None:
        raise GuardError(f"logins need {SECRET}, of {_SHORTEST_SECRET} random characters or more, on every replica")
    return random_key_file(home / "logins.key").read_text().strip()


def secure_url(url: str) -> str:
    address = urlsplit(url)
    is_local = address.scheme == "http" and address.hostname in ("localhost", "127.0.0.1", "::1")
    if not (is_local or (address.scheme == "https" and address.hostname)):
        raise ValueError("expected an https:// address")
    return url


def _filled_in(text: str) -> str:
    try:
        return expanded(text, os.environ)
    except GuardError as error:
        raise ValueError(str(error)) from None


SecureUrl = Annotated[Text, AfterValidator(secure_url)]


class Jwt(Section):
    issuer: SecureUrl
    audience: Text
    groups_claim: Text = "groups"
    jwks_url: SecureUrl | None = None
    scopes: Texts = ()
    """Those that a host should ask for. Some providers put the audience or the groups in a token only then."""


class Auth(Section):
    jwt: Jwt | None = None
    public_url: Annotated[Text, AfterValidator(_filled_in), AfterValidator(secure_url)] | None = None
    """Where users reach the gateway, for the links of their logins."""

    @property
    def origin(self) -> str | None:
        """By default that of the tokens' audience, which is the gateway's address."""
        address = urlsplit(self.public_url or (self.jwt.audience if self.jwt else ""))
        return f"{address.scheme}://{address.netloc}" if address.scheme in ("http", "https") else None


class Group(Section):
    """Restrictions for a group's members, on top of the overall ones."""

    policy: Policy = Policy()
    redaction: Redaction = Redaction()
    tools: dict[Text, ToolGuards] = Field(default_factory=dict)


class Limits(Section):
    """What `serve` lets all users have at once, and each of them."""

    sessions: PositiveInt = 10_000
    user_sessions: PositiveInt = 100
    calls: PositiveInt = 2000
    user_calls: PositiveInt = 100
    processes: PositiveInt = 200
    user_processes: PositiveInt = 40
    idle: Seconds = 600
    """After this long with no request and no open stream, a session ends."""
    drain: Seconds = 20
