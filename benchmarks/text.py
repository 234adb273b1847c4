"""How long a view of 8 MB of text takes, shape by shape, and how close the token estimate is.

python benchmarks/text.py [FILE...]    The files, if given, are measured in place of the generated texts.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import bpe_openai

from mcp_guard.core.tokens import estimate
from mcp_guard.views.text import project
from mcp_guard.views.view import ViewRequest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import texts

ENCODING = bpe_openai.get_encoding("o200k_base")
SIZE, COUNTED_CHARS, VIEW_TOKENS = 8_000_000, 40_000, 1400


def generated() -> Iterator[tuple[str, str]]:
    for _, make in texts.BY_SHAPE:
        yield make.__name__, make(SIZE * 2000 // len(make(2000)))


def true_count(text: str) -> int:
    return len(ENCODING.encode_ordinary(text))


def measure(name: str, text: str) -> str:
    started = time.process_time()
    view = project(text, ViewRequest(VIEW_TOKENS))
    viewed = time.process_time()
    project(text, ViewRequest(VIEW_TOKENS, focus="garden 1234"))
    focused = time.process_time()
    error = estimate(text[:COUNTED_CHARS]) / true_count(text[:COUNTED_CHARS]) - 1
    times = f"{viewed - started:.2f} | {focused - viewed:.2f}"
    return f"| {name} | {view.shape} | {true_count(view.text):,} | {times} | {error:+.0%} |"


if __name__ == "__main__":
    print("| text | shape | view, tokens | view, CPU s | with focus, CPU s | estimate's error |")
    print("|---|---|---:|---:|---:|---:|")
    files = [(name, Path(name).read_text(errors="replace")) for name in sys.argv[1:]]
    for name, text in files or generated():
        print(measure(name, text), flush=True)
