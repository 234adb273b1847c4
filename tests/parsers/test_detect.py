import json

import pytest

from mcp_guard.core.jsontext import Number, dumps, loads_exact
from mcp_guard.parsers.detect import parse_data
from mcp_guard.parsers.yaml_data import by_events, by_lines
from mcp_guard.query.sql import typed_rows
from support.tables import WRITERS

ROWS = [
    {"sku": "007", "name": "Bolt, long", "stock": 12},
    {"sku": "a12", "name": 'Nut "M4"', "stock": None},
    {"sku": "b13", "name": "Süßholz", "stock": -3},
]
CSV = 'sku,name,stock\n007,"Bolt, long",12\na12,"Nut ""M4""",\nb13,Süßholz,-3\n'
SEMICOLONS = 'sku;name;stock\n007;Bolt, long;12\na12;"Nut ""M4""";\nb13;Süßholz;-3\n'
YAML = "".join(f"- sku: {row['sku']}\n  name: {row['name']}\n  stock: {dumps(row['stock'])}\n" for row in ROWS)
PART = "<part><sku>{sku}</sku><name>{name}</name><stock>{stock}</stock></part>"
SAME_ROWS = {
    "JSON": json.dumps(ROWS),
    "JSON with a BOM": "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "JSON in an envelope": json.dumps({"total": 3, "data": {"items": ROWS}}),
    "JSON after prose": "Found 3 [in stock]:\n" + json.dumps(ROWS),
    "JSON after a label": "Parts: " + json.dumps(ROWS),
    "JSON in a fence": f"```json\n{json.dumps(ROWS, indent=1)}\n```\nSee [the manual]",
    "JSON after a small object": '{"page": {"next": 2}}\n' + json.dumps(ROWS),
    "JSON in pages": f"{json.dumps(ROWS[:2])}\n{json.dumps(ROWS[2:])}",
    "JSON Lines": "\r\n\r\n".join(map(json.dumps, ROWS)),
    "indented objects in a row": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "arrays under a header": json.dumps({"columns": list(ROWS[0]), "rows": [list(row.values()) for row in ROWS]}),
    "Python": str(ROWS),
    "YAML": YAML,
    "YAML with CR": YAML.replace("\n", "\r"),
    "YAML under a title": "These parts were found:\n" + YAML,
    "YAML in a fence": f"Parts:\n```yaml\n{YAML}```\n",
    "CSV in a fence": f"```\n{CSV}```",
    "XML": "<parts>" + "".join(PART.format(**row).replace("None", "") for row in ROWS) + "</parts>",
    "CSV": CSV,
    "CSV with a BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CSV with CR": CSV.replace("\n", "\r"),
    "CSV with empty rows": "\n" + CSV.replace("\n", "\n\n,,\n"),
    "CSV under a title": "Stock report, March\n\n" + CSV,
    "CSV under a padded title": "Stock report,,\n,,\n" + CSV,
    "CSV with a separator after each row": CSV.replace("\n", ",\n"),
    "CSV above a footer": CSV + "3 rows exported\n",
    "semicolons": SEMICOLONS,
    "semicolons with Excel's hint": "sep=;\n" + SEMICOLONS,
    "TSV": SEMICOLONS.replace(";", "\t"),
    "Markdown": '| sku | name | stock |\n|---|---|--:|\n| 007 | Bolt, long | 12 |\n|a12|Nut "M4"||\n|b13|Süßholz|-3|',
    "aligned": 'sku   name         stock\n007   Bolt, long      12\na12   Nut "M4"\nb13   Süßholz         -3\n',
}
NOT_DATA = {
    "JSON cut short": json.dumps(ROWS)[:-9],
    "JSON without its last bracket": json.dumps(ROWS, indent=1)[:-1],
    "JSON whose envelope is not closed": '{"items": ' + json.dumps(ROWS),
    "JSON with a repeated key": '[{"a": 1, "a": 2}, {"a": 3}]',
    "JSON with NaN": '[{"a": NaN}, {"a": 3}]',
    "JSON nested too deeply": "[" * 1025 + "]" * 1025,
    "Python that would run code": "[{'a': __import__('os').getpid()}]",
    "Python with an open string": "[{'a': \"it's}, {'a': 2}]",
    "YAML with aliases": "a: &x\n  b: 1\n  c: 2\nd: *x\n",
    "YAML with a repeated key": "a:\n  b: 1\n  b: 2\n",
    "XML with entities": '<!DOCTYPE a [<!ENTITY e "x">]><a><b>&e;</b><b>&e;</b></a>',
    "XML that is not closed": "<a><b>1</b><b>2</b>",
    "XHTML": "<html><body><p>One</p><p>Two</p></body></html>",
    "CSV with a ragged row": CSV + "c14,Washer,4,extra\nd15,Pin,1\n",
    "CSV with an open quote": CSV + 'c14,"Washer,4\n',
    "CSV with a repeated name": "a,b,a\n1,2,3\n4,5,6\n7,8,9\n",
    "CSV by two separators": "a,b|c\n1,2|3\n4,5|6\n7,8|9\n",
    "numbers without a header": "1,2,3\n4,5,6\n7,8,9\n10,11,12\n",
    "a log with commas": "".join(f"2031-04-05 10:00:0{n},123 INFO worker {n} started\n" for n in range(9)),
    "sentences with commas": "".join(f"{n}. A line about item {n}, with a clause, and another.\n" for n in range(9)),
    "a log in columns": "".join(f"INFO   worker-{n}   started\n" for n in range(9)),
    "settings": "".join(f"KEY_{n}=value\n" for n in range(9)),
    "prose with colons": "Note: this is prose.\nIt goes on.\nWarning: so is this.\n",
    "nothing": "",
}


