"""A table is read as its author meant it."""

import json
import re
from datetime import UTC, datetime, timedelta, timezone
from random import Random

import pytest

from mcp_guard.config.shaping import Shaping
from mcp_guard.core.model import GuardError
from mcp_guard.parsers.detect import parse_data
from mcp_guard.query.sql import select, select_rows, typed_rows, union
from mcp_guard.views.prune import Pruning
from mcp_guard.views.tabular.report import project
from mcp_guard.views.view import ViewRequest
from support.tables import WRITERS, column


def answer(text, query):
    return select(query, {"rows": text}, False).body


def values(text, query):
    return [value for row in select_rows(query, {"rows": text}) for value in row.values()]


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


AMOUNTS = [
    "{:.2f}".format,
    "{:,.2f}".format,
    lambda amount: f"{'-' * (amount < 0)}${abs(amount):,.2f}",
    lambda amount: f"({-amount:,.2f})" if amount < 0 else f"{amount:,.2f}",
    lambda amount: f"{amount:.2f}".replace("-", "−"),
    lambda amount: german(f"{amount:,.2f}"),
    lambda amount: german(f"{amount:.2f} €"),
    lambda amount: f"{amount:,.2f}".replace(",", "\u202f").replace(".", ","),
    lambda amount: f"CHF {amount:,.2f}".replace(",", "'"),
    lambda amount: f"{abs(amount):.2f}{'-' * (amount < 0)}",
    "{:.2f}%".format,
]
TIMES = [
    lambda time: time.strftime("%Y-%m-%dT%H:%M:%SZ"),
    lambda time: time.strftime("%Y-%m-%d %H:%M:%S.000"),
    lambda time: time.astimezone(timezone(timedelta(hours=time.minute % 24 - 12))).isoformat(),
    lambda time: f"{time.year}/{time.month}/{time.day} {time.hour}:{time.minute:02}",
    lambda time: time.strftime("%d/%m/%Y %H:%M"),
    lambda time: f"{time.month}/{time.day}/{time:%y} {time.hour % 12 or 12}:{time:%M %p}",
    lambda time: time.strftime("%d.%m.%Y %H:%M"),
    lambda time: time.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    lambda time: f"{time:%B} {time.day}, {time:%Y at %H:%M}",
]


@pytest.mark.parametrize("seed", range(66))
def test_one_table_gives_the_same_answers_however_it_is_written(seed):
    random = Random(seed)
    syntax = list(WRITERS)[seed % len(WRITERS)]
    money, clock = random.choice(AMOUNTS), random.choice(TIMES)
    gap = random.choice(["NA", "n/a", "-", "#N/A", "NULL", ""])
    start = datetime(2024, 1, 1, tzinfo=UTC)
    times = [start + timedelta(minutes=minutes) for minutes in random.sample(range(900_000), 60)]
    amounts = [None if n % 7 == 3 else random.randint(-200_000, 900_000) / 100 for n in range(60)]
    known = [amount for amount in amounts if amount is not None]
    rows = [
        [
            f"A-{n}",
            ("NA", "ZA")[n % 2],
            ("3.9", "3.10", "3.1")[n % 3],
            gap if amount is None else money(amount),
            clock(at),
        ]
        for n, (amount, at) in enumerate(zip(amounts, times, strict=True))
    ]
    units = [["", "", "", "EUR", ""]] * random.randint(0, 1)
    total = [["Total", "", "", money(sum(known)), ""]] * random.randint(0, 1)
    text = WRITERS[syntax]([["ref", "country", "version", "amount", "placed"], *units, *rows, *total])
    middle, least = sorted(times)[20], sorted(known)[10]

    assert values(text, "select count(*), count(amount), round(sum(amount), 2), round(avg(amount), 4) from rows") == [
        60,
        len(known),
        pytest.approx(sum(known)),
        pytest.approx(sum(known) / len(known), abs=1e-4),
    ]
    for condition, count in (
        (f"amount > {least}", len(known) - 11),
        (f'amount <= "{money(least)}"', 11),
        (f"placed < '{middle.isoformat()}'", 20),
        (f"placed >= '{clock(middle)}'", 40),
        ("country = 'NA'", 30),
        ("version = '3.10'", 20),
        ("version > '3.9'", 20),
    ):
        assert values(text, f"select count(*) from rows where {condition}") == [count], condition
    assert answer(text, "select max(placed) from rows") == clock(max(times))
    assert [row["amount"] for row in typed_rows(text)] == amounts

    report = project(parse_data(text), ViewRequest(1800), Pruning(Shaping()), ())
    seen = report.text.replace('"', "")
    assert re.match(r"(All|\d+ of) 60 ", report.summary)
    assert f"placed {clock(min(times))} to {clock(max(times))}" in seen
    assert f"amount {money(min(known))} to {money(max(known))}" in seen


