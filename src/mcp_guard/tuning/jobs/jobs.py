"""The jobs: each one's request, its right outcome, and the steps of an agent that makes no mistake.

Without the gateway, the agent takes the cheapest steps that the tools allow, and counts and adds at no cost.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.tuning.jobs.agents import Agent, GatewayAgent
from mcp_guard.tuning.jobs.servers import Files, Handbook, Issue, Shop, Tracker, Wiki, load

_FIRST_LINE = r"^(.*)"


@dataclass
class _Servers:
    wiki: Wiki
    handbook: Handbook
    tracker: Tracker
    shop: Shop
    files: Files

    @property
    def open_issues(self) -> list[Issue]:
        return [issue for issue in self.tracker.issues.values() if issue.state == "open"]


@dataclass(frozen=True)
class Job:
    name: str
    request: str
    outcome: Callable[[_Servers], object]
    """Makes the change that is asked for, or returns the word or number that the answer must hold."""
    direct: Callable[[Agent], Awaitable[object]]
    through_gateway: Callable[[GatewayAgent], Awaitable[object]]

    def mistake(self, folder: Path, answer: str) -> str | None:
        """What is wrong with the answer, or with the servers' state in the folder."""
        right = _Servers(Wiki.start(), Handbook.start(), Tracker.start(), Shop.start(), Files.start())
        wanted = self.outcome(right)
        if wrong := [name for name, state in vars(right).items() if load(folder, name) != state]:
            return f"the state of {' and '.join(wrong)} is not as it should be"
        if wanted is not None and str(wanted) not in re.findall(r"\w+(?:\.\d+)?", answer.replace(",", "").lower()):
            return f"the answer lacks {wanted}"
        return None


async def _order_status(agent: Agent) -> str:
    await agent.find("get an order")
    await agent.call("shop.get_order", {"order": "A-10911"})
    return await agent.pick(r'"status":"(\w+)"')


def _timeout_changed(servers: _Servers) -> None:
    servers.files.edit_file("/etc/shop.toml", "timeout = 30", "timeout = 60")


async def _change_timeout(agent: Agent) -> None:
    await agent.find("edit a file")
    await agent.call("files.edit_file", {"path": "/etc/shop.toml", "old": "timeout = 30", "new": "timeout = 60"})


async def _build_failure(agent: Agent) -> str:
    await agent.find("log of the latest build")
    # Without the gateway, the agent is lucky enough to ask for just the lines that reach back to the failure.
    await agent.call("ci.build_log", {} if isinstance(agent, GatewayAgent) else {"tail": 407})
    return await agent.pick(r"(test_\w+)\W+(?:\[31m)?FAILED", search="FAILED")


async def _backup_days(agent: Agent) -> str:
    await agent.find("read a wiki page")
    await agent.call("wiki.list_pages", {})
    number = int(await agent.pick(r'"id":(\d+),"title":"Runbook"'))
    await agent.call("wiki.get_page", {"id": number}, focus="how long backups are kept")
    return await agent.pick(r"kept for (\d+ days)", search="backups kept")


def _sentence_changed(servers: _Servers) -> None:
    servers.wiki.update_page(7, servers.wiki.pages[7].body.replace("every Friday", "every Monday"))


async def _edit_directly(agent: Agent) -> None:
    page = await agent.data("wiki.get_page", {"id": 7})
    await agent.call("wiki.update_page", {"id": 7, "body": page["body"].replace("every Friday", "every Monday")})


async def _edit_by_script(agent: GatewayAgent) -> None:
    await agent.find("get and update a wiki page")
    await agent.try_out("wiki.get_page", {"id": 7}, "body")
    await agent.script(
        "p = call('wiki.get_page', {'id': 7}).data\n"
        "call('wiki.update_page', {'id': 7, 'body': replace(p['body'], 'every Friday', 'every Monday')})"
    )


def _page_copied(servers: _Servers) -> None:
    servers.handbook.create_article("Runbook", servers.wiki.pages[7].body)


async def _copy_directly(agent: Agent) -> None:
    page = await agent.data("wiki.get_page", {"id": 7})
    await agent.call("handbook.create_article", {"title": page["title"], "markdown": page["body"]})