@pytest.mark.parametrize("form", SAME_ROWS)
def test_every_way_of_writing_a_table_gives_the_same_rows(form):
    assert parse_data(SAME_ROWS[form]).records.rows == ROWS


@pytest.mark.parametrize("form", NOT_DATA)
def test_what_is_malformed_or_ambiguous_is_text(form):
    assert parse_data(NOT_DATA[form]) is None


@pytest.mark.parametrize(
    "text",
    [
        '[{"n": "a", "v": 1.10}]',
        "[{'n': 'a', 'v': 1.10}]",
        "- n: a\n  v: 1.10\n",
        "n,v\na,1.10\nb,2\nc,3\n",
        "<r><i><v>1.10</v></i><i><v>2</v></i></r>",
    ],
)
def test_a_number_keeps_its_spelling(text):
    assert parse_data(text).records.rows[0]["v"] == Number("1.10")


def test_one_odd_cell_does_not_turn_numbers_into_text_unless_they_are_codes():
    rows = parse_data("amount,zip\n9,94110\n10,02134\nn/a,10001\n").value
    assert [list(row.values()) for row in rows] == [[9, "94110"], [10, "02134"], ["n/a", "10001"]]


def test_yaml_words_and_dates_stay_text():
    assert parse_data("a:\n  country: no\n  day: 2031-04-05\n  port: '80'\n").value == {
        "a": {"country": "no", "day": "2031-04-05", "port": "80"}
    }


def test_python_strings_are_not_taken_for_syntax():
    text = """[(1, "it's None", 'a\\n(True,)', None, Decimal('1.50')), (2,)]"""
    assert parse_data(text).value == [[1, "it's None", "a\n(True,)", None, "Decimal('1.50')"], [2]]


def test_prose_around_data_is_kept():
    data = parse_data(f"Results:\n{json.dumps(ROWS)}\nPage 1 of 9")
    assert (data.lead, data.trail) == ("Results:", "Page 1 of 9")


@pytest.mark.parametrize("place", [1, 4])
def test_other_output_between_json_lines_becomes_a_row_too(place):
    lines = list(map(json.dumps, ROWS * 2))
    lines.insert(place, "Segmentation fault")
    rows = parse_data("\n".join(lines)).records.rows
    assert rows.pop(place) == {"#text": "Segmentation fault"}
    assert rows == ROWS * 2


