import json
import re

import pytest
import yaml

from mcp_guard.core.model import Tool
from mcp_guard.views.view import Origin
from support.views import WORDS, orders, title, true_tokens, view


def notable(text):
    return [int(index) for index in re.findall(r"^(\d+)\|", text.partition("Notable:")[2].partition("Rows:")[0], re.M)]


def test_the_report_says_what_is_usual():
    text = view({"next_page": "abc123", "items": orders(3000)})
    for fact in (
        "of 3,000 JSON records at $.items[*]",
        "next_page=abc123",
        "Same in all: currency=EUR",
        "state: open ×2000, shipped ×1000",
        "id 0 to 2999",
        "\n1|1|open|buyer-6151|Bern|53",
        "\n2999|2999|",
    ):
        assert fact in text


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"state": "impounded"}, "impounded"),
        ({"buyer": {"name": "buyer-1", "city": "Ulaanbaatar"}}, "Ulaanbaatar"),
        ({"buyer": {"name": "test account", "city": "Bern"}}, "test account"),
        ({"currency": "CHF"}, "CHF"),
        ({"total": 7_000_000}, "7000000"),
        ({"total": "n/a"}, "n/a"),
        ({"error": {"message": "card declined"}}, "card declined"),
        ({"checks": [{"name": "fraud", "ok": False}]}, "ok=false"),
    ],
)
def test_the_odd_one_out_comes_first_with_its_index(change, shown):
    rows = orders(3000)
    rows[1717] |= change
    text = view(rows)
    assert notable(text)[0] == 1717
    assert shown in text.partition("Notable:")[2]


def pods(count):
    def pod(n):
        image = f"registry.example/{WORDS[n % 13]}/{title(n).replace(' ', '-')}:1.{n % 9}"
        containers = [{"image": f"registry.example/base/proxy-{WORDS[k]}:2"} for k in range(4)] + [{"image": image}]
        figures = {f"{word}_bytes": 500 + (n * 31 + at * 17) % 90 for at, word in enumerate(WORDS)}
        return {
            "name": title(n),
            "spec": {"containers": containers, "limits": {"swap": False}},
            "team": "web",
        } | figures

    return [pod(n) for n in range(count)]


@pytest.mark.parametrize("count", [24, 90])
@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (
            lambda pod: pod["spec"]["containers"][4].update(image="mirror.test/kelp/dune:1.2"),
            "mirror.test/kelp/dune:1.2",
        ),
        (lambda pod: pod["spec"]["limits"].update(swap=True), "true"),
        (lambda pod: pod["spec"].update(pinned="rack 9"), "spec.pinned=rack 9"),
        (lambda pod: pod.pop("team"), "no team"),
        (lambda pod: pod.update(marsh_bytes=77_000), "77000"),
    ],
)
def test_what_differs_is_shown_in_its_row_at_any_depth(change, shown, write, count):
    rows = pods(count)
    change(rows[17])
    text = view(write(rows), budget={"tokens": 2200})
    assert shown in re.search(r"^17\|.*", text, re.M)[0]


def test_a_rare_last_word_is_notable_among_values_that_all_differ():
    rows = [{"firm": title(n), "seat": f"{title(n * 7)}, {('Ohio', 'Utah', 'Iowa')[n % 3]}"} for n in range(900)]
    rows[555]["seat"] = f"{title(5)}, Canada"
    assert notable(view(rows))[0] == 555


def test_many_oddities_get_narrow_rows_that_say_which_record_and_why():
    rows = pods(400)
    for n in range(20):
        rows[50 + n][f"{WORDS[n % 13]}_bytes"] = 9000 + n
    narrow = view(rows).partition("Also notable, with fewer fields:\n#|name\n")[2]
    assert re.search(rf"^69\|{title(69)}\|grove_bytes=9019", narrow, re.M)


def test_no_row_has_a_field_to_itself_unless_that_is_its_oddity():
    rows = [row | {"proof": f"{row['id'] ** 9:064x}", "trace": f"{row['id'] ** 11:064x}"} for row in orders(900)]
    rows[444]["state"] = "failed"
    assert "=" not in view(rows, budget={"view": 600}).partition("#|")[2]


