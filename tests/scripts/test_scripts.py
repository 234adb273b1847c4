"""Scripts, through a gateway in this process and a real server."""

import asyncio
import csv
import io
import json
import os
import signal
import subprocess

import pytest

from support.guards import AWS_KEY
from support.host import eventually, ref_of, text_of
from support.rig import is_running
from support.upstream import BUILT_IN, definition, parcels, text

PAGE = "".join(f"Step {number}: weigh the parcel, é😀\r\n" for number in range(3000))
ODD = '{"id":1180591620717411303424,"sum":12345678901234567.89,"version":1.10,"half":"\\ud83d","body":"old"}'
PICTURE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
RESULTS = {
    "page": text(json.dumps({"id": 7, "body": PAGE})),
    "odd": text(ODD),
    "table": text('town;sum\nEssen;"1.234,50"\nBern;NA\nCusco;2,25\n'),
    "photo": {"content": [PICTURE]},
    "leak": text(AWS_KEY),
    "refuse": text("no room") | {"isError": True},
}
TOOLS = [
    definition(name, annotations={"readOnlyHint": name in ("sleep", "parcels", "page")})
    for name in (*BUILT_IN, *RESULTS)
]
FAILS_HALF_WAY = 'for n in range(6):\n    call("depot.echo", {"n": n})\n    1 / (n - 3)'
MENDED = FAILS_HALF_WAY.rpartition("\n")[0]


@pytest.fixture
def depot(rig):
    return rig.server("depot", tools=TOOLS, results=RESULTS)


def sent(depot, name="echo"):
    return [call["params"]["arguments"] for call in depot.received("tools/call") if call["params"]["name"] == name]


def token_of(failure):
    token = failure["_meta"]["mcp-guard"]["resume"]
    assert failure["isError"] and token in text_of(failure)
    return token


async def shown(gateway, script, **more):
    """The output, without the account of calls."""
    reply = await gateway.call_tool(script=script, **more)
    assert not reply.get("isError"), text_of(reply)
    return text_of(reply).rpartition("\n[")[0]


async def error_of(gateway, script, **more):
    reply = await gateway.call_tool(script=script, **more)
    assert reply["isError"], text_of(reply)
    return text_of(reply)


async def test_a_long_page_is_edited_by_its_reference_and_never_shown(rig, depot):
    async with rig.embed() as gateway:
        view = await gateway.call_tool("depot.page")
        edit = f'call("depot.count", body=replace(result("{ref_of(view)}")["body"], "Step 17:", "Last:"))\nNone'

        assert text_of(await gateway.call_tool(script=edit)) == "[1 call ran: depot.count]"
        assert "found 'Step 1' 1111 times" in await error_of(gateway, edit.replace("Step 17:", "Step 1"))
        assert "The text has 'Step 17:'" in await error_of(gateway, edit.replace("Step 17:", "step  17:"))

    assert "result(ref).data" in text_of(view)
    assert (depot.runs("page"), sent(depot, "count")) == (1, [{"body": PAGE.replace("Step 17:", "Last:")}])


async def test_what_is_passed_on_keeps_its_numbers_surrogates_and_pictures(rig, depot):
    async with rig.embed() as gateway:
        await shown(gateway, 'call("depot.count", call("depot.odd").data)')
        assert PICTURE in (await gateway.call_tool(script='call("depot.photo").content'))["content"]
        assert ".content[0]['data']" in await error_of(gateway, 'call("depot.count", body=call("depot.photo").text)')

    assert ODD in depot.received("tools/call")[1]["line"]


async def test_tables_are_typed_joined_and_written(rig, depot):
    script = """
table = call("depot.table")
print(sum(row["sum"] or 0 for row in table.rows))
pages = call_each("depot.parcels", [{"count": count} for count in range(1, 30)])
print([len(page.rows) for page in pages] == list(range(1, 30)))
print(sql("select count(*) as n from p join t using (town)", p=pages[-1].rows, t=table))
to_csv([{"a": 'x,"y"', "b": None}, {"a": "=1+1", "b": -2, "c": [1]}])
"""
    async with rig.embed() as gateway:
        total, in_order, joined, *table = (await shown(gateway, script)).split("\n")

    assert (total, in_order, joined) == ("1236.75", "True", "[{'n': 11}]")
    assert list(csv.reader(io.StringIO("\n".join(table)))) == [
        ["a", "b", "c"],
        ['x,"y"', "", ""],
        ["'=1+1", "-2", "[1]"],
    ]


async def test_only_read_only_calls_run_side_by_side(rig, depot):
    async with rig.embed() as gateway:
        for name in ("sleep", "hang"):
            running = asyncio.create_task(shown(gateway, f'call_each("depot.{name}", [{{"seconds": 30}}] * 5)'))
            await asyncio.to_thread(eventually, lambda name=name: depot.runs(name) == (5 if name == "sleep" else 1))
            await asyncio.sleep(0.1)
            running.cancel()
            await asyncio.wait([running])

    assert depot.runs("hang") == 1


