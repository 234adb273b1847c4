"""Who is behind a request's bearer token."""

from __future__ import annotations

import hmac
from typing import TYPE_CHECKING

from mcp_guard.config.team import Jwt
from mcp_guard.core.model import GuardError, User
from mcp_guard.identity.keys import PREFIX, Keys

if TYPE_CHECKING:
    from mcp_guard.identity.tokens import Tokens

_OWNER = User()


class UnknownUserError(GuardError):
    pass


class Users:
    """`own_key` is that of the person who runs the gateway, who has no name and no group."""

    def __init__(self, own_key: str | None, keys: Keys) -> None:
        self.keys, self._own_key = keys, own_key
        self._tokens: Tokens | None = None

    def accept_tokens(self, settings: Jwt | None) -> None:
        if settings != (self._tokens.settings if self._tokens else None):
            from mcp_guard.identity.tokens import Tokens

            self._tokens = Tokens(settings) if settings else None

    @staticmethod
    def is_key(authorization: str) -> bool:
        return authorization.partition(" ")[2].strip().startswith(PREFIX)

    async def is_withdrawn(self, authorization: str) -> bool:
        """Whether a credential that got in would now be refused for certain."""
        try:
            await self.user_of(authorization)
        except GuardError as error:
            return isinstance(error, UnknownUserError)
        return False

    async def user_of(self, authorization: str) -> User:
        """Raises UnknownUserError, or another GuardError if it cannot be told just now."""
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (given := given.strip()):
            raise UnknownUserError("This gateway needs a key or a token, as `Authorization: Bearer`.")
        if self._own_key and hmac.compare_digest(given.encode(), self._own_key.encode()):
            return _OWNER
        if given.startswith(PREFIX) or not self._tokens:
            if given.startswith(PREFIX) and (user := await self.keys.user_of(given)):
                return user
            raise UnknownUserError("This key is unknown, or has been revoked.")
        from mcp_guard.identity.tokens import InvalidTokenError

        try:
            return await self._tokens.user_of(given)
        except InvalidTokenError as error:
            raise UnknownUserError(str(error)) from None