@pytest.mark.parametrize(
    ("cells", "syntax", "numbers"),
    [
        (["1.234", "2.500", "10.125"], "commas", [1.234, 2.5, 10.125]),
        (["1,234", "2,500", "10,125"], "Markdown", [1234, 2500, 10125]),
        (["1.234", "950", "2.500"], "semicolons", [1234, 950, 2500]),
        (["0,125", "1,234", "2,500"], "semicolons", [0.125, 1.234, 2.5]),
        (["1.234", "1.234.567", "5"], "JSON", [1234, 1234567, 5]),
        (["1,23,456", "12", "1e3"], "commas", [123456, 12, 1000]),
        (["12 MB", "7 MB", "1,024 MB"], "commas", [12, 7, 1024]),
        (["$(12.00)", "($5)", "+3", ".5"], "commas", [-12, -5, 3, 0.5]),
        (["NA", "NA", "NA", "NA", "7"], "commas", [None, None, None, None, 7]),
        (["9.5", "12.50", "3"], "commas", [9.5, 12.5, 3]),
        (["TRUE", "false", ""], "commas", [True, False, None]),
    ],
)
def test_numbers_are_read_by_their_column(cells, syntax, numbers):
    assert [row["price"] for row in typed_rows(column("price", cells, syntax))] == numbers


@pytest.mark.parametrize(
    "cells",
    [
        ["02139", "94107", "60601"],
        ["+4915112345678", "+4930123456", "+12025550100"],
        ["1.10.2", "1.9.0", "2.0.0"],
        ["192.168.100.200", "192.168.100.201", "192.168.101.100"],
        ["1,2", "1,2,3", "4,5"],
        ["3.9", "3.10", "3.11"],
        ["NA", "EU", "AS"],
    ],
)
def test_what_only_looks_like_a_number_stays_text(cells):
    assert [row["mark"] for row in typed_rows(column("mark", cells))] == cells


@pytest.mark.parametrize(
    ("spelled", "iso"),
    [
        ("4 März 2025", "2025-03-04"),
        ("04-Mar-25", "2025-03-04"),
        ("Tuesday, March 4th, 2025", "2025-03-04"),
        ("2025年3月4日", "2025-03-04"),
        ("04/Mar/2025:10:00:00 +0100", "2025-03-04T09:00:00Z"),
        ("Tue Mar 4 10:00:00 2025 -0130", "2025-03-04T11:30:00Z"),
        ("2025-03-04 10:00:00.123456789 +0000 UTC", "2025-03-04T10:00:00.123456789Z"),
        ("Mar 4, 2025 12:30 AM PST", "2025-03-04T08:30:00Z"),
        ("20250304T100000Z", "2025-03-04T10:00:00Z"),
        ("datetime.datetime(2025, 3, 4, 10, 0)", "2025-03-04T10:00:00"),
        ("9:05 pm", "21:05:00"),
    ],
)
def test_a_time_is_read_in_any_common_spelling(spelled, iso):
    assert typed_rows(json.dumps([{"at": spelled}] * 2))[0]["at"] == iso


DAYS = column("placed", ["25/03/2025", "04/11/2024", "01/07/2025", "TBD"])
SUMS = column("amount", ["1.234,50", "pending", "99,00", "NA"], "semicolons")
VERSIONS = column("version", ["1.10", "1.9", "1.1", "1.10-rc1"])
STAMPS = column("at", ["2025-03-04T23:30:00+09:00", "2025-03-05T01:00:00+09:00", "2025-03-05T12:00:00+09:00"], "JSON")


