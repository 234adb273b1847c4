"""A view of data marks what it leaves out, keeps what the next call needs, and states nothing false."""

import json
import re
from random import Random

import pytest
import yaml

from mcp_guard.parsers.detect import parse_data
from support.tables import WRITERS, column
from support.views import WORDS, orders, title, view

SMALL = {"tokens": 900, "view": 700, "small": 0}


def token(random, length):
    return "".join(random.choices("ABCDEFabcdef0123456789", k=length))


def tree(random, depth):
    """Objects within objects. Every key and every value is unique."""
    if depth == 0 or random.random() < 0.15:
        return f"v{token(random, 8)}"
    return {f"k{token(random, 5)}": tree(random, depth - 1) for _ in range(random.choice([1, 2, 3, 7]))}


def package(random, n):
    needs = {f"{random.choice(WORDS)}{k}": f"^{n}.{k}.0" for k in range(random.randint(0, 4))}
    files = [{"path": f"lib/{token(random, 9)}.js", "bytes": random.randrange(9999)} for _ in range(n % 3)]
    return {"name": title(n), "release": f"r{n}", "integrity": token(random, 88), "needs": needs, "files": files}


def as_xml(value, tag="root"):
    if type(value) is list:
        return "".join(as_xml(item, tag) for item in value)
    inner = "".join(as_xml(member, key) for key, member in value.items()) if type(value) is dict else value
    return f"<{tag}>{inner}</{tag}>"


def leaves(value, keys=()):
    if type(value) is dict:
        return [leaf for key, member in value.items() for leaf in leaves(member, (*keys, key))]
    if type(value) is list:
        return [leaf for item in value for leaf in leaves(item, keys)]
    return [] if value in (None, "") else [(keys, value)]


SYNTAXES = {
    "JSON": json.dumps,
    "YAML": lambda value: yaml.safe_dump(value, sort_keys=False),
    "XML": as_xml,
    "Python": str,
}
LISTS = {
    "a list": lambda rows: {"items": rows},
    "keyed": lambda rows: {"packages": {f"p{n}": row for n, row in enumerate(rows)}},
    "groups": lambda rows: {"groups": [{"rows": rows[at::2], "about": "long " * 500} for at in range(2)]},
}


@pytest.mark.parametrize("seed", range(24))
def test_an_outline_gives_the_size_of_every_part_that_it_shows_only_some_of(seed):
    random = Random(seed)
    value = {f"top{n}": tree(random, 4) for n in range(9)}
    text = list(SYNTAXES.values())[seed % 4](value)
    note, seen = view(text, budget=SMALL, focus=random.choice(["", random.choice(leaves(value))[1]])).split("\n", 1)

    def check(part, path):
        for key, member in part.items():
            if key not in seen:
                assert f"{path} (of {len(part)}):" in seen
            elif type(member) is dict and f"{key}{{{len(member)}}}" not in seen:
                check(member, f"{path}.{key}")
            elif type(member) is str:
                assert f"{key}={member}" in seen

    assert note.startswith("[Outline")
    check(parse_data(text).value, "$")


@pytest.mark.parametrize("seed", range(36))
def test_a_row_has_each_value_of_its_record_or_the_view_names_the_field(seed):
    random = Random(seed)
    rows = [package(random, n) for n in range(90)]
    value = list(LISTS.values())[seed % 3](rows)
    text = list(SYNTAXES.values())[seed % 4](value)
    if seed >= 24:
        names = [f"{word}_{n}" for n, word in enumerate(WORDS[:7])]
        text = list(WRITERS.values())[seed % 11](
            [names, *([f"x{token(random, 30)}" for _ in names] for _ in range(60))]
        )
    seen = view(text, budget=SMALL, focus=random.choice(["", title(40)]))
    note, records = seen.partition(". Rest:")[0], parse_data(text).records
    hidden = note.partition("not shown: ")[2]
    stated = "\n".join(re.findall(r"^(?:Same in all|Counts|Ranges): .*", seen, re.M))
    lines = re.findall(r"^(\d+)\|(.*)", seen.partition("Also notable, with fewer fields:")[0], re.M)

    assert lines
    unnamed = {
        keys
        for index, line in lines
        for keys, leaf in leaves(records.rows[int(index)])
        if str(leaf) not in line
        and "…" not in line
        and keys[-1] not in hidden + stated
        and f"{keys[0]}.*" not in hidden
    }
    assert not unnamed or re.search(r"\+\d+", hidden)
    assert "about" not in text or "about" in seen or re.search(r"\+\d+", hidden)


def test_a_lock_files_dependencies_are_named_where_they_are_left_out():
    random = Random(1)
    packages = {f"node_modules/{title(n)}": package(random, n) for n in range(300)}
    assert "needs.*" in view({"lockfileVersion": 3, "packages": packages}).partition("Rest:")[0]


