"""`mcp-guard wrap`."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from mcp_guard.config.model import Config
from mcp_guard.config.reloading import follow_config
from mcp_guard.config.servers import Server
from mcp_guard.pipeline.invoke import Calls
from mcp_guard.protocol.channel import Channel
from mcp_guard.protocol.jsonrpc import Peer
from mcp_guard.protocol.listing import TOOLS
from mcp_guard.protocol.stdio import HostPipe
from mcp_guard.protocol.suspended import Pauses
from mcp_guard.protocol.wire import LAST_WORDS, Wire
from mcp_guard.server.duplex import relay
from mcp_guard.server.proxy import Interceptor
from mcp_guard.upstreams.process import open_stdio
from mcp_guard.upstreams.spec import Launch

log = logging.getLogger(__name__)


async def wrap_stdio(name: str, command: Sequence[str], config: Config) -> int:
    """Ends when the server does, and with its exit code, so that the host sees it go."""
    program, *arguments = (part.replace("${", "$${") for part in command)  # the host has filled in its own variables
    launch = Launch(name, Server(command=program, args=tuple(arguments)), Path(), config.timeouts, os.environ)
    channel = Channel(lambda message: pipe.write(message))
    pipe = HostPipe(channel.deliver)
    host = Peer(Wire(channel, channel, is_http=False))

    async with Calls.open(config) as calls, open_stdio(launch, share_stderr=True) as wire:

        async def reconfigure(changed: Config) -> None:
            await calls.reconfigure(changed)
            await host.notify(TOOLS.changed, {})

        interceptor = Interceptor(name, calls, Pauses(calls.tasks))
        calls.tasks.spawn(follow_config(config, reconfigure))
        if not await relay(host, Peer(wire), interceptor):
            return 0
        log.info("`%s` %s", command[0], wire.obituary().partition(LAST_WORDS)[0])
        code = wire.exit_code()
        return 1 if code is None or code < 0 else code
