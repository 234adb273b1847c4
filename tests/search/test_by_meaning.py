import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from mcp_guard.config.search import Search
from mcp_guard.search import finder as finder_module
from mcp_guard.search import vectors
from mcp_guard.search.finder import VECTORS_FILE, Finder
from support import ROOT
from support.toolbox import CATALOG, MODEL, NO_MODEL, QUERIES, UNSERVED, refs_in, tool

pytestmark = pytest.mark.skipif(MODEL is None, reason=NO_MODEL)

SETTINGS = Search(model=str(MODEL))
FEW = CATALOG[:8]
PARAPHRASE, MEANT = "has my package been delivered", "shop.track_shipment"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(finder_module, "EMBEDDING_WAIT_SECONDS", 100)


def embedded(state, tools, settings=SETTINGS):
    """How many passages `prepare` has to embed."""
    steps = []
    assert Finder(settings, state).prepare(tools, lambda *step: steps.append(step)).by_meaning
    return len(steps)


def test_most_queries_find_their_tool_and_most_others_are_told_that_none_fits(state):
    finder = Finder(SETTINGS, state)

    served = [(meant, finder.find(CATALOG, query)) for query, meant in QUERIES.items()]

    assert sum(found.top.ref == meant for meant, found in served) >= 0.7 * len(served)
    assert sum(meant in refs_in(found.text)[:5] for meant, found in served) >= 0.95 * len(served)
    assert sum(found.close for _, found in served) >= 0.85 * len(served)
    assert sum(finder.find(CATALOG, query).close for query in UNSERVED) <= 0.2 * len(UNSERVED)


@pytest.mark.parametrize("query", ["\ud800 parcel", "???", "parcel " * 10**5], ids=["surrogate", "no words", "huge"])
def test_odd_tools_and_queries_get_an_answer(state, query):
    found = Finder(SETTINGS, state).find((tool("_._"), tool("a.b", "\ud800" * 10**5)), query)

    assert refs_in(found.text)
    assert "words alone" not in found.text


def test_only_a_changed_tool_is_embedded_again(state):
    changed = tool(FEW[0].ref, FEW[0].description + " Fifty a page.", FEW[0].schema)

    assert embedded(state, FEW) > len(FEW)
    assert embedded(state, FEW) == 0
    assert embedded(state, (changed, *FEW[1:])) == 1


def test_what_a_search_embedded_is_kept_and_gives_the_same_answer(state):
    first = Finder(SETTINGS, state).find(FEW, PARAPHRASE, limit=8)

    assert embedded(state, FEW) == 0
    assert Finder(SETTINGS, state).find(FEW, PARAPHRASE, limit=8) == first


def test_another_model_gets_vectors_of_its_own(state, tmp_path):
    other = shutil.copytree(MODEL, tmp_path / "other")
    (other / "1_Pooling").mkdir()
    (other / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')

    assert embedded(state, FEW) == embedded(state, FEW, Search(model=str(other)))


def test_a_damaged_file_is_rebuilt(state):
    whole = embedded(state, FEW)
    (state / VECTORS_FILE).write_bytes(b"not a database" * 100)

    assert embedded(state, FEW) == whole
    assert embedded(state, FEW) == 0


def test_a_damaged_vector_is_embedded_again(state):
    embedded(state, FEW)
    with closing(sqlite3.connect(state / VECTORS_FILE)) as database, database:
        database.execute("update vectors set vector = x'00' where id = 9")

    assert embedded(state, FEW) == 1


def test_a_file_of_a_newer_format_is_left_alone(state):
    state.mkdir()
    with closing(sqlite3.connect(state / VECTORS_FILE)) as database:
        database.execute("pragma user_version = 99")
    before = (state / VECTORS_FILE).read_bytes()

    assert Finder(SETTINGS, state).find(FEW, PARAPHRASE).top.ref == MEANT
    assert (state / VECTORS_FILE).read_bytes() == before


def test_search_goes_by_meaning_without_a_usable_state_folder(state):
    state.write_text("a file is in the way")

    assert Finder(SETTINGS, state).find(FEW, PARAPHRASE).top.ref == MEANT


def test_the_file_keeps_only_the_newest_vectors(state, monkeypatch):
    monkeypatch.setattr(vectors, "MOST_VECTORS", 10)

    assert embedded(state, FEW) - embedded(state, FEW) == 10


def test_a_catalog_that_is_not_indexed_is_searched_by_words_in_the_meantime(state, monkeypatch):
    monkeypatch.setattr(finder_module, "EMBEDDING_WAIT_SECONDS", 0)
    finder = Finder(SETTINGS, state)

    early = finder.find(CATALOG, "track shipment")
    for thread in threading.enumerate():
        if thread.name == "mcp-guard embedding":
            thread.join()
    late = finder.find(CATALOG, PARAPHRASE)

    assert (early.top.ref, "still being built" in early.text) == (MEANT, True)
    assert (late.top.ref, "still being built" in late.text) == (MEANT, False)


def run(state, *lines):
    """In a process of its own, with a Finder at hand."""
    preamble = [
        f"import os, pathlib, sys; sys.path.insert(0, {str(ROOT / 'tests')!r})",
        "from support.toolbox import *",
        "from mcp_guard.search import finder as module",
        f"finder = module.Finder(module.Search(model=str(MODEL)), pathlib.Path({str(state)!r}))",
    ]
    done = subprocess.run([sys.executable, "-c", "\n".join([*preamble, *lines])], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_only_a_search_loads_the_model_and_its_telemetry_is_off(state, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)

    assert run(
        state,
        "finder.find(CATALOG, 'shop.get_order'), finder.find(CATALOG, '', server='shop')",
        "print(any(name in sys.modules for name in ('numpy', 'onnxruntime', 'huggingface_hub')))",
        "finder.find(CATALOG[:2], 'orders')",
        "print('onnxruntime' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])",
    ) == ["False", "True", "1"]


def test_a_process_ends_cleanly_in_the_middle_of_embedding(state):
    run(state, "module.EMBEDDING_WAIT_SECONDS = 0.2", "finder.find(large_catalog(3000), 'orders')")

    with closing(sqlite3.connect(state / VECTORS_FILE)) as database:
        assert 0 < database.execute("select count(*) from vectors").fetchone()[0] < 3000
