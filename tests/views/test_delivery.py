import json
from bisect import bisect

import pytest

from mcp_guard.core.model import Tool, text_block, text_result, texts_of
from mcp_guard.core.tokens import fits
from mcp_guard.views.cost import result_tokens
from mcp_guard.views.note import whole_note
from mcp_guard.views.table import table
from mcp_guard.views.view import Origin
from support.views import FILE_READ, REF, orders, shrunk, text_of, title, true_tokens, view

LOG = "\n".join(f"10:00:{n % 60:02} INFO request {n * 6151} served" for n in range(3000))
CODE = "".join(f"def step_{n}(value):\n    return value * {n} + offset({n})\n\n\n" for n in range(300))
SETTINGS = {f"{title(n)}": {f"limit_{n}": n, title(n + 1): "on"} for n in range(900)}
COLOURED = "\x1b[1;32mok\x1b[0m test passed\n" * 300
META = {"mcp-guard": {"result_ref": REF}}
PICTURE = {"type": "image", "data": "iVBORw0K" * 66_000, "mimeType": "image/png"}


def test_a_small_result_is_untouched():
    assert shrunk(json.dumps(orders(4), indent=4)) is None


def test_code_and_file_reads_are_untouched_up_to_the_verbatim_budget():
    assert shrunk(CODE) is None
    assert shrunk(json.dumps(orders(90), indent=2), origin=FILE_READ) is None
    assert shrunk(CODE, budget={"verbatim": 4000}).cut


@pytest.mark.parametrize(
    "text",
    [json.dumps(orders(90), indent=2), "\n".join(map(json.dumps, orders(90))), COLOURED, repr(orders(90))],
    ids=["JSON", "JSON Lines", "colours", "Python"],
)
def test_a_file_that_could_be_rewritten_is_untouched(text):
    shell = Origin(Tool("box", {"name": "run"}), {"command": "cd app && cat orders.json"})
    assert shrunk(text).steps
    assert shrunk(text, origin=FILE_READ) is shrunk(text, origin=shell) is None


def test_what_fits_after_a_lossless_rewrite_says_so_and_names_its_ref():
    reply = shrunk(json.dumps({"page": 1, "items": orders(150)}, indent=2))
    assert (reply.cut, reply.steps, reply.result["_meta"]) == (False, ("table",), META)
    assert text_of(reply.result).split("\n")[:6] == [
        f"[All here, reformatted. Exact text: read_result(result_ref={REF})]",
        '{"page":1}',
        "150 records at $.items[*]:",
        'In every row: {"currency":"EUR"}',
        "id|state|buyer.name|buyer.city|total",
        "0|shipped|buyer-0|Accra|0",
    ]


@pytest.mark.parametrize("format", ["json", "json-pretty"])
def test_in_a_json_format_the_data_and_its_note_each_parse(format):
    reply = shrunk(json.dumps(orders(45), indent="\t " * 4), format=format)
    data, note = map(json.loads, texts_of(reply.result))
    assert (data, note["result_ref"]) == (orders(45), REF)


@pytest.mark.parametrize("line", ["ok", "10%\r90%", "1\x1b[5C2", "10\x1b[1G90", "\x1b]8;;https://a.example\x07a"])
def test_colour_codes_go_with_a_note_and_nothing_else_does(line):
    note, _, rest = view(f"\x1b[1;32m{line}\x1b[0m\x1b[K\n" * 100).partition("\n")
    assert note == f"[All here, without colour codes. Exact text: read_result(result_ref={REF})]"
    assert rest == f"{line}\n" * 100


@pytest.mark.parametrize(
    ("plain", "coloured", "rewritten"), [(45, 20, False), (130, 45, False), (45, 45, True)], ids=str
)
def test_a_rewrite_has_to_save_300_tokens_and_a_quarter(plain, coloured, rewritten):
    text = "".join(f"the {title(n)} test has passed\n" for n in range(plain)) + "\x1b[1;32mok\x1b[0m\n" * coloured
    assert true_tokens(text) > 500
    assert bool(shrunk(text)) is rewritten


