"""Running `serve` on a socket, and ending it without cutting calls off."""

from __future__ import annotations

import asyncio
import gc
import logging
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress

import anyio
import uvicorn

from mcp_guard.config.model import Config
from mcp_guard.core.model import GuardError
from mcp_guard.gateway.hub import Hub
from mcp_guard.server.access import AccessPolicy
from mcp_guard.server.app import App

log = logging.getLogger(__name__)

_KEEP_ALIVE_SECONDS = 75
"""Longer than clients keep an idle connection, so that no request meets the moment when it is closed."""
_THREADS = 64
_MOST_FILES = 65536


class _Server(uvicorn.Server):
    def __init__(self, app: App) -> None:
        options = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        super().__init__(options)

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command handles them, for the servers' sake too


async def serve_http(config: Config, access: AccessPolicy, port: int) -> None:
    """Until it is cancelled. It then refuses new calls, and waits a while for those in flight."""
    _allow_more_files()
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    with _listen(access.address, port) as listener:
        host = f"[{access.address}]" if ":" in access.address else access.address
        origin = f"http://{host}:{listener.getsockname()[1]}"
        async with Hub.open(config) as hub:
            server = _Server(app := App(hub, access, origin))
            await hub.load()
            hub.begin(None)
            hub.follow_changes()
            hub.tasks.spawn(app.keep_up())
            serving = asyncio.create_task(server.serve([listener]))
            gc.freeze()  # or each full collection walks every module again
            log.info("Serving %s/mcp", origin)
            try:
                await asyncio.shield(serving)
            finally:
                with anyio.CancelScope(shield=True):
                    await app.sessions.drain()
                    server.should_exit = True
                    await serving
                    if app.telemetry:
                        await asyncio.to_thread(app.telemetry.close)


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


def _allow_more_files() -> None:
    """Each connection is a file and each local server four, and the usual limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
