import json

import pytest

from mcp_guard.views.text import project
from mcp_guard.views.view import ViewRequest
from support import texts
from support.views import orders, view


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_paths_become_a_tree_with_counts_and_the_odd_file_is_named(slash):
    listing = texts.paths(2000).replace("_1001.py", "_1001.pem").replace("/", slash)
    shown = project(listing, ViewRequest(1000)).text.replace(slash, "/")
    tree = [line.partition(":")[0] for line in shown.split("\n")[2:7]]
    assert shown.startswith("Types: .py 1999, .pem 1\nFolders in /srv/work/,")
    assert tree == ["shop/ 2000", " src/ 1500", "  api/ 1000", "   v2/ 500", "  store/ 500"]
    assert "_1001.pem" in shown


def test_entries_are_counted_tallied_and_the_first_is_whole():
    log = texts.commits(400)
    view = project(log, ViewRequest(1000))
    assert "400 entries" in view.summary
    assert view.text.startswith("Author: bot ×300, maintainer ×100\n")
    assert all(line in view.text for line in log.split("\n")[:5])


def test_an_entry_that_failed_is_shown_with_its_title():
    jobs = (f"Id: {n}\nName: export {n}\nState: {'failed' if n == 311 else 'done'}\n" for n in range(500))
    assert "1246: Name: export 311\n1247: State: failed" in project("\n".join(jobs), ViewRequest(1000)).text


def test_focus_brings_the_whole_entry():
    lines = texts.commits(400).split("\n")
    lines[1204] = "    Add the zeppelin"
    shown = project("\n".join(lines), ViewRequest(1000, "zeppelin")).text
    assert all(line in shown for line in lines[1200:1205])


def test_a_long_section_of_a_report_leaves_room_for_the_others():
    shown = project(texts.report(2000), ViewRequest(600)).text
    assert all(part in shown for part in ("cpu:   32", "pod-0 ", "memory:  25Gi", "Events:  <none>"))


def test_a_matching_row_comes_with_its_section_and_header():
    matching = project(texts.report(2000), ViewRequest(600, "pod-1234")).text.partition("Overview:")[0]
    assert all(part in matching for part in ("4: Pods:", "5:   NAME    CPU", "1240:   pod-1234 "))


def test_a_drawn_tree_shows_its_upper_levels_first():
    tree = "shop\n" + "".join(f"├── {top}\n" + f"│   ├── {top}-part\n" * 500 for top in ("api", "store", "web"))
    shown = project(tree, ViewRequest(400)).text
    assert all(f"├── {top}\n" in shown for top in ("api", "store", "web"))


def test_code_opens_with_its_exact_head_and_goes_on_with_the_ranges_of_its_definitions():
    code = texts.code(900)
    shown = project(code, ViewRequest(1200)).text
    assert shown[:400] == code[:400]
    assert "4501-4503: def step_899(order):" in shown


def test_a_definition_in_braces_ends_with_its_brace():
    code = "".join(f"int step_{n}(int total)\n{{\n    return total + {n};\n}}\nint unused;\n" for n in range(900))
    assert "4496-4499: int step_899(int total)" in project(code, ViewRequest(1200)).text


def test_a_diff_lists_its_files_with_their_ranges_and_sizes():
    diff = texts.diff(30)
    view = project(diff, ViewRequest(1200))
    assert view.text[:400] == diff[:400]
    assert "755-780: part29.py (+20 -1)" in view.text
    assert "a diff of 30 files, +600 -30" in view.summary


def test_a_complaint_among_paths_is_shown():
    listing = f"{texts.paths(900)}\nfind: '/srv/work/keys': Permission denied\n{texts.paths(900)}"
    assert "901: find: '/srv/work/keys': Permission denied" in project(listing, ViewRequest(800)).text


def test_each_of_a_few_long_entries_shows_all_its_fields():
    hits = (f"{n}. Result {n}\n   https://example.com/{n}\n   {' '.join(texts.WORDS * 9)}\n" for n in range(1, 9))
    shown = project("\n".join(hits), ViewRequest(1200)).text
    assert all(f"https://example.com/{n}\n{n * 4 - 1}:    the cache" in shown for n in range(1, 9))


