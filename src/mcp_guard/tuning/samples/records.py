"""Samples that are data: JSON, JSON Lines, CSV, YAML and XML."""

from __future__ import annotations

import json
from random import Random

from mcp_guard.core.model import Json
from mcp_guard.tuning.samples.sample import AREAS, THINGS, VERBS, Sample, digest, moment, paragraph, question, sentence

_API = "https://api.tracker.example.com"
_FAULTS = ("is slow", "shows the wrong total", "times out", "ignores the locale", "needs a test", "logs too much")


def _account(number: int) -> Json:
    url = f"{_API}/users/dev-{number:02}"
    links = {f"{name}_url": f"{url}/{name}" for name in ("avatar", "events", "followers", "teams")}
    return {"login": f"dev-{number:02}", "id": 7000 + number, "url": url, **links, "type": "User", "admin": False}


def _issue(random: Random, number: int) -> Json:
    url = f"{_API}/projects/shop/issues/{number}"
    area = random.choice(AREAS)
    opened = number * 5400 + random.randrange(5400)
    closed = random.random() < 0.3
    return {
        "url": url,
        "comments_url": f"{url}/comments",
        "events_url": f"{url}/events",
        "id": 48_200_000 + number * 37,
        "node_id": f"I_{digest(random, 18)}",
        "number": number,
        "title": f"The {random.choice(THINGS)} in {area} {random.choice(_FAULTS)}",
        "author": _account(random.randrange(12)),
        "labels": [{"name": name, "url": f"{_API}/labels/{name}"} for name in (area, random.choice(("bug", "task")))],
        "state": "closed" if closed else "open",
        "priority": random.choice(("low", "normal", "normal", "high")),
        "locked": False,
        "assignee": _account(random.randrange(12)) if random.random() < 0.5 else None,
        "milestone": None,
        "comments": random.randrange(15),
        "created_at": moment(opened),
        "closed_at": moment(opened + random.randrange(400_000)) if closed else None,
        "body": paragraph(random),
    }


def _issues(random: Random) -> str:
    issues = [_issue(random, number) for number in range(1300, 1180, -1)]
    issues[83] |= {"title": "Refunds are paid twice after a retry", "priority": "blocker"}
    issues[47] |= {"title": "Gift cards lose their balance in the mobile app"}
    page = {"total_count": 2417, "next_page": "cGFnZT0y", "items": issues}
    return json.dumps(page, indent=2)


def _customers(random: Random) -> str:
    customers = [
        {
            "id": 500 + number,
            "account": f"acct_{digest(random, 8)}",
            "plan": random.choice(("free", "team", "business")),
            "seats": random.randint(1, 80),
            "region": random.choice(("eu-west", "us-east", "ap-south")),
            "active": random.random() < 0.9,
        }
        for number in range(50)
    ]
    customers[31] |= {"account": "acct_5e11ab07", "plan": "enterprise"}
    return json.dumps(customers, indent=2)


def _orders(random: Random) -> str:
    rows = [
        [
            f"A-{10_000 + number}",
            moment(number * 611),
            random.choice(("DE", "FR", "JP", "BR", "US", "US")),
            random.choice(("shipped", "shipped", "delivered", "delivered", "packing")),
            str(random.randint(1, 9)),
            f"{random.uniform(4, 400):.2f}",
        ]
        for number in range(1500)
    ]
    rows[911][3] = "chargeback"
    rows[402][5] = "98120.50"
    rows[1234][5] = "77.10"
    return "\n".join(["order,placed_at,country,status,items,total", *map(",".join, rows)]) + "\n"


def _deployment(random: Random, name: str) -> str:
    replicas = random.randint(2, 6)
    failing = name == "returns-queue"
    version = "4.18.2" if name == "pricing-cache" else f"{random.randint(1, 3)}.{random.randrange(30)}.0"
    return f"""\
- kind: Deployment
  metadata:
    name: {name}
    namespace: shop
    uid: u{digest(random, 31)}
    resourceVersion: "{random.randrange(10**7, 10**8)}"
    creationTimestamp: "{moment(random.randrange(10**6))}"
    labels:
      app: {name}
      tier: backend
  spec:
    replicas: {replicas}
    containers:
    - name: main
      image: images.example.com/{name}:{version}
      resources:
        cpu: {random.choice((100, 250, 500))}m
        memory: {random.choice((256, 512, 1024))}Mi
  status:
    readyReplicas: {0 if failing else replicas}
    reason: {"ProgressDeadlineExceeded" if failing else "MinimumReplicasAvailable"}
"""


