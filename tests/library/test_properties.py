"""What holds for any value, budget and options."""

import json

import bpe_openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_guard import guard_result

KEYS = st.sampled_from(["pin", "junk", "id", "a.b", "", "mcp-guard", "value"]) | st.text(max_size=4)
TEXTS = st.builds(str.__mul__, st.text(st.characters(), max_size=8), st.sampled_from([1, 1, 40]))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.dictionaries(KEYS, inner, max_size=4)
        | st.builds(list.__mul__, st.lists(inner, max_size=3), st.integers(1, 4))
    ),
    max_leaves=12,
)
OPTIONS = st.fixed_dictionaries(
    {
        "format": st.sampled_from(["compact-markdown", "compact-json", "markdown-table", "toon", "raw"]),
        "strategy": st.sampled_from(["adaptive", "adaptive", "lossless-first"]),
        "on_budget_exceeded": st.sampled_from(["tombstone", "truncate-bytes"]),
        "field_priorities": st.sampled_from([None, {"junk": "p2"}, {"*.*": "p2", "id": "p0"}]),
    }
)
BUDGETS = st.integers(0, 60) | st.integers(0, 600)
thorough = settings(max_examples=150)


def guard(value, **options):
    result = guard_result({"content": [{"type": "text", "text": json.dumps(value)}]}, **options)
    return result["content"][0]["text"], result.get("_meta", {}).get("mcp-guard")


def pinned(value):
    if isinstance(value, dict):
        return [each for key in sorted(value) for each in ([value[key]] if key == "pin" else pinned(value[key]))]
    return [each for item in value for each in pinned(item)] if isinstance(value, list) else []


def reordered(value):
    if isinstance(value, dict):
        return {key: reordered(value[key]) for key in reversed(value)}
    return list(map(reordered, value)) if isinstance(value, list) else value


@pytest.fixture(scope="module")
def o200k():
    return bpe_openai.get_encoding("o200k_base")


@thorough
@given(VALUES, OPTIONS, BUDGETS, BUDGETS)
def test_both_budgets_hold(value, options, max_bytes, max_tokens):
    text, _ = guard(value, max_bytes=max_bytes, max_tokens=max_tokens, token_estimator=len, **options)

    assert len(text.encode()) <= max_bytes and len(text) <= max_tokens


@thorough
@given(value=VALUES, options=OPTIONS, max_tokens=BUDGETS)
def test_the_token_budget_holds_by_a_real_tokenizer(o200k, value, options, max_tokens):
    text, _ = guard(value, max_tokens=max_tokens, **options)

    assert len(o200k.encode(text)) <= max_tokens


@given(VALUES, OPTIONS, BUDGETS)
def test_the_same_result_gives_the_same_text(value, options, max_bytes):
    first = guard(value, max_bytes=max_bytes, **options)

    assert guard(value, max_bytes=max_bytes, **options) == first
    if options["format"] != "raw" and options["on_budget_exceeded"] == "tombstone":
        # The note gives the original's tokens, which depend on its order. Its length does not.
        one, other = (
            guard(each, max_bytes=max_bytes, token_estimator=len, **options) for each in (value, reordered(value))
        )
        assert one[0] == other[0]


@thorough
@given(VALUES, VALUES, BUDGETS)
def test_pins_are_whole_and_only_the_fallback_leaves_any_out(pin, rest, max_bytes):
    value = {"junk": [rest, {"pin": pin, "junk": rest}], "rest": rest}

    text, tombstone = guard(
        value, max_bytes=max_bytes, format="compact-json", pinned_fields=["pin"], field_priorities={"junk": "p2"}
    )

    shown, wanted = pinned(json.loads(text or "null")), pinned(json.loads(json.dumps(value)))
    if shown != wanted:
        assert tombstone["fallback"] == "tombstone" and (tombstone["cut_lists"] or tombstone["omitted_paths"] == ["$"])
        assert all(each in wanted for each in shown)


@thorough
@given(VALUES, OPTIONS, BUDGETS)
def test_compact_json_is_valid_or_empty_and_whole_unless_it_says_otherwise(value, options, max_bytes):
    text, tombstone = guard(value, max_bytes=max_bytes, **options | {"format": "compact-json"})

    parsed = json.loads(text or "null", parse_constant=pytest.fail)
    assert tombstone or parsed == json.loads(json.dumps(value))


@given(st.lists(TEXTS, max_size=3), st.none() | st.floats() | VALUES, BUDGETS)
def test_compact_json_is_valid_for_any_text_and_structure(texts, structured, max_bytes):
    content = [{"type": "text", "text": text} for text in texts]

    result = guard_result(
        {"content": content, "structuredContent": [structured]}, format="compact-json", max_bytes=max_bytes
    )

    json.loads(result["content"][0]["text"] or "null", parse_constant=pytest.fail)


@given(VALUES, OPTIONS)
def test_what_just_fits_is_not_cut(value, options):
    whole, _ = guard(value, max_bytes=10**9, **options)

    assert guard(value, max_bytes=len(whole.encode()), **options) == (whole, None)