@pytest.mark.parametrize(
    ("tool", "parameters", "taken"),
    [
        ("list_issues", {"owner", "issue_number", "run_id", "title"}, "number"),
        ("list_runs", {"owner", "issue_number", "run_id", "title"}, "id"),
        ("search", {"ticketSlug"}, "ticket_slug"),
    ],
)
def test_the_identifier_that_the_servers_tools_take_is_a_column(tool, parameters, taken):
    rows = [
        {"uuid": n + 5, "id": 10**9 + n * 977, "number": 10**12 + n, "ticket_slug": f"{n**9 + 10**30:x}"} | row
        for n, row in enumerate(projects(400))
    ]
    assert taken not in header(view(rows))
    assert taken in header(view(rows, origin=Origin(Tool("tracker", {"name": tool}), {}, frozenset(parameters))))


@pytest.mark.parametrize("size", [80, 600])
def test_the_pages_of_a_list_have_the_same_columns_and_the_last_keeps_its_null(size):
    rows = [row | {"state": "open" if row["id"] < size else row["state"]} for row in orders(2 * size)]
    first, last = view({"items": rows[:size], "next": "b"}), view({"items": rows[size:], "next": None})
    assert len({re.search(r"^(#\|)?id\|state\|.*", page, re.M)[0] for page in (first, last)}) == 1
    assert re.search(r'next"?[=:]null', last)


def test_a_tool_that_pages_says_so_for_a_list_without_a_cursor():
    paging = Origin(Tool("shop", {"name": "orders", "inputSchema": {"properties": {"perPage": {}}}}))
    rows = [row | {"state": "open"} for row in orders(600)]
    assert "state" not in header(view(rows))
    assert "state" in header(view(rows, origin=paging))


def test_a_package_named_etag_is_no_cursor():
    packages = {title(n): {"version": f"1.{n}", "needs": {"etag": "^1.8"}} for n in range(900)}
    assert not re.search(r"^\$.*etag", view({"packages": packages}), re.M)


def test_each_kind_of_failure_is_shown_before_any_is_repeated():
    events = [{"level": "info", "message": f"{title(n)} synced"} for n in range(2000)]
    for n in range(100, 400):
        events[n] = {"level": "error", "message": f"timeout after {n} ms"}
    events[1900] = {"level": "error", "message": "cannot write: " + "while saving the file, " * 30 + "disk is full"}
    text = view(events)
    assert sorted(notable(text)) == [100, 1900]
    assert "disk is full" in text


def test_every_record_is_listed_when_its_telling_fields_fit():
    rows = [{"number": n, "title": title(n), "body": f"{title(n * 7)} " * 200} for n in range(40)]
    text = view(rows)
    assert text.startswith("[All 40 JSON records")
    assert all(title(n) in text for n in range(40))


def test_rows_that_tell_nothing_new_are_not_paid_for():
    assert true_tokens(view(orders(3000))) < 400


def test_fields_that_are_left_out_are_named():
    rows = [{"name": title(n), "proof": f"{n**9:064x}", "trace": f"{n**11:064x}"} for n in range(900)]
    assert re.search("not shown: (proof|trace)", view(rows, budget={"view": 600}))


def test_focus_puts_the_matching_record_first_with_the_fields_that_match():
    rows = [row | {"notes": f"{title(row['id'])} " * 40} for row in orders(1000)]
    rows[612]["notes"] += "leave it with the lighthouse keeper"
    first_row = view(rows, focus="lighthouse").partition("Matches:\n")[2].split("\n")[0]
    assert first_row.startswith("612|")
    assert "lighthouse keeper" in first_row


def test_a_focus_that_matches_nothing_says_so():
    assert "no record matches the focus" in view(orders(1000), focus="lighthouse")


def test_other_scripts_are_shown_as_themselves():
    text = view(json.dumps([{"名前": f"東京タワー🗼{n}", "説明": "とても高い塔です。" * 30} for n in range(900)]))
    assert "東京タワー🗼1" in text
    assert "\\u" not in text


