import ast
import json
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcp_guard.tuning.check
from mcp_guard.config.shaping import Shaping
from mcp_guard.core import jsontext
from mcp_guard.core.model import text_block, text_result, texts_of
from mcp_guard.tuning.check.verdict import check
from mcp_guard.tuning.samples import SAMPLES
from mcp_guard.views.result import shrink
from mcp_guard.views.view import Origin

FORMATS = ["auto", "json", "json-pretty", "toon", "markdown-table"]
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
ROOMY = {"tokens": 50_000, "small": 0}


@cache
def sample(name):
    return next(each for each in SAMPLES if each.name == name).make()


def deliver(result, focus="", **settings):
    shrunk = shrink(result, Shaping(**settings), ref="r" + "7" * 25, origin=Origin(), focus=focus)
    return shrunk.result if shrunk else result


@cache
def delivered_sample(name, format):
    return deliver(sample(name), format=format)


def planted(result, old, new):
    text, *notes = texts_of(result)
    assert old in text
    return result | {"content": list(map(text_block, [text.replace(old, new), *notes]))}


def test_the_check_stands_on_nothing_that_parses_or_shrinks_results():
    trees = [ast.parse(path.read_text("utf-8")) for path in Path(mcp_guard.tuning.check.__file__).parent.glob("*.py")]
    modules = {node.module for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}

    outside = {name for name in modules if name.startswith("mcp_guard") and ".check" not in name}
    assert outside == {"mcp_guard.core", "mcp_guard.core.model"}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", [each.name for each in SAMPLES])
@pytest.mark.slow
def test_no_sample_has_a_value_changed(name, format):
    assert check(sample(name), delivered_sample(name, format)).changes == ()


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("get_order", "unchanged"), ("list_customers", "equivalent"), ("list_issues", "cut"), ("build_log", "cut")],
)
def test_the_verdict_says_what_happened(name, verdict):
    assert str(check(sample(name), delivered_sample(name, "auto"))) == verdict


@pytest.mark.parametrize("format", ["auto", "json", "json-pretty"])
def test_a_table_that_only_gained_its_reference_is_unchanged(format):
    original = text_result("id,total\n" + "".join(f"{n},{n * 7}\n" for n in range(60)))
    delivered = deliver(original, format=format)

    assert delivered != original
    assert check(original, delivered).verdict == "unchanged"
    assert check(original, planted(delivered, "413", "431")).verdict == "value changed"


@pytest.mark.parametrize("format", FORMATS)
def test_pruning_is_reported_with_its_fields(format):
    rows = [{"id": n, "note": None, "owner": {"id": n, "keys": {"a": 1, "b": n}}, "total": n * 3} for n in range(30)]
    original = text_result(json.dumps({"rows": rows}))
    delivered = deliver(original, format=format, fields={"drop": ["keys"]})

    assert str(check(original, delivered)) == "pruned: rows[].note, rows[].owner.keys"
    assert check(original, planted(delivered, "87", "78")).changes == ("$.rows[29].total is 87, not 78",)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("list_customers", "enterprise", "business"),
        ("list_issues", "blocker", "high"),
        ("list_issues", "2417", "2471"),
        ("export_orders", "98120.50", "98120.5"),
        ("export_orders", "A-10911", "A-10912"),
        ("export_orders", "596", "597"),
        ("get_deployments", "ProgressDeadlineExceeded", "ProgressDeadlineMet"),
        ("request_log", "pool exhausted", "pool served"),
        ("build_log", "got 2.43", "got 2.42"),
        ("build_log", "exit code 1", "exit code 0"),
        ("build_log", "1149: ", "1147: "),
        ("incident_report", "Root cause", "Root curse"),
        ("operations_manual", "in production", "in staging"),
    ],
)
def test_a_planted_change_is_caught(name, old, new, format):
    delivered = planted(delivered_sample(name, format), old, new)

    assert check(sample(name), delivered).verdict == "value changed"


def test_a_change_in_the_exact_head_of_a_diff_is_caught():
    delivered = deliver(sample("show_diff"), budget={"tokens": 1000, "view": 800, "verbatim": 0})

    assert check(sample("show_diff"), delivered).verdict == "cut"
    assert check(sample("show_diff"), planted(delivered, "return client", "return None")).verdict == "value changed"