@pytest.mark.parametrize("origin", [None, FILE_READ], ids=["call", "file read"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_an_untouched_table_of_50_rows_gets_its_ref_in_a_block_of_its_own(separator, origin):
    lines = [f"id{separator}total", *(f"{n}{separator}{n * 7}" for n in range(50))]
    given = text_result("\n".join(lines))

    reply = shrunk(given, origin=origin)

    assert reply.result == {"content": [*given["content"], reply.result["content"][1]], "_meta": META}
    assert f"read_result(result_ref={REF}, sql=" in texts_of(reply.result)[1]
    assert not reply.cut
    assert shrunk("\n".join(lines[:-1]), origin=origin) is None


def test_a_result_with_no_cheaper_form_is_untouched():
    assert shrunk(LOG[:5000]) is None


@pytest.mark.parametrize("format", ["auto", "toon", "markdown-table"])
def test_a_reply_never_opens_with_a_bare_json_list(format):
    pairs = [[n, [title(n)]] for n in range(150)]
    coloured = "[" + ",".join(f"\x1b[1;32m{n}\x1b[0m" for n in range(200)) + "]"
    short = json.dumps(list(range(300)), separators=(",", ":"))
    repeated = text_result(short) | {"structuredContent": {"the numbers " * 400: list(range(300))}}
    for given in (json.dumps(pairs, indent=4), coloured, repeated):
        with pytest.raises(json.JSONDecodeError):
            json.loads(view(given, format=format))


def test_a_view_names_its_ref_and_keeps_what_is_not_text():
    link = {"type": "resource_link", "uri": "file:///a", "name": "a"}
    given = {"content": [link, text_block(LOG), PICTURE], "isError": True, "_meta": {"trace": 1}, "future": [2]}
    reply = shrunk(given | {"structuredContent": {"log": LOG}}).result
    assert REF in text_of(reply)
    assert reply == given | {
        "content": [link, text_block(text_of(reply)), PICTURE],
        "_meta": {"trace": 1, "mcp-guard": {"result_ref": REF}},
    }


def test_a_large_picture_alone_is_no_reason_to_cut():
    assert shrunk({"content": [text_block("A caption"), PICTURE]}) is None


def test_embedded_text_counts_toward_the_budget_and_its_source_is_named():
    text = view({"content": [{"type": "resource", "resource": {"uri": "logs://web/1", "text": LOG}}]})
    assert "logs://web/1" in text
    assert true_tokens(text) < 2000


@pytest.mark.parametrize(
    ("uri", "length", "untouched"),
    [("file:///a.log", 15_000, True), ("file:///a.log", 90_000, False), ("logs://a", 15_000, False)],
)
def test_an_embedded_file_is_a_file_read(uri, length, untouched):
    given = {"content": [{"type": "resource", "resource": {"uri": uri, "text": LOG[:length]}}]}
    assert (shrunk(given) is None) is untouched


def test_structured_content_counts_toward_the_budget():
    reply = shrunk({"content": [text_block("Done")], "structuredContent": {"orders": orders(5000)}}).result
    assert "structuredContent" not in reply
    assert "of 5,000 JSON records at $.orders[*]" in text_of(reply)


def test_a_structured_copy_is_dropped_only_where_it_is_much_dearer_and_with_a_note():
    assert shrunk(text_result(LOG[:5000]) | {"structuredContent": {"result": LOG[:5000]}}) is None

    text = 'Say "\\"\n' * 400
    reply = shrunk(text_result(text) | {"structuredContent": {"result": text}})
    note = f"[All here, without its structuredContent copy. Exact text: read_result(result_ref={REF})]"
    assert (reply.result, reply.cut) == ({"content": [text_block(note), text_block(text)], "_meta": META}, False)


def test_each_of_several_embedded_files_is_named_whole_with_its_lines():
    uris = [f"file:///srv/{'deep/' * 20}{name}.log" for name in ("web", "db", "mail")]
    note = view({"content": [{"type": "resource", "resource": {"uri": uri, "text": LOG}} for uri in uris]})
    assert all(f"{uri} (lines {3000 * n + 1}-{3000 * n + 3000})" in note for n, uri in enumerate(uris))


@pytest.mark.parametrize("count", [100, 5000])
def test_a_host_that_was_shown_a_schema_keeps_structured_content(count):
    value = {"orders": orders(count)}
    reply = shrunk(text_result(json.dumps(value)) | {"structuredContent": value}, keep_structured=True).result
    assert reply["structuredContent"] == value
    assert true_tokens(text_of(reply)) < 3500


def test_a_byte_budget_binds_even_small_results_and_code():
    for text in (CODE, LOG[:1000], json.dumps([{"name": "東京" * 9, "n": n} for n in range(900)], ensure_ascii=False)):
        assert len(view(text, budget={"bytes": 900}).encode()) <= 900


def test_a_budget_too_small_for_any_view_still_gives_the_ref():
    assert REF in view(orders(900), budget={"tokens": 10})


def test_conservative_cuts_long_text_logs_and_uniform_lists():
    for given in ("A sentence of prose. " * 3000, LOG, orders(900)):
        assert shrunk(given, profile="conservative").cut


@pytest.mark.parametrize(
    "given",
    [
        CODE * 5,
        text_result(LOG) | {"isError": True},
        {"content": [text_block(LOG), PICTURE]},
        text_result(LOG) | {"structuredContent": {"log": LOG}},
        SETTINGS,
        [*orders(900), {"other": 1}],
    ],
    ids=["code", "error", "mixed", "structured", "object", "uneven list"],
)
def test_conservative_passes_the_rest_whole(given):
    assert shrunk(given).cut
    reply = shrunk(given, profile="conservative")
    assert reply is None or texts_of(reply.result)[:-1] == [json.dumps(given)]


def test_a_result_costs_its_dearer_copy():
    both = text_result("Done") | {"structuredContent": {"log": LOG}}
    assert result_tokens(both) > result_tokens(text_result(LOG)) * 0.9 > 10_000


@pytest.mark.parametrize("item", ["null", "true", '""', "[null]"])
@pytest.mark.parametrize("count", [60, 90, 200])
def test_a_view_with_its_note_costs_less_than_a_text_that_only_looks_dear(item, count):
    text = f"[{','.join([item] * count)}]"

    reply = shrunk(text, budget={"tokens": 120, "small": 20})

    assert true_tokens(text_of(reply.result) if reply else text) <= min(true_tokens(text), 120)


@pytest.mark.parametrize(
    "value",
    [
        lambda n: n % 10,
        lambda n: n * 7919.25,
        lambda n: ("open", "completed", "été")[n % 3],
        lambda n: "x" * 900 * (n == 0),
    ],
)
def test_the_longest_list_that_fits_as_a_table_is_not_taken_for_too_long(value):
    rows = [{"id": n, "value": value(n)} for n in range(3000)]
    note = whole_note(REF, "reformatted")
    longest = bisect(
        range(1, 3000), False, key=lambda count: not fits(f"[{note}]\n{count} records:\n{table(rows[:count])}", 3500)
    )

    assert not shrunk(json.dumps(rows[:longest])).cut
