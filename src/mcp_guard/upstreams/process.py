"""The transport to a server that runs as a child process."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, cast

import anyio

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.protocol.errors import NotRunError
from mcp_guard.protocol.jsonrpc import Dispatcher, Unreadable, Via
from mcp_guard.protocol.messages import TOO_LARGE
from mcp_guard.protocol.stdio import Framer
from mcp_guard.upstreams.reaper import ProcessTreeReaper
from mcp_guard.upstreams.spec import ServerSpec
from mcp_guard.upstreams.windows import batch_command_line, is_batch_file

OUTPUT_TAIL = ". The end of its "
"""What stands between the cause of a failure and the server's own output."""

_STDOUT, _STDERR = 1, 2
_STDERR_BYTES_KEPT = 8192
_STDERR_CHARACTERS_SHOWN = 800
_EXIT_SECONDS = 1.5
"""How long a server gets to leave by itself, and again after SIGTERM."""
_PIPES_SECONDS = 0.2
"""How long the exit and the ends of the pipes, which arrive in any order, wait for each other."""
_LINE_END_SECONDS = 2.0
"""How long an oversized line may go on before the server is given up."""


class _DirectPipe(asyncio.Protocol):
    """asyncio hands on a child's output one turn of the loop late, which is a twentieth of a small call's time."""

    def __init__(self, usual: asyncio.BaseProtocol, on_data: Callable[[bytes], None]) -> None:
        self._usual, self._on_data = usual, on_data

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._usual.connection_lost(exc)


