import pytest

from mcp_guard.core.model import text_block
from mcp_guard.parsers.evidence import Evidence, evidence


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (["plain"], {"content": "plain"}),
        (["a", "b"], {"result": ["a", "b"]}),
        (["a"], {"content": [text_block("a")]}),
        (['{"a": 1}'], {"a": 1}),
        (['{"a": 1.10}'], {"a": 1.1}),
        (['{"a": 1}'], {"result": [{"a": 1}]}),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}),
    ],
)
def test_a_structured_copy_of_the_text_is_not_evidence_twice(texts, structured):
    assert evidence({"content": list(map(text_block, texts)), "structuredContent": structured}) == "\n".join(texts)


def test_structured_content_that_says_more_follows_the_text_and_is_the_data():
    found = Evidence({"content": [text_block("2 found")], "structuredContent": {"ids": [{"n": 1}, {"n": 2}]}})
    assert found.text == '2 found\n{"ids":[{"n":1},{"n":2}]}'
    assert (found.data.lead, found.data.records.path) == ("2 found", "$.ids[*]")


def test_embedded_text_is_evidence_and_other_blocks_are_not():
    resource = {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}
    assert (
        evidence({"content": [text_block("before"), {"type": "image", "data": "aGk="}, resource]}) == "before\ninside"
    )
