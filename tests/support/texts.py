"""Generated text of each shape, in any size. The same arguments give the same text."""

from random import Random

VOCABULARY = (
    "the cache worker request value order service report account window number change system result policy message "
    "customer network storage review market project library answer question morning journey garden of and to in"
)
WORDS = VOCABULARY.split()


def sentence(rng, count=14):
    return " ".join(rng.choices(WORDS, k=count)).capitalize() + "."


def log(count):
    rng = Random(1)
    events = ["INFO served request {:08x} in 12 ms", "DEBUG cache hit for key {:08x}", "INFO job {:08x} was queued"]
    stamps = (f"2025-03-01T10:{n // 60 % 60:02}:{n % 60:02}Z" for n in range(count))
    return "\n".join(f"{stamp} {rng.choice(events).format(rng.getrandbits(32))}" for stamp in stamps)


def markdown(sections):
    rng = Random(2)
    parts = ["# The handbook", "This handbook explains how orders travel from the shop to the door, and who does what."]
    for n in range(sections):
        parts += f"## Chapter {n}", f"{sentence(rng)}\n{sentence(rng)}", f"- {sentence(rng)}\n- {sentence(rng)}"
    return "\n\n".join(parts)


def prose(paragraphs):
    rng = Random(3)
    return "\n\n".join("\n".join(sentence(rng) for _ in range(4)) for _ in range(paragraphs))


def html(sections):
    rng = Random(4)
    head = "<!DOCTYPE html>\n<html><head><title>Handbook &amp; guide</title>\n<script>track('visit')</script></head>"
    menu = '<body>\n<nav><a href="/">Sign in</a></nav>\n<h1>The handbook</h1>'
    body = (
        f'<h2 class="title">Chapter {n}</h2>\n<p>\n  {sentence(rng)} <a href="/{n}">{sentence(rng)}</a></p>'
        for n in range(sections)
    )
    return "\n".join([head, menu, *body, "</body></html>"])


def snapshot(sections):
    rng = Random(5)
    lines = ["- Page URL: https://shop.example/orders", "- generic [ref=e1]:"]
    for n in range(sections):
        lines += [
            f'  - heading "Order {n}" [level=2] [ref=h{n}]',
            f"  - paragraph [ref=p{n}]:",
            f"    - text: {sentence(rng)}",
            f'    - link "details" [ref=a{n}] [cursor=pointer]:',
            f"      - /url: /orders/{n}",
            f'  - button "Cancel" [ref=b{n}]',
        ]
    return "\n".join(lines)


def paths(count):
    rng = Random(6)
    folders = ["src/api", "src/api/v2", "src/store", "tests"]
    return "\n".join(f"/srv/work/shop/{folders[n % 4]}/{rng.choice(WORDS)}_{n}.py" for n in range(count))


def commits(count):
    rng = Random(7)
    return "\n".join(
        f"commit {rng.getrandbits(160):040x}\nAuthor: {'bot' if n % 4 else 'maintainer'}\n"
        f"Date:   2025-03-{n % 28 + 1:02} 10:00\n\n    {sentence(rng, 7)}\n"
        for n in range(count)
    )


def report(rows):
    table = (f"  pod-{n}    {n % 7}00m    {n % 5}Gi" for n in range(rows))
    head = ["Name:    node-1", "Capacity:", "  cpu:   32", "Pods:", "  NAME    CPU    MEMORY"]
    return "\n".join([*head, *table, "Allocated:", "  memory:  25Gi", "Events:  <none>"])


def code(functions):
    body = (
        f"def step_{n}(order):\n    total = order.total + {n}\n    return round(total)\n\n" for n in range(functions)
    )
    return '"""The steps of an order."""\n\nimport math\n\n\n' + "\n".join(body)


def diff(files):
    added = "".join(f"+total = add(total, {n})\n" for n in range(20))
    return "".join(
        f"diff --git a/part{n}.py b/part{n}.py\n--- a/part{n}.py\n+++ b/part{n}.py\n"
        f"@@ -1,2 +1,21 @@\n start()\n-old()\n{added}"
        for n in range(files)
    )


def blob(size):
    return Random(8).randbytes(size * 20).hex()


BY_SHAPE = [
    ("log", log),
    ("document", markdown),
    ("document", prose),
    ("html", html),
    ("snapshot", snapshot),
    ("paths", paths),
    ("entries", commits),
    ("report", report),
    ("code", code),
    ("diff", diff),
    ("text", blob),
]
