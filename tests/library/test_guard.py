import copy
import csv
import gc
import json
import random
import sys
import threading
from functools import reduce

import pytest
import toon_format

from mcp_guard import BudgetExceededError, GuardError, guard_result

IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
FORMATS = ["compact-markdown", "compact-json", "markdown-table", "toon", "raw"]


def orders(count, **more):
    return [{"id": 1000 + number, "state": "open", **more} for number in range(count)]


def result_of(*values, **members):
    texts = [value if isinstance(value, str) else json.dumps(value, indent=1) for value in values]
    return {"content": [{"type": "text", "text": text} for text in texts], **members}


def text_of(result):
    [text] = [block["text"] for block in result["content"] if block["type"] == "text"]
    return text


def guard(value, **options):
    """The text and the tombstone."""
    result = guard_result(result_of(value), **options)
    return text_of(result), result.get("_meta", {}).get("mcp-guard")


def guard_json(value, **options):
    text, tombstone = guard(value, format="compact-json", **options)
    return json.loads(text), tombstone


SMALL = {
    "total": 2,
    "next": None,
    "orders": [{"tags": [], "id": 1, "note": ""}, {"id": 2, "note": None, "tags": ["a"]}],
}


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("compact-markdown", 'next: null\ntotal: 2\n\norders:\n\n|id|note|tags|\n|-|-|-|\n|1|""|[]|\n|2|null|["a"]|'),
        (
            "markdown-table",
            '|field|value|\n|-|-|\n|next|null|\n|total|2|\n\norders:\n\n|id|note|tags|\n|-|-|-|\n|1|""|[]|\n|2|null|["a"]|',
        ),
        ("compact-json", json.dumps(SMALL, sort_keys=True, separators=(",", ":"))),
        ("toon", toon_format.encode(json.loads(json.dumps(SMALL, sort_keys=True)))),
        ("raw", json.dumps(SMALL, indent=1)),
    ],
)
def test_what_fits_loses_nothing_and_has_no_tombstone(format, expected):
    assert guard(SMALL, format=format, field_priorities={"note": "p2"}) == (expected, None)


@pytest.mark.parametrize("format", FORMATS)
def test_numbers_keep_their_spelling(format):
    text, _ = guard('[{"a":1.10,"b":1e400},{"a":-0,"b":123456789012345678901234567890}]', format=format)

    assert all(number in text for number in ("1.10", "1e400", "-0", "123456789012345678901234567890"))


@pytest.mark.parametrize("text", ["def f():\n    return {}\n", "a,b\n1,2\n", '{"a": 1, "a": 2}', "[NaN]", ""])
def test_text_that_is_not_exact_json_is_not_rewritten(text):
    assert guard(text) == (text, None)


def test_all_but_the_text_stays_and_the_input_is_not_changed():
    odd = {"type": "hologram", "text": "x" * 500}
    attached = {"type": "resource", "resource": {"uri": "file:///a", "text": "y" * 500}}
    first = {"type": "text", "text": "z" * 900, "annotations": {"priority": 1}}
    others = {"isError": True, "structuredContent": {"a": 1}, "later": 1}
    meta = {"trace": "t", "mcp-guard": {"result_ref": "r1"}}
    result = {"content": [IMAGE, first, odd, {"type": "text", "text": "more"}, attached], "_meta": meta, **others}
    before = copy.deepcopy(result)

    guarded = guard_result(result, max_bytes=400)

    assert result == before
    assert guarded["content"] == [IMAGE, first | {"text": text_of(guarded)}, odd, attached]
    assert guarded.items() >= others.items()
    assert guarded["_meta"]["trace"] == "t" and guarded["_meta"]["mcp-guard"]["result_ref"] == "r1"
    assert "more" in text_of(guarded) and "a: 1" in text_of(guarded)


@pytest.mark.parametrize(
    "result",
    [
        result_of({"word": "once"}, structuredContent={"word": "once"}),
        result_of("once", structuredContent={"result": "once"}),
        result_of('{"word": "once", "n": 1.10}', structuredContent={"word": "once", "n": 1.1}),
        result_of({"a": "once"}, {"a": "b"}, structuredContent={"result": [{"a": "once"}, {"a": "b"}]}),
        result_of("Found one.", structuredContent={"word": "once"}),
        result_of(structuredContent={"word": "once"}),
    ],
)
def test_structured_content_is_shown_once(result):
    assert text_of(guard_result(result)).count("once") == 1