@pytest.mark.parametrize(
    ("text", "query", "body"),
    [
        (DAYS, "select placed from rows where placed is not 'TBD' order by 1", "04/11/2024\n25/03/2025\n01/07/2025"),
        (DAYS, "select ref from rows where placed between '01/01/2025' and '2025-06'", "A-0"),
        (DAYS, "select ref from rows where '2025-01-01' > placed", "A-1"),
        (DAYS, "select ref from rows where placed in ('2025-03-25', '04/11/2024')", "A-0\nA-1"),
        (DAYS, "select ref from rows where placed like '2025-07%' or placed like '%/2024'", "A-1\nA-2"),
        (
            DAYS,
            "select substr(placed, 7), substr(placed, 1, 7), date(placed) from rows limit 1",
            '"2025"|2025-03|2025-03-25',
        ),
        (DAYS, "select max(placed) as last from rows group by shop having last > '01/06/2025'", "01/07/2025"),
        (DAYS, "with t(d) as (select placed from rows) select min(d) from t where d > '01/01/2025'", "25/03/2025"),
        (DAYS, "select ref from rows where date(placed) = '25/03/2025'", "A-0"),
        (SUMS, "select count(*), avg(amount) from rows where amount > 0", "2|666.75"),
        (SUMS, "select ref from rows where amount = 'pending' or amount = 'NA'", "A-1\nA-3"),
        (SUMS, "select amount from rows order by amount desc limit 1", "1.234,50"),
        (SUMS, "select count(*) from rows where amount > 50 * 2 or amount * 2 > '1,000.5'", "1"),
        (SUMS, "select avg(case when 1 then amount end), avg(iif(1, amount, 0)) from rows", "666.75|666.75"),
        (SUMS, "select amount from rows", "1.234,50\npending\n99,00\nNA"),
        (SUMS, "select sum(cast(replace(replace(amount, '.', ''), ',', '.') as real)) from rows", "1333.5"),
        (SUMS, "select shop from rows group by 1 having sum(amount) > '1.000,00' and count(*) > '3'", "Kelp"),
        (SUMS, "select max(a) from (select r.amount as a from rows r)", "1.234,50"),
        (VERSIONS, "select ref from rows order by version", "A-2\nA-1\nA-3\nA-0"),
        (VERSIONS, "select ref from rows where version = 1.10", "A-0"),
        (VERSIONS, "select max(version) as v from rows group by ref order by v desc limit 1", "1.10"),
        (STAMPS, "select count(*) from rows where at >= '2025-03-05'", "2"),
        (STAMPS, "select count(*) from rows where at >= '2025-03-05T00:00:00Z'", "1"),
        (STAMPS, "select count(*) from rows where at > strftime('%Y-%m-%dT%H:%M:%SZ', '2025-03-04 15:00')", "2"),
        (STAMPS, "select count(*) from rows where at like '2025-03-05T%+09:00'", "2"),
        (column("month", ["01", "02", "11"]), "select ref from rows where month = 2 or month > 9", "A-1\nA-2"),
        (column("id", ["9", "10", "100"], "JSON"), "select max(id), sum(id > 9) from rows", '"100"|2'),
        (column("paid", ["True", "False", "True"]), "select count(*) from rows where paid and paid = 'true'", "2"),
        (column("end", ["9", "1,000"]), "select case when end > 9 then end end from rows limit 1 offset 1", "1000"),
        ('[{"a": "1741946418850000001", "b": "1741946418850000008"}]', "select b - a from rows", "7"),
        (column("n", ["1", "2"]) * 2, "select count(*), sum(n) from rows", "4|6"),
        (column("n", ["１．５", "２"]), "select sum(n) from rows", "3.5"),
        (column("to", ["New\xa0York", "New York"]), "select count(*) from rows where `to` = 'New York'", "2"),
        (column("note", ["a", "", "b"]), "select ref from rows where note = ''", "A-1"),
        (column("v", ["Decimal('1.5')", "Decimal('10')"], "JSON"), "select sum(v) from rows", "11.5"),
        ('[{"n": 99999999999999999999}, {"n": 5}, {"n": 100000000000000000001}]', "select min(n) from rows", "5"),
        ('[{"t": 1741082400}, {"t": 1641082400}]', "select count(*) from rows where t > '2025-01-01'", "1"),
        ('[{"p": 1.5}, {"p": 1.50}, {"p": 2}]', "select p, p / 4 from rows", "1.5|0.375\n1.50|0.375\n2|0.5"),
    ],
)
def test_a_query_written_from_the_spelling_gets_what_it_meant(text, query, body):
    assert answer(text, query) == body


def test_a_result_column_is_named_as_it_was_written():
    assert select("select substr(placed,7), *, max(placed) from rows", {"rows": DAYS}, False).columns == (
        *("substr(placed,7)", "ref", "shop", "placed", "max(placed)"),
    )


EITHER_WAY = column("placed", ["03/04/2025", "05/02/2025", "01/01/2024", "03/04/2025"])