async def test_a_long_output_gets_a_view_and_several_results_are_queried_together(rig, depot):
    async with rig.configure(policy={"allow": ["depot.*"]}).embed() as gateway:
        first = await gateway.call_tool(script='call("depot.parcels", count=3000).data')
        refs = ref_of(first) + " " + await shown(gateway, 'call("depot.parcels", count=5).ref')
        counts = await gateway.read_result(refs, sql="select count(*), (select count(*) from rows2) from rows")

        assert "only with `sql`" in text_of(await gateway.read_result(refs, lines="1"))
    assert len(text_of(first)) < len(json.dumps(parcels(3000))) / 10
    assert "3005|5" in text_of(counts)


async def test_what_models_really_write_is_understood(rig, depot):
    scripts = [
        '```python\ncall("depot.echo", {"n": 1})["n"]\n```',
        '    found = await call("depot.echo", n=1)\n    return found.get("n")',
        "import asyncio\nasync def main():\n"
        '    [a] = await asyncio.gather(call("depot.echo", n=1))\n    return a["n"]\nasyncio.run(main())',
        'json.loads(call("depot.echo", \'{"n": 1}\'))["n"] if true and not null else 0',
        'page = call("depot.echo", n=1, m=2)\ndel page["m"]\nlist = type = 0\nlen(page)',
        'rows: list[dict] = sorted(call("depot.parcels", count=2), key=lambda row: -row["id"])\nf"{rows[0]["id"]}"',
    ]
    async with rig.embed() as gateway:
        assert [await shown(gateway, script) for script in scripts] == ["1"] * len(scripts)


async def test_a_mistake_says_where_it_is_and_what_to_do(rig, depot):
    mistakes = {
        '# one\n\npage = call("depot.page")\npage.data["text"]': 'at line 4: page.data["text"]',
        'call("depot.page").data["text"]': "KeyError: 'text'. Its keys: id, body",
        'call("depot.parcels", count=2)["rows"]': "list of 2, and the first is a dict. Its keys: id, town",
        'call("depot.leak").rows': "has no list of records",
        "import pandas": "Use .rows, sql(",
        "def some():\n    yield 1": "Build a list",
        "1 +": "line 1: 1 +\nSyntaxError",
        'sql("select nope from t", t=[{"a": 1}])': "nope",
        'call("depot.echo", f=float("nan"))': "nan is no JSON value",
        'call("depot.count")\ncall("depot.ecko")': 'line 2 calls "depot.ecko", and there is no such tool. Did',
    }
    async with rig.embed() as gateway:
        for script, said in mistakes.items():
            assert said in await error_of(gateway, script)
        view = text_of(await gateway.call_tool("depot.page"))
        assert "shortened view" in await error_of(gateway, f'call("depot.count", body={view!r})')

    assert depot.runs("count") == depot.runs("echo") == 0


async def test_a_failed_script_goes_on_after_a_restart_and_its_token_works_once(rig, depot):
    async with rig.embed() as gateway:
        token = token_of(await gateway.call_tool(script=FAILS_HALF_WAY))

    async with rig.embed() as gateway, rig.embed() as other:
        assert "has already run depot.echo" in await error_of(gateway, MENDED)
        assert "no such tool" in await error_of(gateway, 'call("depot.ecko")', resume=token)
        replies = await asyncio.gather(*(each.call_tool(script=MENDED, resume=token) for each in (gateway, other)))
        await shown(gateway, 'call("depot.echo", n=0, again=True)')

    assert sorted(bool(reply.get("isError")) for reply in replies) == [False, True]
    assert sent(depot) == [{"n": n} for n in (*range(6), 0)]


async def test_a_script_that_fails_again_keeps_all_its_earlier_calls(rig, depot):
    async with rig.embed() as gateway:
        token = token_of(await gateway.call_tool(script=FAILS_HALF_WAY))
        token = token_of(await gateway.call_tool(script='call("depot.echo", n=1)\n1 / 0', resume=token))
        await shown(gateway, MENDED, resume=token)

    assert sent(depot) == [{"n": n} for n in range(6)]


@pytest.mark.parametrize(("name", "verdict"), [("crash", "is unknown"), ("refuse", "its earlier answer")])
async def test_a_write_that_may_have_run_is_repeated_only_on_purpose(rig, depot, name, verdict):
    script = f'for _ in range(3):\n    try:\n        call("depot.{name}")\n'
    script += f"    except BaseException:\n        assert not {name == 'refuse'}"
    async with rig.embed() as gateway:
        token = token_of(await gateway.call_tool(script=script))
        failure = await gateway.call_tool(script=f'call("depot.{name}")', resume=token)
        assert verdict in text_of(failure) and depot.runs() == 1

        await gateway.call_tool(script=f'call("depot.{name}", again=True)', resume=token_of(failure))
    assert depot.runs() == 2