@pytest.mark.parametrize("result", [{"content": []}, {"content": [IMAGE]}, {"resultType": "input_required"}])
def test_a_result_without_text_comes_back_as_it_is(result):
    assert guard_result(result, max_bytes=0) == result


def test_prose_around_the_data_survives_a_cut():
    text = text_of(guard_result(result_of("Found 900.", orders(900), "Page 1 of 3."), max_tokens=300))

    assert text.startswith("Found 900.\n|id|state|") and "\nPage 1 of 3.\n" in text


def test_the_default_budget_is_3500_tokens_and_bytes_alone_lift_it():
    def kept(**budget):
        return len(guard("x" * 50_000, token_estimator=len, **budget)[0])

    assert 3300 < kept() <= 3500
    assert 19_000 < kept(max_bytes=20_000) <= 20_000
    assert 900 < kept(max_bytes=20_000, max_tokens=1000) <= 1000
    assert 900 < kept(max_bytes=1000, max_tokens=20_000) <= 1000


def test_the_callers_counter_decides_what_fits():
    assert guard("x" * 50_000, max_tokens=1, token_estimator=lambda text: len(text.split())) == ("x" * 50_000, None)


def test_the_steps_come_in_order_and_stop_as_soon_as_it_fits():
    value = {"orders": orders(10, debug="d" * 100, note="n" * 1000)}

    def steps(max_bytes):
        _, tombstone = guard(value, max_bytes=max_bytes, field_priorities={"debug": "p2"})
        return [name for name in ("omitted_total", "cut_lists_total", "clamped_total", "fallback") if tombstone[name]]

    assert steps(10_500) == ["omitted_total"]
    assert steps(5000) == ["omitted_total", "cut_lists_total"]
    assert steps(800) == ["omitted_total", "cut_lists_total", "clamped_total"]
    assert "fallback" in steps(20)


@pytest.mark.parametrize("format", FORMATS)
def test_a_list_is_cut_from_the_tail_and_says_so(format):
    value = {"orders": orders(3000, debug="d")}

    text, tombstone = guard(
        value, format=format, max_bytes=3000, field_priorities={"debug": "p2"}, suggested_action="Page."
    )

    kept = tombstone["cut_lists"][0]["kept_count"]
    assert str(1000 + kept - 1) in text and str(1000 + kept) not in text
    assert f"… first {kept} of 3000 items" in text and f"cut $.orders to {kept} of 3000 items" in text
    assert "omitted $.orders[*].debug" in text and "Page." in text
    assert tombstone | {"estimated_tokens_before": 0, "estimated_tokens_after": 0} == {
        "fallback": None,
        "cut_lists": [{"path": "$.orders", "original_count": 3000, "kept_count": kept}],
        "cut_lists_total": 1,
        "omitted_paths": ["$.orders[*].debug"],
        "omitted_total": kept,
        "clamped_paths": [],
        "clamped_total": 0,
        "bytes_before": len(json.dumps(value, indent=1)),
        "bytes_after": len(text.encode()),
        "estimated_tokens_before": 0,
        "estimated_tokens_after": 0,
        "suggested_action": "Page.",
    }
    assert tombstone["estimated_tokens_before"] > 10 * tombstone["estimated_tokens_after"] > 0
    assert tombstone["bytes_after"] > 2850


def test_the_tombstones_lists_are_capped_and_its_totals_are_not():
    _, tombstone = guard({f"key{n:02}": "x" * 500 for n in range(40)}, max_bytes=4000)

    assert (len(tombstone["clamped_paths"]), tombstone["clamped_total"]) == (10, 40)


def test_a_string_is_clamped_at_a_code_point():
    value, tombstone = guard_json({"body": "🙂" * 5000, "tags": ["a", "b"]}, max_bytes=1001)

    kept = value["body"].count("🙂")
    assert value["body"] == "🙂" * kept + f"… [+{5000 - kept} chars]"
    assert value["tags"] == ["a", "b"]
    assert tombstone["clamped_paths"] == ["$.body"]


