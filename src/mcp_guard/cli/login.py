"""`login`."""

from __future__ import annotations

import asyncio
import os
import threading
import webbrowser
from pathlib import Path

import click

from mcp_guard.cli.common import config_option, say
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core.model import GuardError


@click.command("login")
@click.argument("server")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@config_option
def login_command(server: str, no_browser: bool, config_path: Path | None) -> None:
    """Log in to a remote server with OAuth."""
    from mcp_guard.upstreams.logins import log_in
    from mcp_guard.upstreams.remote import ssl_context
    from mcp_guard.upstreams.spec import ServerSpec

    async def open_url(url: str) -> None:
        say(f"To log in, open {url}", err=True)
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()  # some browsers block

    spec = ServerSpec.of(server, _config_with(server, config_path), os.environ)
    asyncio.run(log_in(spec, state_folder(), ssl_context(spec), open_url))
    say(f"Logged in to {server}. Running gateways use the login from their next call.")


def _config_with(server: str, given: Path | None) -> Config:
    """An error message names only the server, and `install` writes a configuration for each host."""
    from mcp_guard.installer.receipts import installed_configs

    config = load_config(given)
    others = () if given else map(load_config, installed_configs(state_folder()))
    found = config if server in config.servers else next((each for each in others if server in each.servers), None)
    if found is None:
        raise GuardError(f"There is no server {server}. The configuration has: {', '.join(config.servers) or 'none'}.")
    return found
