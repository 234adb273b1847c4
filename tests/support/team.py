"""A team's gateway, its users' keys, and a real OpenID provider."""

import subprocess
from pathlib import Path

import httpx2

from mcp_guard.config.state import state_folder
from mcp_guard.core.model import User
from mcp_guard.identity.keys import new_key
from mcp_guard.storage.keys import KeyStore
from support import TOOLS
from support.real import free_port
from support.serving import NO_CERTIFICATES, HttpHost, serve

NODE_MODULES = TOOLS / "node" / "node_modules"


def bearer(credential):
    return {"authorization": f"Bearer {credential}"}


class Team:
    """`users` gives each one's groups."""

    def __init__(self, rig, users=None, **settings):
        self.rig = rig.configure(**settings)
        self.store = KeyStore(state_folder(), rig.settings.get("store", {}).get("url"))
        users = {"ann": (), "bob": ()} if users is None else users
        self.keys = {name: new_key(self.store, User(name, groups)) for name, groups in users.items()}

    def serve(self, *options):
        """Start one more replica, and return its origin."""
        self.origin = serve(self.rig, *options, own_key=True)
        return self.origin

    def host(self, user, origin=None, path="/mcp", **options):
        return HttpHost(self.rig, (origin or self.origin) + path, headers=bearer(self.keys[user]), **options)


class Provider:
    def __init__(self, rig):
        self.port, self._process = free_port(), None
        self.issuer = f"http://127.0.0.1:{self.port}"
        rig.callback(self.stop)
        self.start()

    def start(self):
        command = ["node", str(Path(__file__).with_name("oidc_provider.mjs")), str(NODE_MODULES), str(self.port)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert "ready\n" in iter(self._process.stdout.readline, "")

    def stop(self):
        with self._process:
            self._process.terminate()


def browser(user):
    """One that is logged in at the provider."""
    return httpx2.Client(cookies={"as": user}, follow_redirects=True, trust_env=False, verify=NO_CERTIFICATES)
