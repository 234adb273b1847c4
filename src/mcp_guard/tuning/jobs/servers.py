"""The servers that the jobs work on: `python -m mcp_guard.tuning.jobs.servers NAME FOLDER` serves one on stdio.

A server's fields are its state, which it keeps in FOLDER, and its marked methods are its tools. They filter, page and
answer in compact JSON, so that an agent without the gateway reads no more than it would from a good real server.
"""

from __future__ import annotations

import base64
import json
import struct
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal, Self, TypeVar, get_type_hints

from pydantic import BaseModel, Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, error_result, text_result, texts_of
from mcp_guard.tuning.samples import SAMPLES
from mcp_guard.tuning.samples.sample import AREAS, THINGS, paragraph
from mcp_guard.tuning.samples.server import serve

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
Priority = Literal["low", "normal", "high", "blocker"]

_ISSUES_A_PAGE = 30


def _tool(**hints: bool) -> Callable[[_Method], _Method]:
    def mark(method: _Method) -> _Method:
        vars(method)["hints"] = hints
        return method

    return mark


_reads = _tool(readOnlyHint=True)
_adds = _tool(readOnlyHint=False, destructiveHint=False)
_overwrites = _tool(readOnlyHint=False, destructiveHint=True)


class _PlainSchema(GenerateJsonSchema):
    """No titles, and no null beside an optional parameter: both would only make the tool list dearer."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        return {key: value for key, value in super().default_schema(schema).items() if value is not None}


class Server(BaseModel):
    @classmethod
    def start(cls) -> Self:
        """As it is before any job."""
        raise NotImplementedError

    def definitions(self) -> list[Json]:
        definitions = []
        for name, method in vars(type(self)).items():
            if hints := getattr(method, "hints", None):
                schema = TypeAdapter(getattr(self, name)).json_schema(schema_generator=_PlainSchema)
                definition = {"name": name, "description": method.__doc__, "inputSchema": schema, "annotations": hints}
                if hasattr(output := get_type_hints(method)["return"], "model_json_schema"):
                    definition["outputSchema"] = output.model_json_schema()
                definitions.append(definition)
        return definitions

    def call(self, name: str, arguments: Json) -> Json:
        try:
            answer = TypeAdapter(getattr(self, name)).validate_python(arguments)
        except ValueError as error:
            return error_result(str(error))
        if isinstance(answer, BaseModel):
            return text_result(answer.model_dump_json()) | {"structuredContent": answer.model_dump()}
        return text_result(answer) if isinstance(answer, str) else {"content": [answer]}


class Page(BaseModel):
    id: int
    title: str
    body: str


class Wiki(Server):
    pages: dict[int, Page]

    @classmethod
    def start(cls) -> Self:
        random = Random("wiki")
        topics = [f"The {thing} in {area}" for area in AREAS for thing in THINGS][:92]
        sections = [f"## {topic}\n\n" + "\n\n".join(paragraph(random) for _ in range(3)) for topic in topics]
        sections.insert(31, "## Releases\n\nA release goes out every Friday, once the nightly build has passed.")
        sections.insert(70, "## Backups\n\nBackups are kept for 35 days, in two regions.")
        bodies = {"Welcome": paragraph(random), "On call": paragraph(random), "Runbook": "\n\n".join(sections) + "\n"}
        pages = [Page(id=number, title=title, body=body) for number, (title, body) in enumerate(bodies.items(), 5)]
        return cls(pages={page.id: page for page in pages})

    @_reads
    def list_pages(self) -> str:
        """List the wiki's pages, with their ids and titles."""
        return jsontext.dumps([page.model_dump(exclude={"body"}) for page in self.pages.values()])

    @_reads
    def get_page(self, id: int) -> Page:
        """Get a wiki page, with its body in Markdown."""
        return _found(self.pages, id)

    @_overwrites
    def update_page(self, id: int, body: Annotated[str, Field(description="The whole new body.")]) -> str:
        """Replace the body of a wiki page."""
        _found(self.pages, id).body = body
        return f"Saved page {id}."


