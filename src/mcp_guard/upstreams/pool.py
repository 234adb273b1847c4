"""All the servers. One that has a stored listing is not started until it is called."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from mcp_guard.concurrency import Tasks
from mcp_guard.config.model import Config
from mcp_guard.core.model import GuardError, User
from mcp_guard.protocol.callers import Client
from mcp_guard.protocol.listing import Listing
from mcp_guard.storage.sqlite.catalog import StoredListings
from mcp_guard.upstreams.process import OUTPUT_TAIL
from mcp_guard.upstreams.process_limits import Processes
from mcp_guard.upstreams.spec import LOGINS_FOLDER, ServerSpec
from mcp_guard.upstreams.upstream import Link, Observer, Upstream

if TYPE_CHECKING:
    from mcp_guard.upstreams.user_logins import UserLogins
    from mcp_guard.upstreams.user_upstream import UserUpstream

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, home: Path, observer: Observer, tasks: Tasks) -> None:
        self.upstreams: dict[str, Upstream] = {}
        self._home, self._observer, self._tasks = home, observer, tasks
        self._stored = StoredListings(home)
        self.sole_client: Client | None = None
        """The one host, if there is only one. A server that is started to be listed stays connected for it."""
        self.processes = Processes()
        self.logins: UserLogins | None = None
        """Given when it serves a team."""
        self._outdated: list[Upstream] = []
        self._of_user: dict[str, dict[Upstream, UserUpstream]] = {}

    def __iter__(self) -> Iterator[Upstream]:
        return iter(self.upstreams.values())

    def seen_by(self, upstream: Upstream, user: User) -> Upstream:
        if not (user.name and self.logins) or upstream.shared_client:
            return upstream
        own = self._of_user.setdefault(user.name, {})
        if upstream not in own:
            from mcp_guard.upstreams.user_upstream import UserUpstream

            own[upstream] = UserUpstream(upstream, user.name, self.logins)
        own[upstream].inherit(lists=not (upstream.spec.entry.url and (self._home / LOGINS_FOLDER).is_dir()))
        return own[upstream]

    async def configure(self, config: Config, names: Iterable[str]) -> None:
        """Have just these servers. One whose entry is as before keeps running."""
        wanted, added = {}, []
        for name in names:
            spec, upstream = ServerSpec.of(name, config, os.environ), self.upstreams.get(name)
            if upstream is None or upstream.spec != spec:
                upstream = Upstream(spec, self._home, self._stored, self._observer, self._tasks, self.processes)
                upstream.shared_client = Client(spans_users=True) if self.logins and spec.entry.shared else None
                added.append(upstream)
            upstream.spec, wanted[name] = spec, upstream
        await self._load_listings(added, config.catalog.max_age)
        dropped = [upstream for upstream in self if wanted.get(upstream.name) is not upstream]
        self.upstreams = wanted
        for upstream in dropped:
            for each in [upstream, *(own.pop(upstream) for own in self._of_user.values() if upstream in own)]:
                for client in list(each.links):
                    each.release(client)

    def list_unknown_servers(self) -> None:
        """In the background: start the servers with no listing side by side, and renew old listings one at a time."""
        for upstream in self:
            if upstream.needs_listing:
                upstream.is_starting = True
                self._observer.changed(None)
                self._tasks.spawn(self._list(upstream, self.sole_client))
        if self._outdated:
            self._tasks.spawn(self._renew(self._outdated))
            self._outdated = []

    def links(self, client: Client) -> list[Link]:
        return [upstream.links[client] for upstream in self._open_to(client) if client in upstream.links]

    def release(self, client: Client) -> None:
        for upstream in self._open_to(client):
            upstream.release(client)
        if not any(each.links for each in self._of_user.get(client.user.name, {}).values()):
            self._of_user.pop(client.user.name, None)

    def _open_to(self, client: Client) -> list[Upstream]:
        return [*self, *self._of_user.get(client.user.name, {}).values()]

    async def _load_listings(self, upstreams: list[Upstream], max_age: float) -> None:
        by_key = {}
        for upstream in upstreams:
            try:
                by_key[upstream.spec.key] = upstream
            except GuardError as error:
                log.warning("%s is disabled: %s", upstream.name, error)
                upstream.failed(error)
        if not by_key:
            return
        for key, stored in (await anyio.to_thread.run_sync(self._stored.load, by_key)).items():
            with suppress(Exception):  # it is then started and listed, and a failure is reported from there
                await by_key[key].adopt(Listing(**stored.listing))
                if stored.age > max_age:
                    self._outdated.append(by_key[key])

    async def _list(self, upstream: Upstream, sole_client: Client | None) -> None:
        # What a server lists can depend on what its host can do.
        host = self.sole_client or Client()
        client = sole_client or Client(host.capabilities, host.version)
        try:
            await upstream.link(client).listed()
        except GuardError as error:
            # What a server prints may be anything, so it stays out of the log.
            cause, printed, _ = str(error).partition(OUTPUT_TAIL)
            log.warning("%s is down: %s%s", upstream.name, cause, printed and ". `mcp-guard index` shows its output")
        finally:
            upstream.is_starting = False
            self._observer.changed(None)
            if sole_client is None:
                upstream.release(client)

    async def _renew(self, upstreams: list[Upstream]) -> None:
        for upstream in upstreams:
            if not upstream.links and self.upstreams.get(upstream.name) is upstream:
                await self._list(upstream, None)
