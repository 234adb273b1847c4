import asyncio
from copy import deepcopy

import pytest

from mcp_guard.config.parse import ConfigError, parse_config
from mcp_guard.config.policy import Policy
from mcp_guard.guards.guards import Guards
from mcp_guard.guards.rates import CallTimes, Limit, rate_refusal
from support.guards import guards_for, refusal_of, tool


def ruled(name, rule):
    return guards_for(tools={"app.run": {"arguments": {name: rule}}})


class User:
    def __init__(self, action):
        self.action = action
        self.questions = []

    async def __call__(self, params):
        self.questions.append(params["message"])
        await asyncio.sleep(0)
        return {"action": self.action}


@pytest.mark.parametrize(
    ("name", "rule", "good", "bad"),
    [
        ("id", {"required": True}, {"id": 0}, {"id": None}),
        ("rows.id", {"required": True}, {"rows": [{"id": 1}]}, {"rows": [{"id": 1}, {}]}),
        ("force", {"forbidden": True}, {"forced": True}, {"Force": False}),
        ("opts.force", {"forbidden": True}, {"opts": {}}, {"opts": [{"force": True}]}),
        ("a.b", {"forbidden": True}, {"a": 1}, {"a.b": 1}),
        ("env", {"allowed": ["dev", 2]}, {"env": ["dev", 2]}, {"env": ["dev", "prod"]}),
        ("dry", {"allowed": True}, {"dry": True}, {"dry": 1}),
        ("env", {"allowed": ["dev"]}, {}, {"env": "dev", "ENV": "prod"}),
        ("branch", {"pattern": r"fix/\w+"}, {"branch": "fix/a"}, {"branch": "fix/a\nmain"}),
        ("branch", {"pattern": "(a+)+"}, {"branch": "aa"}, {"branch": "a" * 50_000 + "\ud800"}),
        ("body", {"max_length": 3}, {"body": "äöü"}, {"body": "abcd"}),
        ("body", {"max_length": 3}, {"body": 123}, {"body": {"text": "abcd"}}),
    ],
    ids=range(12),
)
async def test_an_argument_rule_refuses_by_name_and_rewrites_nothing(name, rule, good, bad):
    guards, sent = ruled(name, rule), deepcopy((good, bad))

    assert await refusal_of(guards, good) is None
    assert f'tools."app.run".arguments.{name}.{next(iter(rule))}' in (await refusal_of(guards, bad)).message
    assert await refusal_of(guards, bad, called=tool("app.other")) is None
    assert (good, bad) == sent


async def test_json_text_does_not_get_around_a_nested_rule():
    run = tool(inputSchema={"properties": {"opts": {"type": "object"}}})

    assert await refusal_of(ruled("opts.force", {"forbidden": True}), {"opts": '{"force": true}'}, called=run)


@pytest.mark.parametrize(
    ("path", "inside"),
    [
        *(("{0}", True), ("{0}/new/file.txt", True), ("{0}/a/../b", True)),
        *(("{0}/../other", False), ("{0}-other/file", False), ("{0}/out/file", False), ("{0}/out/../file", False)),
        *(("{0}/deep/../../file", False), ("file.txt", False), ("~/file", False), ("{0}/a\0", False), ("", False)),
    ],
    ids=ascii,
)
async def test_a_path_must_stay_under_its_folders(tmp_path, state, path, inside):
    project = tmp_path / "settings" / "project"
    (project / "a" / "b").mkdir(parents=True)
    (project / "out").symlink_to(tmp_path / "home")
    (project / "deep").symlink_to(project / "a" / "b")
    config = parse_config("tools: {'*': {arguments: {path: {under: project}}}}", project.with_name("mcp-guard.yml"))

    assert (await refusal_of(Guards(config, state), {"path": path.format(project)}) is None) is inside


async def test_an_earlier_entry_cannot_shadow_a_guard():
    guards = guards_for(
        tools={
            "app.run": {"format": "json", "rate_limit": "9/min"},
            "app.*": {"arguments": {"force": {"forbidden": True}}},
            "*": {"rate_limit": "1/min"},
        }
    )

    assert (await refusal_of(guards, {"force": True})).rule == "arguments"
    assert await refusal_of(guards) is None
    assert 'tools."*".rate_limit' in (await refusal_of(guards)).message