class Handbook(Server):
    articles: dict[str, str] = {}
    images: dict[str, str] = {}

    @classmethod
    def start(cls) -> Self:
        return cls()

    @_reads
    def get_article(self, title: str) -> str:
        """Get the text of an article in the staff handbook."""
        return _found(self.articles, title)

    @_adds
    def create_article(self, title: str, markdown: str) -> str:
        """Publish a new article in the staff handbook."""
        return _added(self.articles, title, markdown)

    @_adds
    def upload_image(self, name: str, data: Annotated[str, Field(description="In base64.")]) -> str:
        """Upload a picture to the staff handbook."""
        base64.b64decode(data, validate=True)
        return _added(self.images, name, data)


class IssueSummary(BaseModel):
    number: int
    title: str
    state: str
    priority: str
    labels: list[str]
    assignee: str | None


class Issue(IssueSummary):
    author: str
    created_at: str
    comments: int
    body: str


class IssueList(BaseModel):
    issues: list[IssueSummary]
    next_page: int | None


class Tracker(Server):
    issues: dict[int, Issue]

    @classmethod
    def start(cls) -> Self:
        def issue(wide: Json) -> Issue:
            people = {role: wide[role] and wide[role]["login"] for role in ("author", "assignee")}
            return Issue.model_validate(wide | people | {"labels": [label["name"] for label in wide["labels"]]})

        return cls(issues={wide["number"]: issue(wide) for wide in json.loads(_sample("tracker.list_issues"))["items"]})

    @_reads
    def list_issues(
        self,
        state: Literal["open", "closed"] = "open",
        label: str | None = None,
        priority: Priority | None = None,
        page: Annotated[int, Field(ge=1)] = 1,
    ) -> IssueList:
        """List the tracker's issues, newest first, 30 a page."""
        matching = [
            IssueSummary.model_validate(issue.model_dump())
            for issue in self.issues.values()
            if issue.state == state and label in (None, *issue.labels) and priority in (None, issue.priority)
        ]
        end = page * _ISSUES_A_PAGE
        return IssueList(issues=matching[end - _ISSUES_A_PAGE : end], next_page=page + 1 if matching[end:] else None)

    @_reads
    def get_issue(self, number: int) -> Issue:
        """Get one issue, with its body and its number of comments."""
        return _found(self.issues, number)

    @_overwrites
    def update_issue(
        self,
        number: int,
        state: Literal["open", "closed"] | None = None,
        priority: Priority | None = None,
        assignee: str | None = None,
    ) -> str:
        """Change an issue's state, priority or assignee."""
        issue = _found(self.issues, number)
        issue.state, issue.priority = state or issue.state, priority or issue.priority
        issue.assignee = assignee or issue.assignee
        return f"Updated issue {number}."


class Shop(Server):
    customers: list[Json]
    orders: list[dict[str, str]]

    @classmethod
    def start(cls) -> Self:
        customers, random = json.loads(_sample("shop.list_customers")), Random("shop")
        names, *rows = (line.split(",") for line in _sample("shop.export_orders").splitlines())
        orders = [dict(zip(names, row, strict=True), customer=str(random.choice(customers)["id"])) for row in rows]
        return cls(customers=customers, orders=orders)

    @_reads
    def get_order(self, order: Annotated[str, Field(description="Such as A-10001.")]) -> str:
        """Get one order of the shop."""
        return jsontext.dumps(_found({each["order"]: each for each in self.orders}, order))

    @_reads
    def export_orders(self, country: Annotated[str | None, Field(description="Such as US.")] = None) -> str:
        """Export this month's orders as CSV."""
        rows = [list(order.values()) for order in self.orders if country in (None, order["country"])]
        return "".join(",".join(row) + "\n" for row in (list(self.orders[0]), *rows))

    @_reads
    def list_customers(self, plan: Literal["free", "team", "business", "enterprise"] | None = None) -> str:
        """List the customers' accounts, with plan and seats."""
        return jsontext.dumps([customer for customer in self.customers if plan in (None, customer["plan"])])


