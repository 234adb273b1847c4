import subprocess
import sys
import time
from pathlib import Path

import pytest

from mcp_guard.core.model import GuardError
from mcp_guard.query.job import Job
from mcp_guard.query.worker import Worker

RECORDS = '[{"a": 1}, {"a": 2}]'
COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n)"
ENDLESS = {
    "grep": Job("a" * 60 + "!", "grep", "^(a+)+$", False),
    "path": Job(f'["{"a" * 60}!"]', "path", "$[?@ =~ /(a+)+$/]", False),
    "sql": Job(RECORDS, "sql", f"{COUNTING} select count(*) from n", False),
}
PARENT = """
from mcp_guard.query.job import Job
from mcp_guard.query.worker import Worker
worker = Worker()
print(worker._process.pid, flush=True)
worker.ask({job!r}, seconds=30)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def status(pid):
    """A process's state and its CPU time in ticks. One that is gone counts as a zombie."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return "Z", 0
    return fields[0], int(fields[11])


def soon(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize("selector", ENDLESS)
def test_a_query_that_runs_too_long_is_stopped(selector):
    with pytest.raises(GuardError, match=r"stopped after 0\.2 seconds"):
        Worker().ask(ENDLESS[selector], seconds=0.2)


def test_a_query_that_needs_too_much_memory_is_stopped():
    with pytest.raises(GuardError, match="too much memory"):
        Worker().ask(Job(RECORDS, "sql", "select length(hex(zeroblob(400000000)))", False))


def test_a_mistake_in_the_query_comes_back_as_it_was_raised():
    with pytest.raises(GuardError, match="Bad regular expression"):
        Worker().ask(Job("text", "grep", "(", False))


def test_the_worker_writes_nothing_to_our_output_and_answers_until_it_is_closed(capfd):
    worker = Worker()
    assert worker.ask(Job("half \ud83d", "grep", "\ud83d", False)).body == "1: half \ud83d"
    assert worker.ask(Job(RECORDS, "sql", "select sum(a) from rows", False)).body == "3"
    worker.close()
    assert not worker.is_alive
    assert capfd.readouterr() == ("", "")


def test_no_file_in_the_working_folder_is_imported(tmp_path, monkeypatch):
    for name in ("json", "pickle", "sqlite3", "mcp_guard"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    assert Worker().ask(Job(RECORDS, "sql", "select sum(a) from rows", False)).body == "3"


def test_an_interpreter_that_cannot_start_is_explained(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with pytest.raises(GuardError, match="could not be started"):
        Worker()


@on_linux
@pytest.mark.parametrize("selector", ["grep", "sql"])
def test_a_busy_worker_does_not_outlive_a_killed_gateway(selector):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT.format(job=ENDLESS[selector])], stdout=subprocess.PIPE
    ) as parent:
        pid = int(parent.stdout.readline())
        busy = soon(lambda: status(pid)[1] > 40, 20)
        parent.kill()
    assert busy
    assert soon(lambda: status(pid)[0] == "Z", 5)
