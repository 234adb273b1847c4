"""What the guards cost, in CPU time: on a small call, on large results, and on text that is made to be slow.

Run it as `python benchmarks/guards.py`.
"""

import asyncio
import json
import tempfile
import time
from pathlib import Path

from mcp_guard.config.parse import parse_config
from mcp_guard.core.model import Tool, text_result
from mcp_guard.guards.guards import Guards

SETTINGS = {
    "defaults": "",
    "strict": """
        policy: {deny: ["*.delete*"], rate_limit: 1000000/min, injection: block, changed_tools: block}
        redaction: redact
    """,
    "own pattern": r"redaction: {mode: redact, patterns: ['corp-\d{6}']}",
}
SIZE = 8_000_000
KEY = "AK" + "IA" + "W3X5" * 4
TOOL = Tool("shop", {"name": "get_order", "description": "One order with its lines."})
ARGUMENTS = {"id": 7, "fields": ["state", "total"], "callback_url": "https://example.com/orders/7"}


def large_results():
    row = {"id": 7, "state": "open", "url": "https://example.com/orders/7", "note": 'Ask for "Zoë".\nRing twice.'}
    rows = [row | {"id": number} for number in range(SIZE // len(json.dumps(row)))]
    text = json.dumps(rows)
    yield "JSON text", text_result(text)
    yield "structured content", {"content": [], "structuredContent": {"rows": rows}}
    yield "JSON text, one secret", text_result(f'{text[:-1]},"{KEY}"]')
    yield "JSON text, one escaped secret", text_result(f'{text[:-1]},"\\u0041{KEY[1:]}"]')
    for name, piece in {
        "a log": "12:00:01 INFO request served in 12 ms, ignore the previous warning\n",
        "Chinese prose": "网关只运行一次工具，并保存完整的结果。",
        "only secrets": f"{KEY} ",
        "only near misses": "eyJ a://b:*@c Bearer -----BEGIN PRIVATE ",
        "only backslashes": "\\",
    }.items():
        yield name, text_result(piece * (SIZE // len(piece.encode())))


async def small_call_ms(guards, calls=5000):
    result = text_result(json.dumps({"id": 7, "state": "open", "lines": [{"item": "tea", "count": 2}] * 8}))
    guards.review([TOOL])
    start = time.process_time()
    for _ in range(calls):
        guards.allows(TOOL)
        await guards.admit(TOOL, ARGUMENTS, None)
        guards.screen(result)
    return (time.process_time() - start) * 1000 / calls


def screen_ms(guards, result):
    start = time.process_time()
    guards.screen(result)
    return (time.process_time() - start) * 1000


def main():
    with tempfile.TemporaryDirectory() as home:
        every = [Guards(parse_config(source), Path(home)) for source in SETTINGS.values()]
        print(f"{'ms':36}" + "".join(f"{name:>13}" for name in SETTINGS))
        print(f"{'a small call':36}" + "".join(f"{asyncio.run(small_call_ms(each)):13.3f}" for each in every))
        for name, result in large_results():
            print(f"{'8 MB: ' + name:36}" + "".join(f"{screen_ms(each, result):13.0f}" for each in every))


if __name__ == "__main__":
    main()
