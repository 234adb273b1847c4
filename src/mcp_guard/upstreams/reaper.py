"""Ties a server's whole process tree to the gateway's life, so that not even a SIGKILL leaves any of it behind."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress

if sys.platform == "win32":
    import psutil
    import win32api
    import win32con
    import win32job

    class ProcessTreeReaper:
        """A job object, which Windows empties when its last handle closes."""

        launcher: tuple[str, ...] = ()
        creation_flags = win32con.CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW
        """A launcher such as npx would start its child before it is in the job."""

        def __init__(self) -> None:
            self._job = win32job.CreateJobObject(None, "")
            limits = win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)
            limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)

        def watch(self, pid: int) -> None:
            try:
                process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
                win32job.AssignProcessToJobObject(self._job, process)
            finally:
                psutil.Process(pid).resume()

        def terminate(self) -> None:
            win32job.TerminateJobObject(self._job, 1)

        async def kill(self) -> None:
            self._job.Close()

else:
    import resource
    import secrets
    import shutil

    import anyio

    _RLIMIT_LOCKS = 10
    """Linux has not enforced this limit since 2.4, but every descendant inherits it and /proc shows it. So a value
    marks a server's processes, even one that has left its group, lost its parent and cleared its environment."""

    _SCRIPT = """
        read group mark || exit
        send() {
            kill -s "$1" -- "-$group"; missed=$?
            for limits in $([ -z "$mark" ] || grep -ls "^Max file locks  *$mark " /proc/[0-9]*/limits); do
                process=${limits%/*}; kill -s "$1" "${process##*/}" && missed=0
            done
            return $missed
        }
        read now || { send TERM && sleep 1; } || exit
        send KILL && send KILL  # the second is for what was forked meanwhile
    """

    class ProcessTreeReaper:
        """A shell that waits on a pipe from the gateway, and ends the server's processes when the pipe closes."""

        creation_flags = 0

        def __init__(self) -> None:
            self._group: int | None = None
            can_mark = sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
            self._mark = 2**30 + secrets.randbits(30) if can_mark else None
            prlimit = self._mark and shutil.which("prlimit", path=os.defpath)
            self.launcher = (prlimit, f"--locks={self._mark}:", "--") if prlimit else ()
            """To start the server with. Without it, a child that it starts at once may not get the mark."""
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", os.defpath)])},
                start_new_session=True,
            )
            # If this gateway is itself a server of another, the watcher has to outlast it.
            self._set_limit(self._watcher.pid, resource.RLIM_INFINITY)

        def watch(self, pid: int) -> None:
            """The process must lead a group of its own."""
            assert self._watcher.stdin
            self._group = pid
            self._set_limit(pid, self._mark or 0)
            self._watcher.stdin.write(f"{pid} {self._mark or ''}\n".encode())

        def terminate(self) -> None:
            self._signal(signal.SIGTERM)

        async def kill(self) -> None:
            """Kill whatever is left."""
            self._signal(signal.SIGKILL)
            await anyio.to_thread.run_sync(self._watcher.communicate, b"now\n" if self._group else b"")

        def _signal(self, number: int) -> None:
            if self._group is not None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._group, number)

        def _set_limit(self, pid: int, value: int) -> None:
            if sys.platform == "linux" and self._mark:
                with suppress(OSError):
                    resource.prlimit(pid, _RLIMIT_LOCKS, (value, resource.RLIM_INFINITY))
