"""The default: an English and a multilingual model together. `make test` converts the second with this code."""

import numpy as np
import pytest

from mcp_guard.config.search import ENGLISH_MODEL, MULTILINGUAL_MODEL, Search
from mcp_guard.search import finder as finder_module
from mcp_guard.search.bpe import Bpe
from mcp_guard.search.finder import Finder, model_status
from mcp_guard.search.model import at_hand, load, missing_models
from support.toolbox import (
    CATALOG,
    HAS_BOTH_MODELS,
    HF_HOME,
    IN_OTHER_LANGUAGES,
    MODEL,
    NO_MODEL,
    QUERIES,
    UNSERVED,
    refs_in,
)

pytestmark = pytest.mark.skipif(not HAS_BOTH_MODELS, reason=NO_MODEL)

FEW = CATALOG[:8]


@pytest.fixture(autouse=True)
def hub_home(tmp_path, monkeypatch):
    """Where the hub's client looks. It is empty until `arrive` puts a model's folder there."""
    for constant, name in (("HF_HUB_CACHE", "hub"), ("HF_ASSETS_CACHE", "assets")):
        monkeypatch.setattr(f"huggingface_hub.constants.{constant}", str(tmp_path / name))
    monkeypatch.setattr(finder_module, "INDEXING_WAIT_SECONDS", 100)


def arrive(tmp_path, *names):
    for name in names:
        (tmp_path / name).symlink_to(HF_HOME / name)


@pytest.mark.slow
def test_queries_in_any_language_find_their_tool_and_most_others_are_told_that_none_fits(tmp_path, state):
    arrive(tmp_path, "hub", "assets")
    finder = Finder(Search(), state)

    for queries in (QUERIES, IN_OTHER_LANGUAGES):
        served = [(meant, finder.find(CATALOG, query)) for query, meant in queries.items()]
        assert sum(found.top.ref == meant for meant, found in served) >= 0.7 * len(served)
        assert sum(meant in refs_in(found.text)[:5] for meant, found in served) >= 0.9 * len(served)
        assert sum(found.close for _, found in served) >= 0.85 * len(served)
    assert sum(finder.find(CATALOG, query).close for query in UNSERVED) <= 0.2 * len(UNSERVED)
    assert finder.find(CATALOG, "\ud800 " + "parcel " * 10**5).top.ref == "shop.track_shipment"


def test_a_running_search_takes_up_each_model_when_it_arrives(tmp_path, state):
    finder = Finder(Search(), state)

    def finds(query):
        return finder.find(FEW, query).top.ref == "shop.create_refund"

    assert not finds("reimburse")
    arrive(tmp_path, "hub")
    assert (finds("reimburse"), finds("вернуть деньги покупателю")) == (True, False)
    assert "in English only" in model_status(Search()).detail
    arrive(tmp_path, "assets")
    assert finds("вернуть деньги покупателю")


def test_a_named_model_is_used_alone(tmp_path):
    arrive(tmp_path, "hub", "assets")

    encoders, status = load(Search(model=str(MODEL)))

    assert (len(encoders), status.fix) == (1, None)


def test_the_build_gives_the_cosines_that_the_full_weights_give(tmp_path):
    arrive(tmp_path, "assets")
    [encoder], _ = load(Search(model=MULTILINGUAL_MODEL))

    email, *others = (
        encoder.embed(text) for text in ("send an email", "发送邮件", "file", "Tool: find the slow query")
    )

    assert np.dot(others, email) == pytest.approx([0.95, 0.79, 0.71], abs=0.015)


def test_missing_models_are_named_with_their_size_and_their_download_can_be_declined(tmp_path, state):
    assert missing_models(Search())[ENGLISH_MODEL] == pytest.approx(24e6, rel=0.05)
    assert missing_models(Search(model="acme/encoder")) == {"acme/encoder": None}
    assert missing_models(Search(semantic=False)) == missing_models(Search(model=str(MODEL))) == {}
    assert "is not downloaded" in Finder(Search(), state).prepare(FEW, download=False).detail
    arrive(tmp_path, "hub", "assets")
    assert missing_models(Search()) == {}


def test_the_vocabulary_on_disk_gives_the_tokens_that_the_library_gives(tmp_path):
    from tokenizers import Tokenizer

    arrive(tmp_path, "assets")
    [files] = at_hand(Search(model=MULTILINGUAL_MODEL))
    library = Tokenizer.from_file(files.tokenizer.with_name("tokenizer.json"))
    library.padding = library.truncation = None
    ours, theirs = Bpe(files.tokenizer), library.compile()

    for text in [*QUERIES, *IN_OTHER_LANGUAGES, "DON'T pay 12345 €, señor 👍🏽 \x00 getHTTPServer qzxjkv"]:
        assert ours.encode(text, 100) == list(theirs.encode(text).ids)
    assert len(ours.encode("word " * 100, 64)) == 64
