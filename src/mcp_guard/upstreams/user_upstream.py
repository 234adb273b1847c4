"""A remote server as one user of a team sees it. What it lists may depend on who has logged in."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcp_guard.protocol.errors import LoginRequiredError
from mcp_guard.protocol.listing import Kind, Listing
from mcp_guard.upstreams.remote import Remote
from mcp_guard.upstreams.spec import ServerSpec
from mcp_guard.upstreams.upstream import Upstream

if TYPE_CHECKING:
    from mcp_guard.upstreams.user_logins import UserLogins


class UserUpstream(Upstream):
    """It stores no listing and no log, which other users would read."""

    def __init__(self, common: Upstream, user: str, logins: UserLogins) -> None:
        super().__init__(common.spec, common.home, None, common.observer, common.tasks, common.processes)
        self.user, self.known_lists = user, common.known_lists
        self._common, self._logins = common, logins
        self._has_tried = False

    def inherit(self, *, lists: bool) -> None:
        """Until the user has connected, take what is known of the server. Its lists may be those of a login."""
        common = self._common
        if not self._has_tried:
            self.spec, self.is_starting = common.spec, common.is_starting
            self.failure = None if isinstance(common.failure, LoginRequiredError) else common.failure
            self.tried_at = common.tried_at if self.failure else self.tried_at
            if lists:
                self.listing, self.tools = common.listing, common.tools

    def remote(self, spec: ServerSpec) -> Remote:
        self._has_tried, self.is_starting = True, self.listing is None
        return Remote(spec, None if spec.has_own_credentials else self._logins.of(str(self.user), spec))

    async def publish(self, listing: Listing, kind: Kind, *, is_first: bool) -> None:
        is_anonymous = self.spec.server.url not in self._logins.demanded
        if is_first and is_anonymous and (self._common.listing or Listing())[kind] != listing[kind]:
            await self._common.publish(listing, kind, is_first=True)
        await super().publish(listing, kind, is_first=is_first)
