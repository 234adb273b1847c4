"""A running server's tools stay up to date, however it tells of a change or fails to."""

import asyncio

from support.host import eventually, text_of
from support.upstream import definition

GROW = [definition("grow")]


async def test_a_list_that_has_expired_is_read_again_before_a_search(rig, monkeypatch):
    monkeypatch.setattr("mcp_guard.upstreams.lists._SHORTEST_TTL_SECONDS", 0)
    rig.server("garden", modern=True, tools=GROW, ttl=0, capabilities={"tools": {}})
    async with rig.embed() as gateway:
        await gateway.call_tool("garden.grow")

        assert text_of(await gateway.find_tool("water the orchids")).startswith("garden.grown(")


async def test_a_list_is_not_read_again_at_every_call(rig):
    garden = rig.server("garden", modern=True, tools=GROW, ttl=0)
    async with rig.embed() as gateway:
        for _ in range(3):
            await gateway.call_tool("garden.grow")

    assert len(garden.received("tools/list")) == 1


async def test_a_subscription_that_ends_is_opened_again_and_the_gap_is_made_up(rig, monkeypatch):
    monkeypatch.setattr("mcp_guard.upstreams.connection._LONGEST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("mcp_guard.upstreams.lists._CALM_SECONDS", 0)
    garden = rig.server("garden", modern=True, ends_listens=4)
    async with rig.embed() as gateway:
        await gateway.ready()
        await asyncio.to_thread(eventually, lambda: len(garden.received("subscriptions/listen")) == 5)

    assert len(garden.received("tools/list")) > 1


async def test_an_empty_list_is_not_stored_and_is_read_again(rig):
    garden = rig.server("garden", tools=GROW, warms_up=99)
    async with rig.embed() as gateway:
        await gateway.ready()
    garden.rescript(tools=GROW, warms_up=1)

    async with rig.embed() as gateway:
        while "garden.grow(" not in text_of(await gateway.find_tool("grow")):
            await asyncio.sleep(0.05)

    assert garden.starts == 2
