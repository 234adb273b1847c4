"""What `read_result` costs on large snapshots, and how often one search answers a sample's question.

Run it as `python benchmarks/reading.py`. Times are CPU time, the worker's included.
"""

import asyncio
import json
import os
import time

import bpe_openai

from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import META_KEY, Snapshot, text_result, texts_of
from mcp_guard.query.reader import Reader
from mcp_guard.tuning.samples import SAMPLES

SETTINGS = Shaping()
CITIES = ("Accra", "Bern", "Cusco", "Derry", "Eger")
READS = {
    "records": {
        "all pages": {},
        "search": {"search": "buyer-7001 Bern"},
        "grep": {"grep": r"buyer-7001\b"},
        "path": {"path": "$[?@.total > 9990].id"},
        "sql": {"sql": 'select "buyer.city", sum(total) from rows group by 1'},
    },
    "log": {
        "all pages": {},
        "search": {"search": "job 7001 finished"},
        "grep": {"grep": r"job 7001\b"},
        "lines": {"lines": "7000-7050"},
    },
}


def generate(shape, count):
    if shape == "log":
        return "\n".join(
            f"09:{n % 60:02}:00 INFO worker-{n % 8} job {n} finished in {n * 31 % 997} ms, 0 retries left"
            for n in range(count)
        )
    buyers = ({"name": f"buyer-{n}", "city": CITIES[n % 5]} for n in range(count))
    return json.dumps([{"id": n, "buyer": buyer, "total": n * 31 % 9999} for n, buyer in enumerate(buyers)])


async def measure(snapshot, selector):
    """CPU seconds, and the longest that the event loop had to wait."""
    reader, longest = Reader(), 0.0

    async def tick():
        nonlocal longest
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.005)
            longest = max(longest, time.perf_counter() - before)

    ticking, before = asyncio.create_task(tick()), sum(os.times()[:4])
    reply = await reader.read(snapshot, selector, SETTINGS)
    while not selector and "_meta" in reply:
        reply = await reader.read(snapshot, {"cursor": reply["_meta"][META_KEY]["next_cursor"]}, SETTINGS)
    ticking.cancel()
    await reader.aclose()
    if reply.get("isError"):
        raise RuntimeError(texts_of(reply)[0])
    return sum(os.times()[:4]) - before, longest


async def speed():
    for shape, reads in READS.items():
        for count in (11_000, 110_000):
            text = generate(shape, count)
            for name, selector in reads.items():
                seconds, stall = await measure(Snapshot("r1", "shop.list", text_result(text)), selector)
                print(f"{shape:8} {len(text) / 1e6:4.1f} MB {name:10} {seconds:5.2f} s, stall {1000 * stall:3.0f} ms")


async def quality():
    encoding, reader, answered, costs = bpe_openai.get_encoding("o200k_base"), Reader(), [], []
    for sample in SAMPLES:
        snapshot = Snapshot(sample.name, sample.tool.ref, sample.make())
        for question in sample.questions:
            reply = "\n".join(texts_of(await reader.read(snapshot, {"search": question.ask}, SETTINGS)))
            answered.append(all(evidence in reply for evidence in question.evidence))
            costs.append(len(encoding.encode(reply)))
    await reader.aclose()
    print(f"search with the question as typed: {sum(answered)} of {len(answered)}, {sum(costs) // len(costs)} tokens")


if __name__ == "__main__":
    asyncio.run(quality())
    asyncio.run(speed())
