"""JWTs from the team's own OIDC provider. The gateway checks them, issues none, and passes none on."""

from __future__ import annotations

import asyncio
import math
import time
from contextlib import suppress
from hashlib import sha256
from typing import Any

import httpx2
import jwt

from mcp_guard.config.team import Jwt, secure_url
from mcp_guard.core.model import GuardError, Json, User, as_object

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_LEEWAY_SECONDS = 10
_KEYS_KEPT_SECONDS = 300
_KEYS_TRUSTED_SECONDS = 3600
"""While the provider is down, its last keys are used for this long."""
_FETCH_PAUSE_SECONDS = 5.0
"""A token with a made-up key id must not make the gateway ask the provider each time."""
_MOST_REMEMBERED = 20_000


class InvalidTokenError(GuardError):
    pass


class Tokens:
    def __init__(self, settings: Jwt) -> None:
        self.settings = settings
        self._keys: list[Json] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()
        self._verified: dict[bytes, tuple[User, float]] = {}

    def known(self, token: str) -> User | None:
        """The user of a token that was verified lately, and has not expired."""
        user, until = self._verified.get(sha256(token.encode()).digest(), (None, 0))
        return user if time.time() < until else None

    async def user_of(self, token: str) -> User:
        """Raises InvalidTokenError, or GuardError if the provider's keys cannot be had."""
        if user := self.known(token):
            return user
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _ALGORITHMS:
                raise InvalidTokenError("The token is not signed with a public key.")
            claims = jwt.decode(
                token,
                jwt.PyJWK(await self._key(header.get("kid")), header["alg"]).key,
                _ALGORITHMS,
                options={"require": ["exp", "iss", "aud", "sub"]},
                audience=self.settings.audience,
                issuer=self.settings.issuer,
                leeway=_LEEWAY_SECONDS,
            )
        except (jwt.PyJWTError, TypeError, ValueError) as error:
            raise InvalidTokenError(f"The token was refused: {type(error).__name__}.") from None
        if not (claims["sub"] and claims["sub"].isprintable()):
            raise InvalidTokenError("The token names no user.")
        user = User(claims["sub"], _groups(claims, self.settings.groups_claim))
        if len(self._verified) >= _MOST_REMEMBERED:
            del self._verified[next(iter(self._verified))]
        until = min(int(claims["exp"]) + _LEEWAY_SECONDS, time.time() + _KEYS_KEPT_SECONDS)
        self._verified[sha256(token.encode()).digest()] = user, until
        return user

    async def _key(self, key_id: object) -> Json:
        """The provider is asked again when a token names a new key, so that it can rotate them."""

        def fitting() -> list[Json]:
            return [key for key in self._keys if key.get("use", "sig") == "sig" and key_id in (None, key.get("kid"))]

        if not fitting() or time.monotonic() > self._fetched_at + _KEYS_KEPT_SECONDS:
            async with self._fetching:
                if time.monotonic() > self._tried_at + _FETCH_PAUSE_SECONDS:
                    with suppress(httpx2.HTTPError, httpx2.InvalidURL, KeyError, TypeError, ValueError):
                        self._keys, self._fetched_at = await self._fetch(), time.monotonic()
                    self._tried_at = time.monotonic()
        if time.monotonic() > self._fetched_at + _KEYS_TRUSTED_SECONDS:
            raise GuardError(f"The keys of {self.settings.issuer} cannot be fetched, or it names another issuer.")
        if not fitting():
            raise InvalidTokenError("The token is signed with an unknown key.")
        return fitting()[0]

    async def _fetch(self) -> list[Json]:
        async with await asyncio.to_thread(httpx2.AsyncClient, timeout=5) as client:
            address = self.settings.jwks_url or await self._discover(client)
            return list(map(as_object, (await client.get(address)).raise_for_status().json()["keys"]))

    async def _discover(self, client: httpx2.AsyncClient) -> str:
        issuer = httpx2.URL(self.settings.issuer)
        path = issuer.path.rstrip("/")
        for place in (f"{path}/.well-known/openid-configuration", f"/.well-known/oauth-authorization-server{path}"):
            response = await client.get(issuer.copy_with(path=place))
            if response.is_success and as_object(metadata := response.json()).get("issuer") == self.settings.issuer:
                return secure_url(metadata["jwks_uri"])
        raise ValueError("no metadata of this issuer")


def _groups(claims: Json, claim: str) -> tuple[str, ...]:
    """The claim may be a dotted path. Groups only restrict, so a token whose groups cannot be read is refused."""
    found: Any = claims.get(claim, claims)
    for step in () if claim in claims else claim.split("."):
        found = as_object(found).get(step)
    if claim in as_object(claims.get("_claim_names")):
        raise InvalidTokenError("The token leaves out its groups, as the user has too many.")
    if not isinstance(found, str | list | None):
        raise InvalidTokenError(f"The token's {claim} is not a list.")
    return tuple(
        sorted({found, *found.replace(",", " ").split()} if isinstance(found, str) else set(map(str, found or ())))
    )
