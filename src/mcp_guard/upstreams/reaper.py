"""Ties a server's whole process tree to the gateway's life, so that not even a SIGKILL leaves any of it behind."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress

if sys.platform == "win32":
    import win32api
    import win32con
    import win32job

    class ProcessTreeReaper:
        """A job object, which Windows empties when its last handle closes."""

        def __init__(self) -> None:
            self._job = win32job.CreateJobObject(None, "")
            limits = win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)
            limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)

        def watch(self, pid: int) -> None:
            process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
            win32job.AssignProcessToJobObject(self._job, process)

        def terminate(self) -> None:
            win32job.TerminateJobObject(self._job, 1)

        def kill(self) -> None:
            self._job.Close()

else:

    class ProcessTreeReaper:
        """A shell that waits on a pipe from the gateway, and ends the process group when the pipe closes."""

        _SCRIPT = 'read group || exit; read never; kill -s TERM -- "-$group" && sleep 1 && kill -s KILL -- "-$group"'

        def __init__(self) -> None:
            self._group: int | None = None
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", self._SCRIPT],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", os.defpath)])},
                start_new_session=True,
            )

        def watch(self, pid: int) -> None:
            """The process must lead a group of its own."""
            assert self._watcher.stdin
            self._group = pid
            self._watcher.stdin.write(b"%d\n" % pid)

        def terminate(self) -> None:
            self._signal(signal.SIGTERM)

        def kill(self) -> None:
            """Kill whatever is left, and end the watcher."""
            self._signal(signal.SIGKILL)
            with self._watcher:
                self._watcher.kill()

        def _signal(self, number: int) -> None:
            if self._group is not None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._group, number)
