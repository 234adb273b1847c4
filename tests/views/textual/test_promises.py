"""What a view of any shape of text may never do: cut a name, lose a cursor, hide a gap or misplace a line."""

import re
from functools import cache
from html import unescape
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_guard.views.text import project
from mcp_guard.views.textual.continuation import continuations
from mcp_guard.views.textual.cutting import pieces, shorten
from mcp_guard.views.view import ViewRequest
from support import texts

every_shape = pytest.mark.parametrize(("shape", "make"), texts.BY_SHAPE)
SEEDS, BUDGETS = st.integers(0, 10**6), st.integers(300, 1500)
FOCUS = st.sampled_from(["", "garden 17", "zeppelin"])
NUMBERED = re.compile(r"(\d+)(?:-\d+)?: (.*)")
CURSORS = [
    "next_cursor: {}",
    "Next cursor:\n  {}",
    '"nextPageToken": "{}"',
    "More results are available. Pass cursor `{}` to go on.",
    "<NextContinuationToken>{}</NextContinuationToken>",
    'Link: <https://api.example/items?after={}>; rel="next"',
    "[Next page](https://shop.example/list?after={})",
    '<a class="pager" href="/list?after={}">Next »</a>',
]


@cache
def lines_of(make):
    return make(120).split("\n")


def name(rng):
    digits = rng.randbytes(rng.choice([12, 60, 300])).hex()
    return rng.choice(["zq_{}", "/zq/[id]/{}.tsx", "https://zq.example/a,b?sig={}&x=(1)", "C:\\zq\\{}"]).format(digits)


def parts(view):
    """The lines of the matches, and of the overview."""
    return [part.split("\n") for part in view.text.partition("\nAlso at line")[0].split("\nOverview:\n")]


@every_shape
@settings(max_examples=8)
@given(SEEDS, BUDGETS, FOCUS)
def test_an_id_a_path_or_an_address_is_whole_or_absent(shape, make, seed, tokens, focus):
    rng, lines, names = Random(seed), list(lines_of(make)), []
    for at in rng.choices(range(len(lines)), k=25):
        if lines[at].strip():
            names.append(name(rng))
            lines[at] += f" zeppelin {texts.sentence(rng, rng.randrange(1, 50))} {names[-1]} end"
    shown = project("\n".join(lines), ViewRequest(tokens, focus)).text.replace("\\[", "[").replace("\\]", "]")
    for each in names:
        shown = shown.replace(each, "")
    assert "zq" not in shown
    assert not [each for each in names if each[-20:] in shown]


@every_shape
@settings(max_examples=7)
@given(SEEDS, BUDGETS, FOCUS, st.sampled_from(CURSORS))
def test_a_cursor_or_next_link_is_never_absent(shape, make, seed, tokens, focus, form):
    rng, lines = Random(seed), list(lines_of(make))
    cursor = rng.randbytes(rng.choice([8, 400])).hex()
    lines.insert(rng.randrange(1, len(lines) + 1), form.format(cursor))
    assert cursor in project("\n".join(lines), ViewRequest(tokens, focus)).text


@pytest.mark.parametrize(
    "line",
    [
        "cursor = connection.cursor()",
        "cursor: pointer;",
        '- link "details" [ref=a1] [cursor=pointer]:',
        "Over the next 3 days, the next page is rewritten.",
        "next_cursor: null",
        "</NextToken>\n/srv/part1.py",
        "</NextToken><Key1>",
        "if not cursor:\n29 | return 0",
        '<a href="Iterator.html#next">next</a>',
        "node.next = self._next_item_in_queue",
    ],
)
def test_other_uses_of_these_words_are_no_cursor(line):
    assert continuations(line) == []


def test_a_snapshots_next_link_comes_with_its_reference_and_address():
    extra = '\n  - link "Next" [ref=n1] [cursor=pointer]:\n    - /url: /orders?page=2\n'
    shown = project(texts.snapshot(200) + extra + texts.snapshot(200), ViewRequest(800)).text
    assert "[ref=n1]" in shown
    assert "/orders?page=2" in shown


