import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.types import CallToolResult

from mcp_guard import GuardError, normalize_result, render_evidence

KNOWN = [
    {"type": "text", "text": "Two files."},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
    {"type": "resource", "resource": {"uri": "file:///b.bin", "blob": "AAAA"}},
    {"type": "resource_link", "uri": "file:///c.txt", "name": "c"},
]
RESULT = {"content": KNOWN, "structuredContent": {"b": None, "a": 1}, "isError": True, "_meta": {"trace": "t"}}


def test_every_block_is_told_in_order():
    assert render_evidence(normalize_result(RESULT)).splitlines() == [
        "[error]",
        "Two files.",
        "[image: image/png]",
        "[resource: file:///a.txt]",
        "inside",
        "[binary resource: file:///b.bin]",
        "[link: file:///c.txt, c]",
        '{"a":1,"b":null}',
    ]


def test_a_dict_and_the_sdks_result_give_the_same_evidence():
    assert normalize_result(CallToolResult.model_validate(RESULT)) == normalize_result(RESULT)


def test_a_structured_copy_of_the_text_is_shown_once():
    result = {"content": [{"type": "text", "text": '{"a": 1}'}], "structuredContent": {"a": 1}}

    assert normalize_result(result).text == '{"a": 1}'


def test_an_unknown_block_is_kept_with_a_warning():
    blocks = [{"type": "hologram", "beams": 3}, {"type": "text"}, None]

    evidence = normalize_result({"content": blocks})

    assert list(evidence.blocks) == blocks and len(evidence.warnings) == 3
    assert render_evidence(evidence).startswith(
        '{"beams":3,"type":"hologram"}\n{"type":"text"}\nnull\n[warning: block 0'
    )


@given(st.integers(0, 200))
def test_the_text_keeps_to_the_limit_and_the_blocks_stay_whole(max_chars):
    evidence, whole = normalize_result(RESULT, max_chars=max_chars), normalize_result(RESULT).text

    assert len(evidence.text) <= max_chars and len(render_evidence(evidence)) <= max_chars
    assert whole.startswith(evidence.text.partition("… [+")[0])
    assert evidence.truncated == (evidence.text != whole)
    assert list(evidence.blocks) == KNOWN and evidence.blocks[0] is not KNOWN[0]


def test_a_result_that_was_not_normalized_is_a_clear_error():
    with pytest.raises(GuardError, match="normalize_result"):
        render_evidence({"content": []})