def test_a_second_list_gets_a_report_too():
    refunds = [row | {"state": "failed" if row["id"] == 444 else "paid"} for row in orders(600)]
    text = view({"orders": orders(900), "refunds": refunds})
    assert "of 600 JSON records at $.refunds[*]" in text
    assert "444|444|failed" in text


def test_a_series_that_is_cut_tells_its_range():
    series = [{"host": title(n), "values": [[t, str(t % 50 + n)] for t in range(900)]} for n in range(8)]
    assert "(all within 7 to 56)" in view(series)


def test_numbers_with_separators_keep_their_spelling_and_have_a_range():
    text = view("item;price\n" + "".join(f"{title(n)};{n},250\n" for n in range(900)))
    assert "price 0,250 to 899,250" in text
    assert "|2,250" in text


def header(text):
    return re.search(r"^#\|(.*)", text, re.M)[1].split("|")


def projects(count):
    return [
        {
            "name": f"{title(n).replace(' ', '-')}",
            "full_name": f"team{n}/{title(n).replace(' ', '-')}",
            "type": ("Library", "Service", "Plugin")[n % 3],
            "description": f"Turns {title(n * 5)} into {title(n * 11)}",
            "owner": {"login": f"user{n % 7}", "html_url": f"https://code.example/user{n % 7}"},
            "homepage": f"https://docs.example/{n * 977}",
            **{f"{word}_count": n * (at + 3) % 1009 for at, word in enumerate(WORDS)},
        }
        for n in range(count)
    ]


def test_a_row_says_what_the_record_is_and_whose_without_saying_it_twice():
    names = header(view(projects(400)))
    assert {"full_name", "type", "description", "owner.login"} <= set(names)
    assert not {"name", "owner.html_url"} & set(names)


def test_a_focus_that_names_a_field_makes_it_a_column_of_the_ordinary_rows():
    text = view(projects(400), focus="homepage")
    assert "homepage" in header(text)
    assert "\n399|" in text


def test_a_match_shows_the_url_that_the_focus_names():
    assert f"https://docs.example/{217 * 977}" in view(projects(400), focus="team217 homepage")


def test_a_focus_that_most_records_match_hides_nothing_of_the_ordinary_view():
    assert "\n2999|2999|" in view(orders(3000), focus="open")


def test_the_records_where_a_range_ends_are_shown():
    rows = [{"day": f"day {n}", "degrees": 10 + n * 7 % 20} for n in range(2000)]
    rows[777]["degrees"], rows[999]["degrees"] = 31, 8
    rows = [row | {"degrees": row["degrees"] + n / 10_000} for n, row in enumerate(rows)]
    assert all(f"\n{n}|day {n}|" in view(rows) for n in (777, 999))


def test_one_failure_with_many_generated_names_is_told_once():
    rows = [{"id": n, "message": f"Created the pod number {n} as planned"} for n in range(2000)]
    for n in range(500, 510):
        rows[n]["message"] = f"Error creating the pod web-7d9-{WORDS[n % 13]}: no quota left"
    assert len(notable(view(rows))) == 1


def test_a_name_that_ends_in_err_is_no_failure():
    rows = [{"name": title(n)} for n in range(2000)]
    rows[777]["name"] = "amber kerr dune"
    assert notable(view(rows)) == []


def test_texts_in_inner_lists_are_gathered_once_each():
    rows = [{"id": n, "rules": [{"verbs": ["get", "list"]}, {"verbs": ["get", title(n)]}]} for n in range(900)]
    assert f"[get, list, {title(0)}]" in view(rows)


def test_an_outlier_stands_out_among_prices_that_end_in_zeros():
    prices = (f"{title(n)},{90_000.5 if n == 777 else 10 + n * 37 % 900 / 10:.2f}" for n in range(2000))
    text = view("\n".join(["item,price", *prices]))
    assert notable(text) == [777]
    assert f"{title(777)}|90000.50" in text