@pytest.mark.parametrize("syntax", ["YAML", "XML"])
def test_comments_that_are_left_out_are_named(syntax):
    comment = "\n# keep sorted\n" if syntax == "YAML" else "<!-- keep sorted -->"
    assert "dropped comments" in view(SYNTAXES[syntax]({"items": orders(400)}) + comment)


CURSORS = {
    "a token": lambda cursor, rows: {"items": rows, "nextPageToken": cursor},
    "a link among bookkeeping": lambda cursor, rows: {"_links": {"next": {"href": cursor}}, "items": rows},
    "a list of links": lambda cursor, rows: {"links": [{"rel": "next", "href": cursor}, {"rel": "x"}], "items": rows},
    "OData": lambda cursor, rows: {"value": rows, "@odata.nextLink": cursor},
    "deep": lambda cursor, rows: {"data": {"repo": {"issues": {"nodes": rows, "pageInfo": {"endCursor": cursor}}}}},
    "in the last record": lambda cursor, rows: [*rows, rows[0] | {"cursor": cursor}],
    "an object": lambda cursor, rows: {"Items": rows, "LastEvaluatedKey": {"id": {"S": cursor}}},
    "an etag": lambda cursor, rows: {"etag": cursor, "body": "lorem ipsum " * 4000},
    "in prose": lambda cursor, rows: (
        "Some words.\n" * 90 + f"Next cursor: {cursor}\n{'More. ' * 30}\n{json.dumps(rows)}"
    ),
}


@pytest.mark.parametrize("place", CURSORS)
@pytest.mark.parametrize(
    "options", [{}, {"profile": "aggressive", "format": "json"}, {"max_items": 3}, {"focus": "Bern"}]
)
def test_a_cursor_is_always_there_and_whole(place, options):
    cursor = token(Random(place), 420)
    for each in (cursor, f"https://api.example/items?after={cursor}"):
        assert each in view(CURSORS[place](each, orders(600)), **options)


def test_a_cursor_that_no_reply_could_hold_is_pointed_to():
    assert "$: next_cursor=…\n" in view({"items": orders(600), "next_cursor": "aB3" * 30_000})


@pytest.mark.parametrize("seed", range(16))
def test_ids_links_and_paths_are_whole_or_absent(seed):
    random = Random(seed)

    def references():
        body = token(random, random.choice([70, 150, 380, 900]))
        return {
            "id": f"ZZ{body}",
            "url": f"https://ZZ.example/{body}?a=1",
            "path": f"/ZZ/My Files/{body} copy.txt",
            "message": f"Could not load the page at https://ZZ.example/{body}/x so it failed {'again ' * 40}",
        }

    rows = [references() for _ in range(50)]
    value = {"items": rows} if seed % 2 else {f"part{n}": {f"of{n}": row} for n, row in enumerate(rows[:11])}
    seen = view(value, focus=random.choice(["", "failed"]))
    whole = {text for row in rows for text in (row["id"], row["url"], row["path"], row["message"].split()[6])}
    assert "ZZ" in seen
    for text in sorted(whole, key=len, reverse=True):
        seen = seen.replace(text, "")
    assert "ZZ" not in seen


def test_a_focus_claims_no_match_that_is_none():
    rows = [{"pod": f"web-{n * 7919:x}", "node": f"node-{n % 40 * 1777:04x}", "zone": "west"} for n in range(900)]
    rows[431]["node"] = "node-d60c"
    seen = view(rows, focus="node-d60c")
    assert re.search(r"Matches:\n431\|.*\nRows:", seen)
    assert not re.search(r"\d match", seen)
    assert "no record matches" not in view(rows, focus="west")


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n % 12 + 1:02}/{n // 12 % 12 + 1:02}/2025" for n in range(1, 100)],
        [f"{n + 1} {'KB' if n % 2 else 'MB'}" for n in range(99)],
        ["<5", *map(str, range(9, 107))],
        [f"3.{n % 33}" for n in range(99)],
    ],
)
def test_no_range_is_given_where_the_order_is_in_doubt(cells):
    assert "Ranges" not in view(column("mark", cells * 9), budget=SMALL)


def test_a_total_is_shown_but_not_counted():
    seen = view(column("amount", map(str, range(900))) + "Total,,404550")
    assert all(fact in seen for fact in (" of 900 CSV", "No record: ref=Total; amount=404550", "amount 0 to 899"))


def test_a_count_of_lists_does_not_pass_for_a_count_of_items():
    rows = [{"id": n, "labels": [{"name": "bug"}, {"name": "ui"}][: 1 + (n % 3 == 0)]} for n in range(900)]
    assert "labels[].name: [bug] ×600, [bug, ui] ×300" in view(rows)


def test_long_prose_after_data_gets_no_line_numbers_of_its_own():
    trail = "\n".join(f"Shard {title(n)} answered late." for n in range(45))
    seen = view(f"{json.dumps(orders(600), indent=1)}\n{trail}\nRetry later.", budget=SMALL)
    assert re.search(r"^Shard amber amber amber.*….*Retry later.", seen, re.M | re.S)
    assert not re.search(r"^\d+: ", seen, re.M)
