import json

import pytest

from support.hosts import WINDSURF, reports, run, save_servers
from support.views import true_tokens

TOOLS = [
    {
        "name": f"report_{n}",
        "description": f"Build the report number {n} for a period, and send it to the owner of the account.",
        "inputSchema": {"type": "object", "properties": {"since": {"type": "string", "description": "An ISO date"}}},
    }
    for n in range(40)
]


def test_analyze_prices_the_definitions_without_a_call_or_a_write(rig, state):
    big, off = rig.server("big", tools=TOOLS), rig.server("off")
    path = save_servers(
        WINDSURF, "gone", big=big.entry | {"disabledTools": ["report_0"]}, off=off.entry | {"disabled": True}
    )
    before = path.read_bytes()

    [report] = reports("analyze")

    gone, priced = report["servers"]
    true_cost = sum(true_tokens(json.dumps(tool, separators=(",", ":"))) for tool in TOOLS[1:])
    assert (priced["name"], priced["tools"]) == ("big", 39)
    assert 0.85 < priced["direct"] / true_cost < 1.15
    assert 200 < report["total"]["behind_gateway"] < 450
    assert "gone" in gone["error"]
    assert (big.runs(), off.starts, state.exists(), path.read_bytes()) == (0, 0, False, before)


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
def test_analyze_still_sees_the_servers_once_they_are_behind_the_gateway(rig, mode):
    save_servers(WINDSURF, big=rig.server("big", tools=TOOLS).entry)
    before = run("analyze").stdout

    run("install", "--yes", "--no-check", *mode)

    assert "big" in before
    assert run("analyze").stdout == before


def test_a_server_of_a_named_configuration_can_be_picked(rig):
    rig.server("a"), rig.server("b")

    [report] = reports("analyze", "--config", rig.configure().config, "--only", "b")

    assert [each["name"] for each in report["servers"]] == ["b"]
