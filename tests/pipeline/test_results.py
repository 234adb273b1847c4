"""Ways in which cutting a result can go wrong, tried through a real gateway."""

import base64
import json
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from mcp_guard.core.model import text_block, text_result
from support import MCP_GUARD
from support.host import ref_of, text_of
from support.upstream import definition
from support.views import orders, title, true_tokens


@pytest.fixture
def shop(rig):
    return rig.server("shop")


def send(host, result):
    return host.call("shop.reply", {"result": result})


def test_kept_lines_are_exact_every_gap_is_counted_and_a_cut_line_is_found(rig, shop):
    lines = [f"SETTING_{n}={n * 6151}" for n in range(1, 3001)]
    host = rig.start()
    reply = send(host, text_result("\n".join(lines)))

    number = 0
    for shown in text_of(reply).split("\n")[1:]:
        if shown.startswith("…"):
            number += int(shown.split()[1].replace(",", ""))
        else:
            number += 1
            assert shown.partition(" [×")[0] == f"{number}: {lines[number - 1]}"
    assert number == 3000
    assert lines[1699] not in text_of(reply)
    assert lines[1699] in text_of(host.use("read_result", result_ref=ref_of(reply), search="SETTING_1700"))


async def test_a_strict_client_accepts_a_cut_result_that_had_an_output_schema(rig):
    value = {"orders": orders(5000)}
    result = text_result(json.dumps(value)) | {"structuredContent": value}
    schema = {"type": "object", "properties": {"orders": {"type": "array"}}, "required": ["orders"]}
    rig.server("shop", tools=[definition("orders", outputSchema=schema)], results={"orders": result})
    command, *arguments = [*MCP_GUARD, "start", "--config", str(rig.configure(surface="native").config)]

    async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:
        await client.list_tools()
        reply = (await client.call_tool("orders", {})).model_dump(by_alias=True, exclude_none=True)
        whole = await client.call_tool("read_result", {"result_ref": ref_of(reply), "raw": True, "max_tokens": 10**6})

    assert true_tokens(json.dumps(reply)) < 3500
    assert json.loads(whole.content[0].text) == result


def test_a_picture_stays_a_picture_with_the_same_bytes(rig, shop):
    data = base64.b64encode(random.Random(1).randbytes(400_000)).decode()
    picture = {"type": "image", "data": data, "mimeType": "image/png"}
    host = rig.start()

    short, long = (send(host, {"content": [text_block(caption), picture]}) for caption in ("A chart", "Row\n" * 9000))

    assert short["content"] == [text_block("A chart"), picture]
    assert ref_of(long)
    assert long["content"][1:] == [picture]


def test_a_ref_outlives_its_gateway_and_a_lost_one_runs_nothing(rig, shop):
    result = text_result(json.dumps(orders(2000)))
    first = rig.start()
    ref = ref_of(send(first, result))
    first.close()

    second = rig.start()
    lost = second.use("read_result", result_ref="r" + "0" * 25)

    assert second.recover(ref) == result
    assert lost["isError"]
    assert "expired" in text_of(lost)
    assert shop.runs() == 1


def test_other_scripts_arrive_as_characters_and_within_the_budget(rig, shop):
    rows = [
        {"name": f"{title(n)}の桜🌸", "text": "春になると川沿いに咲きます👩‍👩‍👧" * 20 + title(n)} for n in range(900)
    ]
    text = text_of(send(rig.start(), text_result(json.dumps(rows))))

    assert "の桜🌸" in text
    assert "\\u" not in text
    assert "\ufffd" not in text.encode().decode()
    assert true_tokens(text) <= 3500


def test_the_calls_in_a_note_work_and_a_rows_index_is_its_place(rig, shop):
    rows = orders(2000)
    rows[1234]["state"] = "lost"
    host = rig.start()
    reply = send(host, text_result(json.dumps({"the items": rows})))
    note = text_of(reply).split("\n")[0]

    def read(**selector):
        return text_of(host.use("read_result", result_ref=ref_of(reply), **selector))

    assert "buyer-6151" in read(sql=note.split("sql=`")[1].split("`")[0])
    assert "buyer-0" in read(path=note.split("path=`")[1].split("`")[0])
    assert "\n1234|" in text_of(reply)
    assert "lost" in read(sql="select state from rows where rowid = 1234")


def test_any_cut_result_is_recovered_exactly(rig, shop):
    host = rig.configure(budget={"tokens": 300, "small": 0, "verbatim": 0}).start()
    texts = st.text(min_size=1, max_size=20) | st.sampled_from(['{"a":1.10}\n', "a,b\r\n", "\x1b[1m\r", "😀\ud83d "])
    members = st.none() | st.integers(-(2**70), 2**70) | texts

    @settings(max_examples=15)
    @given(st.lists(texts, min_size=1, max_size=3), st.dictionaries(st.sampled_from(["future", "other"]), members))
    def check(parts, more):
        result = {"content": [text_block("".join(f"{n}{part}" for n in range(400))) for part in parts]} | more
        assert host.recover(ref_of(send(host, result))) == result

    check()


def test_a_reformatted_result_and_an_untouched_table_can_be_read_back(rig, shop):
    indented, table = json.dumps(orders(40), indent=2), "id,total\n" + "".join(f"{n},2\n" for n in range(60))
    host = rig.start()

    reformatted, untouched = (send(host, text_result(text)) for text in (indented, table))

    assert host.read_all(ref_of(reformatted)) == indented != text_of(reformatted)
    assert untouched["content"][0]["text"] == table
    assert "120" in text_of(host.use("read_result", result_ref=ref_of(untouched), sql="select sum(total) from rows"))