def _deployments(random: Random) -> str:
    names = [f"{area}-{thing}" for area in AREAS for thing in ("api", "cache", "queue", "web", "worker")]
    return "apiVersion: v1\nkind: List\nitems:\n" + "".join(_deployment(random, name) for name in names)


def _requests(random: Random) -> str:
    lines: list[Json] = [
        {
            "time": moment(number * 2),
            "level": "info",
            "message": "request served",
            "path": f"/{random.choice(AREAS)}/{random.choice(THINGS)}",
            "status": random.choice((200, 200, 200, 201, 304)),
            "ms": random.randint(3, 180),
            "trace": digest(random, 16),
        }
        for number in range(800)
    ]
    lines[517] |= {"level": "error", "message": "connection pool exhausted", "status": 503}
    lines[260] |= {"trace": "feed0000beef1234", "path": "/tax/exemptions"}
    return "\n".join(map(json.dumps, lines))


def _feed(random: Random) -> str:
    titles = [
        f"{random.choice(AREAS).title()} now {random.choice(VERBS)} each {random.choice(THINGS)}" for _ in range(70)
    ]
    titles[0], titles[44] = "Saved baskets arrive", "Version 1 of the API ends on 30 June"
    entries = "".join(
        f"  <entry>\n    <id>urn:shop:news:{900 - age}</id>\n    <title>{title}</title>\n"
        f"    <updated>{moment(-age * 86400)}</updated>\n"
        f'    <link href="https://shop.example.com/news/{900 - age}"/>\n'
        f"    <summary>{sentence(random)}</summary>\n  </entry>\n"
        for age, title in enumerate(titles)
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<feed>\n  <title>Shop news</title>\n{entries}</feed>\n'


def _settings(random: Random) -> str:
    def limits() -> Json:
        return {
            "timeout": f"{random.randint(1, 90)}s",
            "retries": random.randrange(5),
            "size": 2 ** random.randint(4, 12),
        }

    defaults = {
        area: {thing: {verb: limits() for verb in random.sample(VERBS, 3)} for thing in THINGS} for area in AREAS
    }
    defaults["tax"]["rounding"] = {"method": {"name": "half-even"}}
    changed = {"maintenance_window": "Sunday 02:00", "checkout": {"read_only": True}}
    return json.dumps({"cluster": "shop-eu-1", "changed": changed, "defaults": defaults}, indent=2)


def _order(_: Random) -> str:
    return json.dumps({"order": "A-10007", "status": "shipped", "parcel": "PX-88213", "total": 41.9}, indent=2)


RECORDS = (
    Sample(
        "tracker",
        "list_issues",
        "List the project's issues, newest first.",
        _issues,
        (
            question("How many issues are there in all?", "2417"),
            question("Which issue is a blocker?", "1217", "Refunds are paid twice"),
            question("Which issue is about gift cards?", "1253", "Gift cards lose their balance"),
        ),
    ),
    Sample(
        "shop",
        "list_customers",
        "List the customers' accounts, with plan and seats.",
        _customers,
        (question("Which account is on the enterprise plan?", "acct_5e11ab07", "enterprise"),),
    ),
    Sample(
        "shop",
        "export_orders",
        "Export this month's orders as CSV.",
        _orders,
        (
            question("Which order had a chargeback?", "A-10911", "chargeback"),
            question("What is the largest total?", "98120.50"),
            question("What was the total of order A-11234?", "A-11234", "77.10"),
        ),
    ),
    Sample("shop", "get_order", "Get the latest order.", _order, (question("What is the parcel number?", "PX-88213"),)),
    Sample(
        "cluster",
        "get_deployments",
        "Get the cluster's deployments as YAML.",
        _deployments,
        (
            question("Which deployment is not ready, and why?", "returns-queue", "ProgressDeadlineExceeded"),
            question("Which image does pricing-cache run?", "pricing-cache:4.18.2"),
        ),
    ),
    Sample(
        "cluster",
        "get_settings",
        "Get the cluster's settings, the defaults included.",
        _settings,
        (
            question("When is the maintenance window?", "Sunday 02:00"),
            question("Which rounding method does tax use?", "half-even"),
        ),
    ),
    Sample(
        "cluster",
        "request_log",
        "Get the web server's recent requests, one JSON object a line.",
        _requests,
        (
            question("Did any request fail with an error?", "connection pool exhausted"),
            question("Which path did trace feed0000beef1234 ask for?", "/tax/exemptions"),
        ),
    ),
    Sample(
        "web",
        "news_feed",
        "Fetch the shop's news feed as XML.",
        _feed,
        (
            question("What is the latest news?", "Saved baskets arrive"),
            question("When does version 1 of the API end?", "ends on 30 June"),
        ),
    ),
)
