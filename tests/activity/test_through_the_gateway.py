import json

import bpe_openai
import pytest

from mcp_guard.core.model import text_result
from mcp_guard.tuning.samples import SAMPLES
from support.activity import cli, cli_json
from support.host import eventually, ref_of, text_of
from support.ollama import MockOllama, article

SAMPLE_SERVER = {
    "tools": [sample.definition for sample in SAMPLES],
    "results": {sample.name: sample.make() for sample in SAMPLES},
}


def tokens(*texts):
    return sum(map(len, map(bpe_openai.get_encoding("o200k_base").encode, texts)))


@pytest.mark.slow
def test_the_figures_match_a_run_that_is_counted_from_outside(rig):
    rig.server("shop", **SAMPLE_SERVER)
    host = rig.start()
    listed = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in host.tools().values()]
    found = [host.find("shop.build_log"), host.find("shop.no_such_tool_zzz", server="nowhere")]
    replies = {sample.name: host.call(f"shop.{sample.name}") for sample in SAMPLES}
    read = [
        text_of(host.use("read_result", result_ref=ref_of(replies["build_log"]), lines=at)) for at in ("1-40", "9-70")
    ]
    host.close()

    stats = cli_json("stats")
    total = stats["total"]
    tokens_in = tokens(*map(text_of, SAMPLE_SERVER["results"].values()))
    tokens_out = tokens(*map(text_of, replies.values()))
    assert (total["calls"], total["cut"]) == (
        len(SAMPLES),
        sum("Rest: " in text_of(reply) for reply in replies.values()),
    )
    assert (total["reads"], total["read_back"]) == (2, 1)
    assert (stats["searches"]["count"], stats["searches"]["without_call"]) == (2, 1)
    passed_on = tokens(*(text_of(result)[:150_000] for result in SAMPLE_SERVER["results"].values()))
    assert [total["tokens_in"], total["tokens_out"], stats["saved_tokens"]] == pytest.approx(
        [tokens_in, tokens_out, passed_on - tokens_out - tokens(*found, *read)], rel=0.05
    )
    assert [total["read_tokens"], stats["searches"]["tokens"], stats["catalog"]["tokens_out"]] == pytest.approx(
        [tokens(*read), tokens(*found), tokens(json.dumps(listed, separators=(",", ":")))], rel=0.15
    )


def test_a_script_is_counted_for_the_host_that_ran_it(rig):
    rig.server("shop", **SAMPLE_SERVER)
    host = rig.start()
    host.use("call_tool", script='len(call("shop.list_customers").rows)')
    host.close()

    inner, script = cli_json("log")
    assert [(row["scripted"], row["host"]) for row in (inner, script)] == [(True, "tests")] * 2
    assert (inner["typed"], inner["tokens_out"], script["tool"]) == (0, 0, "(script)")
    assert cli_json("stats")["scripts"]["saved_tokens"] == inner["saved_tokens"] + script["saved_tokens"] > 2000


def test_a_script_that_fails_is_counted_against_the_gateway(rig):
    host = rig.start()
    host.use("call_tool", script="1 / 0")
    host.close()

    (script,) = cli_json("log")
    assert (script["tool"], script["outcome"]) == ("(script)", "error")
    assert script["saved_tokens"] < 0


async def test_each_tool_has_its_own_mode_and_a_projection_comes_true(rig):
    for name in "active", "shadow", "off":
        rig.server(name, tools=[{"name": "build_log"}], results={"build_log": SAMPLE_SERVER["results"]["build_log"]})
    rig.configure(mode="shadow", tools={"active.*": {"mode": "active"}, "off.*": {"mode": "off"}})
    async with rig.embed() as gateway:
        replies = [text_of(await gateway.call_tool(f"{name}.build_log")) for name in ("active", "shadow", "off")]

    stats = cli_json("stats")
    saved = {tool["tool"]: tool["saved_tokens"] for tool in stats["tools"]}
    [projected] = stats["projected"]["tools"]
    assert [reply == text_of(SAMPLE_SERVER["results"]["build_log"]) for reply in replies] == [False, True, True]
    assert projected["tool"] == "shadow.build_log"
    assert -50 < saved["off.build_log"] < 0  # what call_tool costs to type
    assert projected["saved_tokens"] == pytest.approx(saved["active.build_log"], abs=10)


async def test_the_log_has_a_row_for_each_way_that_a_call_ends(rig, state):
    rig.server("depot")
    async with rig.configure(policy={"deny": ["depot.env"]}).embed() as gateway:
        await gateway.call_tool("depot.echo", {"password": "zebra", "key": "ghp_" + "aB3" * 12})
        ref = ref_of(await gateway.call_tool("depot.parcels", {"count": 3000}))
        for tool in "env", "fail", "crash":
            await gateway.call_tool(f"depot.{tool}", {"code": -32000, "message": "no"})

    rows = cli_json("log")
    assert [row["outcome"] for row in rows] == ["ok", "ok", "refused", "error", "unknown"]
    assert (rows[0]["secrets"], rows[1]["cut"]) == ({"github": 1}, True)
    assert "deny" in rows[2]["decision"]
    written = b"".join(path.read_bytes() for path in state.glob("activity.db*"))
    assert [hidden for hidden in ("zebra", "aB3", "Aberdeen", ref) if hidden.encode() in written] == []


async def test_a_running_gateway_captures_what_compare_then_judges(rig):
    rig.server("shop", **SAMPLE_SERVER)
    rig.server("wiki", tools=[{"name": "page"}], results={"page": text_result(article())})
    with MockOllama() as ollama:
        async with rig.configure(summarize={"enabled": True, "url": ollama.url}).embed() as gateway:
            await gateway.call_tool("shop.build_status")
            eventually(lambda: cli_json("log"))
            cli("capture", "on")
            for tool in "shop.get_order", "shop.list_customers", "shop.list_issues", "wiki.page":
                await gateway.call_tool(tool)

    comparisons = cli_json("compare")
    assert [each["verdict"] for each in comparisons] == ["summarized", "cut", "equivalent", "unchanged"]
    assert comparisons[0]["facts_kept"] == comparisons[0]["facts"] > 0
