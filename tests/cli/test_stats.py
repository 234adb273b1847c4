import re
import time
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path
from random import Random

import pytest

from mcp_guard.activity.call import Call
from mcp_guard.core.model import error_result, text_result
from support.activity import BIG, SMALL, cli, cli_json, configure, event, put_on_record, recording

DAY = 86400


def test_savings_are_net_of_searches_and_reads():
    configure("stats: {price: 10, currency: EUR}")
    put_on_record(
        event("", kind="find", tokens_out=300),
        event(tokens_in=90_000, tokens_out=1000, seconds=0.1, cut=True),
        event(tokens_in=12_000, tokens_out=500, seconds=0.3, outcome="error"),
        event(kind="read", tokens_out=200, follows=1, seconds=9),
    )

    stats = cli_json("stats")
    [tool] = stats["tools"]
    assert (stats["saved_tokens"], stats["saved_money"], stats["estimated"]) == (100_000, 1.0, True)
    assert (tool["calls"], tool["failed"], tool["saved_tokens"]) == (2, 1, 100_300)
    assert (tool["mean_ms"], tool["slowest_ms"]) == (200, 300)
    assert "100,000 of 102,000 tokens (98.0%), about 1.00 EUR" in cli("stats")
    assert "estimates" in cli("stats")


def test_a_loss_is_shown_as_one():
    put_on_record(event(tokens_in=4000, tokens_out=1500, cut=True), event(kind="read", tokens_out=4100))

    assert "-1,600 of 4,000 tokens (-40.0%)" in cli("stats")


def test_a_withheld_result_is_no_saving():
    with recording() as recorder:
        recorder.call(Call("web.get", "injection", "refused", original=BIG, delivered=error_result("Held.")))
        recorder.call(Call("web.get", outcome="cancelled", original=BIG))

    stats = cli_json("stats")
    assert (stats["saved_tokens"], stats["total"]["refused"]) == (0, 1)


def test_shadow_figures_stand_apart():
    put_on_record(
        event(tokens_in=5000, tokens_out=1000),
        event(mode="shadow", tokens_in=9000, tokens_out=9000, tokens_projected=2000),
    )

    stats = cli_json("stats")
    assert (stats["saved_tokens"], stats["total"]["calls"]) == (4000, 1)
    assert (stats["projected"]["saved_tokens"], stats["projected"]["total"]["calls"]) == (7000, 1)
    assert re.search(r"Projected +7,000 of 9,000", cli("stats"))


@pytest.mark.parametrize("ago", [10, 3599, 3601, 20_000, 10**6])
def test_since_is_exact_whatever_the_hour(ago):
    random = Random(ago)
    events = [event(ago=random.uniform(0, 30_000), tokens_in=random.randrange(999)) for _ in range(300)]
    put_on_record(*events)
    since = int(time.time() - ago)

    stats = cli_json("stats", "--since", datetime.fromtimestamp(since).astimezone().isoformat())

    assert stats["saved_tokens"] == sum(each.tokens_in for each in events if each.time >= since)


def test_searches_whose_tools_were_not_called_are_counted():
    with recording() as recorder:
        for reply in "ci.log(id) The log.", "web.get(url)\ndb.query(sql)", "No close match\nci.logs() Like ci.log(id)":
            recorder.find(text_result(reply), 0)
        for tool in "db.query", "ci.log", "ci.log":
            recorder.call(Call(tool))

    searches = cli_json("stats")["searches"]
    assert (searches["count"], searches["without_call"]) == (3, 1)


def test_the_catalog_and_the_secrets_are_reported():
    with recording() as recorder:
        recorder.listed([{"name": f"tool_{n}", "description": "Does a thing."} for n in range(100)], [{"name": "one"}])
        recorder.call(Call("env.dump", secrets={"aws": 2, "jwt": 1}))
        recorder.call(Call("env.dump", secrets={"aws": 1}))

    stats = cli_json("stats")
    assert stats["catalog"]["saved_tokens"] > 100 * stats["catalog"]["tokens_out"] > 0
    assert stats["secrets"] == {"env.dump": {"aws": 3, "jwt": 1}}
    assert "env.dump: 3 aws, 1 jwt" in cli("stats")