@pytest.mark.parametrize(
    ("text", "query", "message"),
    [
        (
            EITHER_WAY,
            "select max(placed) from rows",
            "placed can be read in two ways.*dmy\\(placed\\).*mdy\\(placed\\)",
        ),
        (EITHER_WAY, "select * from rows order by 3", "two ways"),
        (EITHER_WAY, "select count(*) from rows where placed > '2025-04-01' and ref = 'A-0'", "two ways"),
        (EITHER_WAY, "select count(*) from rows where placed > '25/12/2024'", "two ways"),
        (column("kg", ["2,250", "1,125"], "semicolons"), "select sum(kg) from rows", "decimal_comma\\(kg\\)"),
        (column("python", ["3.9", "3.10", "3.1"]), "select max(python) from rows", "as_version\\(python\\)"),
        (column("dose", ["7", "9", "<5"]), "select avg(dose) from rows", "dose holds '<5'"),
        (column("rate", ["7", "9", "inf"]), "select max(rate) from rows", "rate holds 'inf'"),
        ('[{"a": NaN}, {"a": 1}]', "select a from rows", "NaN is not JSON"),
        ('[{"at": "2025-03-04"}, {"at": 17}, {"at": "2025-03-05"}]', "select min(at) from rows", "at holds '17'"),
        (column("cost", ["$7", "€9", "$3"]), "select sum(cost) from rows", "cost holds '\\$7'"),
        (column("age", ["5d", "12h", "2d3h"]), "select ref from rows order by age", "age holds '5d'"),
        (column("seat", ["row 1", "row 2", "row 3"]), "select sum(seat) from rows", "seat holds 'row 1'"),
        (STAMPS, "select ref from rows where at > '03/04/2025'", "YYYY-MM-DD"),
        (STAMPS, "select max(at) - min(at) from rows", "julianday"),
        (SUMS, "select ref from rows where amount > 'many'", "do not compare"),
    ],
)
def test_a_doubtful_answer_is_an_error_that_names_the_cause(text, query, message):
    with pytest.raises(GuardError, match=message):
        answer(text, query)


@pytest.mark.parametrize(
    ("text", "query", "body"),
    [
        (EITHER_WAY, "select count(*) from rows where placed >= '2025-01-01'", "3"),
        (EITHER_WAY, "select count(*) from rows where placed = '03/04/2025'", "2"),
        (EITHER_WAY, "select placed, count(*) from rows group by placed order by 2 desc limit 1", "03/04/2025|2"),
        (EITHER_WAY, "select max(dmy(placed)) from rows", "03/04/2025"),
        (EITHER_WAY, "select ref from rows order by mdy(placed) desc limit 1", "A-1"),
        ("ref,sent,paid\na,03/04/2025,13/04/2025\nb,05/02/2025,06/02/2025", "select max(sent) from rows", "03/04/2025"),
        ("ref;kg;price\na;1.234;2,5\nb;2.001;3,75", "select sum(kg) from rows", "3235"),
        (column("kg", ["2,250", "1,125"], "semicolons"), "select sum(decimal_comma(kg)) from rows", "3.375"),
        (column("python", ["3.9", "3.10", "3.1"]), "select count(distinct python) from rows", "3"),
        (column("dose", ["7", "9", "<5"]), "select sum(cast(dose as real)) from rows", "21.0"),
    ],
)
def test_a_doubt_that_does_not_matter_or_is_settled_stops_nothing(text, query, body):
    assert answer(text, query) == body


SALES = "region,shop,amount\nNorth,a,10\nNorth,b,20\nSouth,c,5\nSouth,d,7\n"


@pytest.mark.parametrize(
    "text",
    [
        SALES + "Grand Total,,42",
        SALES + ",,42",
        SALES + ",TOTAL:,42\nAverage,,10.5\nSource: the tills,,",
        SALES + "Summe,,9000",
        SALES.replace("South,c", "North Total,,30\nSouth,c") + "South Total,,12\nTotal,,42",
        SALES.replace("South,c", "North,Total,30\nSouth,c") + "South,Total,12",
        SALES.replace("North,a", "Total,all,42\nNorth,a"),
        SALES.replace("North,a", "-,name,[kg]\nNorth,a"),
        "shop,amount\na,10\nb,20\nc,5\nd,7\nTotal,42\nAverage,10.5",
        "| shop | amount |\n|-|-|\n|a|10|\n|b|20|\n|c|5|\n|d|7|\n| **Total** | **42** |",
    ],
)
def test_totals_units_and_footnotes_are_no_records_and_the_reply_says_so(text):
    reply = select("select count(*), sum(amount) from rows", {"rows": text}, False)
    assert reply.body == "4|42"
    assert "Not among the records" in reply.summary


