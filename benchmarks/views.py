"""Time and memory of shrinking, for each shape at three sizes. Run: python benchmarks/views.py [SHAPE...]

Times are CPU milliseconds, the best of a few runs. Ten times the size should take about ten times as long.
"""

import json
import sys
import time
import tracemalloc

from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import text_result
from mcp_guard.views.result import shrink
from mcp_guard.views.view import Origin

SIZES = (80_000, 800_000, 8_000_000)
CITIES = ("Accra", "Bern", "Quito", "Sapporo", "Tartu")


def orders(count):
    return [
        {"id": n, "buyer": {"name": f"buyer {n * 6151 % 99991}", "city": CITIES[n % 5]}, "total": n * 53 % 9001}
        for n in range(count)
    ]


def lines(count, write):
    return "\n".join(
        write(row["id"], row["buyer"]["name"], row["buyer"]["city"], row["total"]) for row in orders(count)
    )


def nested(depth):
    return '{"name":"level","next":' * depth + "1" + "}" * depth


SHAPES = {
    "records": lambda n: json.dumps(orders(n)),
    "json-lines": lambda n: "\n".join(map(json.dumps, orders(n))),
    "json-log": lambda n: "\n".join(json.dumps(row) if row["id"] % 4 else "tick" for row in orders(n)),
    "python": lambda n: str(orders(n)),
    "csv": lambda n: "id,name,city,total\n" + lines(n, "{},{},{},{}".format),
    "aligned": lambda n: f"{'ID':9}{'NAME':14}{'CITY':9}TOTAL\n" + lines(n, "{:<9}{:14}{:9}{}".format),
    "yaml": lambda n: lines(n, "- id: {}\n  buyer:\n    name: {}\n    city: {}\n  total: {}".format),
    "xml": lambda n: "<all>" + lines(n, '<o id="{}"><name>{}</name><city>{}</city><sum>{}</sum></o>'.format) + "</all>",
    "inner-lists": lambda n: json.dumps([{"id": k, "name": f"cart {k}", "lines": orders(3)} for k in range(n // 3)]),
    "wide-records": lambda n: json.dumps([{f"field{k}": k * row for k in range(n)} for row in range(5)]),
    "sparse-records": lambda n: json.dumps([{"id": k, f"field{k}": k} for k in range(n)]),
    "one-object": lambda n: json.dumps({f"key{k}": f"value {k}" for k in range(n)}),
    "one-string": lambda n: json.dumps({"body": "lorem ipsum " * n}),
    "one-line": lambda n: "lorem ipsum " * n,
    "deep": lambda n: "[" + ",".join([nested(900)] * max(n // 200, 1)) + "]",
    "too-deep": nested,
}


def sized(make, size):
    return make(2000 * size // len(make(2000)))


def best_time(action, runs):
    times = []
    for _ in range(runs):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def peak_megabytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(name, action_for, make):
    actions = [action_for(sized(make, size)) for size in SIZES]
    times = [best_time(action, runs) for action, runs in zip(actions, (7, 3, 1), strict=True)]
    print(f"{name:16}" + "".join(f"{ms:10.1f}" for ms in times) + f"{peak_megabytes(actions[1]):20.1f}", flush=True)


def shrinking(text):
    result, settings = text_result(text), Shaping()
    return lambda: shrink(result, settings, ref="r" + "1" * 25, origin=Origin())


if __name__ == "__main__":
    print(f"{'':16}{'80 KB':>10}{'0.8 MB':>10}{'8 MB':>10}{'peak MB at 0.8 MB':>20}")
    report("(json.loads)", lambda text: lambda: json.loads(text), SHAPES["records"])
    for shape in sys.argv[1:] or SHAPES:
        report(shape, shrinking, SHAPES[shape])
