import json

import pytest

from mcp_guard.core.model import GuardError
from support.reading import ask, orders

SHOP = {"count": 9, "items": [order | {"tags": ["new", f"t{order['id']}"]} for order in orders(9)]}


@pytest.mark.parametrize(
    ("sql", "body"),
    [
        ("""select sum(total) from rows where "buyer.city" = 'Bern';""", "372"),
        ('select sum(total) from rows where buyer.city = "Bern"', "372"),
        ('select sum(r.total) from rows r where r.buyer.city in ("Bern", "Oslo")', "372"),
        ("select id from rows where id = '4'", "4"),
        ("select rowid, `buyer.name` from rows order by total desc limit 1", "8|buyer-8"),
        ("select rows.id from rows, json_each(tags) as tag where tag.value = 't3'", "3"),
        ("select tags from rows where id = 1", '["new","t1"]'),
        ("select id from rows where [buyer.name] regexp '-[78]$'", "7\n8"),
        ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) select max(i) from n", "3"),
        ("select name from pragma_table_info('rows') limit 2", "id\nbuyer.name"),
        ("select x'ff', 1e999, 'a|b', '', null", 'ff|1e999|"a|b"|""|null'),
    ],
)
def test_a_select_runs_over_the_main_list(sql, body):
    assert ask(SHOP, sql=sql).body == body


def test_values_are_shown_as_the_result_spelled_them():
    text = (
        '[{"price": 1.10, "big": 123456789012345678901234, "ok": true, "zip": "01234"}, {"price": 9.50, "ok": false}]'
    )
    answer = ask(text, as_json=True, sql="select * from rows where price < 2 and ok")
    assert answer.columns == ("price", "big", "ok", "zip")
    assert answer.body == '[1.10,123456789012345678901234,true,"01234"]'
    assert ask(text, sql="select count(*) as ok from rows where ok").body == "1"


@pytest.mark.parametrize(
    "saved",
    [
        lambda clean: "\ufeff" + clean.replace("\n", "\r\n"),
        lambda clean: clean.replace(",", ";"),
        lambda clean: clean.replace(",", "\t"),
        lambda clean: "Stock in March\n\n" + clean,
        lambda clean: clean.replace("\nitem5", "\n,,\n\nitem5") + "\n\n",
    ],
)
def test_a_table_as_people_save_it_has_the_same_rows(saved):
    clean = "name,count,shelf\n" + "".join(f"item{n},{n * 7},A{n}\n" for n in range(12))
    answer = ask(saved(clean), sql="select rowid, * from rows")
    assert answer.columns == ("rowid", "name", "count", "shelf")
    assert answer.body == "\n".join(f"{n}|item{n}|{n * 7}|A{n}" for n in range(12))


@pytest.mark.parametrize(("price", "total"), [("1,200.50", "1210.5"), ("$12", "22"), ("9", "19")])
def test_numbers_that_are_written_as_text_add_up(price, total):
    answer = ask([{"name": "rope", "price": "10"}, {"name": "tent", "price": price}], sql="select sum(price) from rows")
    assert (answer.summary, answer.body) == ("1 row", total)


def test_any_keys_make_columns():
    records = [{"id": 1, "ID": 2, "rowid": 9, "": 3, 'a"`b': 4, "\ud83d": "\ud83d", "nul\0": 5}] * 2
    assert json.loads(ask(records, as_json=True, sql="select * from rows limit 1").body) == [
        1,
        2,
        9,
        3,
        4,
        "\\ud83d",
        5,
    ]


def test_of_more_columns_than_sqlite_takes_the_fullest_are_kept():
    records = [{f"key{n}x{k}": k for k in range(70)} | {"common": 1} for n in range(30)]
    assert ask(records, sql="select sum(common) from rows").body == "30"
    assert "* leaves out 111 rare fields" in ask(records, sql="select * from rows").summary
    assert ask(records, sql="select sum(key29x69) from rows").body == "69"


@pytest.mark.parametrize(
    "sql",
    [
        "delete from rows",
        "update rows set id = 1",
        "drop table rows",
        "create table more (a)",
        "with one as (select 1) insert into rows (id) select * from one",
        "attach 'other.db' as other",
        "vacuum into 'other.db'",
        "pragma writable_schema = on",
        "select load_extension('other.db')",
        "select 1; delete from rows",
    ],
)
def test_nothing_but_reading_is_allowed(sql, tmp_path):
    with pytest.raises(GuardError, match=r"read-only|one statement"):
        ask(SHOP, sql=sql)
    assert not (tmp_path / "other.db").exists()


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ('select "buyer.cty" from rows', 'Did you mean "buyer.city"?'),
        ("select city from rows", 'Did you mean "buyer.city"?'),
        ("select * from items", "The table rows is $.items[*] (9 records): id, total"),
        ("selec 1", "syntax error"),
        ("select '\0'", "SQL error"),
        ("select id from rows where id regexp '('", "SQL error"),
    ],
)
def test_a_mistake_is_an_error_that_names_what_exists(sql, hint):
    with pytest.raises(GuardError) as error:
        ask(SHOP, sql=sql)
    assert hint in str(error.value)


def test_no_rows_shows_what_the_column_does_hold():
    summary = ask(SHOP, sql="""select id from rows where "buyer.city" = 'bern'""").summary
    assert summary.startswith('No rows. "buyer.city" holds "Accra", "Bern", "Cusco".')


def test_an_endless_list_of_rows_is_cut_and_says_so():
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n"
    assert ask(SHOP, sql=endless).summary == "The first 100,000 rows (narrow the query)"


def test_data_without_records_points_to_path():
    with pytest.raises(GuardError, match=r"Use `path`: \$ is an object with the keys debug, port"):
        ask({"debug": True, "port": 80}, sql="select 1")
