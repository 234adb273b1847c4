import asyncio
import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.config.model import Store
from mcp_guard.config.shaping import Budget, Shaping
from mcp_guard.core import jsontext
from mcp_guard.core.model import Snapshot, text_block, text_result
from mcp_guard.query import reader as reading
from mcp_guard.query.reader import Reader
from mcp_guard.storage.sqlite.snapshots import SqliteStore
from mcp_guard.views.markers import holds_view
from support.host import ref_of
from support.reading import next_cursor, orders, text_of, true_tokens

DEFAULTS = Shaping()
ORDERS = Snapshot("r1", "shop.orders", text_result(json.dumps(orders(600), indent=1)))
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
QUERIES = [{"search": "Bern"}, {"grep": "Bern"}, {"lines": "1-900"}, {"path": "$[*]"}, {"sql": "select * from rows"}]

TEXTS = st.text(st.characters(exclude_categories=()))
NUMBERS = st.integers() | st.sampled_from(["1.10", "1e400", "-0", "9" * 30 + ".0"]).map(jsontext.Number)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS, lambda x: st.lists(x) | st.dictionaries(TEXTS, x), max_leaves=8
)
RESULTS = st.fixed_dictionaries(
    {"content": st.lists(TEXTS.map(text_block) | VALUES, max_size=4)},
    optional={"structuredContent": VALUES, "x": VALUES},
)


@pytest.fixture
async def reader():
    reader = Reader()
    yield reader
    await reader.aclose()


async def read_all(reader, snapshot, selector, settings=DEFAULTS):
    replies = [await reader.read(snapshot, selector, settings)]
    while cursor := next_cursor(replies[-1]):
        replies.append(await reader.read(snapshot, selector | {"cursor": cursor}, settings))
    assert not replies[-1].get("isError"), replies[-1]
    return replies


def joined(replies):
    return "".join(reply["content"][0]["text"] for reply in replies)


@given(RESULTS, st.integers(60, 300))
def test_any_result_is_recovered_exactly_in_pages_that_any_transport_can_carry(result, max_tokens):
    snapshot = Snapshot("r1", "a.b", jsontext.loads(jsontext.encode(result)))
    replies = asyncio.run(read_all(Reader(), snapshot, {"raw": True, "max_tokens": max_tokens}))
    assert jsontext.dumps(jsontext.loads(joined(replies).encode())) == jsontext.dumps(snapshot.result)
    assert all(true_tokens(text_of(reply)) <= max_tokens for reply in replies)


async def test_pages_join_to_the_text_which_is_worked_out_once(reader, monkeypatch):
    calls, evidence = [], reading.evidence
    monkeypatch.setattr(reading, "evidence", lambda result: calls.append(1) or evidence(result))
    replies = await read_all(reader, ORDERS, {})
    assert joined(replies) == text_of(ORDERS.result)
    assert len(replies) > 3
    assert len(calls) == 1


async def test_what_was_kept_is_let_go_when_reading_stops(reader, monkeypatch):
    monkeypatch.setattr(reading, "_IDLE_SECONDS", 0)
    await reader.read(ORDERS, {}, DEFAULTS)
    await asyncio.sleep(0.01)
    assert not reader._kept


@pytest.mark.parametrize("selector", [{}, {"raw": True}, {"search": "Bern"}, {"sql": "select * from rows"}])
async def test_another_reader_follows_a_cursor_even_as_a_number(reader, selector):
    first, second, *_ = await read_all(reader, ORDERS, selector)
    assert await Reader().read(ORDERS, selector | {"cursor": int(next_cursor(first))}, DEFAULTS) == second


@pytest.mark.parametrize("selector", [{}, {"raw": True}, *QUERIES])
async def test_a_cursor_alone_goes_on_also_in_another_gateway(state, selector):
    settings = Shaping(budget=Budget(tokens=900))
    with closing(SqliteStore(state, Store())) as store:
        reader = Reader(store)
        cursor = next_cursor(await reader.read(ORDERS, selector, settings))
        second = await reader.read(ORDERS, selector | {"cursor": cursor}, settings)

        assert len(cursor) <= 10
        assert not second.get("isError")
        for each in (reader, Reader(store)):
            assert await each.read(ORDERS, {"cursor": cursor}, settings) == second


async def test_cursors_of_two_queries_do_not_mix_even_if_the_store_is_unusable(state):
    state.write_text("a file where the folder should be")
    reader, queries = Reader(SqliteStore(state, Store())), [{"lines": "1-"}, {"lines": "2-"}]
    cursors = [next_cursor(await reader.read(ORDERS, query, DEFAULTS)) for query in queries]

    for query, cursor in zip(queries, cursors, strict=True):
        alone = await reader.read(ORDERS, {"cursor": cursor}, DEFAULTS)
        assert text_of(alone).startswith("[Lines")
        assert alone == await reader.read(ORDERS, query | {"cursor": cursor}, DEFAULTS)
    for reply in (
        await reader.read(ORDERS, queries[0] | {"cursor": cursors[1]}, DEFAULTS),
        await Reader().read(ORDERS, {"cursor": cursors[0]}, DEFAULTS),
    ):
        assert reply["isError"]
        assert "same selector" in text_of(reply)