def test_no_priority_is_guessed_from_a_name():
    value, _ = guard_json(
        {"id": "i" * 900, "error": "e" * 900, "debug": "d" * 900, "_links": "l" * 900}, max_bytes=1500
    )

    assert len({len(value[key]) for key in ("id", "error", "debug", "_links")}) == 1


@pytest.mark.parametrize(
    "field",
    [
        "note",
        "$..note",
        "a.rows.note",
        "a.rows[*].note",
        "a.rows[].note",
        "$.a.rows[0].note",
        "*.rows.0.note",
        "$['a'][\"rows\"].note",
    ],
)
def test_a_field_is_a_name_or_a_path(field):
    value = {"a": {"rows": [{"note": "n" * 900}]}, "other": "o" * 900}

    dropped, _ = guard_json(value, max_bytes=1500, field_priorities={field: "p2"})
    pinned, _ = guard_json(value, max_bytes=1500, pinned_fields=field)

    assert dropped["a"] == {"rows": [{}]} and dropped["other"] == value["other"]
    assert pinned["a"] == value["a"] and pinned["other"] != value["other"]


def test_a_path_starts_at_the_top_and_a_name_may_hold_dots():
    value = {"id": "i" * 900, "user": {"id": 1, "geo.ip": "g" * 900}}

    kept, _ = guard_json(value, max_bytes=800, field_priorities={"$.id": "p2", "geo.ip": "p2"})

    assert "id" not in kept and kept["user"] == {"id": 1}


def test_of_two_rules_the_more_protective_wins():
    value = {"a": {"raw": "keep"}, "b": {"raw": "x" * 2000}}

    kept, _ = guard_json(value, max_bytes=800, field_priorities={"raw": "p2", "a.raw": "p1"})

    assert (kept["a"], kept["b"]) == ({"raw": "keep"}, {})


def test_a_pin_protects_its_subtree_and_the_way_to_it():
    cause = {"debug": "d" * 200, "frames": list(range(50))}
    value = {"debug": {"noise": "x" * 5000, "inner": {"cause": cause}}, "rows": orders(900)}

    kept, _ = guard_json(value, max_bytes=1200, field_priorities={"debug": "p2", "cause": "p0"})

    assert kept["debug"] == {"inner": {"cause": cause}}


def test_items_past_a_cut_keep_their_pinned_parts():
    kept, _ = guard_json({"orders": orders(50, note="n" * 100)}, max_bytes=2000, pinned_fields=["id"])

    *rows, mark = kept["orders"]
    whole = sum("note" in row for row in rows)
    assert [row["id"] for row in rows] == list(range(1000, 1050))
    assert mark == f"… first {whole} of 50 items, then the pinned parts of {50 - whole}"


def test_lossless_first_goes_straight_to_the_fallback():
    text, tombstone = guard(
        {"orders": orders(900)}, strategy="lossless-first", max_tokens=200, suggested_action="Page."
    )

    assert text.startswith("[mcp-guard: kept 0 of ") and text.endswith("Page.]")
    assert tombstone["fallback"] == "tombstone"
    assert tombstone["cut_lists"] == [{"path": "$.orders", "original_count": 900, "kept_count": 0}]


@pytest.mark.parametrize("fallback", ["tombstone", "truncate-bytes"])
def test_pins_outlive_the_fallback(fallback):
    value = {**{f"key{n}": n for n in range(2000)}, "status": "failed"}

    text, tombstone = guard(value, max_bytes=600, pinned_fields=["status"], on_budget_exceeded=fallback)

    assert text.startswith("status: failed\n") and tombstone["fallback"] == fallback


def test_of_pins_that_cannot_all_fit_the_fallback_keeps_those_of_the_first_items():
    value = {"orders": orders(900), "status": "failed"}

    kept, tombstone = guard_json(value, max_bytes=1200, pinned_fields=["id", "status"])

    *rows, mark = kept["orders"]
    assert len(rows) > 30 and rows == [{"id": 1000 + number} for number in range(len(rows))]
    assert (kept["status"], mark) == ("failed", f"… first 0 of 900 items, then the pinned parts of {len(rows)}")
    assert tombstone["fallback"] == "tombstone"
    assert tombstone["cut_lists"] == [{"path": "$.orders", "original_count": 900, "kept_count": len(rows)}]


