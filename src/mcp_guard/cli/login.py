"""`login`."""

from __future__ import annotations

import asyncio
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from mcp_guard.cli.common import config_option, say
from mcp_guard.core.model import GuardError
from mcp_guard.installer.inventory import Inventory
from mcp_guard.installer.model import Machine
from mcp_guard.storage.sqlite.server_log import ServerLog


@click.command("login")
@click.argument("server")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@config_option
def login_command(server: str, no_browser: bool, config_path: Path | None) -> None:
    """Log in to a remote server with OAuth."""
    from mcp_guard.upstreams.logins import log_in
    from mcp_guard.upstreams.remote import ssl_context

    async def open_url(url: str) -> None:
        say(f"To log in, open {url}", err=True)
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()  # some browsers block

    machine = Machine.current()
    found = Inventory.read(machine, config_path).named(server)
    # Hosts may have different servers of one name. A login belongs to an address.
    for spec in {each.server.url: each.spec for each in found if each.server.url}.values() or [found[0].spec]:
        asyncio.run(log_in(spec, machine.state, ssl_context(spec), open_url))
    with suppress(GuardError):
        for each in found:
            ServerLog(machine.state).write(server, each.spec.fingerprint, [], "stopped", None)
    say(f"Logged in to {server}. Running gateways use the login from their next call.")
