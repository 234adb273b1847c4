"""A server as one user of a team sees it. What it lists may depend on who has logged in, and on their calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcp_guard.protocol.errors import LoginRequiredError
from mcp_guard.protocol.listing import TOOLS, Kind, Listing
from mcp_guard.upstreams.remote import Remote
from mcp_guard.upstreams.spec import ServerSpec
from mcp_guard.upstreams.upstream import Upstream

if TYPE_CHECKING:
    from mcp_guard.upstreams.user_logins import UserLogins


class UserUpstream(Upstream):
    """It stores no listing, which other users would read. Of a remote server it keeps no log either."""

    def __init__(self, common: Upstream, user: str, logins: UserLogins) -> None:
        super().__init__(common.spec, common.home, None, common.observer, common.tasks, common.processes)
        self.user, self.known_lists = user, common.known_lists
        self._common, self._logins = common, logins
        self._has_tried = False
        if not self.spec.entry.url:
            self.log = common.log

    def inherit(self, *, lists: bool) -> None:
        """Until the user has connected, take what is known of the server. Its lists may be those of a login."""
        common = self._common
        if not self._has_tried:
            self.spec, self.is_starting = common.spec, common.is_starting
            self.failure = None if isinstance(common.failure, LoginRequiredError) else common.failure
            self.tried_at = common.tried_at if self.failure else self.tried_at
            if lists:
                self.listing, self.tools = common.listing, common.tools

    def connecting(self) -> None:
        self._has_tried, self.is_starting = True, self.listing is None

    def remote(self, spec: ServerSpec) -> Remote:
        return Remote(spec, None if spec.has_own_credentials else self._logins.of(str(self.user), spec))

    async def publish(self, listing: Listing, kind: Kind, *, is_first: bool) -> None:
        # Only the first tool list is read before the server can know anything of the user, such as their roots.
        is_anonymous = is_first and kind is TOOLS and self.spec.server.url not in self._logins.urls_with_logins
        if is_anonymous and (self._common.listing or Listing())[kind] != listing[kind]:
            await self._common.publish(listing, kind, is_first=True)
        await super().publish(listing, kind, is_first=is_first)
