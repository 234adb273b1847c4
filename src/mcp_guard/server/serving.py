"""Running the application on a socket."""

from __future__ import annotations

import asyncio
import logging
import socket
from contextlib import AbstractContextManager, nullcontext

import anyio
import uvicorn

from mcp_guard.config.model import Config
from mcp_guard.core.model import GuardError
from mcp_guard.gateway.hub import Hub
from mcp_guard.server.access import Door
from mcp_guard.server.app import App

log = logging.getLogger(__name__)

_IDLE_SECONDS = 75
"""Longer than clients keep an idle connection, so that no request meets the moment when it is closed."""


class _Server(uvicorn.Server):
    def __init__(self, app: App) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                lifespan="off",
                ws="none",
                log_config=None,
                proxy_headers=False,
                timeout_keep_alive=_IDLE_SECONDS,
                timeout_graceful_shutdown=1,
            )
        )

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command handles them, for the servers' sake too


async def serve_http(config: Config, door: Door, port: int) -> None:
    """Until it is cancelled."""
    with _listen(door.address, port) as listener:
        async with Hub.open(config) as hub, (app := App(hub, door)).running():
            hub.pool.begin(None)
            hub.follow_changes()
            server = _Server(app)
            serving = asyncio.create_task(server.serve([listener]))
            host = f"[{door.address}]" if ":" in door.address else door.address
            log.info("Serving http://%s:%d/mcp", host, listener.getsockname()[1])
            try:
                await asyncio.shield(serving)
            finally:
                server.should_exit = True
                with anyio.CancelScope(shield=True):
                    await serving


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise GuardError(
            f"Cannot listen on {address}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, each reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
