import pytest

from mcp_guard.core.jsontext import Number
from mcp_guard.core.model import GuardError
from mcp_guard.query.request import Request, parse_request

UNUSED = {"cursor": None, "search": "", "grep": None, "lines": "null", "path": " ", "sql": [], "raw": "false"}


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ({}, Request()),
        (UNUSED | {"max_tokens": 0}, Request()),
        (UNUSED | {"cursor": 0, "raw": False}, Request()),
        (UNUSED | {"grep": " a "}, Request("grep", " a ")),
        ({"raw": "true", "max_tokens": "2,000"}, Request("raw", max_tokens=2000)),
        ({"cursor": 7233684.0, "max_tokens": 900.0}, Request(cursor="7233684", max_tokens=900)),
        ({"cursor": '"7233684"'}, Request(cursor="7233684")),
        ({"lines": 12}, Request("lines", "12")),
        ({"lines": [12, 20.0]}, Request("lines", "12,20")),
        ({"lines": {"start": 12, "end": 20}}, Request("lines", "12,20")),
        ({"search": ["disk", 500]}, Request("search", "disk 500")),
        ({"search": Number("1.10")}, Request("search", "1.10")),
        ({"search": "null"}, Request("search", "null")),
        ({"grep": 0}, Request("grep", "0")),
        ({"path": "$", "lines": "1-99", "search": "x"}, Request("search", "x", ignored=("path", "lines"))),
    ],
)
def test_arguments_are_read_as_they_were_meant(arguments, meant):
    assert parse_request(arguments) == meant


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"query": "disk"}, "no argument `query`. It takes sql, grep, search"),
        ({"raw": True, "page": 2}, "no argument `page`"),
        ({"max_tokens": -5}, "positive whole number"),
        ({"max_tokens": "lots"}, "positive whole number"),
        ({"sql": {"select": "*"}}, "`sql` takes a string"),
        ({"search": True}, "`search` takes a string"),
        ({"grep": "a" * 30_000}, "at most 20000 characters"),
    ],
)
def test_what_cannot_be_guessed_is_explained(arguments, advice):
    with pytest.raises(GuardError, match=advice):
        parse_request(arguments)
