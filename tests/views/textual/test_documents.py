import re

from mcp_guard.views.text import project
from mcp_guard.views.view import ViewRequest
from support import texts


def test_a_document_shows_its_lead_and_the_lines_of_each_section():
    text = texts.markdown(20)
    shown = project(text, ViewRequest(1200)).text
    assert "3: This handbook explains how orders travel" in shown
    sections = re.findall(r"^(\d+)-(\d+): (## .*)$", shown, re.M)
    assert len(sections) == 20
    for first, last, heading in sections:
        section = "\n".join(text.split("\n")[int(first) - 1 : int(last)])
        assert section == heading + text.partition(heading)[2].partition("\n\n## ")[0]


def test_a_comment_in_a_code_fence_is_no_heading():
    view = project(texts.markdown(20) + "\n\n```sh\n\n# install it\nmake\n```\n", ViewRequest(1200))
    assert "1-169: # The handbook" in view.text
    assert "-169: # install it" not in view.text


def test_underlined_headings_are_headings():
    text = "\n\n".join(f"Part {n}\n------\n\n{texts.prose(3)}" for n in range(9))
    assert "1-17: Part 0" in project(text, ViewRequest(1200)).text


def test_a_breaking_change_deep_in_a_document_is_shown_under_its_heading():
    text = texts.markdown(300).replace("## Chapter 203\n", "## Chapter 203\n\n- [Breaking] Totals are in cents.\n")
    assert re.search(r"## Chapter 203\n\d+: - \[Breaking\]", project(text, ViewRequest(1200)).text)


def test_focus_counts_the_words_of_the_heading_above():
    text = "\n\n".join(
        f"## Release v{n}\n\n" + "- Tidy up.\n" * 30 + f"- Speed up export, step {n}." for n in range(99)
    )
    assert "Speed up export, step 57." in project(text, ViewRequest(600, "v57 export")).text


def test_html_is_markdown_without_its_chrome():
    shown = project(texts.html(200), ViewRequest(1200)).text
    assert shown.startswith("Title: Handbook & guide\n")
    assert "# The handbook" in shown
    assert not any(chrome in shown for chrome in ("<", "track(", "Sign in", "\ufdd0"))


def test_html_is_numbered_by_its_own_lines():
    html = texts.html(200)
    shown = re.findall(r"^(\d+)(?:-\d+)?: [# ]*([\w ]+)", project(html, ViewRequest(1200, "Chapter 150")).text, re.M)
    assert len(shown) > 10
    assert all(start in html.split("\n")[int(number) - 1] for number, start in shown)


def test_html_in_one_line_has_an_outline_and_offers_no_line_range():
    view = project(texts.html(200).replace("\n", ""), ViewRequest(1200))
    assert "1: ## Chapter 0" in view.text
    assert view.reads == ()


def test_a_page_with_no_text_is_shown_as_it_is():
    assert (
        "start(7)" in project("<!doctype html>\n<script>\n" + "start(7)\n" * 900 + "</script>", ViewRequest(500)).text
    )


def test_a_snapshot_keeps_the_references_of_fields_and_alerts_far_down():
    name = "Search " * 100
    extra = f'\n  - textbox "{name}" [ref=q1]\n  - alert [ref=w1]: Your card has expired'
    shown = project(texts.snapshot(300) + extra, ViewRequest(1200)).text
    assert all(part in shown for part in ("https://shop.example/orders", "… [ref=q1]", "Your card has expired"))
    assert '- button "Cancel" [ref=b0]' in shown
    assert "/url" not in shown


def test_a_snapshot_with_uids_is_one_too():
    lines = [f'  uid=1_{n} StaticText "{n} items"' for n in range(900)]
    lines[700] = '  uid=1_700 button "Pay now"'
    assert '701: uid=1_700 button "Pay now"' in project("\n".join(lines), ViewRequest(800)).text


def test_one_enormous_line_shows_both_ends():
    shown = project(f"START{texts.blob(5000)}END", ViewRequest(1000)).text
    assert shown.startswith("1: START")
    assert shown.endswith("END")


def test_lines_deep_in_preformatted_html_keep_their_numbers():
    body = "\n".join(f"step {n} of the plan\n" for n in range(900))
    shown = project(f"<html><body>\n<pre>{body}</pre></body></html>", ViewRequest(600, "step 700")).text
    assert "1402: step 700 of the plan" in shown


def test_breaks_in_preformatted_html_do_not_move_the_numbers_of_later_lines():
    code = "<br>".join(f"call({n})" for n in range(50))
    body = "\n".join(f"<p>step {n} of the plan</p>" for n in range(900))
    shown = project(f"<html><body>\n<pre>{code}</pre>\n{body}</body></html>", ViewRequest(600, "step 7")).text
    assert "10: step 7 of the plan" in shown


def test_html_that_the_converter_takes_for_binary_is_shown_as_text():
    assert "Handbook" in project(texts.html(3) + "\0" * 9000, ViewRequest(600)).text


def test_a_heading_without_a_name_brings_its_words():
    extra = "\n  - heading [level=1] [ref=h1]:\n    - code [ref=h2]: refund(order)\n  - paragraph [ref=h3]: Pays back."
    assert "[ref=h1]:\n- code [ref=h2]: refund(order)" in project(texts.snapshot(300) + extra, ViewRequest(1200)).text
