"""How well find_tool ranks, and how its time grows with the catalog.

Run it as `python benchmarks/search.py [SIZE...]`, after `make test` has downloaded the models.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from mcp_guard.config.search import Search
from mcp_guard.core.tokens import estimate
from mcp_guard.search.finder import Finder
from support.toolbox import (
    CATALOG,
    HAS_BOTH_MODELS,
    HF_HOME,
    IN_OTHER_LANGUAGES,
    MODEL,
    NO_MODEL,
    QUERIES,
    UNSERVED,
    large_catalog,
    refs_in,
)

SETTINGS = {
    "both models": Search(),
    "the English model": Search(model=str(MODEL)),
    "words alone": Search(semantic=False),
}
SIZES = [int(size) for size in sys.argv[1:]] or [100, 1_000, 10_000]


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def quality(settings, home):
    finder = Finder(settings, home)
    finder.prepare(CATALOG)
    served = [(meant, finder.find(CATALOG, query)) for query, meant in QUERIES.items()]
    first, five = (mean(meant in refs_in(found.text)[:most] for meant, found in served) for most in (1, 5))
    doubted = mean(not found.close for _, found in served)
    declined = mean(not finder.find(CATALOG, query).close for query in UNSERVED)
    abroad = mean(finder.find(CATALOG, query).top.ref == meant for query, meant in IN_OTHER_LANGUAGES.items())
    tokens = mean(estimate(found.text) for _, found in served)
    finder.close()
    return (
        f"first {first:.0%}, in five {five:.0%}, first in other languages {abroad:.0%}, {tokens:.0f} tokens; "
        f"no close match {declined:.0%} when none fits, {doubted:.0%} when one does"
    )


def speed(settings, home, size):
    tools, finder = large_catalog(size), Finder(settings, home)
    index = seconds(finder.prepare, tools)
    first = seconds(finder.find, tools, "list open orders")
    later = median(seconds(finder.find, tools, query) for query in QUERIES)
    finder.close()
    return f"{size:>6} tools: index {index:.1f} s, first search {first:.2f} s, later ones {1000 * later:.1f} ms"


def main():
    if not HAS_BOTH_MODELS:
        sys.exit(NO_MODEL)
    os.environ["HF_HOME"] = str(HF_HOME)
    print(f"{len(CATALOG)} tools, {len(QUERIES)} queries that one serves, {len(UNSERVED)} that none does")
    for name, settings in SETTINGS.items():
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {quality(settings, Path(folder, 'quality'))}")
            for size in SIZES:
                print(speed(settings, Path(folder, str(size)), size), flush=True)


if __name__ == "__main__":
    main()
