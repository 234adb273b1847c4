"""What must hold for any bytes given to each parser, and inputs to start mutating from.

scripts/fuzz.py drives these with a coverage-guided fuzzer, and test_parsers.py with a seeded one.
"""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError
from mcp_guard.installer.formats.document import Document
from mcp_guard.parsers.detect import parse_data
from mcp_guard.parsers.yaml_data import by_events, by_lines
from mcp_guard.protocol.jsonrpc import Unreadable
from mcp_guard.protocol.stdio import Framer
from mcp_guard.query.cursor import Cursors
from mcp_guard.query.job import Job
from mcp_guard.query.paging import Frame, answer_page, text_page
from mcp_guard.query.request import parse_request
from mcp_guard.query.sql import select_rows, typed_rows
from mcp_guard.views.note import apart, table_note
from support import texts
from support.reading import next_cursor
from support.tables import delimited, records
from support.views import REF, orders, shrunk, text_of, true_tokens

FORMATS = ("auto", "json", "toon", "markdown-table", "json-pretty", "auto", "auto", "auto")
PING = {"jsonrpc": "2.0", "id": 7, "method": "ping"}


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], None]
    seeds: list[bytes]


def as_text(data):
    """Bytes that are not UTF-8 become lone surrogates, which a result may hold."""
    return data.decode(errors="surrogateescape")


def unfolded(text):
    """`«x»` stands for forty of x, with `¤` counting them, so that a short input makes a long result."""
    return re.sub("«([^«»]{1,200})»", lambda x: "".join(x[1].replace("¤", str(n * 37)) for n in range(40)), text)


def framing(data):
    """Wherever the chunks end, the same messages come out, and the line after any junk is read."""
    stream, step = data + b"\n" + json.dumps(PING).encode() + b"\n", 1 + len(data) % 40
    whole, framer = list(Framer(limit=400).feed(stream)), Framer(limit=400)

    assert whole == [each for at in range(0, len(stream), step) for each in framer.feed(stream[at : at + step])]
    assert whole[-1] == PING
    for message in whole:
        assert isinstance(message, Unreadable) or jsontext.loads(jsontext.encode(message)) == message


def jsonc(data):
    """A file is refused with a message, or else every edit of it works."""
    document = Document(Path("settings.json"), data)
    try:
        servers = document.members(("servers",))
    except GuardError:
        return
    if not document.value or re.search(rb"\r(?!\n)", data):
        return  # an empty file is never edited, and an edit among such line ends may be refused
    for members in ({}, servers | {"added": {"args": ["a"]}}, dict.fromkeys(list(servers)[1:], {"url": "b"})):
        assert document.with_members(("servers",), members).members(("servers",)) == members


def shapes(data):
    """Any text is data or is not, and data is made of JSON values."""
    if parsed := parse_data(unfolded(as_text(data))):
        written = jsontext.dumps(parsed.value)
        assert jsontext.dumps(jsontext.loads_exact(written)) == written
        assert parsed.records is None or parsed.records.rows


def yaml_lines(data):
    """What is read line by line is what libyaml reads."""
    if quick := by_lines(text := as_text(data)):
        assert jsontext.dumps(quick) == jsontext.dumps(by_events(text))


def typing(data):
    """Each line is a cell. A program's rows and `sql` agree on them, or the query is refused with a message."""
    cells = unfolded(as_text(data[1:])).split("\n")
    rows = [["ref", "cell"], *([f"r{n}", cell] for n, cell in enumerate(cells))]
    text = delimited(rows, ",;\t"[sum(data[:1]) % 3]) if sum(data[:1]) % 4 else json.dumps(records(rows))
    with suppress(GuardError):
        typed = typed_rows(text)
        assert select_rows("select count(*) as n from t", {"t": text}) == [{"n": len(typed)}]
        values = [row["cell"] for row in typed if row.get("cell") is not None]
        if values and all(type(value) in (int, float) and abs(value) < 1e15 for value in values):
            (found,) = select_rows("select min(cell) as low, max(cell) as high, sum(cell) as sum from t", {"t": text})
            assert (found["low"], found["high"]) == (min(values), max(values))
            assert math.isclose(found["sum"], sum(values), abs_tol=1e-9 * max(map(abs, values)))