def test_a_pinned_value_is_whole_or_absent():
    _, tombstone = guard({"body": "x" * 900}, max_bytes=600, pinned_fields=["body"])

    assert (tombstone["fallback"], tombstone["omitted_paths"]) == ("tombstone", ["$"])


def test_truncate_bytes_keeps_the_start_of_the_text():
    text, _ = guard("é" * 5000, strategy="lossless-first", on_budget_exceeded="truncate-bytes", max_bytes=21)

    assert text == "é" * 10


def test_raise_comes_only_after_the_steps_and_loses_nothing():
    result = result_of(orders(900))
    assert guard_result(result, max_tokens=200, on_budget_exceeded="raise")["_meta"]

    with pytest.raises(BudgetExceededError, match="does not fit") as raised:
        guard_result(result, max_tokens=200, on_budget_exceeded="raise", strategy="lossless-first")

    assert raised.value.result is result
    assert raised.value.tombstone["cut_lists"][0]["original_count"] == 900


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {"a": inner}], ids=["lists", "objects"])
def test_1024_levels_work(format, wrap):
    value = reduce(lambda inner, _: wrap(inner), range(1023), {"pin": "core", "big": "x" * 50_000})

    guarded = guard_result({"structuredContent": value}, format=format, max_bytes=20_000, pinned_fields=["pin"])

    assert "core" in text_of(guarded) and guarded["_meta"]["mcp-guard"]["fallback"] is None


def test_a_lone_surrogate_comes_out_as_its_escape():
    assert guard('{"a": "\\ud800"}', format="compact-json") == ('{"a":"\\ud800"}', None)


def cyclic():
    value = {}
    value["self"] = value
    return value


@pytest.mark.parametrize(
    ("result", "options", "message"),
    [
        (result_of("a"), {"max_token": 5}, "max_tokens"),
        (result_of("a"), {"max_tokens": -1}, "max_tokens must be"),
        (result_of("a"), {"max_bytes": "1KB"}, "max_bytes must be"),
        (result_of("a"), {"format": "json"}, "compact-json"),
        (result_of("a"), {"strategy": "fast"}, "lossless-first"),
        (result_of("a"), {"on_budget_exceeded": "cut"}, "truncate-bytes"),
        (result_of("a"), {"field_priorities": {"a": "p3"}}, "p0, p1, p2"),
        (result_of("a"), {"pinned_fields": ["$.a..b"]}, "not a path"),
        (result_of("a"), {"pinned_fields": [1]}, "name or a path"),
        (result_of("a"), {"token_estimator": 4}, "function"),
        ({"rows": []}, {}, "structuredContent"),
        (result_of("a"), {"token_estimator": str.split}, "gave a list"),
        (result_of("a"), {"field_priorities": ["a"]}, "mapping"),
        ([{"id": 1}], {}, "got a list"),
        ({"content": "text"}, {}, "list of blocks"),
        (result_of("{}", structuredContent=cyclic()), {}, "Circular"),
        (result_of("{}", structuredContent={"a": {1}}), {}, "set is not a JSON value"),
    ],
)
def test_a_mistake_is_named(result, options, message):
    with pytest.raises(GuardError, match=message):
        guard_result(result, **options)


def test_the_process_is_left_as_it_was_found():
    def state():
        return (
            *(sys.getrecursionlimit(), sys.getswitchinterval(), sys.get_int_max_str_digits(), threading.active_count()),
            *(gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), csv.field_size_limit(), random.getstate()),
        )

    before = state()
    for text in ('{"a":' * 1020 + "1" + "}" * 1020, "[" * 1020 + "]" * 1020, "[" + "9" * 5000 + "]"):
        for format in ("compact-markdown", "compact-json", "toon"):
            guard_result(text, max_tokens=300, format=format, pinned_fields=["b"])
            assert state() == before


@pytest.mark.parametrize(("length", "is_kept"), [(300, True), (30_000, False)])
def test_a_cursor_is_whole_or_absent(length, is_kept):
    cursor = ("ZZ9x" * length)[:length]
    page = {"items": orders(50, note="long text " * 400), "next_cursor": cursor}
    text = text_of(guard_result(result_of(page), max_tokens=600))
    assert (cursor in text) == is_kept
    assert "ZZ9x" not in text.replace(cursor, "")
