"""The time and memory that a view of text takes, shape by shape, and for texts that are very wide, deep or long.

python benchmarks/text.py [--megabytes 5] [--only NAME]... [--step view|focus|search|grep]

Each text is measured in a process of its own, which may use 2 GB and two minutes.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from mcp_guard.query.grep import grep
from mcp_guard.query.search.search import search
from mcp_guard.views.text import project
from mcp_guard.views.view import ViewRequest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import texts

MOST_BYTES, MOST_SECONDS, VIEW_TOKENS = 2 << 30, 120, 1700
PAGE = "<html><body>"
STEPS = {
    "view": lambda text: project(text, ViewRequest(VIEW_TOKENS)),
    "focus": lambda text: project(text, ViewRequest(VIEW_TOKENS, "garden 1234")),
    "search": lambda text: search(text, "garden 1234", as_json=False),
    "grep": lambda text: grep(text, None, "garden 1234", as_json=False),
}


def generated(make: Callable[[int], str], size: int) -> str:
    return make(size * 2000 // len(make(2000)))


def repeated(part: str | Callable[[int], str], size: int, head: str = "") -> str:
    text = bytearray(head.encode())
    for n in count():
        if len(text) >= size:
            break
        text += (part(n) if callable(part) else part.format(n)).encode()
    return text.decode()


def word(n: int) -> str:
    return "".join("ghijklmnop"[int(digit)] for digit in str(n))


TEXTS = {make.__name__: partial(generated, make) for _, make in texts.BY_SHAPE} | {
    "short lines": partial(repeated, "k{:x}\n"),
    "distinct words": partial(repeated, lambda n: f"{word(n)}\n"),
    "one-letter lines": partial(repeated, "a\n\n"),
    "distinct errors": partial(repeated, lambda n: f"error: {word(n)}\n"),
    "CI job": partial(
        repeated, "2026-03-02T10:00:00.0000000Z ##[error]{0}\n2026-03-02T10:00:00.0000000Z   at a.js:{0}\n"
    ),
    "wide log": partial(repeated, lambda n: f"10:00:00 ERROR {'a/b c.d 1 error ' * 100}{n}\n"),
    "wide spaces": partial(repeated, lambda n: f"a{' ' * 100_000}b\n"),
    "wide path": partial(repeated, "a/b c "),
    "deep report": partial(repeated, lambda n: f"{' ' * (n % 2000)}key{n}:\n"),
    "deep paths": partial(repeated, lambda n: f"{'d/' * (n % 1500)}f{n}.py\n"),
    "many folders": partial(repeated, "a/{0}/b/f.py\n"),
    "deep code": partial(repeated, lambda n: f"{' ' * (n % 2000)}def f{n}():\n"),
    "long code": partial(repeated, "def f{}():\n"),
    "deep snapshot": partial(repeated, lambda n: f'{" " * (n % 2000)}- button "b" [ref=e{n}]\n'),
    "many headings": partial(repeated, "## {}\n\n"),
    "long list": partial(repeated, "- {}\n", head="# A\n\n## B\n\n## C\n\n"),
    "many files": partial(repeated, "==> {}.py <==\n" + "x\n" * 9),
    "many entries": partial(repeated, "Id: {}\nState: a\n"),
    "many hunks": partial(repeated, "@@ -{0},0 +{0},1 @@\n+a\n", head="diff --git a/a b/a\n"),
    "many changed files": partial(repeated, "diff --git a/{0} b/{0}\nnew file mode 100644\n"),
    "many cursors": partial(repeated, "next_cursor: c{}\n"),
    "nested quotes": partial(repeated, "<blockquote>a reply", head=PAGE),
    "nested lists": partial(repeated, "<ul><li>a", head=PAGE),
    "nested divisions": partial(repeated, "<div>a", head=PAGE),
    "spanning cells": partial(repeated, "<tr><td colspan=1000 rowspan=1000>a", head=PAGE + "<table>"),
    "unclosed tags": partial(repeated, '<a b="', head=PAGE),
    "unclosed scripts": partial(repeated, "<svg <input ", head=PAGE),
    "many breaks": partial(repeated, "a<br>", head=PAGE),
}


def kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def measure(name: str, size: int, step: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    STEPS[step](texts.html(20))  # loads the converter and the tables
    text = TEXTS[name](size)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, started = kilobytes("VmRSS"), time.process_time()
    STEPS[step](text)
    seconds, added = time.process_time() - started, (kilobytes("VmHWM") - before) * 1024
    print(f"| {name} | {seconds:.2f} | {added / len(text):.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=5)
    parser.add_argument("--only", action="append", choices=TEXTS)
    parser.add_argument("--step", choices=STEPS, default="view")
    options = parser.parse_args()
    print("| text | CPU s | added memory, times the text |\n|---|---:|---:|", flush=True)
    for name in options.only or TEXTS:
        process = multiprocessing.Process(target=measure, args=(name, int(options.megabytes * 1e6), options.step))
        process.start()
        process.join()
        if process.exitcode:
            print(f"| {name} | failed | |", flush=True)
