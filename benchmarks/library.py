"""What guard_result takes on results of 1 MB, against json.loads and json.dumps of the same JSON.

Usage: python benchmarks/library.py. It fails if a case takes five times as long, or more, unless its budget is large.
"""

import json
import random
import sys
import time
import timeit

from mcp_guard import guard_result

SIZE = 1_000_000
MAX_RATIO = 5
WORDS = ("the", "order", "was", "shipped", "late", "because", "a", "customer", "moved", "house", "in", "March")
pick = random.Random(1)


def order(number):
    return {
        "id": number,
        "state": pick.choice(["open", "shipped", "returned"]),
        "total": round(pick.uniform(1, 500), 2),
        "customer": {"id": pick.randrange(10**6), "name": f"customer-{pick.randrange(10**4)}"},
        "tags": pick.sample(WORDS, 2),
        "note": " ".join(pick.choices(WORDS, k=10)),
        "coupon": None,
    }


def filled(item):
    """As many items as make SIZE bytes of JSON."""
    count = SIZE * 100 // len(json.dumps([item(number) for number in range(5000, 5100)]))
    return [item(number) for number in range(count)]


def cases():
    orders = {"orders": filled(order), "next": "page-2"}
    for format in ("compact-markdown", "compact-json", "markdown-table", "toon", "raw"):
        yield f"records, {format}", orders, {"format": format}, False
    yield "records and a structured copy", orders, {}, True
    yield (
        "records, a pin and a p2 field",
        orders,
        {"pinned_fields": ["next"], "field_priorities": {"note": "p2"}},
        False,
    )
    yield "records, 25,000 tokens", orders, {"max_tokens": 25_000}, False
    yield "records, a pin in each", orders, {"pinned_fields": ["id"]}, False
    yield "records, a byte budget", orders, {"max_bytes": 14_000}, False
    yield "records, the caller's counter", orders, {"token_estimator": lambda text: len(text) // 4}, False
    yield "numbers", filled(lambda _: pick.randrange(10**6)), {}, False
    yield "one long string", {"body": "\n".join(filled(lambda _: " ".join(pick.choices(WORDS, k=12))))}, {}, False
    yield "one wide object", dict(filled(lambda number: (f"key-{number}", order(number)["note"]))), {}, False


def large_budgets():
    """What is kept has to be written out and measured, so here the time goes by the budget."""
    orders = {"orders": filled(order), "next": "page-2"}
    yield "records, cut to 400 KB", orders, {"max_bytes": 400_000}, False
    yield "records, whole within 2 MB", orders, {"max_bytes": 2_000_000}, False
    yield "records, cut to 150,000 tokens", orders, {"max_tokens": 150_000}, False


def milliseconds(work):
    return 1000 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=7))


def measure(value, options, structured):
    text = json.dumps(value)
    result = {"content": [{"type": "text", "text": text}]} | ({"structuredContent": value} if structured else {})
    return milliseconds(lambda: guard_result(result, **options)), milliseconds(lambda: json.dumps(json.loads(text)))


def report(rows):
    """Prints each case, and returns the worst ratio."""
    worst = 0
    for name, *case in rows:
        guard, baseline = measure(*case)
        print(f"{name:34}{guard:6.1f} ms{baseline:6.1f} ms{guard / baseline:7.1f}")
        worst = max(worst, guard / baseline)
    return worst


def main():
    print(f"{'case':34}{'guard':>9}{'json':>9}{'ratio':>7}")
    worst = report(cases())
    report(large_budgets())
    return int(worst >= MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
