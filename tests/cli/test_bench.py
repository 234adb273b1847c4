import shutil
import sys

import pytest

from mcp_guard.activity.call import Call
from mcp_guard.core.model import Tool, text_result
from mcp_guard.views.view import Origin
from support.activity import BIG, cli, cli_json, configure, recording
from support.ollama import MockOllama, article, chooses


@pytest.fixture
def no_tokenizer(monkeypatch):
    monkeypatch.setitem(sys.modules, "bpe_openai", None)


def capture(tool_ref, result, **more):
    cli("capture", "on")
    with recording() as recorder:
        recorder.call(Call(tool_ref, original=result, delivered=result, mode="off", **more))


def test_the_samples_are_counted_with_the_real_tokenizer():
    import bpe_openai

    bench = cli_json("bench", "--tool", "ci.build_log", "--profile", "balanced", "--show")

    [result] = bench["results"]
    counts = [len(bpe_openai.get_encoding("o200k_base").encode(text)) for text in result["texts"].values()]
    figures = bench["profiles"]["balanced"]
    assert bench["counter"] == "o200k_base"
    assert [figures["tokens_in"], figures["tokens_out"]] == pytest.approx(counts, abs=4)


def test_without_the_tokenizer_it_says_that_it_estimates(no_tokenizer):
    shown = cli("bench", "--tool", "shop.*")

    assert "Replayed the built-in samples. Tokens are estimated." in shown
    assert [line.split()[0] for line in shown.splitlines() if " of 5 " in line] == [
        "conservative",
        "balanced",
        "aggressive",
    ]


@pytest.mark.slow
def test_a_saving_that_hides_the_answer_shows(no_tokenizer):
    def figures(configuration):
        configure(configuration)
        return cli_json("bench", "--tool", "shop.export_orders", "--profile", "balanced")["profiles"]["balanced"]

    whole, usual, blind = map(figures, ["budget: {tokens: 99999}", "", "fields: {drop: [total, status]}"])

    assert (whole["cut"], whole["visible"]) == (0, 3)
    assert usual["visible"] < usual["visible_with_focus"] == 3
    assert blind["visible"] == 0


@pytest.mark.slow
def test_captures_are_replayed_from_the_state_folder_or_from_a_copy(no_tokenizer, state):
    capture("ci.log", BIG)
    shutil.copytree(state / "captures", "copy")

    for source in [], ["copy"]:
        [result] = cli_json("bench", *source)["results"]
        assert (result["tool"], result["profiles"]["balanced"]["cut"]) == ("ci.log", 1)
    assert "Answer visible" not in cli("bench")
    assert "|  Delivered" in cli("bench", "--show")
    assert "Answer visible" in cli("bench", "--samples", "--tool", "ci.build_status")


def test_a_replay_knows_a_file_read_for_one(no_tokenizer):
    origin = Origin(Tool("files", {"name": "read"}), {"path": "notes.txt"})
    capture("files.read", text_result("a line of my notes\n" * 1000), origin=origin)

    assert cli_json("bench")["profiles"]["balanced"]["cut"] == 0


def test_a_folder_without_captures_is_an_error(home):
    assert "mcp-guard capture on" in cli("bench", home, exit_code=1)


@pytest.fixture
def ollama(no_tokenizer):
    with MockOllama() as mock:
        configure(f"summarize: {{url: '{mock.url}'}}")
        yield mock


def test_models_are_compared_by_saving_and_facts(ollama):
    capture("wiki.page", text_result(article(6)))
    ollama.answer = lambda text: chooses(1, done_reason="stop" if ollama.chats[-1]["model"] == "terse" else "length")

    terse, wordy = cli_json("bench", "--models", "terse, wordy")["models"]

    assert terse["tokens_out"] < terse["tokens_in"] / 2
    assert terse["facts_kept"] == terse["facts"] == 18
    assert (wordy["summarized"], wordy["tokens_out"]) == (0, wordy["tokens_in"])
    assert sum(wordy["refusals"].values()) == wordy["passages"] > 0
    assert "18 of 18" in cli("bench", "--models", "terse", "--show")


def test_a_missing_model_is_named_before_any_is_run(ollama):
    ollama.show = lambda: 404

    assert "absent" in cli("bench", "--models", "absent", exit_code=1)
    assert ollama.loads == []


def test_models_need_prose(ollama):
    assert "None of these results is long prose" in cli("bench", "--models", "any", "--tool", "shop.*", exit_code=1)
