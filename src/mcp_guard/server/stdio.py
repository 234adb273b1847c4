"""`start` and `wrap`: one host, on stdio."""

from __future__ import annotations

import gc
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from mcp_guard.config.model import Config
from mcp_guard.config.reloading import follow_config
from mcp_guard.config.servers import Server
from mcp_guard.core.model import User
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.tools import Tools
from mcp_guard.pipeline.invoke import Pipeline
from mcp_guard.protocol.callers import Caller
from mcp_guard.protocol.listing import TOOLS
from mcp_guard.protocol.stdio import StdioTransport
from mcp_guard.server.gateway import GatewaySession
from mcp_guard.server.proxy import ProxySession
from mcp_guard.upstreams.process import ProcessTransport
from mcp_guard.upstreams.spec import ServerSpec

log = logging.getLogger(__name__)

_LAST_REPLIES_SECONDS = 0.5
"""A script may write its requests and close the pipe at once."""


async def serve_stdio(config: Config) -> None:
    host = StdioTransport()
    async with Hub.open(config) as hub:
        session = GatewaySession(host, Tools(hub), User(), is_only_host=True)
        host.start()
        hub.follow_changes()
        gc.freeze()  # or each full collection walks every module again
        try:
            await host.ended.wait()
            await session.dispatcher.drain(_LAST_REPLIES_SECONDS)
        finally:
            session.close()


async def wrap_stdio(name: str, command: Sequence[str], config: Config) -> int:
    """Ends when the server does, and with its exit code, so that the host sees it go."""
    program, *arguments = (part.replace("${", "$${") for part in command)  # the host has filled in its own variables
    spec = ServerSpec(name, Server(command=program, args=tuple(arguments)), Path(), config.timeouts, os.environ)
    host, server = StdioTransport(), ProcessTransport(spec, share_stderr=True)
    async with Pipeline.open(config) as pipeline:
        session = ProxySession(host, pipeline, User(), name, server)

        async def reconfigure(changed: Config) -> None:
            await pipeline.reconfigure(changed)
            session.announce(TOOLS.changed, {})

        async def end_with_the_server() -> None:
            await session.stream(Caller(session.client))
            host.ended.set()

        try:
            await server.start()
            host.start()
            pipeline.tasks.spawn(follow_config(config, reconfigure))
            pipeline.tasks.spawn(end_with_the_server())
            await host.ended.wait()
            if not server.dispatcher.closed.is_set():
                await session.dispatcher.drain(_LAST_REPLIES_SECONDS)
                return 0
            log.info("`%s` %s", command[0], server.ending)
            return 1 if server.exit_code is None or server.exit_code < 0 else server.exit_code
        finally:
            session.close()
            await server.aclose()
