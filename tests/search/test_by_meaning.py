import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from mcp_guard.config.search import Search
from mcp_guard.search import finder as finder_module
from mcp_guard.search.encoder import Encoder
from mcp_guard.search.finder import Finder
from mcp_guard.storage.sqlite import vectors
from support import ROOT
from support.toolbox import CATALOG, MODEL, NO_MODEL, QUERIES, UNSERVED, refs_in, tool

pytestmark = pytest.mark.skipif(MODEL is None, reason=NO_MODEL)

SETTINGS = Search(model=str(MODEL))
FEW = CATALOG[:8]
PARAPHRASE, MEANT = "has my package been delivered", "shop.track_shipment"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(finder_module, "INDEXING_WAIT_SECONDS", 100)


def embedded(state, tools, settings=SETTINGS):
    """How many passages `prepare` has to embed."""
    totals = [0]
    assert Finder(settings, state).prepare(tools, lambda _step, _done, total: totals.append(total)).by_meaning
    return totals[-1]


def workers():
    return [child for child in psutil.Process().children() if "mcp_guard.search.worker" in child.cmdline()]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_most_queries_find_their_tool_and_most_others_are_told_that_none_fits(state):
    finder = Finder(SETTINGS, state)

    served = [(meant, finder.find(CATALOG, query)) for query, meant in QUERIES.items()]

    assert sum(found.top.ref == meant for meant, found in served) >= 0.7 * len(served)
    assert sum(meant in refs_in(found.text)[:5] for meant, found in served) >= 0.95 * len(served)
    assert sum(found.close for _, found in served) >= 0.85 * len(served)
    assert sum(finder.find(CATALOG, query).close for query in UNSERVED) <= 0.2 * len(UNSERVED)


def test_odd_tools_and_queries_get_an_answer(state, caplog):
    finder, tools = Finder(SETTINGS, state), (tool("_._"), tool("a.b", "\ud800" * 10**5))

    for query in "\ud800 parcel", "???", "parcel " * 10**5:
        found = finder.find(tools, query)
        assert refs_in(found.text)
        assert "words alone" not in found.text + caplog.text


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
    (state / vectors.FILE_NAME).write_bytes(b"not a database" * 100)

    assert embedded(state, FEW) == whole
    assert embedded(state, FEW) == 0


def test_a_damaged_vector_is_embedded_again(state):
    embedded(state, FEW)
    with closing(sqlite3.connect(state / vectors.FILE_NAME)) as database, database:
        database.execute("update vectors set vector = x'00' where id = 9")

    assert embedded(state, FEW) == 1


def test_a_file_of_a_newer_format_is_left_alone(state):
    state.mkdir()
    with closing(sqlite3.connect(state / vectors.FILE_NAME)) as database:
        database.execute("pragma user_version = 99")
    before = (state / vectors.FILE_NAME).read_bytes()

    assert Finder(SETTINGS, state).find(FEW, PARAPHRASE).top.ref == MEANT
    assert (state / vectors.FILE_NAME).read_bytes() == before


def test_search_goes_by_meaning_without_a_usable_state_folder(state):
    state.write_text("a file is in the way")

    assert Finder(SETTINGS, state).find(FEW, PARAPHRASE).top.ref == MEANT


def test_the_file_keeps_only_the_newest_vectors(state, monkeypatch):
    monkeypatch.setattr(vectors, "MOST_VECTORS", 10)

    assert embedded(state, FEW) - embedded(state, FEW) == 10


def test_the_vectors_of_the_first_release_stay_in_their_file(state):
    state.mkdir()
    with closing(sqlite3.connect(state / vectors.FILE_NAME)) as database, database:
        database.execute(
            "create table vectors (id integer primary key, key blob not null unique, vector blob not null)"
        )
        database.execute("insert into vectors values (1, x'01', x'02')")
        database.execute("pragma user_version = 1")

    assert embedded(state, FEW) > embedded(state, FEW) == 0
    assert vectors.VectorStore(state).load([b"\1"]) == {b"\1": b"\2"}


def test_while_another_gateway_indexes_a_search_goes_by_words(state, monkeypatch):
    monkeypatch.setattr(finder_module, "INDEXING_WAIT_SECONDS", 0.2)
    finder = Finder(SETTINGS, state)

    with vectors.VectorStore(state).exclusive():
        early = finder.find(FEW, "track shipment")
    until(lambda: "still being built" not in finder.find(FEW, PARAPHRASE).text)

    assert (early.top.ref, "still being built" in early.text) == (MEANT, True)
    assert finder.find(FEW, PARAPHRASE).top.ref == MEANT


def test_gateways_that_index_together_embed_each_tool_once(state, monkeypatch):
    passages, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, *texts: passages.append(texts) or embed(self, *texts))

    with ThreadPoolExecutor() as threads:
        list(threads.map(embedded, [state] * 3, [CATALOG] * 3))

    assert sum(len(texts) == 2 for texts in passages) == len(CATALOG)


def test_the_models_process_ends_when_idle_and_the_next_search_starts_another(state, monkeypatch):
    monkeypatch.setattr(finder_module, "IDLE_SECONDS", 0.3)
    finder = Finder(SETTINGS, state)

    first = finder.find(FEW, PARAPHRASE)
    [worker] = workers()
    until(lambda: not worker.is_running())

    assert finder.find(FEW, PARAPHRASE) == first


@pytest.mark.slow
def test_a_search_outlasts_the_death_of_the_models_process(state):
    finder = Finder(SETTINGS, state)
    finder.find(FEW, PARAPHRASE)

    workers()[0].kill()

    assert finder.find(FEW, "track shipment").top.ref == MEANT
    assert finder.find(FEW, "reimburse").top.ref == "shop.create_refund"


def test_catalogs_that_take_turns_are_each_searched_by_meaning(state):
    finder, others = Finder(SETTINGS, state), [CATALOG[at : at + 1] for at in range(8, 13)]

    for tools in [FEW, others[0], FEW, *others, FEW, others[0]]:
        assert finder.find(tools, "reimburse").top.ref == ("shop.create_refund" if tools is FEW else tools[0].ref)


def test_a_module_in_the_working_folder_is_not_run(state, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit")
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])

    assert Finder(SETTINGS, state).find(FEW, "reimburse").top.ref == "shop.create_refund"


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


def test_the_models_stay_out_of_the_gateway_and_end_with_it_in_the_middle_of_indexing(state):
    before, loaded, pid = run(
        state,
        "import psutil, time",
        "finder.find(CATALOG, 'shop.get_order'), finder.find(CATALOG, '', server='shop')",
        "print(len(psutil.Process().children()))",
        "module.INDEXING_WAIT_SECONDS = 0",
        "finder.find(large_catalog(3000), 'orders')",
        "print(any(name in sys.modules for name in ('numpy', 'onnxruntime', 'tokenizers')))",
        "print(psutil.Process().children()[0].pid, flush=True)",
        "os._exit(0)",
    )

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        return True

    assert (before, loaded) == ("0", "False")
    until(has_ended)
    with closing(sqlite3.connect(state / vectors.FILE_NAME)) as database:
        assert database.execute("select count(*) from vectors").fetchone()[0] < 3000


def test_the_runtimes_telemetry_is_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)

    assert finder_module.model_status(SETTINGS).by_meaning
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
