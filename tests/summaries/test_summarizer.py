import asyncio
import copy
import json
import socket
import textwrap

import pytest
from pydantic import ValidationError

from mcp_guard.config.shaping import Shaping
from mcp_guard.config.summarize import Summarize
from mcp_guard.core.model import Tool, text_block, text_result
from mcp_guard.summaries.summarizer import Summarizer, ollama_status
from mcp_guard.views.view import Origin
from support.ollama import MockOllama, article, chooses, opening_of, paragraph, says

REF = "r" + "1" * 25
ARTICLE = text_result(article())
DIFF = "--- a/notes.md\n+++ b/notes.md\n@@ -0,0 +1,63 @@\n" + textwrap.indent(article(), "+", bool)
FILE = {"uri": "file:///notes.md", "text": article()}
SEARCH = Origin(Tool("wiki", {"name": "search"}))


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def ollama():
    with MockOllama() as mock:
        yield mock


@pytest.fixture
def refusing_url():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def make(ollama, clock):
    made = []

    def make(**settings):
        made.append(Summarizer(Summarize(**{"enabled": True, "url": ollama.url, **settings}), clock))
        return made[-1]

    yield make
    for summarizer in made:
        await summarizer.aclose()


async def summarize(summarizer, result=ARTICLE, origin=SEARCH, **shaping):
    return await summarizer.summarize(result, Shaping(**shaping), ref=REF, origin=origin)


def takes(seconds, clock, **members):
    def answer(text):
        clock.now += seconds
        return chooses(1, 2, 3, **members)

    return answer


async def test_a_summary_is_labelled_and_refers_to_its_snapshot(make):
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    result = {"content": [text_block(article() + "\n```\nmake all\n```\n"), image]}
    before = copy.deepcopy(result)

    shrunk = await summarize(make(model="tiny"), result)

    text = "\n".join(block.get("text", "") for block in shrunk.result["content"])
    assert shrunk.cut and "summary" in shrunk.steps
    assert f"## Section 1\n\n[excerpt of lines 7-7] {opening_of(paragraph(1))} …\n\n## Section 2" in text
    assert "```\nmake all\n```" in text and REF in text
    assert image in shrunk.result["content"]
    assert shrunk.result["_meta"]["mcp-guard"]["result_ref"] == REF
    assert shrunk.result["_meta"]["mcp-guard"]["summary"] == {"model": "tiny", "facts": 48, "facts_kept": 48}
    assert result == before


async def test_the_model_gets_the_prose_as_data_with_the_settings_as_they_are(make, ollama):
    options = {"temperature": 0.5, "stop": ["END"], "not_yet_invented": {"a": None}}

    await summarize(make(model="tiny", options=options, keep_alive="2h", think="low", target_ratio=0.2))

    request = ollama.chats[0]
    assert ollama.texts == [paragraph(number) for number in range(16)]
    assert [message["role"] for message in request["messages"]] == ["system", "user"]
    assert "OPS-0" not in request["messages"][0]["content"]
    assert (request["model"], request["keep_alive"], request["think"]) == ("tiny", 7200, "low")
    assert request["options"] == options


async def test_a_fault_of_our_own_gives_the_ordinary_view_too(make, monkeypatch, caplog):
    monkeypatch.setattr("mcp_guard.summaries.summarizer.reply", lambda result, *_: float(result["content"][0]["text"]))

    assert await summarize(make()) is None
    assert "ValueError" in caplog.text and "Section" not in caplog.text


async def test_a_lower_target_ratio_asks_for_fewer_sentences(make, ollama):
    for ratio in (0.2, 0.4):
        await make(target_ratio=ratio, min_tokens=1).draft(text_result(paragraph(1)), SEARCH)

    short, long = (chat["format"]["properties"]["keep"]["maxItems"] for chat in ollama.chats)
    assert long == pytest.approx(2 * short, abs=1)


@pytest.mark.parametrize(
    ("settings", "result", "origin"),
    [
        pytest.param({"enabled": False}, ARTICLE, SEARCH, id="off"),
        pytest.param({"exclude": "WIKI.*"}, ARTICLE, SEARCH, id="excluded tool"),
        pytest.param({"min_tokens": 9000}, ARTICLE, SEARCH, id="short"),
        pytest.param({}, ARTICLE | {"isError": True}, SEARCH, id="error"),
        pytest.param({}, ARTICLE, Origin(Tool("files", {"name": "read_file"}), {"path": "a.md"}), id="file read"),
        pytest.param({}, text_result(json.dumps(article().split("\n\n"), indent=1)), SEARCH, id="data"),
        pytest.param({}, {"content": [{"type": "resource", "resource": FILE}]}, SEARCH, id="embedded file"),
        pytest.param({}, text_result(DIFF), SEARCH, id="diff"),
        pytest.param({}, text_result(article(200)), SEARCH, id="too long for any summary to fit"),
        pytest.param({}, text_result(f"{article(4)}\n```\n{article()}```"), SEARCH, id="too little of it is prose"),
    ],
)
async def test_nothing_is_sent(make, ollama, settings, result, origin):
    assert await summarize(make(**settings), result, origin) is None
    assert ollama.chats == []


@pytest.mark.parametrize(
    "reply", [404, 500, 307, None, b"<html>", b"[]", {"error": "out of memory"}, {"message": {"content": 5}}], ids=repr
)
async def test_a_failure_gives_the_ordinary_view_after_one_request(make, ollama, reply, caplog):
    ollama.answer = lambda text: reply

    assert await summarize(make()) is None
    assert len(ollama.chats) == 1
    assert "No summary" in caplog.text and "OPS-0" not in caplog.text


async def test_ollama_being_down_gives_the_ordinary_view(make, refusing_url):
    summarizer = make(url=refusing_url)

    await summarizer.warm()

    assert await summarize(summarizer) is None


