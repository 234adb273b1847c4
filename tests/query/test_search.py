import json
import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.core import jsontext
from mcp_guard.tuning.samples.sample import paragraph
from support.reading import ask, orders, true_tokens


def first_page(subject, words):
    answer = ask(subject, search=words)
    return answer.body[: answer.best].rstrip("\n")


def prose(count):
    random = Random(count)
    return [paragraph(random) for _ in range(count)]


def test_a_small_record_comes_whole_and_alone_with_its_path():
    assert (
        first_page(orders(900), "buyer-717")
        == '$[717]: {"id":717,"buyer":{"name":"buyer-717","city":"Accra"},"total":293}'
    )


def test_a_wide_record_is_cut_to_the_fields_that_tell():
    def ticket(n):
        links = {f"{kind}{i}_url": f"https://example.com/{n}/{kind}/{i}" for kind in "abc" for i in range(20)}
        return links | {"number": 5000 + n, "owner": links, "title": f"Fault {n}", "closed_at": f"2024-01-{n + 1:02}"}

    page = first_page([ticket(n) for n in range(25)], "5017")
    assert '"title":"Fault 17","closed_at":"2024-01-18"' in page
    assert true_tokens(page) < 200


def test_words_add_up_within_a_record_and_not_across_records():
    records = orders(300)
    records[100]["note"], records[101]["state"] = "fragile", "returned"
    records[200] |= {"note": "fragile", "state": "returned"}
    assert first_page(records, "fragile returned").startswith("$[200]:")


def test_a_nested_record_comes_with_its_parents_name_and_its_true_index():
    teams = [{"name": f"team-{t}", "members": [{"login": f"u{t}x{m}", "desk": m} for m in range(40)]} for t in range(9)]
    assert (
        first_page({"teams": teams}, "u4x33")
        == '$.teams[4]: {"name":"team-4","members":{"[33]":{"login":"u4x33","desk":33}}}'
    )


def test_a_setting_is_found_by_the_names_above_it():
    settings = {area: {part: {"mode": f"{area}/{part}"} for part in ("read", "write")} for area in ("cache", "disk")}
    assert first_page(settings, "disk write mode").startswith('$.disk.write.mode: "disk/write"')


def test_a_key_and_value_pair_is_never_parted():
    hosts = [{"host": f"h{n}", "tags": [{"key": f"k{n}x{t}", "value": f"v{t}"} for t in range(200)]} for n in range(3)]
    assert '"k1x150":"v150"' in first_page(hosts, "k1x150")


def test_a_short_list_of_equal_matches_is_shown_in_full():
    records = [
        order | {"state": "lost" if order["id"] % 30 == 0 else "sent", "note": "x " * 20} for order in orders(900)
    ]
    assert first_page(records, "lost").count('"lost"') == 30


def test_naming_a_field_brings_its_rare_values_and_its_extremes_first():
    records = [order | {"state": "sent", "weight": order["id"] % 50} for order in orders(900)]
    records[444]["state"], records[555]["weight"] = "lost", jsontext.Number("900.50")
    assert first_page(jsontext.dumps(records), "state").startswith("$[444]:")
    assert '"weight":900.50' in first_page(jsontext.dumps(records), "weight")


def test_a_long_string_in_data_is_cut_to_the_stretch_that_matches():
    page = first_page({"body": " ".join([*prose(50), "The vault opens at dawn.", *prose(51)])}, "vault")
    assert re.fullmatch(r'\$\.body: "….*The vault opens at dawn\..*…"', page)
    assert true_tokens(page) < 600


def test_words_in_the_prose_beside_data_are_found():
    assert "quota is spent" in first_page("Warning: the quota is spent\n" + json.dumps(orders(90)), "quota")


