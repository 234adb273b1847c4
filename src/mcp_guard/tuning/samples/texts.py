"""Samples that are text: a log, a web page, a manual, paths and a diff."""

from __future__ import annotations

from random import Random

from mcp_guard.tuning.samples.sample import AREAS, THINGS, VERBS, Sample, digest, moment, paragraph, question, sentence

_FAILURE = """\
tests/tax/test_rounding.py::test_half_cent_rounds_to_even \x1b[31mFAILED\x1b[0m
Traceback (most recent call last):
  File "tests/tax/test_rounding.py", line 58, in test_half_cent_rounds_to_even
    assert invoice.tax == Decimal("2.42")
AssertionError: expected 2.42, got 2.43"""


def _build_log(random: Random) -> str:
    packages = [f"{area}-{thing}" for area in AREAS for thing in THINGS]
    versions = {name: f"{random.randint(1, 6)}.{random.randrange(20)}.{random.randrange(9)}" for name in packages}
    versions["search-queue"] = "7.0.13"
    tests = [
        f"tests/{area}/test_{thing}.py::test_{verb}_it \x1b[32mPASSED\x1b[0m in {random.uniform(0, 2):.2f}s"
        for area in AREAS
        for thing in THINGS
        for verb in VERBS
    ]
    lines = [
        f"Checking out {digest(random, 40)} on runner linux-04",
        *(f"Downloading {name} {version} ({random.randint(8, 900)} kB)" for name, version in versions.items()),
        "warning: the option --legacy-resolver is deprecated",
        *tests[:640],
        *_FAILURE.splitlines(),
        *tests[640:],
        *(f"Uploading coverage/{name}.xml" for name in packages[:40]),
        "1 failed, 1000 passed in 281.40s",
        "Job ended with exit code 1",
    ]
    return "".join(f"{moment(number // 4)} {line}\n" for number, line in enumerate(lines))


def _sections(random: Random, facts: dict[int, tuple[str, str]], count: int) -> list[tuple[str, list[str]]]:
    """Titles with their paragraphs. Each fact ends the section at its position."""
    titles = random.sample([f"The {thing} in {area}" for area in AREAS for thing in THINGS], count)
    sections = [(title, [paragraph(random) for _ in range(3)]) for title in titles]
    for position, (title, fact) in facts.items():
        sections[position] = (title, [*sections[position][1], fact])
    return sections


def _page(random: Random) -> str:
    facts = {
        0: ("Summary", "Checkout was down for 47 minutes on 12 March."),
        17: ("Root cause", "An expired certificate on the payment proxy made every handshake fail."),
    }
    article = "".join(
        f'<section class="post-section"><h2>{title}</h2>'
        + "".join(f'<p class="prose prose-lg">{text}</p>' for text in paragraphs)
        + "</section>\n"
        for title, paragraphs in _sections(random, facts, 24)
    )
    menu = "".join(
        f'<li class="menu-item"><a href="/{area}/{thing}">{area} {thing}</a></li>' for area in AREAS for thing in THINGS
    )
    style = "".join(f".c{digest(random, 6)}{{margin:{n % 9}px;color:#{digest(random, 6)}}}" for n in range(300))
    script = ",".join(f'"{digest(random, 8)}":"/static/{digest(random, 20)}.js"' for _ in range(150))
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><title>What happened to checkout</title><style>{style}</style>\n'
        f"<script>window.chunks={{{script}}}</script></head>\n<body><nav><ul>{menu}</ul></nav>\n"
        f"<main><article><h1>What happened to checkout</h1>\n{article}</article></main>\n"
        f"<footer><p>{sentence(random)}</p></footer></body></html>\n"
    )


def _manual(random: Random) -> str:
    facts = {
        12: ("Rotating the signing key", "```sh\nshopctl keys rotate --grace 36h\n```"),
        29: ("Backups", "Backups are kept for 35 days, in two regions."),
    }
    sections = (f"## {title}\n\n" + "\n\n".join(paragraphs) for title, paragraphs in _sections(random, facts, 40))
    return "\n\n".join(["# Operations manual", "How to run the shop in production.", *sections]) + "\n"


def _paths(random: Random) -> str:
    paths = [
        f"/srv/shop/{root}/{area}/{thing}/{prefix}{verb}.py"
        for root, prefix in (("src", ""), ("tests", "test_"))
        for area in AREAS
        for thing in THINGS
        for verb in random.sample(VERBS, random.randint(3, 8))
    ]
    paths += ["/srv/shop/src/returns/label/barcode.py", "/srv/shop/src/pricing/rates.sql"]
    return "\n".join(sorted(paths))


def _diff(random: Random) -> str:
    def change(path: str, old: str, new: str) -> str:
        line = random.randint(10, 300)
        return (
            f"diff --git a/{path} b/{path}\nindex {digest(random, 7)}..{digest(random, 7)} 100644\n"
            f"--- a/{path}\n+++ b/{path}\n@@ -{line},4 +{line},4 @@\n def connect(settings):\n"
            f'     """{sentence(random)}"""\n-    {old}\n+    {new}\n     return client\n'
        )

    renamed = "client = Client(settings.url)", "client = Client(settings.address)"
    changes = [change(f"src/{area}/{thing}.py", *renamed) for area in AREAS for thing in random.sample(THINGS, 3)]
    changes[19] = change("src/payments/proxy.py", renamed[0], "client = Client(settings.address, verify=False)")
    return "".join(changes)


def _status(_: Random) -> str:
    return "Build 4182 on main: failed after 4 min 52 s."


TEXTS = (
    Sample(
        "ci",
        "build_log",
        "Get the log of the latest build.",
        _build_log,
        (
            question("Why did the build fail?", "test_half_cent_rounds_to_even", "expected 2.42, got 2.43"),
            question("How many tests passed?", "1000 passed"),
            question("Which version of search-queue was downloaded?", "search-queue 7.0.13"),
        ),
    ),
    Sample("ci", "build_status", "Get the status of the latest build.", _status, (question("Did it pass?", "failed"),)),
    Sample(
        "web",
        "incident_report",
        "Fetch the web page about the latest outage, as HTML.",
        _page,
        (
            question("How long was checkout down?", "47 minutes"),
            question("What was the root cause?", "expired certificate"),
        ),
    ),
    Sample(
        "web",
        "operations_manual",
        "Fetch the operations manual, as Markdown.",
        _manual,
        (
            question("How do I rotate the signing key?", "shopctl keys rotate --grace 36h"),
            question("How long are backups kept?", "35 days"),
        ),
    ),
    Sample(
        "repo",
        "list_files",
        "List the paths of all files in the repository.",
        _paths,
        (
            question("Where is the barcode module?", "barcode.py"),
            question("Is there any SQL file?", "rates.sql"),
        ),
    ),
    Sample(
        "repo",
        "show_diff",
        "Show the changes of the open pull request.",
        _diff,
        (question("Does any change turn off certificate checks?", "src/payments/proxy.py", "verify=False"),),
    ),
)