async def _copy_by_script(agent: GatewayAgent) -> None:
    await agent.find("get a wiki page", "create a handbook article")
    await agent.try_out("wiki.get_page", {"id": 7}, "title", "body")
    await agent.script(
        "p = call('wiki.get_page', {'id': 7}).data\n"
        "call('handbook.create_article', {'title': p['title'], 'markdown': p['body']})"
    )


def _export_saved(servers: _Servers) -> None:
    servers.files.write_file("/reports/fr.csv", servers.shop.export_orders("FR"))


async def _save_directly(agent: Agent) -> None:
    export = await agent.call("shop.export_orders", {"country": "FR"})
    await agent.call("files.write_file", {"path": "/reports/fr.csv", "content": export})


async def _save_by_script(agent: GatewayAgent) -> None:
    await agent.find("export orders", "write a file")
    await agent.script(
        "t = call('shop.export_orders', {'country': 'FR'}).text\n"
        "call('files.write_file', {'path': '/reports/fr.csv', 'content': t})"
    )


def _picture_uploaded(servers: _Servers) -> None:
    servers.handbook.upload_image("sales.png", servers.files.files["/reports/sales.png"])


async def _upload_directly(agent: Agent) -> None:
    data = await agent.call("files.read_file", {"path": "/reports/sales.png", "base64": True})
    await agent.call("handbook.upload_image", {"name": "sales.png", "data": data})


async def _upload_by_script(agent: GatewayAgent) -> None:
    await agent.find("read a picture file", "upload a picture to the handbook")
    await agent.script(
        "t = call('files.read_file', {'path': '/reports/sales.png', 'base64': True}).text\n"
        "call('handbook.upload_image', {'name': 'sales.png', 'data': t})"
    )


async def _listed(agent: Agent, filters: Json) -> list[Json]:
    pages = [await agent.data("tracker.list_issues", filters)]
    while number := pages[-1]["next_page"]:
        pages.append(await agent.data("tracker.list_issues", filters | {"page": number}))
    return [issue for page in pages for issue in page["issues"]]


async def _count_directly(agent: Agent) -> int:
    return sum(not issue["assignee"] for issue in await _listed(agent, {}))


async def _count_by_script(agent: GatewayAgent) -> str:
    await agent.find("list issues")
    await agent.try_out("tracker.list_issues", {}, "issues", "assignee", "next_page")
    await agent.script(
        "n, page = 0, 1\n"
        "while page:\n"
        "    d = call('tracker.list_issues', {'page': page}).data\n"
        "    n += len([i for i in d['issues'] if not i['assignee']])\n"
        "    page = d['next_page']\n"
        "n"
    )
    return await agent.pick(_FIRST_LINE)


async def _comments_directly(agent: Agent) -> int:
    issues = await _listed(agent, {"priority": "high"})
    details = await agent.turn(("tracker.get_issue", {"number": issue["number"]}) for issue in issues)
    return sum(jsontext.loads(each)["comments"] for each in details)


def _for_each_listed(filters: Json, then: str) -> str:
    """A script that follows the list's pages, since an agent cannot know that there is only one."""
    given = ", ".join(f"{name!r}: {value!r}" for name, value in filters.items())
    return (
        "rows, page = [], 1\n"
        "while page:\n"
        f"    d = call('tracker.list_issues', {{{given}, 'page': page}}).data\n"
        "    rows += d['issues']\n"
        f"    page = d['next_page']\n{then}"
    )


async def _comments_by_script(agent: GatewayAgent) -> str:
    await agent.find("list issues", "get an issue's comments")
    await agent.try_out("tracker.list_issues", {"priority": "high"}, "issues", "number", "next_page")
    await agent.try_out("tracker.get_issue", {"number": 1300}, "comments")
    details = "call_each('tracker.get_issue', [{'number': i['number']} for i in rows])"
    await agent.script(_for_each_listed({"priority": "high"}, f"sum([r.data['comments'] for r in {details}])"))
    return await agent.pick(_FIRST_LINE)


def _bugs_assigned(servers: _Servers) -> None:
    for issue in servers.open_issues:
        if "bug" in issue.labels and not issue.assignee:
            issue.assignee = "dev-03"


