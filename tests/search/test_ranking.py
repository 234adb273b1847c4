"""What orders the matches besides their words and meaning."""

import pytest

from mcp_guard.config.search import Search
from mcp_guard.search.finder import Finder
from mcp_guard.search.ranking import Ranker, readings
from support.toolbox import CATALOG, refs_in, tool

DESTRUCTIVE = {"annotations": {"destructiveHint": True}}
FILES = (
    tool("disk.delete_file", "Delete a file."),
    tool("disk.overwrite", "Replace a file.", **DESTRUCTIVE),
    tool("disk.read_file", "Read a file. DEPRECATED: use read_text."),
    tool("disk.read_text", "The text of a file."),
)


@pytest.fixture
def finder(state):
    return Finder(Search(semantic=False), state)


def leader(query, favoured):
    """With a model that is sure of one tool."""
    similarities = [[[float(each.name == favoured) for each in FILES]] * len(readings(query))]
    return Ranker(FILES, {}).rank(query, similarities, {}, server=None, most=4).tools[0].name


@pytest.mark.parametrize(
    ("query", "name"),
    [("edit file", "delete_file"), ("file", "overwrite"), ("show the file", "overwrite"), ("read file", "read_file")],
)
def test_a_destructive_or_deprecated_tool_does_not_lead_unasked(query, name):
    assert leader(query, name) != name


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("remove the file", "delete_file"),
        ("get rid of that file", "delete_file"),
        ("Datei löschen", "delete_file"),
        ("edit file", "overwrite"),
        ("overwrite", "overwrite"),
        ("read_file", "read_file"),
        ("the deprecated reader", "read_file"),
    ],
)
def test_it_leads_when_the_query_asks_for_it(query, name):
    assert leader(query, name) == name


def test_a_tool_that_only_mentions_a_deprecated_parameter_may_lead(finder):
    tools = (*FILES, tool("disk.stat", "Size of a file. The deprecated `unit` is ignored."))

    assert finder.find(tools, "file size").top.name == "stat"


@pytest.mark.parametrize("joint", [" and ", ", then ", "; "])
def test_a_request_with_two_steps_lists_a_tool_for_each(finder, joint):
    found = finder.find(CATALOG, f"list the issues of the codehub repository{joint}drain the node")

    assert set(refs_in(found.text)[:2]) == {"codehub.list_issues", "kubernetes.drain_node"}


@pytest.mark.parametrize("query", ["search and replace", "a meeting with Ana and Raj"])
def test_not_every_and_starts_a_step(query):
    assert readings(query) == [query]


def test_a_word_finds_the_one_that_programs_use_for_it(finder):
    assert finder.find(CATALOG, "make folder").top.ref == "files.create_directory"


def test_among_equals_the_tool_that_was_called_before_leads(finder):
    tools = (*CATALOG, tool("a.send_note", "Send a note."), tool("b.send_note", "Send a note."))

    for used in "a.send_note", "b.send_note":
        assert finder.find(tools, "send note", calls={used: 3}).top.ref == used
    assert finder.find(tools, "drain node", calls={"a.send_note": 10**6}).top.name == "drain_node"


def test_a_servers_instructions_say_what_its_tools_are_about(finder):
    tools = (tool("a.search", "Search."), tool("b.search", "Search."))

    assert finder.find(tools, "search recipes", instructions={"b": "A library of recipes."}).top.ref == "b.search"


@pytest.mark.parametrize(
    ("query", "first"), [("who owns the task", "get_task"), ("a task", "add_task"), ("get rid of the task", "add_task")]
)
def test_a_question_prefers_a_tool_that_reads(query, first):
    ranker = Ranker([tool("board.add_task"), tool("board.get_task")], {})
    slightly_for_adding = [[[0.7 if "get" in query else 0.55, 0.5]]]

    assert ranker.rank(query, slightly_for_adding, {}, server=None, most=2).tools[0].name == first