def test_a_tag_that_repeats_anywhere_is_a_list_everywhere():
    rows = parse_data('<f><e n="1"><by>A</by><by>B</by></e><e n="2"><by>C</by></e></f>').records.rows
    assert rows == [{"@n": 1, "by": ["A", "B"]}, {"@n": 2, "by": ["C"]}]


def test_aligned_names_and_values_may_hold_single_spaces():
    text = "NAME   RESTARTS     LAST NODE\nweb    2 (4m ago)   <none>\ndb     0            n1\n"
    assert parse_data(text).value[0] == {"NAME": "web", "RESTARTS": "2 (4m ago)", "LAST NODE": "<none>"}


def test_a_rule_with_plus_signs_under_an_aligned_header_is_no_row():
    text = "St   Name    Version\n+++-=======-=======\nii   amber   1.2-1\nii   birch   3.0-2\n"
    assert [row["Name"] for row in parse_data(text).value] == ["amber", "birch"]


def test_an_xml_root_named_table_is_data_unless_it_has_the_rows_of_html():
    assert parse_data("<table><row><a>1</a></row><row><a>2</a></row></table>").records.rows == [{"a": 1}, {"a": 2}]
    assert parse_data("<table><tr><td>1</td></tr><tr><td>2</td></tr></table>") is None


def test_a_default_in_a_dtd_is_not_copied_into_every_element():
    assert parse_data('<!DOCTYPE r [<!ATTLIST a x CDATA "long">]><r><a/><a/></r>').value == {"r": {"a": [None, None]}}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_table_that_is_read_in_pieces_is_typed_as_a_whole(write):
    rows = [["ref", "zip", "name"], *([str(n), str(10_000 + n), f"name {n % 7}"] for n in range(5000))]
    rows[-1][1] = "02134"
    records = parse_data(write(rows)).records
    assert [str(row["ref"]) for row in records.rows] == [row[0] for row in rows[1:]]
    assert typed_rows(write(rows))[0]["zip"] == "10000"


@pytest.mark.parametrize(
    "text",
    [
        "a:\n- b: 1\n  c:\n  - x\n  - 'y: z'\n  d: {}\n-\n- 1.10\n# note\ne: null\n",
        "- a: |\n    one\n\n    two\n  b: folded\n    on two lines\n  c: [1, {d: 2}]\n- - x\n  - y\n",
        '---\n"a b": "\\u00e9"\nc: d # note\n---\ne: http://x.example:80/#f\n',
    ],
)
def test_yaml_read_by_its_lines_is_what_libyaml_reads(text):
    assert by_lines(text) == by_events(text) != []


@pytest.mark.parametrize(
    ("record", "is_data"),
    [
        ('{"id": 1, "by": {"name": "a", "n": 1.10}}', True),
        ('{"id": 1, "by": null}', True),
        ('{"id": 1, "by": {"n": -0, "name": "a"}}', True),
        ('{"id": 1, "by": {"name": "a", "n": [{"id": 1}, {"id": 2}]}, "more": "x\\":"}', True),
        ('{"id": 1, "by": {"name": "%s", "n": 1}}' % ("}, {" * 30_000), True),
        ('{"id": 1, "by": [%s{"id": 1}]}' % ('{"id": 1}, ' * 9000), True),
        ("7", True),
        ('{"id": 1, "by": {"name": "a", "n": 1, "n": 2}}', False),
        ('{"id": 1, "by": {"name": "a", "n": 1, "n" : 2}}', False),
        ('{"id": 1, "by": {"name": "a", "n": NaN}}', False),
    ],
    ids=lambda each: str(each)[:60],
)
def test_a_long_list_that_is_read_in_pieces_is_the_same_value(record, is_data):
    usual = ", ".join(json.dumps({"id": n, "by": {"name": f"n{n % 9}", "n": n}}) for n in range(3000))
    text = f"[{usual}, {record}, {usual}]"
    data = parse_data(text)
    assert (data and dumps(data.value)) == (dumps(loads_exact(text)) if is_data else None)