@every_shape
@settings(max_examples=8)
@given(BUDGETS, FOCUS)
def test_words_are_shown_or_a_mark_stands_in_their_place(shape, make, tokens, focus):
    lines = lines_of(make)
    view = project("\n".join(lines), ViewRequest(tokens, focus))

    def words(first, last):
        text = "\n".join(lines[first - 1 : last])
        if view.shape == "html":  # the note names what is left out of these two shapes
            text = unescape(re.sub(r"<(script|title)>.*?</\1>|<[^>]*>", " ", text))
        if view.shape == "snapshot":
            text = re.sub(r"- /url: .*|- (paragraph|generic) \[ref=\w+\]:|\[cursor=pointer\]", "", text)
        return re.findall(r"\w+", text)

    for part in parts(view):
        first, since = 1, []
        for line in [*part, f"{len(lines) + 1}: "]:
            if not (numbered := NUMBERED.fullmatch(line)):
                since.append(line)
                continue
            shown = " ".join(since)
            if "…" not in shown and not (view.shape == "diff" and "(+" in shown):
                assert set(words(first, int(numbered[1]) - 1)) <= set(re.findall(r"\w+", shown))
            first, since = int(numbered[1]), [numbered[2]]


@settings(max_examples=25)
@given(SEEDS, st.sampled_from(["\n", ""]))
def test_every_word_of_a_web_page_is_found_by_focus_and_its_place_is_marked(seed, joiner):
    places = [
        "<nav><a href='/'>{}</a></nav>",
        "<header><p>{}</p></header>",
        "<form><p>{}</p><input name=a></form>",
        "<form><label>Card</label><input placeholder='{}'></form>",
        "<form><select><option>{}</option></select></form>",
        "<p>Press <button>{}</button> now.</p>",
        "<p>See <a href='/a'>{}</a>, or <span aria-hidden=true>not</span>.</p>",
        "<noscript>{}</noscript>",
        "<div class=sidebar><ul><li>{}</li></ul></div>",
    ]
    middle = Random(seed).choice(places).format("zeppelin")
    page = joiner.join(["<html><body>", "<p>Before it.</p>", middle, "<p>After it.</p>", *lines_of(texts.html)[6:]])

    assert "zeppelin" in project(page, ViewRequest(900, "zeppelin")).text.partition("Overview:")[0]
    between = re.search(r"Before it\.(.*)After it\.", project(page, ViewRequest(900, "Before After")).text, re.DOTALL)[
        1
    ]
    assert "zeppelin" in between or "…" in between


def test_words_that_stand_only_in_markup_are_found_there():
    page = texts.html(200).replace('href="/150"', 'href="/zeppelin"')
    assert 'href="/zeppelin"' in project(page, ViewRequest(900, "zeppelin")).text


OUTLINES = {
    "listing": ("./area {0}:", "part_{0}_{1}.py"),
    "long listing": ("src/area{0}:", "-rw-r--r-- 1 ada ada {1} Mar  3 10:00 part_{0}_{1}.py"),
    "search": ("src/area{0}.py", "{1}:import part_{0}_{1}"),
    "frames": ("=== area {0} ===", "checked part_{0}_{1} in 3 ms"),
    "report": ("Area {0}:", "  size of part_{0}_{1}: 3"),
    "document": ("## Area {0}\n\n### Parts\n", "- We keep part_{0}_{1} here.\n"),
    "files": ("==> area{0}.txt <==", "We keep part_{0}_{1} here."),
    "code": ("class Area{0}:", "    def part_{0}_{1}(self):\n        return 1\n"),
    "diff": ("diff --git a/area{0} b/area{0}", "@@ -{1},0 +{1},1 @@ part_{0}_{1}\n+done"),
    "snapshot": ('- heading "Area {0}" [level=2] [ref=h{0}]', '- button "part_{0}_{1}" [ref=b{0}x{1}]'),
    "entries": ("commit {0}abcdef0 area{0}\nAuthor: bot\n", "    Mend part_{0}_{1}"),
}


@pytest.mark.parametrize("kind", OUTLINES)
@settings(max_examples=5)
@given(BUDGETS, st.sampled_from(["", "part_7_11", "11"]))
def test_a_line_comes_with_the_heading_that_it_stands_under(kind, tokens, focus):
    heading, item = OUTLINES[kind]
    text = "\n\n".join("\n".join([heading.format(a), *(item.format(a, n) for n in range(30))]) for a in range(60))
    view = project(text, ViewRequest(tokens, focus))
    assert "part_" in view.text or not focus
    for part in parts(view):
        area = None
        for line in part:
            area = found[1] if (found := re.search(r"[aA]rea ?(\d+)", line)) else area
            assert set(re.findall(r"part_(\d+)_", line)) <= {area}


@given(
    st.lists(st.sampled_from(["a", "id_7f", "/a/b", " ", ", ", "。", "文", "x" * 90])).map("".join), st.integers(8, 60)
)
def test_pieces_join_to_their_text_and_a_cut_is_marked(text, width):
    assert "".join(pieces(text, width)) == text
    short = shorten(text, width)
    assert short == text.rstrip() or (short.endswith("…") and text.startswith(short[:-1].rstrip()))