async def test_a_stalled_call_ends_with_the_time_budget_and_the_model_is_loaded_for_the_next(make, ollama):
    ollama.answer = ollama.load = ollama.stall

    async with asyncio.timeout(30):
        assert await summarize(make(time_budget="200ms")) is None
        while not ollama.loads:
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda text: chooses(1, done_reason="length"), "truncated"),
        (lambda text: {"message": {"content": '{"keep": [1]}'}, "done": False}, "truncated"),
        (lambda text: says(opening_of(text)), "not a choice"),
        (lambda text: chooses(*range(1, 23)), "too long"),
    ],
)
async def test_bad_answers_give_the_ordinary_view_and_stop_once_the_budget_is_out_of_reach(
    make, ollama, answer, reason
):
    ollama.answer = answer

    assert await summarize(make()) is None
    assert len(ollama.chats) < 12
    assert (await make().draft(ARTICLE, SEARCH)).refusals == {reason: 16}


async def test_a_refused_chunk_stays_as_it_was_among_the_summaries(make, ollama):
    ollama.answer = lambda text: chooses(1, done_reason="length" if "OPS-3 " in text else "stop")

    text = str((await summarize(make())).result)

    assert paragraph(3) in text and paragraph(4) not in text


async def test_thoughts_are_no_part_of_the_summary(make, ollama):
    ollama.answer = lambda text: says('<think>I have 99 ideas.</think>\n{"keep": [1]}')

    assert "ideas" not in str((await summarize(make(think=True))).result)


async def test_a_chunk_that_would_not_finish_in_time_is_not_started(make, ollama, clock):
    ollama.answer = takes(10, clock)

    text = str((await summarize(make(time_budget=145))).result)

    assert len(ollama.chats) == 14
    assert paragraph(13) not in text and paragraph(14) in text and paragraph(15) in text


async def test_a_model_known_to_be_too_slow_delays_nothing_until_it_is_measured_again(make, ollama, clock):
    ollama.answer = takes(10, clock)
    summarizer = make(time_budget=30)

    assert [await summarize(summarizer), await summarize(summarizer)] == [None, None]
    assert len(ollama.chats) == 1

    clock.now += 301
    ollama.answer = takes(1, clock)
    assert await summarize(summarizer)


async def test_time_spent_loading_the_model_does_not_count_as_slowness(make, ollama, clock):
    cold, warm = takes(10, clock, load_duration=9_900_000_000), takes(0.1, clock)
    ollama.answer = lambda text: (cold if "OPS-0 " in text else warm)(text)

    assert await summarize(make(time_budget=15))


async def test_three_failures_in_a_row_pause_the_calls_for_a_minute(make, ollama, clock):
    summarizer, working = make(), ollama.answer

    async def requests(results, answer):
        ollama.answer, before = answer, len(ollama.chats)
        for _ in range(results):
            await summarize(summarizer)
        return len(ollama.chats) - before

    assert await requests(2, lambda text: 500) == 2
    assert await requests(1, working) == 16
    assert await requests(5, lambda text: 500) == 3
    clock.now += 59
    assert await requests(1, working) == 0
    clock.now += 2
    assert await requests(1, working) == 16


@pytest.mark.parametrize("budget", [{"tokens": 1100}, {"bytes": 2000}])
async def test_a_summary_over_the_budget_is_not_sent(make, ollama, budget):
    assert await summarize(make(), budget=budget) is None
    assert ollama.chats


async def test_the_model_is_loaded_ahead_with_the_options_of_later_calls(make, ollama):
    await make(enabled=False).warm()
    await make(options={"num_ctx": 8192}, keep_alive=-1).warm()

    [request] = ollama.loads
    assert (request["options"]["num_ctx"], request["keep_alive"]) == (8192, -1)


async def test_a_proxy_in_the_environment_never_sees_the_text(make, monkeypatch, refusing_url):
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, refusing_url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)

    assert await summarize(make())


async def test_a_lone_surrogate_does_no_harm(make):
    assert await summarize(make(), text_result(article().replace("today", "to\ud800day")))


@pytest.mark.parametrize(
    ("reply", "settings", "ready", "detail"),
    [
        ({"capabilities": ["completion"]}, {}, True, "Ollama has tiny"),
        (404, {}, False, "ollama pull tiny"),
        (None, {}, False, "ollama serve"),
        ({"capabilities": ["embedding"]}, {}, False, "summarize.model"),
        ({"capabilities": ["completion"]}, {"think": True}, False, "summarize.think"),
    ],
)
async def test_the_status_names_the_fix(ollama, reply, settings, ready, detail):
    ollama.show = lambda: reply

    status = await ollama_status(Summarize(url=ollama.url, model="tiny", **settings))

    assert status.ready is ready and detail in status.detail
    assert ollama.loads == []


def test_summaries_are_off_by_default_and_an_address_needs_no_scheme():
    assert not Summarize().enabled
    assert Summarize(url="localhost:8000/").url == "http://localhost:8000"


@pytest.mark.parametrize(
    ("typed", "url"),
    [("localhost", "http://localhost:11434"), ("[::1]/llm/", "http://[::1]:11434/llm"), ("http://llm", "http://llm")],
)
def test_an_address_with_neither_scheme_nor_port_has_ollamas_port(typed, url):
    assert Summarize(url=typed).url == url


@pytest.mark.parametrize(
    "settings", [{"url": "ftp://a"}, {"url": "a:port"}, {"url": ""}, {"keep_alive": "soon"}, {"target_ratio": 30}]
)
def test_a_setting_that_could_not_work_is_refused(settings):
    with pytest.raises(ValidationError):
        Summarize(**settings)
