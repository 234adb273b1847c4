"""A server that runs as a child process."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.protocol.channel import Channel
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.protocol.framing import TOO_LARGE, Framer
from mcp_guard.protocol.wire import LAST_WORDS, Wire
from mcp_guard.upstreams.reaper import Lifeline
from mcp_guard.upstreams.spec import Launch
from mcp_guard.upstreams.windows import batch_command_line, is_batch_file

_STDOUT = 1
_STDERR_BYTES_KEPT = 8192
_STDERR_CHARACTERS_SHOWN = 800
_EXIT_SECONDS = 1.5
"""How long a server gets to leave by itself, and again after SIGTERM."""
_LAST_WORDS_SECONDS = 0.2
"""How long the exit and the ends of the pipes, which arrive in any order, wait for each other."""
_LINE_END_SECONDS = 2.0
"""How long an oversized line may go on before the server is given up."""


@asynccontextmanager
async def open_stdio(launch: Launch, *, share_stderr: bool = False) -> AsyncIterator[Wire]:
    child, lifeline = _Child(launch), Lifeline()
    try:
        with anyio.CancelScope(shield=True):
            await _spawn(child, launch, stderr=None if share_stderr else asyncio.subprocess.PIPE)
            lifeline.hold(child.process.get_pid())
        try:
            yield Wire(
                child.channel,
                child.channel,
                is_http=False,
                obituary=child.obituary,
                last_words=child.last_words,
                exit_code=child.process.get_returncode,
            )
        finally:
            with anyio.CancelScope(shield=True):
                await child.stop(lifeline)
    finally:
        lifeline.cut()


async def _spawn(child: _Child, launch: Launch, stderr: int | None) -> None:
    server, environment = launch.server, launch.environment
    folder = launch.path(server.cwd) if server.cwd else None
    if folder and not folder.is_dir():
        raise NotRunError(f"its folder {folder} does not exist")
    program = _find_program(str(server.command), folder or launch.folder, environment.get("PATH", os.defpath))
    options: dict[str, Any] = {"cwd": folder, "env": environment, "stderr": stderr, "start_new_session": True}
    loop = asyncio.get_running_loop()
    try:
        if sys.platform == "win32" and is_batch_file(program):
            await loop.subprocess_shell(lambda: child, batch_command_line(program, server.args), **options)
        else:
            await loop.subprocess_exec(lambda: child, program, *server.args, **options)
    except (OSError, ValueError) as error:
        raise NotRunError(f"`{launch.entry.command}` could not be run: {error}") from None


def _find_program(command: str, folder: Path, search_path: str) -> str:
    name, *more = command.split() or [command]
    hint = " Put its arguments under `args`." if more else ""
    if Path(command).name == command:
        if program := shutil.which(command, path=search_path):
            return program
        raise NotRunError(f"the command `{name}` was not found in PATH={search_path}.{hint}")
    # A host would take a relative path from the working folder, so a pasted entry may mean that.
    places = [(start / os.path.expanduser(command)).absolute() for start in (folder, Path())]  # noqa: PTH111
    if program := next(filter(None, map(shutil.which, map(str, places))), None):
        return program
    raise NotRunError(f"{places[0]} is not an executable file.{hint}")


class _Child(asyncio.SubprocessProtocol):
    process: asyncio.SubprocessTransport

    def __init__(self, launch: Launch) -> None:
        self.channel = Channel(self._write)
        self._launch = launch
        self._framer = Framer()
        self._stderr = b""
        self._exited = anyio.Event()
        self._endless_line: asyncio.TimerHandle | None = None
        self._fault: str | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.process = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != _STDOUT:
            self._stderr = (self._stderr + data)[-_STDERR_BYTES_KEPT:]
            return
        for message in self._framer.feed(data):
            self.channel.deliver(message)
        if self._framer.overflowing and not self._endless_line:
            self._endless_line = asyncio.get_running_loop().call_later(_LINE_END_SECONDS, self._give_up)
        elif self._endless_line and not self._framer.overflowing:
            self._endless_line.cancel()
            self._endless_line = None

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDOUT:
            self.pipe_data_received(fd, b"\n")
            self._end_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._end_soon()  # a child of its own may be holding the pipes open

    def connection_lost(self, exc: Exception | None) -> None:
        self.channel.deliver(None)

    def obituary(self) -> str:
        code = self.process.get_returncode()
        ending = "stopped answering" if code is None else f"exited with code {code}"
        return (self._fault or ending) + self.last_words()

    def last_words(self) -> str:
        stream, said = ("stderr", self._stderr) if self._stderr.strip() else ("stdout", self._framer.last_junk)
        text = self._launch.scrubbed(said.decode(errors="replace")).strip()[-_STDERR_CHARACTERS_SHOWN:]
        return f"{LAST_WORDS}{stream}:\n{text}" if text else ""

    async def stop(self, lifeline: Lifeline) -> None:
        self._stdin.close()
        for next_step in (lifeline.terminate, self.process.close):
            with anyio.move_on_after(_EXIT_SECONDS):
                await self._exited.wait()
            next_step()
        with anyio.move_on_after(_EXIT_SECONDS):
            await self._exited.wait()

    @property
    def _stdin(self) -> asyncio.WriteTransport:
        pipe = self.process.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        return pipe

    async def _write(self, message: Json) -> None:
        if self._stdin.is_closing():
            self._end_soon()
        else:
            self._stdin.write(jsontext.encode(message) + b"\n")

    def _end_soon(self) -> None:
        asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self.channel.deliver, None)

    def _give_up(self) -> None:
        self._fault = f"sent {TOO_LARGE} and never ended its line"
        self.channel.deliver(None)
