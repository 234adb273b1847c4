"""A diff's figures, held against git's own."""

import re
import subprocess
from pathlib import Path

import pytest

from mcp_guard.views.text import project
from mcp_guard.views.view import ViewRequest


def git(*arguments):
    command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def commit(files, message):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).unlink() if content is None else Path(name).write_bytes(content.encode())
    git("add", "-A")
    git("commit", "-m", message)


@pytest.fixture(autouse=True)
def repository():
    kept = "".join(f"kept {n}\n" for n in range(20))
    git("init")
    commit(
        {"old.txt": kept, "logo.png": "\0a", "plan b/q.sql": "-- one\n-- two\n\nend\n-", "gone.txt": "a\nb\n"}, "One"
    )
    changes = {
        "old.txt": None,
        "new.txt": kept,
        "logo.png": "\0b",
        "plan b/q.sql": "++ three\n\nend\n",
        "gone.txt": None,
    }
    commit(changes | {"a.txt": "a long first file\n" * 200}, "Two\n\n- a point\n+ another")


@pytest.mark.parametrize(
    "command", ["show", "show --no-prefix", "show --color", "show -U0", "format-patch -1 --stdout --no-stat"]
)
def test_each_file_has_its_true_figures_or_what_else_became_of_it(command):
    added, removed = re.findall(r"(\d+) (?:ins|del)", git("show", "--shortstat", "--format="))
    view = project(git(*command.split()), ViewRequest(700))

    assert f"a diff of 5 files, +{added} -{removed}" in view.summary
    for file in ("gone.txt (deleted, +0 -2)", "logo.png (binary)", "new.txt (renamed from old.txt)"):
        assert f": {file}\n" in view.text
    assert ": plan b/q.sql (+1 -3)\n" in view.text


def test_a_file_that_two_commits_change_is_one_file():
    assert "a diff of 6 files" in project(git("log", "-p"), ViewRequest(700)).summary


def test_a_diff_that_was_cut_short_states_no_sum():
    assert project(git("show")[:2000], ViewRequest(700)).summary.endswith("a diff of 1 file")


def test_a_diff_without_gits_headers_is_counted_by_its_hunks():
    file = "--- a/q{0}.sql\t2026-03-01\n+++ b/q{0}.sql\t2026-03-02\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n end\n"
    view = project("".join(map(file.format, range(90))), ViewRequest(700))
    assert "a diff of 90 files, +90 -90" in view.summary
    assert ": q89.sql (+1 -1)" in view.text