def test_a_few_long_entries_show_what_they_do_not_share():
    shared = "".join(f"Setting {word}: NAME\n" for word in texts.WORDS[:20])
    entries = (f"Name: NAME\n{shared}Image: app:1.{n * 37}\n".replace("NAME", f"app-{n}") for n in range(12))
    shown = project("\n".join(entries), ViewRequest(900)).text
    assert all(f"Image: app:1.{n * 37}" in shown for n in range(12))


def test_a_long_licence_leaves_its_room_to_the_definitions():
    notice = "".join(f"# Copyright {2000 + n} The authors\n" for n in range(25))
    shown = project(notice + texts.code(900), ViewRequest(1200)).text
    assert shown.startswith(notice[:50])
    assert shown.count("Copyright") == 3


@pytest.mark.parametrize(
    ("title", "between"),
    [
        ("{}:", "\n\n---\n"),
        ("==> {} <==", "\n"),
        ("--- {} ---", "\n"),
        ("File: {}", "\n\n"),
        ("## {}", "\n\n"),
        ('<file path="{}">', "\n</file>\n"),
    ],
)
@pytest.mark.parametrize("first", range(4))
def test_a_read_of_several_files_names_every_one(title, between, first):
    kinds = [("a.py", texts.code(60)), ("b c.md", texts.markdown(9)), ("d.html", texts.html(9))]
    kinds += [("e.json", json.dumps(orders(30), indent=2))]
    files = [(f"/srv/shop{n}/{name}", text) for n in range(5) for name, text in kinds[first:] + kinds[:first]]
    shown = view(between.join(f"{title.format(name)}\n{text}" for name, text in files))
    assert "of 20 files" in shown
    assert all(title.format(name) in shown for name, _ in files)


def test_a_file_that_could_not_be_read_is_named_with_its_error():
    text = f"a.py:\n{texts.code(900)}\n---\nb.py: Error - ENOENT\n---\nMakefile:\n{texts.log(900)}"
    assert all(line in view(text) for line in ("b.py: Error - ENOENT", "Makefile:", "of 3 files"))


def test_yaml_whose_keys_look_like_files_is_still_data():
    assert "YAML" in view("\n".join(f"lib{n}.js:\n  size: {n}\n  owner: team-{n * 7}\n" for n in range(900)))


def test_a_type_is_counted_by_its_last_suffix_and_a_path_is_shown_whole():
    paths = [f"/srv/work/shop/src/part{n}{'.test' * (n % 3 == 0)}.ts" for n in range(900)]
    shown = project("\n".join([*paths, "find: 'a.b': Permission denied"]), ViewRequest(800)).text
    assert shown.startswith("Types: .ts 900\n")
    assert f"\n1: {paths[0]}\n" in shown


def test_a_recursive_listing_is_counted_by_its_folders():
    listing = "\n".join(f"./area{a}:\n" + "".join(f"part{n}.py\n" for n in range(100 * a)) for a in range(1, 5))
    assert all(f"area{a}/ {100 * a}\n" in project(listing, ViewRequest(800)).text for a in range(1, 5))


@pytest.mark.parametrize("layout", ["{}", "---\n{}", "{}\n---", "---\n{}\n---"])
def test_entries_between_rules_are_counted_once_each(layout):
    entries = (f"{'Title' if n % 9 else 'Name'}: job {n}\nState: done\n  State: done" for n in range(1, 301))
    view = project(layout.format("\n---\n".join(entries)), ViewRequest(800))
    assert "of 300 entries" in view.summary
    assert "State: done ×300" in view.text


def test_entries_that_could_not_all_be_told_apart_are_not_counted():
    entries = (f"{'Title' if n % 9 else 'Name'}: job {n}\nState: done\nOwner: ada" for n in range(1, 301))
    view = project("\n".join(entries), ViewRequest(800))
    assert "lines of entries" in view.summary
    assert "done ×" not in view.text
