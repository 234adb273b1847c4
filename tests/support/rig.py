"""A configuration with scripted servers, and the ways to run the real command on it."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from mcp_guard.library.gateway import Gateway
from support import MCP_GUARD
from support.host import Host


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


class Scripted:
    """A scripted server, as seen from outside. See upstream.py for the script."""

    def __init__(self, folder, name, script):
        self.name, self._file = name, folder / f"script-{name.encode().hex()}.json"
        self.log = self._file.with_suffix(".log")
        self.command = [sys.executable, "-S", str(Path(__file__).with_name("upstream.py")), str(self._file)]
        self.entry = {"command": self.command[0], "args": self.command[1:]}
        self.rescript(**script)

    def rescript(self, **script):
        """For its next start."""
        self.script = {"name": self.name, "log": str(self.log), **script}
        self._file.write_text(json.dumps(self.script))

    def received(self, method):
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [message for message in map(json.loads, lines) if message.get("method") == method]

    def runs(self, tool=None):
        return sum(tool in (None, call["params"]["name"]) for call in self.received("tools/call"))

    @property
    def starts(self):
        return len(self.received("started"))

    @property
    def pids(self):
        return self.received("started")[-1]["pids"]


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.servers, self.settings = folder, {}, {}
        self.config, self.log = folder / "rig.yml", folder / "stderr.log"

    def server(self, name, **script):
        server = Scripted(self.folder, name, script)
        self.servers[name] = server.entry
        return server

    def configure(self, **settings):
        self.settings |= settings
        self.config.write_text(json.dumps({"servers": self.servers, **self.settings}))
        return self

    def host(self, command, **options):
        host = Host(command, self.log, **options)
        self.callback(host.close)
        return host.greet()

    def start(self, **options):
        self.configure()
        return self.host([*MCP_GUARD, "start", "--config", str(self.config)], **options)

    def wrap(self, server, **options):
        self.configure()
        return self.host(
            [*MCP_GUARD, "wrap", "--name", server.name, "--config", str(self.config), "--", *server.command], **options
        )

    def run(self, *arguments, **options):
        """A command that ends by itself."""
        self.configure()
        command = [*MCP_GUARD, *arguments, "--config", str(self.config)]
        return subprocess.run(command, capture_output=True, text=True, timeout=100, **{"input": "", **options})

    def embed(self):
        """The gateway in this process, which is far quicker to start: `async with rig.embed() as gateway`."""
        return Gateway.open(self.configure().config)