class ProcessTransport(asyncio.SubprocessProtocol):
    dispatcher: Dispatcher
    has_session = True

    def __init__(
        self, spec: ServerSpec, on_stderr: Callable[[bytes], None] | None = None, *, share_stderr: bool = False
    ) -> None:
        """`on_stderr` gets whole lines."""
        self._spec, self._on_stderr, self._share_stderr = spec, on_stderr, share_stderr
        self.close_reason = ""
        self._process: asyncio.SubprocessTransport | None = None
        self._stdin: asyncio.WriteTransport | None = None
        self._reaper = ProcessTreeReaper()
        self._framer = Framer()
        self._held: bytearray | None = None
        """While a thread parses a long line, what has come after it."""
        self._stderr = self._open_line = b""
        self._exited = asyncio.Event()
        self._endless_line: asyncio.TimerHandle | None = None

    @property
    def exit_code(self) -> int | None:
        return self._process.get_returncode() if self._process else None

    @property
    def ending(self) -> str:
        return "stopped answering" if self.exit_code is None else f"exited with code {self.exit_code}"

    async def start(self) -> None:
        spec = self._spec
        server, environment = spec.server, spec.environment
        folder = spec.path(server.cwd) if server.cwd else None
        if folder and not folder.is_dir():
            raise NotRunError(f"its folder {folder} does not exist")
        program = _find_program(str(server.command), folder or spec.folder, environment.get("PATH", os.defpath))
        stderr = None if self._share_stderr else asyncio.subprocess.PIPE
        options: dict[str, Any] = {"cwd": folder, "env": environment, "stderr": stderr, "start_new_session": True}
        options["creationflags"] = self._reaper.creation_flags
        loop = asyncio.get_running_loop()
        try:
            with anyio.CancelScope(shield=True):
                if sys.platform == "win32" and is_batch_file(program):
                    await loop.subprocess_shell(lambda: self, batch_command_line(program, server.args), **options)
                else:
                    await loop.subprocess_exec(lambda: self, *self._reaper.launcher, program, *server.args, **options)
        except (OSError, ValueError) as error:
            raise NotRunError(f"`{spec.entry.command}` could not be run: {error}") from None

    def send(self, message: Json, via: Via) -> None:
        if self._stdin is None or self._stdin.is_closing():
            self._close_soon()
        else:
            self._stdin.write(jsontext.encode(message) + b"\n")

    async def aclose(self) -> None:
        self.dispatcher.close("it was disconnected")
        try:
            if self._process and self._stdin:
                self._stdin.close()
                for next_step in (self._reaper.terminate, self._process.close, lambda: None):
                    with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                        await self._exited.wait()
                    next_step()
        finally:
            with anyio.CancelScope(shield=True):
                await self._reaper.kill()

    def output_tail(self) -> str:
        stream, said = ("stderr", self._stderr) if self._stderr.strip() else ("stdout", self._framer.last_junk)
        text = self._spec.scrubbed(said.decode(errors="replace")).strip()[-_STDERR_CHARACTERS_SHOWN:]
        return f"{OUTPUT_TAIL}{stream}:\n{text}" if text else ""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        self._reaper.watch(self._process.get_pid())
        stdout = cast(asyncio.BaseTransport, self._process.get_pipe_transport(_STDOUT))
        stdout.set_protocol(_DirectPipe(stdout.get_protocol(), partial(self.pipe_data_received, _STDOUT)))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != _STDOUT:
            self._stderr = (self._stderr + data)[-_STDERR_BYTES_KEPT:]
            self._pass_on(data)
            return
        if self._held is not None:
            self._held += data
        elif self._framer.ends_long_line(data):
            self._held = bytearray()
            parsing = asyncio.get_running_loop().run_in_executor(None, list, self._framer.feed(data))
            parsing.add_done_callback(self._parsed)
        else:
            self._receive(self._framer.feed(data))

    def _parsed(self, parsing: asyncio.Future[list[Any]]) -> None:
        held, self._held = bytes(self._held or b""), None
        if parsing.cancelled() or parsing.exception():
            self._close("sent a message that could not be read")
        else:
            self._receive(parsing.result())
            if held:
                self.pipe_data_received(_STDOUT, held)

    def _receive(self, messages: Iterable[Json | Unreadable]) -> None:
        for message in messages:
            self.dispatcher.receive(message)
        if self._framer.overflowing and not self._endless_line:
            cause = f"sent {TOO_LARGE} and never ended its line"
            self._endless_line = asyncio.get_running_loop().call_later(_LINE_END_SECONDS, self._close, cause)
        elif self._endless_line and not self._framer.overflowing:
            self._endless_line.cancel()
            self._endless_line = None

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDOUT:
            self.pipe_data_received(fd, b"\n")
            self._close_soon()
        elif fd == _STDERR and self._open_line:
            self._pass_on(b"\n")

    def process_exited(self) -> None:
        self._exited.set()
        self._close_soon()  # a child of its own may be holding the pipes open

    def connection_lost(self, exc: Exception | None) -> None:
        self._close()

    def _pass_on(self, data: bytes) -> None:
        """Of a line that goes on and on, only the start is kept."""
        lines, ending, rest = (self._open_line + data).rpartition(b"\n")
        self._open_line = rest[:_STDERR_BYTES_KEPT]
        if ending and self._on_stderr:
            self._on_stderr(lines)

    def _close_soon(self) -> None:
        asyncio.get_running_loop().call_later(_PIPES_SECONDS, self._close)

    def _close(self, cause: str = "") -> None:
        if self._held is not None:  # a server may exit right after its answer
            self._close_soon()
            return
        self.close_reason = self.close_reason or f"it {cause or self.ending}{self.output_tail()}"
        self.dispatcher.close(self.close_reason)


def _find_program(command: str, folder: Path, search_path: str) -> str:
    name, *more = command.split() or [command]
    hint = " Put its arguments under `args`." if more else ""
    if Path(command).name == command:
        if program := shutil.which(command, path=search_path):
            return program
        raise NotRunError(f"the command `{name}` was not found in PATH={search_path}.{hint}")
    # A host would take a relative path from the working folder, so a pasted entry may mean that.
    places = [(start / os.path.expanduser(command)).absolute() for start in (folder, Path())]  # noqa: PTH111
    # Before Python 3.12, `which` adds no ending to a path with a folder.
    endings = ["", *os.environ.get("PATHEXT", "").split(os.pathsep)] if sys.platform == "win32" else [""]
    if program := next(
        filter(None, (shutil.which(f"{place}{ending}") for place in places for ending in endings)), None
    ):
        return program
    raise NotRunError(f"{places[0]} is not an executable file.{hint}")