def test_last_shows_the_latest_run_that_did_anything_step_by_step():
    with recording() as recorder:
        recorder.call(Call("ci.earlier", secrets={"aws": 1}))
    with recording() as recorder:
        recorder.find(SMALL, 0)
        recorder.call(Call("ci.log", original=BIG, delivered=SMALL, cut=True))
        recorder.read("ci.log", "r1", SMALL, 0)
    with recording() as recorder:
        recorder.listed([], [])

    stats = cli_json("stats", "--last")
    assert [(step["kind"], step["tool"]) for step in stats["steps"]] == [
        ("find", None),
        ("call", "ci.log"),
        ("read", "ci.log"),
    ]
    assert ([tool["tool"] for tool in stats["tools"]], stats["secrets"]) == (["ci.log"], {})
    assert re.search(r"call +ci.log +ok, cut", cli("stats", "--last"))


@pytest.mark.parametrize(("tokens_in", "key"), [(5000, "tokens"), (80_000, "view")])
def test_a_tool_that_is_often_read_back_gets_a_setting_that_works(tokens_in, key):
    put_on_record(
        *(event(tool, tokens_in=tokens_in, tokens_out=1500, cut=True) for tool in ["db.query", "ci.log"] * 8),
        *(event(tool, kind="read", tokens_out=900, follows=1) for tool in ["db.query"] * 6 + ["ci.log"] * 3),
    )

    [advice] = cli_json("stats")["advice"]
    assert (advice["tool"], advice["read_back"], advice["cut"]) == ("db.query", 6, 8)
    assert advice["budget"][key] >= min(tokens_in if key == "tokens" else 2400, 12_000)
    assert advice["setting"] in cli("stats")

    configure(advice["setting"])
    assert cli_json("stats")["advice"] == []


def test_many_reads_of_one_result_are_one_reading_back():
    with recording() as recorder:
        for ref in "r1", "r1", "r1", "r2":
            recorder.read("ci.log", ref, SMALL, 0)
        recorder.read(None, "r3", error_result("Unknown."), 0)

    total = cli_json("stats")["total"]
    assert (total["reads"], total["read_back"]) == (5, 2)


@pytest.mark.parametrize("options", [[], ["--last"], ["--since", "7d"]])
def test_an_empty_log_is_no_error(options):
    assert cli("stats", *options).startswith("No calls")
    assert cli_json("stats", *options)["saved_tokens"] == 0
    assert "Nothing was recorded" in "".join(Page(*options).texts)


class Page(HTMLParser):
    def __init__(self, *options):
        super().__init__()
        self.elements, self.texts = [], []
        cli("stats", "--html", "stats.html", *options)
        self.feed(Path("stats.html").read_text())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def columns(self):
        return [attributes["title"] for _, attributes in self.elements if "title" in attributes]


def test_the_page_loads_nothing_and_keeps_names_as_text():
    name = '"><script src=x>$lead</script>&amp;'
    put_on_record(
        *[event(name, tokens_in=5000, tokens_out=9, cut=True, secrets='{"<img src=x>":1}')] * 3,
        *[event(name, kind="read", follows=1)] * 3,
        event(name, mode="shadow"),
    )

    page = Page()

    assert page.texts.count(name) == 2
    assert not [tag for tag, attributes in page.elements if tag == "script" or {"src", "href"} & set(attributes)]


@pytest.mark.parametrize(
    ("span", "unit"), [(1800, "minute"), (20 * 3600, "hour"), (30 * DAY, "day"), (900 * DAY, "10 days")]
)
def test_the_chart_covers_the_period_and_adds_up_to_the_net_saving(span, unit):
    put_on_record(
        event(ago=span, tokens_in=7000, tokens_out=1000),
        event("", ago=span / 2, kind="find", tokens_out=500),
        event(mode="shadow", tokens_in=900, tokens_out=900, tokens_projected=100),
    )

    page = Page()

    assert f"Tokens per {unit}: " in page.texts
    assert 20 <= len(page.columns) <= 92
    busy = [title.split(": ")[1] for title in page.columns if not title.endswith(" 0 saved, 0 projected")]
    assert busy == ["6,000 saved, 0 projected", "-500 saved, 0 projected", "0 saved, 800 projected"]