def test_a_passage_comes_with_its_heading_and_line_numbers():
    lines = ["## Old", *prose(20), "## Release 2.1", *prose(21), "Drops the zeppelin mode.", *prose(22)]
    page = first_page("\n".join(lines), "zeppelin")
    title, span, *shown = page.split("\n")
    first, last = map(int, span.rstrip(":").split("-"))
    assert title == "22: ## Release 2.1"
    assert len(shown) == last - first + 1
    assert shown[44 - first] == "Drops the zeppelin mode."


def test_a_match_deep_in_an_entry_comes_with_the_entrys_labels():
    entries = [f"From: user{n}\nDate: day {n}\n\n" + "\n".join(prose(9 + n)[:9]) for n in range(9)]
    entries[4] += "\nPS: bring the zeppelin\n" + "\n".join(prose(8))
    assert "From: user4" in first_page("\n\n".join(entries), "zeppelin")


def test_words_on_neighbouring_lines_add_up():
    lines = ["a red thing", *prose(9), "a fox", *prose(10), "the red", "fox jumps"]
    best = ask("\n".join(lines), as_json=True, search="red fox").body.split("\n")[0]
    assert json.loads(best)["text"].endswith("the red\nfox jumps")


def test_in_a_log_the_odd_line_and_the_largest_number_are_not_lost_among_their_like():
    lines = [f"\x1b[32mGET\x1b[0m request {n} done, latency={n % 40}" for n in range(2000)]
    lines[900], lines[1500] = "GET request 900 done, latency=7031", "request queue is full"
    assert "GET request 900 done, latency=7031" in first_page("\n".join(lines), "latency")
    assert "request queue is full" in first_page("\n".join(lines), "request")


def test_html_is_searched_and_shown_as_its_words():
    paragraphs = [f'<p class="x">{each}</p>' for each in prose(40)]
    paragraphs[30] = "<p>The <b>zep</b>pelin &amp; its <a href='/hangar'>crew</a> left.</p>"
    page = "<!DOCTYPE html>\n<script>\nvar zeppelin;</script><h1>News</h1>\n" + "\n".join(paragraphs)
    found = first_page(page, "zeppelin")
    assert found.startswith("3: # News\n")
    assert "The zeppelin & its crew left." in found
    assert "<" not in found
    assert "href='/hangar'" in first_page(page, "hangar")


def test_one_very_long_chinese_line_gives_the_sentences_around_the_match():
    filler = "今天的天气很好，我们一起去公园散步。" * 400
    page = first_page(f"{filler}安装软件包之前请先更新索引。{filler}", "如何安装软件包")
    assert "安装软件包之前请先更新索引。" in page
    assert true_tokens(page) < 600


@pytest.mark.parametrize(("subject", "hint"), [(orders(5), "keys id, buyer, total"), ("one\ntwo", "2 lines")])
def test_no_match_says_what_there_is(subject, hint):
    assert hint in ask(subject, search="zeppelin").summary


def test_data_nested_to_the_limit_is_searched():
    page = first_page('{"a":' * 1000 + '"deep"' + "}" * 1000, "deep")
    assert "deep" in page
    assert true_tokens(page) < 900


WORDS = st.sampled_from(["key", "value", "red", "fox", "", "红色", "1"])
PAIRS = st.lists(st.fixed_dictionaries({"key": WORDS, "value": WORDS}), max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | WORDS | PAIRS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=6,
)


@given(st.dictionaries(WORDS, VALUES, min_size=1), st.lists(WORDS, min_size=1))
def test_the_path_of_any_hit_works_in_the_path_selector(data, words):
    for line in filter(None, ask(data, as_json=True, search=" ".join(words)).body.split("\n")):
        if "path" in (hit := json.loads(line)):
            assert ask(data, path=hit["path"]).summary == "1 value"


