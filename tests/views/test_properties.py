"""What holds for any result. The examples are seeded."""

import copy
import json
import re

from hypothesis import example, given
from hypothesis import strategies as st

from mcp_guard.core import jsontext
from mcp_guard.core.model import text_block
from mcp_guard.views.table import table
from support.views import REF, flat_rows, shrunk, text_of, true_tokens

FORMATS = st.sampled_from(["auto", "json", "json-pretty", "toon", "markdown-table"])
TEXT = st.text(max_size=40) | st.text('ab |\n"\\,.-01東京😀é', max_size=300) | st.sampled_from(["failed", "12", "null"])
KEYS = st.sampled_from(["id", "name", "state", "error", "url", "key", "value", "created_at", "a.b", "名", ""])
SPELLINGS = st.sampled_from(["1.10", "1e400", "-0", "2E5"]).map(jsontext.Number)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | SPELLINGS | TEXT
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6)
RECORD = st.dictionaries(KEYS, VALUES, min_size=1, max_size=5)


@st.composite
def records(draw):
    """A few drawn records, repeated with a counter until the list is large."""
    kinds = draw(st.lists(RECORD, min_size=1, max_size=5))
    return [kinds[n % len(kinds)] | {"n": n * 6151} for n in range(draw(st.sampled_from([3, 30, 200])))]


DATA = (
    records()
    | records().map(lambda rows: {"page": {"items": rows}, "more": True})
    | records().map(lambda rows: {f"k{n}": row for n, row in enumerate(rows)})
    | st.lists(VALUES, min_size=1, max_size=4).map(lambda values: values * 60)
)
JSON_TEXT = st.builds(jsontext.dumps, DATA, indent=st.sampled_from([None, 2]))
ANY_TEXT = JSON_TEXT | st.lists(TEXT, min_size=1, max_size=6).map(lambda lines: "\n".join(lines * 80))
STRUCTURED = st.fixed_dictionaries({}, optional={"structuredContent": RECORD})
RESULTS = st.builds(lambda text, more: {"content": [text_block(text)]} | more, ANY_TEXT, STRUCTURED)
BUDGETS = st.fixed_dictionaries(
    {"tokens": st.integers(120, 1500), "small": st.just(50), "verbatim": st.just(0)},
    optional={"bytes": st.integers(400, 4000)},
)


@given(RESULTS, BUDGETS, FORMATS, st.sampled_from(["", "failed 東京"]))
@example({"content": [text_block(jsontext.dumps([None] * 60))]}, {"tokens": 120, "small": 50}, "auto", "failed")
def test_a_reply_is_within_its_budget_and_never_bigger(result, budget, form, focus):
    before = copy.deepcopy(result)
    reply = shrunk(result, budget=budget, format=form, focus=focus)
    text = text_of(reply.result if reply else result)
    assert result == before
    assert true_tokens(text) <= budget["tokens"]
    assert len(text.encode()) <= budget.get("bytes", 10**9)
    if reply and reply.steps and "bytes" not in budget:
        assert true_tokens(text) <= true_tokens(text_of(result) + jsontext.dumps(result.get("structuredContent")))
    if reply:
        assert reply == shrunk(result, budget=budget, format=form, focus=focus)
        assert REF in text


@given(RESULTS, BUDGETS, st.sampled_from(["json", "json-pretty"]))
def test_a_view_in_a_json_format_parses(result, budget, form):
    reply = shrunk(result, budget=budget, format=form)
    if reply and reply.cut:
        assert jsontext.loads_exact(text_of(reply.result))["result_ref"] == REF


@given(records())
def test_every_value_in_a_view_is_the_upstreams_and_no_character_is_split(rows):
    reply = shrunk(jsontext.dumps(rows * 3, indent=2), format="json", budget={"tokens": 700, "small": 0, "verbatim": 0})
    if reply is None:
        return
    text = reply.result["content"][0]["text"]
    text.encode()  # half a character cannot be encoded
    view, flat = jsontext.loads(text), flat_rows(rows * 3)
    if not reply.cut:
        assert text == jsontext.dumps(rows * 3, indent=None if reply.steps else 2)
        return
    for row in [*view.get("notable", []), *view.get("rows", [])]:
        original = flat[row.pop("#")]
        for name, value in (row | view.get("same", {})).items():
            if "[]" not in name and not isinstance(value, list):
                assert is_excerpt(value, original[name])


@given(records())
def test_a_table_reads_back_as_its_records(rows):
    if text := table(rows):
        assert list(map(spelled, read_table(text))) == list(map(spelled, flat_rows(rows, pairs=False)))


def is_excerpt(shown, original):
    if isinstance(original, dict):
        return shown == f"{{…{len(original)} keys}}"
    if not isinstance(original, str):
        return spelled(shown) == spelled(original)
    return re.fullmatch(".*".join(map(re.escape, shown.split("…"))), original, re.DOTALL)


def spelled(value):
    return jsontext.dumps(value, sort_keys=True)


def read_table(text):
    lines = text.split("\n")
    same = jsontext.loads(lines.pop(0).removeprefix("In every row: ")) if text.startswith("In every row: ") else {}
    names, *rows = map(read_cells, lines)
    return [same | {name[0]: cell[0] for name, cell in zip(names, row, strict=True) if cell} for row in rows]


def read_cells(line):
    """Each cell as a list of its one value, or of none if it is empty."""
    cells, at = [], 0
    while at <= len(line):
        if line[at : at + 1] in ('"', "[", "{"):
            end = json.JSONDecoder().raw_decode(line, at)[1]
        else:
            end = (line + "|").index("|", at)
        raw, at = line[at:end], end + 1
        is_json = re.match(r'["\[{]|(null|true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?)$', raw)
        cells.append([jsontext.loads(raw) if is_json else raw] if raw else [])
    return cells
