"""The stored catalog, and the lazy start that it allows."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from mcp_guard.config.parse import config_from
from mcp_guard.protocol.listing import RESOURCES, read_list
from mcp_guard.upstreams.spec import ServerSpec
from support.host import eventually, text_of
from support.upstream import definition

KETTLE = [definition("boil", "Boil the kettle.")]
TOASTER = [definition("toast", "Toast a slice of bread.")]


async def first_match(rig, query):
    async with rig.embed() as gateway:
        return text_of(await gateway.find_tool(query)).partition("(")[0]


async def test_a_later_start_launches_only_the_server_that_is_called(rig):
    kitchen, garage = rig.server("kitchen", tools=KETTLE), rig.server("garage")
    await first_match(rig, "kettle")

    async with rig.embed() as gateway:
        assert text_of(await gateway.find_tool("kettle")).startswith("kitchen.boil(")
        assert (kitchen.starts, garage.starts) == (1, 1)
        await gateway.call_tool("kitchen.boil")

    assert (kitchen.starts, garage.starts) == (2, 1)


async def test_a_start_refreshes_the_catalog_so_that_a_new_tool_runs_and_a_removed_one_does_not(rig):
    kitchen = rig.server("kitchen", tools=KETTLE)
    await first_match(rig, "kettle")
    kitchen.rescript(tools=TOASTER)

    async with rig.embed() as gateway:
        assert (await gateway.call_tool("kitchen.boil"))["isError"]
        assert text_of(await gateway.call_tool("kitchen.toast")) == "ok from kitchen"

    assert await first_match(rig, "bread") == "kitchen.toast"
    assert (kitchen.starts, kitchen.runs()) == (2, 1)


@pytest.mark.parametrize("modern", [False, True])
async def test_an_announced_change_is_found_without_a_restart(rig, modern):
    kitchen = rig.server("kitchen", modern=modern)
    async with rig.embed() as gateway:
        await gateway.call_tool("kitchen.count")
        await asyncio.to_thread(eventually, lambda: not modern or kitchen.received("subscriptions/listen"))
        await gateway.call_tool("kitchen.relist", {"tools": TOASTER})

        async with asyncio.timeout(20):
            while "kitchen.toast(" not in text_of(await gateway.find_tool("bread")):
                await asyncio.sleep(0.02)


async def test_an_old_catalog_is_served_at_once_and_renewed_in_the_background(rig):
    kitchen = rig.server("kitchen", tools=KETTLE)
    await first_match(rig, "kettle")
    kitchen.rescript(tools=TOASTER, delay=1)

    async with rig.configure(catalog={"max_age": "1ms"}).embed() as gateway, asyncio.timeout(20):
        assert "kitchen.boil(" in text_of(await gateway.find_tool("kettle"))
        while "kitchen.toast(" not in text_of(await gateway.find_tool("bread")):
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("damage", ["file", "row"])
async def test_a_damaged_catalog_is_rebuilt(rig, state, damage):
    kitchen = rig.server("kitchen", tools=KETTLE)
    await first_match(rig, "kettle")
    if damage == "file":
        (state / "catalog.db").write_bytes(b"torn" * 3000)
    else:
        with closing(sqlite3.connect(state / "catalog.db")) as database, database:
            database.execute("update listings set body = x'00'")

    assert [await first_match(rig, "kettle") for _ in range(2)] == ["kitchen.boil"] * 2
    assert kitchen.starts == 2


def test_the_key_follows_the_definition_and_not_its_secrets():
    def key(token="first-secret", toolsets="issues"):
        entries = {
            "local": {"command": "x", "args": ["--api-key", token], "env": {"TOKEN": "${T}", "TOOLSETS": toolsets}},
            "remote": {"url": f"https://example.com/{toolsets}?key={token}", "headers": {"Authorization": token}},
        }
        return [ServerSpec.of(name, config_from({"servers": entries}), {"T": token}).key for name in entries]

    assert key() == key(token="second-secret")
    assert not set(key()) & set(key(toolsets="repos"))


def test_the_same_relative_script_in_two_projects_has_two_keys(tmp_path, monkeypatch):
    config, keys = config_from({"servers": {"app": {"command": "python", "args": ["server.py"]}}}), set()
    for project in (tmp_path / "a", tmp_path / "b"):
        project.mkdir()
        (project / "server.py").touch()
        monkeypatch.chdir(project)
        keys.add(ServerSpec.of("app", config, {}).key)

    assert len(keys) == 2


async def test_a_repaired_server_is_found_by_the_next_search(rig, monkeypatch):
    monkeypatch.setattr("mcp_guard.upstreams.upstream._RETRY_SECONDS", 0)
    kitchen = rig.server("kitchen", crash="no power")
    async with rig.embed() as gateway:
        assert "no power" in text_of(await gateway.find_tool("kettle"))
        kitchen.rescript(tools=KETTLE)

        assert text_of(await gateway.find_tool("kettle")).startswith("kitchen.boil(")


async def test_a_list_of_resources_that_never_ends_keeps_its_first_pages(monkeypatch):
    monkeypatch.setattr("mcp_guard.protocol.listing._OTHER_PAGES_SECONDS", 0)

    async def page(method, params):
        number = params.get("cursor", 0) + 1
        return {"resources": [{"uri": f"drive://{number}"}], "nextCursor": number}

    assert await read_list("drive", RESOURCES, page) == [{"uri": "drive://1"}]


async def test_a_servers_instructions_come_once_with_its_first_top_match(rig):
    rig.server("kitchen", tools=KETTLE, instructions="Fill it first.")
    rig.server("garage")
    async with rig.embed() as gateway:
        replies = [text_of(await gateway.find_tool(query)) for query in ("parcels in the depot", "kettle", "kettle")]

    assert ["Fill it first." in reply for reply in replies] == [False, True, False]
