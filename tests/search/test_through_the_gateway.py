"""find_tool as a host sees it, before servers that list their tools in awkward ways."""

import pytest

from support.host import text_of
from support.toolbox import CATALOG, HF_HOME, MODEL, NO_MODEL, refs_in
from support.upstream import definition


def test_every_page_of_a_tool_list_is_read_and_endless_pages_are_stopped(rig):
    tools = [definition(f"job_{n}", f"Run job number {n}.") for n in range(1, 121)]
    paged = rig.server("paged", tools=tools, page=50)
    rig.server("endless", tools=tools, page=50, endless=True)
    host = rig.start()

    assert refs_in(host.find("job 120", server="paged"))[0] == "paged.job_120"
    assert text_of(host.call("paged.job_120")) == "ok from paged"
    assert paged.runs("job_120") == 1
    assert refs_in(host.find("", server="endless")) == [f"endless.job_{n}" for n in range(1, 121)]
    assert "endless: stopped reading tools/list" in rig.log.read_text()


def test_every_reference_in_a_schema_is_resolved_and_none_loops(rig):
    def using(section, target):
        return {"type": "object", "properties": {"x": {"$ref": f"#/{section}/X"}}, section: {"X": target}}

    schemas = {
        "old": using("definitions", {"enum": ["teal"]}),
        "new": using("$defs", {"enum": ["ochre"]}),
        "tree": using("$defs", {"properties": {"child": {"$ref": "#/$defs/X"}}}),
    }
    rig.server("s", tools=[definition(name, inputSchema=schema) for name, schema in schemas.items()])
    host = rig.start()

    assert host.find("s.old") == 's.old(x?: "teal")'
    assert host.find("s.new") == 's.new(x?: "ochre")'
    assert host.find("s.tree") == "s.tree(x?: X)\n  type X = {child?: X}"


def test_an_odd_schema_hides_no_tool(rig):
    schemas = {
        "good": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
        "either": {"anyOf": [{"required": ["id"]}, {"required": ["url"]}]},
        "bare": None,
        "lax": {"type": "object", "properties": {"id": None}, "required": None},
    }
    rig.server("s", tools=[definition(name, inputSchema=schema) for name, schema in schemas.items()])
    host = rig.start()

    for name in schemas:
        assert refs_in(host.find(name))[0] == f"s.{name}"
        assert text_of(host.call(f"s.{name}", {"id": "7"})) == "ok from s"
    assert "{id}|{url}" in host.find("s.either")


def test_each_tool_has_one_lasting_reference_whatever_its_server_is_named(rig):
    names, long_name = ("a", "a__b", "a.b", "My Docs"), "n" * 100
    for name in names:
        rig.server(name, tools=[definition("search"), definition(long_name), definition("b.search")])

    def listed(host):
        return {name: refs_in(host.find("", server=name)) for name in names}

    host = rig.start()
    refs = listed(host)

    assert len({ref for of_server in refs.values() for ref in of_server}) == 12
    for name, of_server in refs.items():
        for ref in of_server:
            assert refs_in(host.find(ref)) == [ref]
            assert text_of(host.call(ref)) == f"ok from {name}"
    assert listed(rig.start()) == refs


@pytest.mark.skipif(MODEL is None, reason=NO_MODEL)
@pytest.mark.slow
def test_after_index_a_search_goes_by_meaning_and_starts_no_server(rig, state, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(HF_HOME))
    shop = rig.server("shop", tools=[each.definition for each in CATALOG if each.server == "shop"])

    assert rig.run("index").returncode == 0
    assert (state / "vectors.db").exists()
    assert refs_in(rig.start().find("has my package been delivered"))[0] == "shop.track_shipment"
    assert shop.starts == 1


def test_of_two_like_tools_the_one_that_was_called_before_comes_first(rig):
    for name in "ab":
        rig.server(name, tools=[definition("send_note")])
    earlier = rig.start()
    assert refs_in(earlier.find("send note")) == ["a.send_note", "b.send_note"]
    earlier.call("b.send_note")
    earlier.close()

    assert refs_in(rig.start().find("send note")) == ["b.send_note", "a.send_note"]