def sql(data):
    """Any query gives rows or a message, and changes nothing."""
    with suppress(GuardError):
        assert all(type(row) is dict for row in select_rows(as_text(data), TABLES))
    assert select_rows("select count(*) as n from rows", TABLES) == [{"n": 3}]


def shrinking(data):
    """A reply is within its budget and never bigger. The first byte chooses the settings."""
    choice, text = sum(data[:1]), unfolded(as_text(data[1:]))
    budget = {"tokens": (120, 250, 500, 900)[choice % 4], "small": 20, "verbatim": 0}
    form, focus = FORMATS[choice // 4 % 8], "failed 74" * (choice // 32 % 2)
    profile = ("balanced", "aggressive")[choice // 64 % 2]

    if reply := shrunk(text, budget=budget, format=form, focus=focus, profile=profile):
        sent = text_of(reply.result)
        assert true_tokens(sent) <= budget["tokens"]
        # A long table goes out untouched, with a note on how to query it.
        body = sent.removesuffix(f"\n{apart(table_note(REF), REF, form)}")
        # A host counts characters too, and no tokenizer takes a lone surrogate.
        assert true_tokens(body) <= true_tokens(text) or len(body) * 4 < len(text) or re.search("[\udc80-\udcff]", text)
        assert not reply.cut or REF in sent
        assert not (reply.cut and form.startswith("json")) or jsontext.loads_exact(sent)["result_ref"] == REF


def cursors(data):
    """Pages end, and join to the text. The first line is any cursor, and the second any selector with its query."""
    cursor, selection, text = [*as_text(data).split("\n", 2), "", ""][:3]
    name, _, query = selection.partition(" ")
    text, places = unfolded(text), Cursors("subject")
    frame = Frame(60 + len(data) % 200, format=FORMATS[len(cursor) % 2])

    assert "".join(pages(lambda at: text_page(text, at, places, frame))) == text
    with suppress(GuardError):
        request = parse_request({"cursor": cursor, name: query})
        if request.query and text:
            answer = Job(text, request.selector, request.query, frame.as_json).run()
            for page in pages(lambda at: answer_page(answer, at, places, frame)) if answer.body else []:
                assert not frame.as_json or "summary" in jsontext.loads(page)
            answer_page(answer, request.cursor, places, frame)
        text_page(text, request.cursor, places, frame)


def pages(page_at):
    cursor = ""
    for number in count():
        assert number < 100_000, "the pages never end"
        page = page_at(cursor)
        yield page["content"][0]["text"]
        if not (cursor := next_cursor(page)):
            return


MESSAGES = [
    '{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"\\ud83d é"}],"n":1.10}}',
    'starting… {"id":"a","jsonrpc":"2.0","error":{"code":-1,"message":"no"}}\r\n[{"method":"m","params":{}}]',
    '{"result":{"text":"%s"},"jsonrpc":"2.0","id":2}\n{"jsonrpc":"2.0","id":3,"method":"m","params":[' % ("x" * 400),
    '{"jsonrpc":"2.0","id":4,"method":"m","params":{"text":"%s"}}' % ("x" * 400),
]
SETTINGS = [
    '{"servers":{"a":{"command":"x"},"b":{"args":["//",1.10]}},"z":null}',
    '\ufeff// mine\r\n{\r\n\t"servers": { /* a */ "a": {"env": {},}, // b\r\n\t\t"b": [1,],\r\n\t},\r\n}',
    '{\n  "other": [{"servers": 1}] /* "}" */\n}\n',
]
RESULTS = [
    json.dumps(orders(6), indent=1),
    '{"next":"a","items":[«{"id":¤,"state":"ok","at":"2024-01-01","tags":["a"],"by":{"n":1.10}},»{"state":"failed"}]}',
    '{«"k¤":{"size":¤,"url":"https://example.com/¤"},»"z":[«null,»0]}',
    '{"columns":["a","b"],"rows":[«[¤,"x"],»[1e400,null]]}',
    'Found:\n```json\n«{"level":"info","n":¤}\n»oops\n```',
    "[«(¤, 'it\\'s', None, Decimal('1.5')), »{'a': True}]",
    'Title\nid,name,price\n«¤,"a, b",1.50\n»',
    "| a | b |\n|---|---|\n«| ¤ | x |\n»",
    "NAME      READY   AGE\n«pod       1/1     ¤\n»",
    '<?xml version="1.0"?><all>«<one id="¤"><name>x</name></one>»</all>',
    "items:\n«  - id: ¤\n    name: 'x'\n»",
    '«2024-01-01 10:00:00 INFO took ¤ ms\n»ERROR failed\nTraceback (most recent call last):\n  File "a", line 1\n',
    "«\x1b[32m¤%\r»«東京の天気。»",
    *(make(3) for make in (texts.markdown, texts.prose, texts.html, texts.snapshot, texts.commits, texts.code)),
    *(texts.diff(2), texts.paths(40), texts.report(20), texts.blob(600)),
]
CELLS = [
    "«¤.50\n»n/a",
    "1.234,50 €\n(12,00)\n-3\n999",
    "$1,200\n$5\n<5\n12%\n1e3",
    "03/04/2025\n13/04/2025 10:00\n2025-01-01T00:00:00+02:00\n4 Mar 2025",
    "3.9\n3.10\nv1.2.3\n007",
    "true\nFALSE\n\nDecimal('1.5')",
]
TABLES = {
    "rows": 'id;price;day;v\n1;1,50;03/04/2025;3.9\n2;n/a;13/04/2025;3.10\n3;"1.200,00";01/05/2025;3.2\n',
    "carts": [{"id": n, "by": {"name": "a"}, "lines": [{"sku": "007", "n": n}] * n} for n in range(3)],
}
STATEMENTS = [
    "select id, sum(price) as total from rows where day > '2025-04-05' group by 1 having total > 1 order by v desc",
    'select "by.name", count(*), sum("lines[].n") from carts c left join rows r on r.id = c.id limit 2',
    "with a(x) as (select max(day) from rows) select * from a, rows where x in (day, '1') union select 1, 2, 3, 4, 5",
    "select case when price between 1 and '2' then cast(v as real) end, row_number() over (order by day) from rows;",
]
YAML = [
    "a:\n- b: 1\n  c:\n  - x\n  - 'y: z'\n  d: {}\n-\n- 1.10\n# note\n---\ne: null\n",
    '- a: |+\n    one\n\n  b: folded\n    twice\n  "c": [1, {d: 2}] # note\n- - x\n  - "\\n"\n',
]
QUERIES = ["lines 2-9,-3", "search failed 74", "grep [a-c]\\d?", "path $..[?@.id > 1]", "sql select * from rows"]


def encoded(inputs):
    return [each.encode() for each in inputs]


TARGETS = {
    "framing": Target(framing, encoded(MESSAGES)),
    "jsonc": Target(jsonc, encoded(SETTINGS)),
    "shapes": Target(shapes, encoded(RESULTS[:13])),
    "yaml": Target(yaml_lines, encoded(YAML)),
    "typing": Target(typing, encoded(chr(n) + each for n in range(4) for each in CELLS)),
    "sql": Target(sql, encoded(STATEMENTS)),
    "shrinking": Target(shrinking, encoded(chr(n * 29 % 128) + each for n, each in enumerate(RESULTS * 2))),
    "cursors": Target(
        cursors,
        encoded(
            f"{Cursors('subject').at(9**n)}\n{query}\n{text}"
            for n, text in enumerate([*RESULTS[:3], RESULTS[6], *RESULTS[11:16]])
            for query in QUERIES
        ),
    ),
}
