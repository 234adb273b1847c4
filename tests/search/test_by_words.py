from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.config.search import Search
from mcp_guard.core.model import GuardError
from mcp_guard.search.finder import Finder
from mcp_guard.search.signature import signature
from support.toolbox import CATALOG, large_catalog, refs_in, tool


@pytest.fixture
def finder(state):
    return Finder(Search(semantic=False), state)


@pytest.mark.parametrize(
    ("query", "meant"),
    [
        ("refunding payments", "shop.create_refund"),
        ("listOrders", "shop.list_orders"),
        ("mcp__codehub__list_issues", "codehub.list_issues"),
        ("cancle_order", "shop.cancel_order"),
        ("warehuose", "shop.update_stock"),
        ("readfile", "files.read_file"),
        ("screen shot", "browser.take_screenshot"),
        ("javascript", "browser.run_script"),
        ("k8s logs", "kubernetes.get_pod_logs"),
        ("create PR", "codehub.create_pull_request"),
        ("exec plan", "database.explain_query"),
        ("知识库", "wiki.search_pages"),
        ("СТРАНИЦУ", "wiki.update_page"),
    ],
)
def test_a_tool_is_found_however_its_words_are_written(finder, query, meant):
    found = finder.find(CATALOG, query)

    assert (found.top.ref, found.close) == (meant, True)


def test_a_tool_is_found_by_a_value_of_its_enum(finder):
    manage = tool("pager.manage", "Manage an alert.", {"properties": {"action": {"enum": ["snooze", "escalate"]}}})

    assert finder.find((*CATALOG, manage), "snooze").top is manage


def test_the_first_match_is_in_full_and_the_others_a_line_each(finder):
    found = finder.find(CATALOG, "list")

    first = signature(found.top)
    assert found.text.startswith(first)
    assert 3 < len(refs_in(found.text)) == 1 + found.text.removeprefix(first).count("\n") <= 10


def test_a_clear_winner_comes_alone_unless_a_limit_asks_for_more(finder):
    assert refs_in(finder.find(CATALOG, "drain node").text) == ["kubernetes.drain_node"]
    assert len(refs_in(finder.find(CATALOG, "drain node", limit=12).text)) == 12


def test_the_same_tool_on_two_servers_is_shown_twice(finder):
    tools = (*CATALOG, tool("staging.drain_node", "Move all pods off a node."))

    assert set(refs_in(finder.find(tools, "drain node").text)) == {"kubernetes.drain_node", "staging.drain_node"}


@pytest.mark.parametrize(("query", "server"), [("a.b", None), (" a.b\n", None), ("b", "a"), ("a.b", "A")])
def test_an_exact_reference_gives_that_tool_alone_and_whole(finder, query, server):
    wordy = tool("a.b", "Story. " * 2000)

    assert finder.find((tool("a.b_too"), wordy), query, server=server).text == signature(wordy)


def test_when_nothing_fits_the_reply_says_so_and_lists_the_nearest(finder):
    found = finder.find(CATALOG, "jazz saxophone")

    assert found.text.startswith("No close match")
    assert refs_in(found.text)
    assert not found.close


def test_a_server_narrows_the_search(finder):
    assert {ref.split(".")[0] for ref in refs_in(finder.find(CATALOG, "search", server="mail").text)} == {"mail"}


def test_a_server_with_an_empty_query_lists_its_tools(finder):
    assert refs_in(finder.find(CATALOG, " ", server="wiki").text) == ["wiki.search_pages", "wiki.update_page"]
    assert finder.find(CATALOG, "", server="shop", limit=3).text.endswith("and 5 more. Add a query, or raise limit.")


def test_an_empty_query_and_an_unknown_server_name_the_servers(finder):
    assert "shop (8), codehub (8)" in finder.find(CATALOG, "").text
    with pytest.raises(GuardError, match=r"'shpo'.*shop \(8\)"):
        finder.find(CATALOG, "orders", server="shpo")


def test_a_changed_catalog_is_searched_as_it_now_is(finder):
    assert finder.find(CATALOG, "drain node").top.name == "drain_node"

    without = tuple(each for each in CATALOG if each.name != "drain_node")

    assert "drain_node" not in finder.find(without, "drain node").text
    assert finder.find((), "drain node").text.startswith("No close match")


def test_one_tool_is_found_among_thousands(finder):
    assert finder.find(large_catalog(2000), "region 1234").top.description.count("Region 1234.") == 1


@given(
    st.text(st.characters(), min_size=1).filter(str.strip) | st.sampled_from(['" OR * NEAR(', "\ud800", "a" * 10**6])
)
def test_any_query_gets_an_answer(query):
    finder = Finder(Search(semantic=False), Path())

    assert refs_in(finder.find((*CATALOG[:3], tool("_._")), query).text)