async def _assign_directly(agent: Agent) -> None:
    numbers = [issue["number"] for issue in await _listed(agent, {"label": "bug"}) if not issue["assignee"]]
    await agent.turn(("tracker.update_issue", {"number": number, "assignee": "dev-03"}) for number in numbers)


async def _assign_by_script(agent: GatewayAgent) -> None:
    await agent.find("list issues", "assign an issue")
    await agent.try_out("tracker.list_issues", {"label": "bug"}, "issues", "number", "assignee", "next_page")
    changes = "[{'number': i['number'], 'assignee': 'dev-03'} for i in rows if not i['assignee']]"
    await agent.script(_for_each_listed({"label": "bug"}, f"len(call_each('tracker.update_issue', {changes}))"))


def _revenue(export: str, customers: str) -> Decimal:
    ids = {str(customer["id"]) for customer in jsontext.loads(customers)}
    return sum(
        (Decimal(row["total"]) for row in csv.DictReader(export.splitlines()) if row["customer"] in ids), Decimal()
    )


async def _join_directly(agent: Agent) -> Decimal:
    calls: list[tuple[str, Json]] = [
        ("shop.export_orders", {"country": "JP"}),
        ("shop.list_customers", {"plan": "team"}),
    ]
    return _revenue(*await agent.turn(calls))


async def _join_by_script(agent: GatewayAgent) -> str:
    await agent.find("export orders", "list customers")
    await agent.try_out("shop.export_orders", {"country": "JP"}, "total", "customer")
    await agent.try_out("shop.list_customers", {"plan": "team"}, "id")
    await agent.script(
        "sql('select round(sum(total), 2) from o join c on c.id = o.customer', "
        "o=call('shop.export_orders', {'country': 'JP'}), c=call('shop.list_customers', {'plan': 'team'}))"
    )
    total = await agent.pick(r":([\d.]+)")
    return f"{float(total):.2f}"


JOBS = (
    Job(
        "look up an order", "What is the status of order A-10911?", lambda _: "chargeback", _order_status, _order_status
    ),
    Job(
        "change a setting",
        "In the file /etc/shop.toml, change `timeout = 30` to `timeout = 60`.",
        _timeout_changed,
        _change_timeout,
        _change_timeout,
    ),
    Job(
        "read a build log",
        "Which test failed in the latest build?",
        lambda _: "test_half_cent_rounds_to_even",
        _build_failure,
        _build_failure,
    ),
    Job(
        "ask a long page",
        "For how many days are backups kept? It is in the wiki's runbook.",
        lambda _: 35,
        _backup_days,
        _backup_days,
    ),
    Job(
        "edit one sentence",
        'Wiki page 7 says that a release goes out "every Friday". Make that "every Monday".',
        _sentence_changed,
        _edit_directly,
        _edit_by_script,
    ),
    Job(
        "copy a page",
        "Copy wiki page 7 to the handbook, under the same title.",
        _page_copied,
        _copy_directly,
        _copy_by_script,
    ),
    Job(
        "save an export",
        "Save the shop's export of the orders from FR, unchanged, as /reports/fr.csv.",
        _export_saved,
        _save_directly,
        _save_by_script,
    ),
    Job(
        "pass on a picture",
        "Upload the picture /reports/sales.png to the handbook, as sales.png.",
        _picture_uploaded,
        _upload_directly,
        _upload_by_script,
    ),
    Job(
        "count over pages",
        "How many open issues have no assignee?",
        lambda servers: sum(not issue.assignee for issue in servers.open_issues),
        _count_directly,
        _count_by_script,
    ),
    Job(
        "get many records",
        "How many comments do the open issues of priority high have in all?",
        lambda servers: sum(issue.comments for issue in servers.open_issues if issue.priority == "high"),
        _comments_directly,
        _comments_by_script,
    ),
    Job(
        "update many records",
        "Assign to dev-03 every open issue that has the label bug and no assignee.",
        _bugs_assigned,
        _assign_directly,
        _assign_by_script,
    ),
    Job(
        "join two lists",
        "What is the total, to the cent, of the orders from JP that customers on the team plan placed?",
        lambda servers: _revenue(servers.shop.export_orders("JP"), servers.shop.list_customers("team")),
        _join_directly,
        _join_by_script,
    ),
)