@pytest.mark.parametrize(
    ("after", "change"),
    [
        ('{"a":1.1,"b":["7",true]}', "$.a is 1.10, not 1.1"),
        ('{"a":1.10,"b":[7,true]}', '$.b[0] is "7", not 7'),
        ('{"a":1.10,"b":["7",1]}', "$.b[1] is true, not 1"),
        ('{"a":1.10,"b":[true,"7"]}', '$.b[0] is "7", not true'),
        ('{"a":1.10,"b":["7"]}', "$.b[1] is missing"),
        ("Nothing.", "1.10 is missing"),
    ],
)
def test_without_a_snapshot_every_value_must_keep_its_place_type_and_spelling(after, change):
    assert check(text_result('{"a": 1.10, "b": ["7", true]}'), text_result(after)).changes[0] == change


@pytest.mark.parametrize(("after", "verdict"), [("got 100%\nok", "equivalent"), ("got 50%\nok", "value changed")])
def test_terminal_output_may_lose_only_what_a_screen_would(after, verdict):
    assert check(text_result("got 50%\rgot 100%\n\x1b[32mok\x1b[0m"), text_result(after)).verdict == verdict


@pytest.mark.parametrize(
    "change",
    [{"content": [{"type": "text", "text": "done"}]}, {"isError": False}, {"_meta": {}}, {"structuredContent": {}}],
)
def test_all_but_the_text_must_arrive_as_it_was(change):
    original = {"content": [{"type": "text", "text": "done"}, IMAGE], "isError": True, "_meta": {"trace": 1}}

    assert check(original, original | change).verdict == "value changed"


@pytest.mark.parametrize(("total", "verdict"), [(3, "equivalent"), (4, "value changed")])
def test_structured_content_may_go_only_if_the_text_says_it(total, verdict):
    delivered = text_result('{"total": 3}')

    assert check(delivered | {"structuredContent": {"total": total}}, delivered).verdict == verdict


def test_a_summary_is_reported_with_its_facts_and_may_say_nothing_of_its_own():
    original = text_result("OPS-7 did not move /srv/app.yml. It took 40 minutes. We stay on 2.1.")
    meta = {"_meta": {"mcp-guard": {"result_ref": "r1", "summary": {}}}}
    summary = text_result("[note r1]\n[excerpt of lines 1-1] OPS-7 did not move /srv/app.yml. … We stay on 2.1.") | meta

    assert str(check(original, summary)) == "summarized: 3 of 4 facts kept"
    assert check(original, planted(summary, "2.1", "2.2")).verdict == "value changed"
    assert check(original, planted(summary, "did not", "did")).verdict == "value changed"


awkward = st.text('ab1 .,;:=|"\\\n[]{}#-×…é', max_size=12) | st.sampled_from(["true", "null", "1.0", "NaN", "-0"])
scalars = st.none() | st.booleans() | st.integers() | st.sampled_from([jsontext.Number("1.10"), 2.5]) | awkward
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3))
records = st.lists(st.fixed_dictionaries({"name": awkward, "a b": values}, optional={"n": scalars}), min_size=1)


def test_the_word_null_is_counted_apart_from_nulls():
    rows = [{"id": n, "state": ("null", None, None, "open")[n % 4]} for n in range(400)]
    original = text_result(jsontext.dumps(rows, indent=2))
    view = deliver(original, budget={"tokens": 500, "view": 400})

    assert '"null" ×100' in view["content"][0]["text"]
    assert check(original, view).changes == ()


@given(records, st.sampled_from(FORMATS), st.sampled_from([ROOMY, {"tokens": 500, "view": 400}]), st.booleans())
def test_awkward_values_are_neither_changed_nor_taken_for_changed(rows, format, budget, in_envelope):
    rows = [{"id": number} | rows[number % len(rows)] for number in range(40)]
    original = text_result(jsontext.dumps({"page": 1, "rows": rows} if in_envelope else rows, indent=2))

    assert check(original, deliver(original, format=format, budget=budget)).changes == ()
