"""What holds for every shape of text."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcp_guard.core.model import Tool
from mcp_guard.core.tokens import estimate
from mcp_guard.views.text import is_verbatim, project
from mcp_guard.views.view import Origin, ViewRequest
from support import texts

every_shape = pytest.mark.parametrize(("shape", "make"), texts.BY_SHAPE)
ODD_LINES = [
    "",
    " ",
    "\r",
    "\x1b[31m",
    "```",
    "# é",
    "ERROR 中文 😀",
    "  at a.b(c:1)",
    "\ud800",
    "<p>",
    "/",
    "k: v",
    "\f",
]


@st.composite
def damaged_texts(draw):
    _, make = draw(st.sampled_from(texts.BY_SHAPE))
    lines = make(draw(st.integers(0, 40))).split("\n")
    for line in draw(st.lists(st.sampled_from(ODD_LINES) | st.text(), max_size=8)):
        lines.insert(draw(st.integers(0, len(lines))), line)
    return "\n".join(lines)


@every_shape
def test_each_shape_is_recognised_and_fits(shape, make):
    view = project(make(600), ViewRequest(1000))
    assert view.shape == shape
    assert 0 < estimate(view.text) <= 1000


@every_shape
def test_a_bom_and_crlf_change_nothing(shape, make):
    clean = project(make(300), ViewRequest(1000))
    saved = project("\ufeff" + make(300).replace("\n", "\r\n"), ViewRequest(1000))
    assert saved.shape == clean.shape
    if shape in ("code", "diff"):
        assert saved.text.startswith("\ufeff" + make(300).split("\n")[0] + "\r\n")
    else:
        assert saved == clean


@pytest.mark.parametrize("make", [texts.log, texts.markdown, texts.prose, texts.commits, texts.report, texts.code])
@pytest.mark.parametrize("focus", ["", "garden 17"])
def test_a_numbered_line_is_the_original_line_of_that_number(make, focus):
    text = "\n\n" + make(400).replace("e", "e\u2028", 1)
    lines = text.split("\n")
    shown = re.findall(
        r"^(\d+)(?:-\d+)?: (.*?)(?: …)?(?: \[×.*\])?$", project(text, ViewRequest(1200, focus)).text, re.M
    )
    assert len(shown) > 3
    assert all(lines[int(number) - 1].startswith(line) for number, line in shown)


def test_shown_lines_and_marked_gaps_add_up_to_the_whole():
    view = project("\n".join(f"KEY_{n}=value-{n * 7919}" for n in range(3000)), ViewRequest(1000))
    expected = 1
    for line in view.text.split("\n"):
        if gap := re.fullmatch(r"… (\d+) lines?", line):
            expected += int(gap[1])
        else:
            assert line.startswith(f"{expected}: KEY_{expected - 1}=value-{(expected - 1) * 7919}")
            expected += 1
    assert expected == 3001
    assert "of 3,000 lines" in view.summary


@every_shape
def test_a_focus_match_comes_first_wherever_it_stands(shape, make):
    text = make(600)
    at = text.find("\n", len(text) // 2) if shape != "text" else len(text) // 2
    at = text.index("</p>", at) if shape == "html" else text.index("\n    - link", at) if shape == "snapshot" else at
    view = project(f"{text[:at]} zeppelin {text[at:]}", ViewRequest(1000, "zeppelin"))
    assert "zeppelin" in view.text.partition("\nOverview:\n")[0]
    assert "1 line matches the focus" in view.summary


def test_a_focus_without_a_match_gives_the_ordinary_view_and_says_so():
    view = project(texts.markdown(200), ViewRequest(1000, "zeppelin"))
    assert view.text == project(texts.markdown(200), ViewRequest(1000)).text
    assert "nothing matches the focus" in view.summary


@given(damaged_texts() | st.text(), st.integers(0, 600), st.sampled_from(["", "cache", "order 7", "中文", "("]))
@example("<!DOCTYPE html>\n<html><body>\n" + "<p>An order.</p>\n" * 9 + "</body></html>\n```", 1, "")
def test_any_text_has_one_view_within_its_budget_made_of_its_own_characters(text, tokens, focus):
    view = project(text, ViewRequest(tokens, focus))
    assert estimate(view.text) <= tokens
    assert view == project(text, ViewRequest(tokens, focus))
    assert {char for char in view.text if not char.isascii()} <= {*text, "…", "×"}
    for read in view.reads:
        first, last = map(int, read["lines"].split("-"))
        assert 1 <= first <= last <= text.count("\n") + 1


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("read_text_file", {"path": "notes.md"}, True),
        ("getFileContents", {"repo": "shop", "filePath": "notes.md"}, True),
        ("editor", {"command": "view", "path": "notes.md"}, True),
        ("shell", {"command": "cat notes.md"}, True),
        ("shell", {"command": "cd app && sudo cat -n a.json 2>&1 | head -90"}, True),
        ("shell", {"cmd": ["bash", "-lc", "pwd; cat a.json"]}, True),
        ("shell", {"command": "bash -c 'git show HEAD~1:a.json'"}, True),
        ("shell", {"command": "kubectl exec web -- cat /etc/a.json"}, True),
        ("shell", {"command": "cat", "args": ["a.json"]}, True),
        ("shell", {"script": "Get-Content a.json"}, True),
        ("get_object", {"bucket": "shop", "key": "a.json"}, True),
        ("read_note", {"name": "plans/a.md"}, True),
        ("download_file", {"id": 7}, True),
        ("shell", {"command": "cat notes.md | sort"}, False),
        ("shell", {"command": "cat > a.sh <<EOF\nmake\nEOF"}, False),
        ("shell", {"command": "make test | tail -900"}, False),
        ("shell", {"command": "docker logs --tail 900 web"}, False),
        ("get_user", {"name": "ada.l"}, False),
        ("search_files", {"path": "."}, False),
        ("read_query", {"query": "select 1"}, False),
        ("http_get", {"path": "/orders"}, False),
    ],
)
def test_a_file_read_is_verbatim(tool, arguments, expected):
    assert is_verbatim(texts.prose(5), Origin(Tool("server", {"name": tool}), arguments)) is expected


@every_shape
def test_of_unknown_origin_only_code_and_diffs_are_verbatim(shape, make):
    assert is_verbatim(make(30), Origin()) is (shape in ("code", "diff"))


def test_numbered_and_fenced_code_is_code_but_a_report_that_quotes_code_is_not():
    lines = texts.code(10).split("\n")
    assert is_verbatim("\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines, 1)), Origin())
    assert is_verbatim(f"```python\n{texts.code(10)}\n```", Origin())
    assert not is_verbatim(
        "def test_total():\n    total = add(1)\nE   TypeError\ntest_a.py:3: TypeError\n" * 9, Origin()
    )


def test_the_focus_count_is_of_the_lines_that_have_all_of_it():
    log = "\n".join(f"pod web-{n} runs on node-{n % 40 * 1777:04x}" for n in range(2000))
    assert "; 50 lines match the focus" in project(log, ViewRequest(800, "node-06f1")).summary
    assert "; no line has the whole focus" in project(log, ViewRequest(800, "node-d60c")).summary
