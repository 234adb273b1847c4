import re
import time
from dataclasses import replace
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path
from random import Random

import pytest

from mcp_guard.activity.call import Call
from mcp_guard.config.load import load_config
from mcp_guard.core.model import error_result, text_result, texts_of
from mcp_guard.core.tokens import estimate
from mcp_guard.views.result import shrink
from mcp_guard.views.view import Origin
from support.activity import BIG, SMALL, cli, cli_json, configure, event, keep_the_log_in, put_on_record, recording

DAY = 86400


def test_savings_are_net_of_searches_and_reads():
    configure("stats: {price: 10, currency: EUR}")
    put_on_record(
        event("", kind="find", tokens_out=300),
        event(tokens_in=90_000, tokens_out=1000, seconds=0.1, cut=1),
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
    put_on_record(event(tokens_in=4000, tokens_out=1500, cut=1), event(kind="read", tokens_out=4100))

    assert "-1,600 of 4,000 tokens (-40.0%)" in cli("stats")


def test_a_withheld_result_is_no_saving():
    with recording(surface="native") as recorder:
        recorder.call(Call("web.get", "injection", "refused", original=BIG, delivered=error_result("Held.")))
        recorder.call(Call("web.get", outcome="cancelled", original=BIG))

    stats = cli_json("stats")
    assert (stats["saved_tokens"], stats["total"]["refused"]) == (0, 1)


def cut(ref, text="a view"):
    return text_result(text) | {"_meta": {"mcp-guard": {"result_ref": ref}}}


def words(characters, end=" "):
    return text_result(f"word{end}" * (characters // 5))


@pytest.mark.parametrize(
    ("host", "result", "characters"),
    [
        ("claude-code", words(45_000), 45_000),
        ("claude-code", words(400_000), 2000),
        ("claude-code", text_result("7 " * 20_000), 2000),
        ("codex-mcp-client", words(400_000), 40_000),
        ("gemini-cli-mcp-client", words(400_000), 40_000),
        ("opencode", words(40_000, "\n"), 10_300),
        ("opencode", words(400_000), 300),
        ("Visual Studio Code - Insiders", words(9000), 300),
        ("Cline", words(400_000), 8000),
        ("", words(400_000), 150_000),
    ],
    ids=lambda value: "" if isinstance(value, dict) else value,
)
def test_what_the_host_would_have_left_out_is_no_saving(host, result, characters):
    with recording(surface="native") as recorder:
        recorder.call(Call("ci.log", original=result, delivered=SMALL, cut=True, host=host))
        recorder.call(Call("ci.raw", original=result, delivered=result, host=host))

    tools = {tool["tool"]: tool for tool in cli_json("stats")["tools"]}
    log, passed_on = tools["ci.log"], characters / len(result["content"][0]["text"])
    assert log["saved_tokens"] == pytest.approx(log["tokens_in"] * passed_on - log["tokens_out"], abs=1)
    assert (tools["ci.raw"]["saved_tokens"], log["over_limit"]) == (0, passed_on < 1)
    assert ("Host's limit" in cli("stats")) == (passed_on < 1)


@pytest.mark.parametrize(("host", "sees_the_text"), [("claude-code", False), ("opencode", True), ("", True)])
def test_of_text_and_structure_the_one_that_the_host_shows_counts(host, sees_the_text):
    result = words(5000) | {"structuredContent": {"ok": True}}
    with recording() as recorder:
        recorder.call(Call("ci.log", original=result, delivered=result, host=host))

    assert (cli_json("stats")["total"]["tokens_in"] > 500) == sees_the_text


def test_what_is_typed_only_for_the_gateway_counts_five_times_against_it():
    text = "the log of the latest build " * 20
    call = Call("ci.log", original=SMALL, delivered=SMALL, origin=Origin(arguments={"own": text}))
    with recording(surface="native") as recorder:
        recorder.call(call)
    direct = cli_json("stats")
    with recording() as recorder:
        recorder.find(text_result(""), 0, arguments={"query": text})
        recorder.call(replace(call, focus=text))
        recorder.read("ci.log", "r1", text_result(""), 0, arguments={"search": text})

    assert (direct["saved_tokens"], direct["total"]["cost_without"]) == (0, pytest.approx(5 * estimate(text), rel=0.1))
    assert cli_json("stats")["saved_tokens"] == pytest.approx(-3 * 5 * estimate(text), rel=0.1)


@pytest.mark.parametrize(("shown", "is_dearer"), [("find_tool", True), ("log", False)])
def test_call_tool_costs_a_few_tokens_unless_the_host_was_given_the_tools_themselves(shown, is_dearer):
    with recording() as recorder:
        recorder.listed([], [{"name": shown}])
        recorder.call(Call("ci.log", original=SMALL, delivered=SMALL))

    assert (cli_json("stats")["saved_tokens"] < 0) == is_dearer


@pytest.mark.parametrize(("host", "share"), [("", 1), ("Cline", 0.2)])
@pytest.mark.parametrize("mode", ["active", "shadow"])
def test_a_script_saves_what_the_model_could_have_read_and_typed_again(host, share, mode):
    page, script = words(40_000), "a script of some length " * 10
    [body], more = texts_of(page), {"host": host, "mode": mode}
    with recording() as recorder:
        recorder.call(Call("wiki.get", original=page, delivered={}, **more))
        recorder.call(Call("wiki.put", original=SMALL, delivered={}, origin=Origin(arguments={"body": body}), **more))
        recorder.call(Call("(script)", original=SMALL, delivered=SMALL, origin=Origin(arguments={"s": script}), **more))

    stats = cli_json("stats")
    saved = pytest.approx(6 * estimate(body) * share - 5 * estimate(script), rel=0.02)
    assert stats["scripts"] == {"count": 1, "calls": 2, "saved_tokens": saved}
    assert stats["saved_tokens"] == saved
    assert f"1 script made 2 calls, and saved {stats['saved_tokens']:,} tokens" in cli("stats")


def test_a_script_saves_nothing_by_repeating_a_call():
    with recording() as recorder:
        for number, delivered in (1, SMALL), (1, {}), (2, {}), (2, {}):
            recorder.call(Call("ci.log", original=BIG, delivered=delivered, origin=Origin(arguments={"id": number})))

    assert [row["saved_tokens"] > 0 for row in cli_json("log")] == [True, False, True, False]


def test_users_are_shown_and_one_can_be_picked(store_url):
    keep_the_log_in(store_url)
    put_on_record(
        event(tokens_in=5000, tokens_out=1000, user_name="ann", secrets='{"aws":1}'),
        event("", kind="find", tokens_out=300, typed=10, user_name="ann"),
        event("db.query", tokens_in=900, tokens_out=100, user_name="bob", run=2),
    )

    everyone, bob = cli_json("stats"), cli_json("stats", "--user", "bob")

    assert [(user["user"], user["saved_tokens"]) for user in everyone["users"]] == [("ann", 3650), ("bob", 800)]
    assert (bob["saved_tokens"], bob["searches"]["count"], bob["secrets"]) == (800, 0, {})
    assert [step["kind"] for step in cli_json("stats", "--last", "--user", "ann")["steps"]] == ["call", "find"]
    assert re.search(r"\nUser .*\nann .*\nbob ", cli("stats"))
    assert {"By user", "ann"} <= set(Page().texts)
    assert cli("stats", "--user", "eve").startswith("No calls of eve on record")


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
        recorder.call(Call("ci.logs", user="another"))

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


def read_back(characters=25_000, read=25_000, *, host="", selector="lines", times=4):
    with recording() as recorder:
        for ref in map(str, range(times)):
            recorder.call(
                Call("db.query", original=words(characters), delivered=cut(ref, "view " * 1500), cut=True, host=host)
            )
            recorder.read("db.query", ref, words(read), 0, arguments={selector: "1"})


def test_results_that_cost_more_cut_than_whole_get_a_setting_that_sends_them_whole():
    read_back()

    [advice] = cli_json("stats")["advice"]
    assert (advice["tool"], advice["read_back"], advice["cut"]) == ("db.query", 4, 4)
    assert advice["cost"] > advice["cost_whole"] == pytest.approx(4 * 5000, rel=0.1)
    assert advice["setting"] in cli("stats")

    configure(advice["setting"])
    assert cli_json("stats")["advice"] == []
    assert shrink(words(25_000), load_config(None).settings_for("db.query"), ref="r1", origin=Origin()) is None


@pytest.mark.parametrize(
    ("history", "configuration"),
    [
        ({"read": 1000}, ""),
        ({"selector": "sql"}, ""),
        ({"times": 2}, ""),
        ({"host": "Cline"}, ""),
        ({"host": "claude-code", "characters": 49_000, "read": 49_000}, ""),
        ({}, "budget: {bytes: 20000}"),
    ],
    ids=["reads were cheap", "queries", "too few", "the host cuts them", "it would cut a larger one", "another budget"],
)
def test_no_advice_is_given_that_the_calls_do_not_support(history, configuration):
    configure(configuration)
    read_back(**history)

    assert cli_json("stats")["advice"] == []


def test_advice_keeps_the_settings_that_a_tool_has():
    configure('tools: {"DB.*": {format: json}}')
    read_back()

    assert 'Add this to "DB.*" under `tools`:\n  budget: {tokens: ' in cli("stats")


def test_many_reads_of_one_result_are_one_reading_back():
    with recording() as recorder:
        for ref in "r1", "r2":
            recorder.call(Call("ci.log", original=BIG, delivered=cut(ref), cut=True))
        for ref in "r1", "r1", "r1", "r2", "r_of_a_whole_table":
            recorder.read("ci.log", ref, SMALL, 0)
        recorder.read(None, "r3", error_result("Unknown."), 0)

    total = cli_json("stats")["total"]
    assert (total["reads"], total["read_back"]) == (6, 2)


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
        *[event(name, tokens_in=5000, tokens_out=9, cut=1, secrets='{"<img src=x>":1}')] * 3,
        *[event(name, kind="read", follows=1)] * 3,
        event(name, mode="shadow", user_name=name),
        event(user_name=name),
    )

    page = Page()

    assert page.texts.count(name) == 3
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
