import sys
from dataclasses import replace

import pytest

from mcp_guard.core.model import text_result
from mcp_guard.tuning.jobs import servers
from mcp_guard.tuning.jobs.agents import Agent, GatewayAgent, JobError
from mcp_guard.tuning.jobs.jobs import JOBS
from mcp_guard.tuning.replay import TokenCounter
from support.activity import cli, cli_json

BY_NAME = {job.name: job for job in JOBS}
WORDS = TokenCounter("words", lambda text: len(text.split()))


@pytest.mark.slow
def test_every_job_is_done_rightly_both_ways_and_a_wrong_one_fails_the_command(monkeypatch):
    """It takes some seconds, as it starts a real gateway with six servers."""
    monkeypatch.setitem(sys.modules, "bpe_openai", None)
    wrong = replace(BY_NAME["look up an order"], name="wrong", outcome=lambda _: "shipped")
    monkeypatch.setattr("mcp_guard.cli.bench_jobs.JOBS", (*JOBS, wrong))

    shown = cli("bench", "--jobs", exit_code=1)

    assert shown.partition("do not count.\n")[2].splitlines() == [
        "wrong, direct: the answer lacks shipped",
        "wrong, gateway: the answer lacks shipped",
    ]
    [edit] = [line.replace(",", "").split()[3:] for line in shown.splitlines() if line.startswith("edit one sentence")]
    _, read, written, cost, _, _, _, cost_with_gateway = map(int, edit[:-1])
    assert (cost, written) == (read + 5 * written, pytest.approx(20_000, rel=0.15))
    assert cost_with_gateway < 3000
    assert "No model is in the loop" in shown
    assert "costs more for: look up an order" in " ".join(shown.split())


@pytest.mark.slow
def test_the_json_has_the_totals_and_the_steps():
    report = cli_json("bench", "--jobs", "--show")

    assert report["total"]["gateway"]["cost"] == sum(job["gateway"]["cost"] for job in report["jobs"])
    assert all(job["gateway"]["steps"][0][0].startswith("find_tool") for job in report["jobs"])


def test_jobs_take_no_option_of_a_replay():
    assert "default settings" in cli("bench", "--jobs", "--profile", "aggressive", exit_code=2)


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_doing_nothing_does_no_job(job, tmp_path):
    assert job.mistake(tmp_path, "Done.")


def test_a_change_that_was_not_asked_for_is_a_mistake(tmp_path):
    job = BY_NAME["change a setting"]
    servers.call(tmp_path, "files", "edit_file", {"path": "/etc/shop.toml", "old": "= 30", "new": "= 60"})
    assert job.mistake(tmp_path, "") is None

    servers.call(tmp_path, "wiki", "update_page", {"id": 5, "body": ""})
    assert job.mistake(tmp_path, "") == "the state of wiki is not as it should be"


def test_an_answer_counts_only_as_a_whole_word(tmp_path):
    mistakes = [BY_NAME["ask a long page"].mistake(tmp_path, answer) for answer in ("For 35.", "135 days", "35.5")]

    assert list(map(bool, mistakes)) == [False, True, True]


def replying(*texts):
    replies = iter(texts)

    async def send(name, arguments):
        return text_result(next(replies))

    return send


async def test_the_list_the_request_and_each_reply_count_once_and_calls_side_by_side_share_a_turn():
    tools = [{"name": "a.b", "description": "two words", "inputSchema": {}, "annotations": {"title": "not shown"}}]
    agent = Agent(replying("one", "two three", "four"), tools, "do it now", WORDS)

    await agent.turn([("a.b", {}), ("a.b", {"text": "x y"})])
    await agent.call("a.b", {})
    agent.answer("done")

    assert (agent.bill.read, agent.bill.written, agent.bill.turns) == (2 + 3 + 4, 2 + 3 + 2 + 1, 3)


async def test_the_agent_pays_for_what_the_replies_have_not_shown():
    replies = "a.other()", "a.get(…)", "a.get(id: integer)", f"[cut. r{'1' * 25}]", "it is 7"
    agent = GatewayAgent(replying(*replies), [], "", WORDS)

    await agent.find("get it")
    await agent.call("a.get", {"id": 1})

    assert await agent.pick(r"is (\d)", search="it") == "7"
    assert [typed.split()[0] for typed, _ in agent.bill.steps] == [*["find_tool"] * 3, "call_tool", "read_result"]


async def test_a_script_cannot_use_a_field_that_no_reply_has_shown():
    agent = GatewayAgent(replying("a.get()", '{"name":1}'), [], "", WORDS)
    await agent.find("get it")

    with pytest.raises(JobError, match="gives title"):
        await agent.try_out("a.get", {}, "title")