async def test_a_cancelled_script_makes_no_further_call_and_is_not_run_again_unnoticed(rig, depot):
    script = 'call("depot.echo")\ncall("depot.hang")\ncall("depot.count")'
    async with rig.embed() as gateway:
        running = asyncio.create_task(gateway.call_tool(script=script))
        await asyncio.to_thread(eventually, lambda: depot.runs("hang"))
        running.cancel()
        await asyncio.wait([running])

        assert "has already run depot.echo" in await error_of(gateway, script)
    assert depot.runs() == 2


async def test_the_guards_hold_inside_a_script(rig, depot, state):
    rig.configure(redaction="redact", policy={"deny": ["depot.env"], "rate_limit": "3/min"})
    async with rig.embed() as gateway:
        assert AWS_KEY[::-1] not in await shown(gateway, 'call("depot.leak").text[::-1]')
        assert "policy.deny" in await shown(
            gateway, 'try:\n    call("depot.env")\nexcept RuntimeError as e:\n    print(e)'
        )
        assert "rate limit" in await error_of(gateway, 'call_each("depot.echo", [{"note": "walrus"}] * 9)')

    assert depot.runs() == 3
    assert not any(b"walrus" in path.read_bytes() for path in state.iterdir() if path.is_file())


def workers():
    listed = subprocess.run(["ps", "-o", "pid=,comm=", "--ppid", str(os.getpid())], capture_output=True, text=True)
    return [int(line.split()[0]) for line in listed.stdout.splitlines() if "monty" in line]


async def test_a_script_stays_within_its_sandbox_and_its_limits(rig, depot, monkeypatch):
    monkeypatch.setenv("DEPOT_WORD", "marmalade")
    monkeypatch.setattr("mcp_guard.scripts.sandbox._MOST_PRINTED", 200_000)
    endings = {
        f'open("{rig.config}").read()': "no files",
        'import os\nos.environ["DEPOT_WORD"]': "no files",
        "while True:\n    try:\n        while True: pass\n    except BaseException: pass": "max_seconds",
        "while True: time.sleep(0.4)": "max_seconds",
        'while True: print("x" * 100000)': "printed over",
        '"a" * 10**10': "max_memory",
        "def deep(): deep()\ndeep()": "RecursionError",
        "deep = []\nfor _ in range(100000): deep = [deep]\ndeep": "stopped",
        'while True: call("depot.count")': "[5 calls ran: depot.count ×5",
    }
    async with rig.configure(scripts={"max_seconds": 0.3, "max_calls": 5}).embed() as gateway:
        for script, said in endings.items():
            reply = await error_of(gateway, script)
            assert said in reply and len(reply) < 4000 and "marmalade" not in reply
        crashing = asyncio.create_task(error_of(gateway, 'call("depot.sleep", seconds=0.3)\n1'))
        await asyncio.to_thread(eventually, lambda: depot.runs("sleep"))
        for pid in workers():
            os.kill(pid, signal.SIGKILL)
        assert "crashed" in await crashing and await shown(gateway, "6 * 7") == "42"
        left = workers()

    eventually(lambda: not any(map(is_running, left)))


def test_the_native_surface_asks_about_writes_and_reports_progress(rig, depot):
    host = rig.configure(surface="native").start(
        capabilities={"elicitation": {}}, answer=lambda _: {"action": "accept"}
    )
    script = 'call("sleep", steps=2)\ncall("echo")\ncall("depot.echo", n=1)'

    reply = host.result(
        "tools/call", {"name": "run_script", "arguments": {"script": script}, "_meta": {"progressToken": 1}}
    )

    assert host.tools()["run_script"]["annotations"] == {"destructiveHint": True} and not reply.get("isError")
    assert ["depot.echo" in each["params"]["message"] for each in host.questions] == [True]
    assert [each["progress"] for each in host.heard("notifications/progress")] == [1, 2, 3, 4, 5]


def test_a_script_runs_from_a_terminal_unless_scripts_are_off(rig, depot):
    (rig.folder / "job.py").write_text('\ufeffprint(call("depot.count"))')

    assert rig.run("call", "--script", "job.py").stdout == "call 1\n[1 call ran: depot.count]\n"
    assert "switched off" in rig.configure(scripts={"enabled": False}).run("call", "--script", "job.py").stderr


async def test_earlier_results_count_against_the_memory_limit(rig, depot):
    async with rig.configure(scripts={"max_memory": "30MB"}).embed() as gateway:
        refs = [ref_of(await gateway.call_tool("depot.reply", {"result": text(word * 10**6)})) for word in ("a ", "b ")]
        script = f"for ref in {refs} * 20:\n    result(ref)"

        assert "results together are past scripts.max_memory" in await error_of(gateway, script)
