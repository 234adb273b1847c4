import json
import subprocess
import sys

import pytest

from mcp_guard.core.model import texts_of
from mcp_guard.tuning.samples import SAMPLES
from mcp_guard.views.markers import holds_view
from support import ROOT, texts
from support.views import REF, orders, title, view

ORIGINALS = {make.__name__: make(900) for _, make in texts.BY_SHAPE} | {
    "records": json.dumps(orders(2000)),
    "names": json.dumps([{"name": title(n), "key": title(n * 7)} for n in range(2000)]),
    "settings": json.dumps({title(n): {f"limit_{n}": n, title(n + 1): "on"} for n in range(900)}),
}
EDITS = {
    "as it is": lambda text: text,
    "reworded": lambda text: text.replace("order", "parcel") + "\nA new last line.",
    "saved on Windows": lambda text: text.replace("\n", "\r\n"),
    "inside JSON": lambda text: json.dumps({"body": text}),
    "line by line": lambda text: [{"paragraph": line} for line in text.split("\n")],
}


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_view_is_recognised_however_it_was_edited_and_its_original_is_not(name):
    shown = view(ORIGINALS[name])
    bare = shown.partition("]\n")[2]
    for how, edit in EDITS.items():
        assert holds_view({"page": [edit(shown)]}), how
        assert holds_view({"page": [edit(bare)]}), f"{how}, without its note"
        assert not holds_view({"page": [edit(ORIGINALS[name])]}), how


@pytest.mark.parametrize("format", ["json", "json-pretty", "toon", "markdown-table"])
def test_a_view_in_another_format_is_recognised(format):
    assert holds_view(view(orders(2000), format=format))


@pytest.mark.parametrize("value", [{"items": orders(150)}, [[n, [title(n)]] for n in range(150)]], ids=type)
def test_reformatted_data_is_recognised_without_its_note(value):
    assert holds_view(view(json.dumps(value, indent=4)).split("]\n", 1)[-1])


@pytest.mark.parametrize(
    "fragment",
    [
        "Step one.\n… 139 lines\nStep nine.",
        "> Step one.\n> … 139 lines",
        "<p>Step one.</p><p>&hellip; 1 line</p>",
        "... 139 lines\n141: FAIL",
        {"labels": ["bug", "…12 more"]},
        {"owner": "{…7 keys}"},
        {"billing": "(same as $.shipping)"},
    ],
    ids=str,
)
def test_a_gap_mark_alone_is_recognised(fragment):
    assert holds_view(fragment)


@pytest.mark.parametrize(
    "value",
    [
        None,
        REF,
        {"result_ref": REF, "n": 2**70},
        f"The rest is under {REF}: use read_result(result_ref={REF}).",
        "Long results are cut. Rest: read_result(result_ref=…) pages the text, and `… 139 lines` marks a gap.",
        "Well… 3 lines\nof code did it, and…2 more came later.",
        "1: first\n2: second\n…\n10: tenth",
        "1-5: poor\n6-8: fair\n9-10: good",
        "at Main.run(Main.java:7)\n\t... 12 more\n",
        "Counts: 3 apples\nWe found 12 records:\n\n| id | name |\n|---|---|",
        "#|name\n1|Ada\n2|Bo\n3|Cy",
        "3 items:\n[1, 2, 3]",
    ],
    ids=str,
)
def test_ordinary_text_is_no_view(value):
    assert not holds_view(value)


def test_no_sample_and_no_source_file_is_a_view():
    sources = [path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py")]
    assert not [text[:80] for text in sources if holds_view(text)]
    assert not [sample.name for sample in SAMPLES if holds_view(texts_of(sample.make()))]


def test_nesting_deeper_than_the_stack_is_searched():
    value = "… 12 lines"
    for _ in range(5000):
        value = {"inner": [value]}
    assert holds_view(value)


def test_it_loads_no_other_module_that_shrinks_or_parses():
    code = "import sys, mcp_guard.views.markers; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith(("mcp_guard.views.", "mcp_guard.parsers", "pydantic"))] == [
        "mcp_guard.views.markers"
    ]