async def test_the_first_page_of_raw_says_how_it_differs_from_the_text_and_from_call_tool(reader):
    first, second, *_ = (reply["content"][-1]["text"] for reply in await read_all(reader, ORDERS, {"raw": True}))
    assert "leave it out for the exact text" in first
    assert "call_tool" in first
    assert "raw" not in second


@pytest.mark.parametrize("selector", [{}, {"lines": "1-5"}, {"search": "buyer-77"}])
@pytest.mark.parametrize("format", ["auto", "json"])
async def test_a_page_that_is_written_back_is_recognised(reader, selector, format):
    assert holds_view(text_of(await reader.read(ORDERS, selector, Shaping(format=format))))


@pytest.mark.parametrize("selector", QUERIES)
@pytest.mark.parametrize("format", ["auto", "json"])
async def test_every_reply_to_a_query_keeps_to_the_budget_and_the_format(reader, selector, format):
    replies = await read_all(reader, ORDERS, selector, Shaping(format=format, budget=Budget(tokens=900, bytes=2400)))
    assert len(replies) > 1
    for text in map(text_of, replies):
        assert true_tokens(text) <= 900
        assert len(text.encode()) <= 2400
        assert format == "auto" or json.loads(text)["results"]


@pytest.mark.parametrize(("selector", "key"), [({"lines": "x"}, "error"), ({"search": "zeppelin"}, "summary")])
async def test_under_format_json_a_message_parses_too(reader, selector, key):
    assert list(json.loads(text_of(await reader.read(ORDERS, selector, Shaping(format="json"))))) == [key]


async def test_max_tokens_asks_for_more_hits_than_the_best_few(reader):
    few, many = [await reader.read(ORDERS, {"search": "Bern", "max_tokens": size}, DEFAULTS) for size in (None, 3000)]
    assert text_of(many).count("Bern") > 2 * text_of(few).count("Bern")


async def test_of_several_selectors_one_runs_and_the_reply_says_which(reader):
    reply = await reader.read(ORDERS, {"lines": "1-5", "search": "buyer-77", "raw": False}, DEFAULTS)
    assert text_of(reply).startswith("Only `search` ran, not lines. 1 record matches")


async def test_a_search_gives_the_same_in_a_worker(reader, monkeypatch):
    here = await reader.read(ORDERS, {"search": "buyer-77"}, DEFAULTS)
    monkeypatch.setattr(reading, "_SMALL_SEARCH", 0)
    assert await Reader().read(ORDERS, {"search": "buyer-77"}, DEFAULTS) == here


async def test_a_result_without_text_points_to_raw(reader):
    picture = Snapshot("r2", "a.b", {"content": [{"type": "image", "data": "aGk=", "mimeType": "image/png"}]})
    assert "`raw`" in text_of(await reader.read(picture, {}, DEFAULTS))


async def test_a_slow_query_holds_up_no_other_read_and_ends_with_the_reader(reader):
    slow = asyncio.create_task(reader.read(ORDERS, {"sql": ENDLESS}, DEFAULTS))
    assert "600" in text_of(await reader.read(ORDERS, {"sql": "select count(*) from rows"}, DEFAULTS))
    assert not slow.done()
    await reader.aclose()
    assert "ended without an answer" in text_of(await slow)


async def test_a_cancelled_read_kills_its_worker(reader):
    slow = asyncio.create_task(reader.read(ORDERS, {"sql": ENDLESS}, DEFAULTS))
    while not reader._workers:
        await asyncio.sleep(0.01)
    [worker] = reader._workers
    slow.cancel()
    assert await asyncio.to_thread(worker._process.wait, 3)


async def test_an_unforeseen_failure_is_an_error_that_quotes_nothing(reader, monkeypatch, caplog):
    monkeypatch.setattr(reading, "evidence", lambda result: {}["a private word"])
    reply = await reader.read(ORDERS, {}, DEFAULTS)
    assert reply["isError"]
    assert "KeyError" in caplog.text
    assert "private" not in caplog.text + text_of(reply)


@pytest.mark.slow
def test_through_the_gateway_every_selector_answers_without_a_second_run(rig):
    text = json.dumps(orders(3000), indent=1)
    depot = rig.server("depot", results={"parcels": text_result(text)})
    host = rig.configure().start()
    ref = ref_of(host.call("depot.parcels", {"count": 1}))
    line = text[: text.index("buyer-1717")].count("\n") + 1
    for selector in (
        {"search": "buyer-1717", "grep": None, "cursor": ""},
        {"grep": "-1717"},
        {"lines": line},
        {"path": "$[1717]"},
        {"sql": "select * from rows where id = 1717", "max_tokens": "200"},
    ):
        assert "buyer-1717" in text_of(host.use("read_result", result_ref=ref, **selector))
    assert host.read_all(ref) == text
    assert depot.runs() == 1


async def test_a_table_inside_a_document_can_be_queried(reader):
    prose = "\n\n".join(f"## Part {n}\n\nNothing to report on the orders of this part." for n in range(90))
    page = Snapshot("r3", "a.b", text_result(f"{prose}\n\n|id|total|\n|-|-|\n|1|40|\n|2|2|\n\n{prose}"))
    assert text_of(await reader.read(page, {"sql": "select sum(total) from rows"}, DEFAULTS)).endswith("\n42")