class Files(Server):
    files: dict[str, str]
    """A picture is held in base64."""

    @classmethod
    def start(cls) -> Self:
        settings = "".join(f"[{area}]\nworkers = 4\nretries = 2\n\n" for area in AREAS) + "[proxy]\ntimeout = 30\n"
        return cls(files={"/etc/shop.toml": settings, "/reports/sales.png": base64.b64encode(_chart()).decode()})

    @_reads
    def list_files(self) -> str:
        """List the paths of all files."""
        return "\n".join(self.files)

    @_reads
    def read_file(
        self, path: str, base64: Annotated[bool, Field(description="Give a picture as base64 text.")] = False
    ) -> str | Json:
        """Read a text file or a picture."""
        content = _found(self.files, path)
        is_picture = path.endswith(".png") and not base64
        return {"type": "image", "mimeType": "image/png", "data": content} if is_picture else content

    @_overwrites
    def write_file(self, path: str, content: str) -> str:
        """Create or overwrite a text file."""
        self.files[path] = content
        return f"Wrote {len(content)} characters."

    @_overwrites
    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace a text that stands exactly once in a file."""
        if (count := _found(self.files, path).count(old)) != 1:
            raise ValueError(f"The text stands {count} times.")
        self.files[path] = self.files[path].replace(old, new)
        return "Replaced it."


class Ci(Server):
    @classmethod
    def start(cls) -> Self:
        return cls()

    @_reads
    def build_log(self, tail: Annotated[int | None, Field(ge=1, description="Only the last lines.")] = None) -> str:
        """Get the log of the latest build."""
        return "".join(_sample("ci.build_log").splitlines(keepends=True)[-(tail or 0) :])


SERVERS: dict[str, type[Server]] = {kind.__name__.lower(): kind for kind in (Wiki, Handbook, Tracker, Shop, Files, Ci)}


@cache
def _first_state(server: str) -> str:
    return SERVERS[server].start().model_dump_json()


def load(folder: Path, server: str) -> Server:
    saved = folder / f"{server}.json"
    return SERVERS[server].model_validate_json(saved.read_bytes() if saved.exists() else _first_state(server))


def reset(folder: Path) -> None:
    for server in SERVERS:
        (folder / f"{server}.json").unlink(missing_ok=True)


def call(folder: Path, server: str, name: str, arguments: Json) -> Json:
    """Run a tool, and keep what it has changed."""
    state = load(folder, server)
    result = state.call(name, arguments)
    if not getattr(state, name).hints["readOnlyHint"]:
        (folder / f"{server}.json").write_bytes(state.model_dump_json().encode())
    return result


def _found(among: dict[_Key, _Value], key: _Key) -> _Value:
    if key not in among:
        raise ValueError(f"Not found: {key}")
    return among[key]


def _added(among: dict[str, str], name: str, content: str) -> str:
    if name in among:
        raise ValueError(f"{name} exists already.")
    among[name] = content
    return f"Added {name}."


@cache
def _sample(tool_ref: str) -> str:
    return texts_of(next(sample for sample in SAMPLES if sample.tool.ref == tool_ref).make())[0]


def _chart() -> bytes:
    """A bar chart, as a grey PNG of 240 by 120 pixels."""
    heights = Random("chart").choices(range(10, 120), k=24)
    rows = (bytes(64 if x % 10 < 8 and heights[x // 10] >= 120 - y else 255 for x in range(240)) for y in range(120))
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", 240, 120, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


if __name__ == "__main__":
    _server, _folder = sys.argv[1], Path(sys.argv[2])
    serve(_server, load(_folder, _server).definitions(), partial(call, _folder, _server))