@given(st.lists(st.lists(WORDS | st.sampled_from(["\n", "# ", "  ", "Ab: c", ". "])).map(" ".join)), st.text() | WORDS)
def test_what_is_shown_of_any_text_stands_on_the_lines_that_it_names(parts, words):
    lines = ("~" + "".join(parts)).split("\n")
    for entry in filter(None, ask("\n".join(lines), as_json=True, search=words).body.split("\n")):
        hit = json.loads(entry)
        first, *_, last = [int(number) for number in hit["lines"].split("-")] * 2
        assert hit["text"].strip("…") in "\n".join(filter(str.strip, lines[first - 1 : last]))


def test_a_heading_without_a_name_goes_by_its_first_node():
    sections = (
        f"- heading [level=3] [ref=h{n}]:\n  - code [ref=c{n}]: call_{n}()\n"
        f"- text: {text}\n- text: On Windows, gives {n * 7}."
        for n, text in enumerate(prose(200))
    )
    page = first_page("\n".join(sections) + "\n- heading [level=3] [ref=z]:", "call_151 Windows")
    assert "On Windows, gives 1057." in page


def test_a_count_is_of_the_records_that_have_the_words_and_not_a_part_of_them():
    pods = [{"pod": f"web-{n}", "node": f"node-{n % 40 * 1777:04x}", "error": None} for n in range(900)]
    pods[431]["node"], pods[432]["node"], pods[7]["error"] = "node-d60c", "node-d60cf", "lost"
    assert ask(pods, search="node-d60c").summary.startswith("1 record matches,")
    assert ask(pods, search="error").summary.startswith("1 record matches,")
    assert ask(pods, search="node 06F1").summary.startswith("23 records match,")
    assert ask(pods, search="node-d60d").summary.startswith("Not found as typed: node-d60d. Near matches")


def test_a_count_is_of_all_matching_lines_and_not_of_those_shown():
    log = "\n".join(f"job {n} {('timeout', 'passed')[n % 2]}" for n in range(3000))
    assert ask(log, search="timeout").summary.startswith("1,500 lines match")
    assert ask(log, search="timeout passed").summary.startswith("Matches, best first")


@pytest.mark.parametrize("selector", ["search", "grep"])
def test_each_hit_in_a_recursive_listing_comes_under_its_own_folder(selector):
    folders = [[f"./area {a}:", *(f"part_{a}_{n}.py" for n in range(400)), ""] for a in range(5)]
    for folder, at in ((0, 100), (3, 200), (0, 300)):
        folders[folder][at] = f"zeppelin_{folder}.py"
    area, seen = None, 0
    for line in ask("\n".join(line for folder in folders for line in folder), **{selector: "zeppelin"}).body.split(
        "\n"
    ):
        area = line[-2] if "./area" in line else area
        if "zeppelin" in line:
            assert line.endswith(f"_{area}.py")
            seen += 1
    assert seen == 3


def test_a_hit_comes_under_every_heading_above_it_and_a_removed_comment_is_none():
    notes = "\n\n".join(f"## Release {n}\n\n### Fixed\n\n" + "\n\n".join(prose(9 + n)) for n in range(5))
    found = first_page(notes + "\n\nThe zeppelin flies.", "zeppelin")
    assert re.match(r"\d+: ## Release 4\n\d+: ### Fixed\n", found)

    diff = ["diff --git a/a.sql b/a.sql", "@@ -1,900 +0,0 @@", "--- old comment", *(f"-drop {n};" for n in range(900))]
    assert first_page("\n".join(diff), "700").startswith("1: diff --git a/a.sql b/a.sql\n6")


@pytest.mark.parametrize("selector", ["search", "grep"])
def test_a_long_id_beside_a_match_is_whole_or_absent(selector):
    token = "tok_" + Random(1).randbytes(350).hex()
    for subject in (f"{' '.join(prose(5))} zeppelin {token} {' '.join(prose(6))}", [{"id": token, "kind": "zeppelin"}]):
        body = ask(subject, **{selector: "zeppelin"}).body
        assert "zeppelin" in body
        assert token in body or "tok_" not in body