@pytest.mark.parametrize(
    "text",
    [
        "firm,revenue\nShell,300\nBP,200\nEni,90\nTotal,210",
        "title,studio,seen\nUp,Pixar,1\nJaws,Universal,2\nCars,Pixar,0\nTotal Recall,Carolco,3",
        "stat,value\nmean,4\nmin,1\nmax,9\ncount,14",
        "ref,shop,amount\nA-0,Kelp,pending\nA-1,Fern,4\nA-2,Moss,5\nA-3,,",
    ],
)
def test_a_record_that_resembles_a_total_is_a_record(text):
    assert len(typed_rows(text)) == 4


def test_a_query_that_names_the_total_gets_it():
    assert answer(SALES + "Total,,42", "select amount from rows where region = 'Total'") == "42"


ORDERS = json.dumps(
    [
        {"id": 1, "fee": 5, "state": "a", "tags": ["x"], "lines": [{"sku": "a", "n": "2"}, {"sku": "b", "n": "10"}]},
        {"id": 2, "fee": 5, "state": "b", "tags": ["y", "x"], "lines": [{"sku": "a", "n": "3"}]},
        {"id": 3, "fee": 5, "state": "c", "tags": [], "lines": []},
    ]
)


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("select id, lines[].sku from rows", '1|["a","b"]\n2|["a"]\n3|[]'),
        ("""select sum(fee) from rows where "lines[].sku" = 'a'""", "10"),
        ("select id from rows where lines[].sku != 'b'", "2\n3"),
        ("select id from rows where lines[].sku not like 'a%' or lines[].n > '9'", "1\n3"),
        ("select id from rows where 'y' in tags or tags = 'z'", "2"),
        ("select lines[].sku, count(*), sum(lines[].n) from rows group by 1", "null|1|null\na|2|5\nb|1|10"),
        ("select sum(r.lines[].n) from rows r where r.lines[].sku = 'a'", "5"),
        ("select count(distinct lines[].sku), (select count(*) from rows) from rows", "2|3"),
        ("select distinct value from rows, json_each(`lines[].sku`)", "a\nb"),
    ],
)
def test_a_field_inside_a_list_goes_by_its_name_in_the_view(query, body):
    assert answer(ORDERS, query) == body


def test_a_record_is_not_summed_once_for_each_item():
    with pytest.raises(GuardError, match=re.escape("sum(fee) would count a record once for each item of lines[]")):
        answer(ORDERS, "select sum(fee), sum(lines[].n) from rows")


def test_results_and_lists_of_dicts_are_joined_and_come_back_as_plain_values():
    rates = [{"ref": "A-0", "rate": 2, "by": {"name": "Ada"}}, {"ref": "A-2", "rate": 0.5, "by": {"name": "Bo"}}]
    query = "select s.amount * rate as due, by.name, amount from s join r using (ref) order by due"
    assert select_rows(query, {"s": SUMS, "r": rates}) == [
        {"due": 49.5, "by.name": "Bo", "amount": 99.0},
        {"due": 2469.0, "by.name": "Ada", "amount": 1234.5},
    ]


def test_typed_rows_keep_their_nesting_and_what_the_next_call_needs():
    record = '{"id": "17", "at": "2025-03-04T10:00:00Z", "sum": {"net": "1,200.50", "tax": 1.10}, "l": [2.50]}'
    assert typed_rows(f"[{record}, {record}]")[0] == {
        "id": "17",
        "at": "2025-03-04T10:00:00Z",
        "sum": {"net": 1200.5, "tax": 1.1},
        "l": [2.5],
    }
    assert typed_rows(EITHER_WAY)[0]["placed"] == "03/04/2025"


def test_the_pages_of_a_list_are_one_table_and_each_its_own():
    last = {"items": [{"n": 4, "notes": [{"text": "long " * 20}] * 3}]}
    tables = union([json.dumps(page) for page in ({"items": [{"n": 1}, {"n": 2}]}, last, {"items": []})])
    query = "select sum(n), (select sum(n) from rows2), (select count(*) from rows3) from rows"
    assert select(query, tables, False).body == "7|4|0"


@pytest.mark.parametrize(
    "text",
    [
        "# Stock\n\n" + "Some words.\n\n" * 9 + column("n", ["1,200", "34"], "Markdown") + "\n\nMore words.\n" * 9,
        column("n", ["1,200", "34"], "HTML").replace("<h1>", "<p>Some words.</p>" * 200 + "<h1>"),
        "<table><tr><th rowspan=2>shop<th colspan=2></tr><tr><th>m<th>n<tr><td rowspan=2>a<td>1<td><b>1,200</b>"
        "<tr><td>2<td>34<sup class=reference>[1]</sup><tr><td colspan=2>Total<td>1,234</table>",
    ],
)
def test_a_table_in_a_document_can_be_queried(text):
    assert answer(text, "select sum(n), count(shop) from rows") == "1234|2"