async def test_each_tool_has_its_own_limit_and_all_share_the_overall_one():
    guards = guards_for(policy={"rate_limit": "2/h"}, tools={"app.*": {"rate_limit": "1/min"}})

    refusals = [await refusal_of(guards, called=tool(f"app.{name}")) for name in "aabc"]

    assert [bool(refusal) for refusal in refusals] == [False, True, False, True]
    assert "policy.rate_limit" in refusals[3].message


def test_a_limit_frees_each_call_one_period_later_and_says_when():
    times, limits = CallTimes(), [Limit("limit", Policy(rate_limit="2 per 10s").rate_limit)]
    rate_refusal(times, limits, 0, count=True)
    rate_refusal(times, limits, 6, count=True)

    assert "Retry in 3 s" in rate_refusal(times, limits, 7.5, count=False).message
    assert rate_refusal(times, limits, 10, count=False) is None
    rate_refusal(times, limits, 10, count=True)
    assert "Retry in 6 s" in rate_refusal(times, limits, 10, count=False).message


async def test_a_reload_does_not_reset_a_limit():
    before = guards_for(policy={"rate_limit": "5/min"})
    await refusal_of(before)

    assert await refusal_of(guards_for(policy={"rate_limit": "1/min"}, previous=before))


async def test_calls_that_wait_for_the_user_together_cannot_exceed_a_limit():
    guards = guards_for(policy={"rate_limit": "2/min", "confirm": "*"})

    refusals = await asyncio.gather(*(refusal_of(guards, ask=User("accept")) for _ in range(5)))

    assert refusals.count(None) == 2


@pytest.mark.parametrize("action", ["decline", "cancel", None])
async def test_only_an_accepted_call_runs_or_counts(action):
    guards = guards_for(policy={"confirm": ["APP.r*"], "rate_limit": "1/min"})

    assert (await refusal_of(guards, ask=User(action))).rule == "confirm"
    assert await refusal_of(guards, ask=User("accept")) is None


async def test_a_host_that_cannot_ask_is_refused():
    assert "cannot ask" in (await refusal_of(guards_for(policy={"confirm": "app.run"}))).message


async def test_the_question_shows_every_argument_and_hides_nothing_silently():
    user = User("accept")

    await refusal_of(guards_for(policy={"confirm": "*"}), {"body": "x" * 9000, "to": "é\n\u202e\x1b"}, ask=user)

    title, body, to = user.questions[0].split("\n")
    assert "app.run" in title
    assert "[7,009 CHARACTERS NOT SHOWN]" in body
    assert to == r'"to":"é\n\u202e\u001b"'


async def test_the_user_is_not_asked_about_a_call_that_is_refused_anyway():
    user = User("accept")

    assert await refusal_of(guards_for(policy={"confirm": "*", "ssrf": "block"}), {"url": "http://10.0.0.1"}, ask=user)
    assert user.questions == []


async def test_confirmation_can_cover_the_destructive_tools():
    guards = guards_for(policy={"confirm_destructive": True})

    assert await refusal_of(guards, called=tool(annotations={"destructiveHint": True}))
    assert await refusal_of(guards, called=tool(annotations={"destructiveHint": False})) is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("policy: {rate_limit: 60}", "60/min"),
        ("policy: {rate_limit: 0/min}", "60/min"),
        ("policy: {rate_limit: 5/fortnight}", "60/min"),
        ("policy: {ssrf: {deny: ['https://example.com']}}", "no scheme"),
        ("policy: {ssrf: {allow: ['localhost:3000']}}", "port"),
        ("policy: {ssrf: {mdoe: block}}", "`mode`"),
        ("policy: {injection: yes}", "'block'"),
        ("redaction: {patterns: ['(?<=a)b']}", "lookaround"),
        ("redaction: {patterns: ['a*']}", "empty"),
        ("redaction: {patterns: [{patern: a}]}", "`pattern`"),
        ("redaction: {patterns: {patern: a}}", "`pattern`"),
        ("tools: {a.b: {arguments: {x: {requierd: true}}}}", "`required`"),
        ("tools: {a.b: {arguments: {x: {pattern: '('}}}}", r"missing \)"),
        ("tools: {a.b: {arguments: {x: {required: true, forbidden: true}}}}", "both"),
    ],
)
def test_a_guard_that_could_not_work_is_a_mistake_in_the_configuration(line, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(line)
