"""A real PostgreSQL of the tests' own, on a loopback port."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import TOOLS
from support.real import free_port

PLACES = [TOOLS / "postgres" / "bin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
PG_CTL = shutil.which("pg_ctl", path=os.pathsep.join([*map(str, PLACES), os.environ.get("PATH", "")]))
NO_POSTGRES = "PostgreSQL is not installed: `make test` installs it if micromamba is"


class Postgres:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="mcp-guard-postgres-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._control("initdb", "-o", "--auth trust --username guard --no-sync --encoding UTF8 --locale C")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._control("start", "--log", str(self.folder / "log"), "-o", options)

    def stop(self):
        self._control("stop", "--mode", "fast")

    def close(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        """The URL of an empty one."""
        import psycopg

        name, server = f"test_{secrets.token_hex(4)}", f"postgresql://guard@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return f"{server}/{name}"

    def _control(self, *arguments):
        command = [PG_CTL, "--silent", "--pgdata", str(self.folder / "data"), *arguments]
        subprocess.run(command, check=True, cwd=self.folder, user=self._user, stdout=subprocess.DEVNULL)
