"""Which field each name in a query stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mcp_guard.core.model import GuardError
from mcp_guard.parsers.typed.readings import CHOICES
from mcp_guard.query.sql.syntax import Node, Token, ends_operand, quote, selects, split, walk
from mcp_guard.query.sql.tables import Field, Items, Schema, Table

SUMS = frozenset(("sum", "total", "avg"))
_AGGREGATES = SUMS | {"min", "max", "count", "group_concat", "json_group_array"}
_PASSING = frozenset(
    ("min", "max", "coalesce", "ifnull", "nullif", "iif", "first_value", "last_value", "lag", "lead", *CHOICES)
)
"""The functions that give the values of an argument."""


@dataclass(frozen=True)
class Use:
    """An expression that has a field's values."""

    field: Field
    table: Table
    row: str = "null"
    """SQL for the row that the value comes from, where that is known."""

    @property
    def is_list(self) -> bool:
        return self.table.is_list(self.field)


@dataclass
class Select:
    clauses: dict[str, list[Node]]
    outer: Select | None
    is_compound: bool
    tables: dict[str, Table] = field(default_factory=dict)
    """By the name that they have here."""
    columns: dict[str, Use | None] = field(default_factory=dict)
    """Those of the subqueries that it selects from."""
    results: list[tuple[str, list[Node]]] = field(default_factory=list)
    """Each result's name and expression."""

    def result(self, term: Node) -> list[Node] | None:
        """The expression that an alias or a position stands for."""
        if term.token is Token.NUMBER and term.text.isdigit() and len(term.text) < 5:
            before = [expression for _, expression in self.results[: int(term.text)]]
            return before[-1] if len(before) == int(term.text) > 0 and not any(map(is_star, before)) else None
        return next((expression for name, expression in self.results if name and name == term.name), None)


def is_star(expression: Sequence[Node]) -> bool:
    return bool(expression) and expression[-1].word == "*"


class Binding:
    def __init__(self, nodes: Sequence[Node], schemas: Mapping[str, Schema]) -> None:
        self._schemas = schemas
        self._named_queries: dict[str, dict[str, Use | None]] = {}
        self.tables: dict[tuple[Schema, Items], Table] = {}
        self.uses: dict[Node, Use] = {}
        self.names: dict[Node, tuple[str, str]] = {}
        """For each name of a field or a table: its qualifier or alias, and its name in the database."""
        self.sources: set[Node] = set()
        """The names that are a table's."""
        self.selects: list[Select] = []
        self.top = self._query(nodes, None)

    def use_of(self, expression: Sequence[Node] | None) -> Use | None:
        nodes = [node for node in expression or () if node.word not in ("distinct", "all")]
        is_window = len(nodes) > 1 and nodes[1].word in ("over", "filter")
        return self.uses.get(nodes[0]) if len(nodes) == 1 or is_window else None

    def outputs(self, select: Select) -> list[tuple[str, Use | None]]:
        """A SELECT's columns."""
        found: list[tuple[str, Use | None]] = []
        for name, expression in select.results:
            if not is_star(expression):
                found.append((name, self.use_of(expression)))
                continue
            for alias, table in select.tables.items():
                if expression[0].name in ("", alias):
                    table.fields |= dict.fromkeys(table.schema.starred)
                    found += [(each.name.lower(), Use(each, table)) for each in table.schema.starred]
            found += select.columns.items() if expression[0].name not in select.tables else ()
        return found

    def _query(self, nodes: Sequence[Node], outer: Select | None) -> list[Select]:
        parts = selects(nodes)
        return [self._select(Select(clauses, outer, len(parts) > 1)) for clauses in parts]

    def _select(self, select: Select) -> Select:
        self.selects.append(select)
        clauses = select.clauses
        for definition in split([node for node in clauses.get("with", ()) if node.word not in ("with", "recursive")]):
            if definition and definition[-1].is_query:
                self._define(definition[0], definition[-1], select.outer)
        results = [node for node in clauses.get("select", ()) if node.word not in ("distinct", "all")]
        select.results = list(map(_aliased, split(results)))
        rest = self._sources(select)
        for _, expression in select.results:
            self._bind(expression, select)
        self.outputs(select)
        self._bind(
            [*rest, *(node for name in ("where", "group", "having", "window") for node in clauses.get(name, ()))],
            select,
        )
        for term in split(clauses.get("order", ())):
            # Here an alias comes before a column of the same name.
            result = select.result(term[0]) if term and all(node.word.isalpha() for node in term[1:2]) else None
            if result is None or (len(result) == 1 and result[0].name == term[0].name):
                self._bind(term, select)
        return select

    def _define(self, head: Node, query: Node, outer: Select | None) -> None:
        columns = self.outputs(self._query(query.items, outer)[0])
        if head.token is Token.CALL:
            columns = [(name[0].name, use) for name, (_, use) in zip(split(head.items), columns, strict=False) if name]
        self._named_queries[head.name or head.word] = _passed_on(columns)

    def _sources(self, select: Select) -> list[Node]:
        """Note the tables and subqueries after FROM. Returns what else stands there."""
        nodes, rest = _unbracketed(select.clauses.get("from", [])), []
        for at, node in enumerate(nodes):
            is_source = at == 0 or nodes[at - 1].word in (",", "join")
            if is_source and node.is_query:
                select.columns |= _passed_on(self.outputs(self._query(node.items, select.outer)[0]))
            elif is_source and node.name in self._named_queries:
                select.columns |= self._named_queries[node.name]
            elif is_source and (schema := self._schemas.get(node.name.removeprefix("main."))):
                alias = next((each.name for each in nodes[at + 1 : at + 3] if each.word != "as"), "")
                items = _items_counted(select, schema, alias or schema.name)
                table = self.tables.setdefault((schema, items), Table(schema, items))
                select.tables[alias or schema.name] = table
                self.names[node] = "" if alias else schema.name, table.name
                self.sources.add(node)
            else:
                rest.append(node)
        for table in select.tables.values():
            if any(node.word == "natural" for node in nodes):
                table.fields |= dict.fromkeys(table.schema.starred)
        return rest

    def _bind(self, nodes: Sequence[Node], select: Select) -> None:
        for node in nodes:
            use = None
            if node.is_query:
                columns = self.outputs(self._query(node.items, select)[0])
                use = next(iter(_passed_on(columns).values())) if len(columns) == 1 else None
            elif node.token is Token.NAME:
                use = self._resolve(node, select)
            elif node.items:
                self._bind(node.items, select)
                arguments = split(node.items)[node.word == "iif" :] if node.word in _PASSING else [node.items]
                inner = self.use_of(arguments[0]) if arguments else None
                if inner and (node.token is Token.GROUP or node.word in CHOICES):
                    use = inner
                elif inner and node.word in _PASSING:
                    use = replace(inner, row="null")
            if use:
                self.uses[node] = use

    def _resolve(self, node: Node, select: Select) -> Use | None:
        qualifier, _, rest = node.name.partition(".")
        scope: Select | None = select
        while scope:
            found = [(alias, table, node.name, "") for alias, table in scope.tables.items()]
            found += [(qualifier, scope.tables[qualifier], rest, qualifier)] if qualifier in scope.tables else []
            uses = []
            for alias, table, name, written in found:
                if each := table.schema.field(name):
                    table.fields[each] = None  # in each table that has it, as USING needs
                    uses.append((Use(each, table, f"{quote(alias)}.{table.rowid}"), written))
            if uses:
                self.names[node] = uses[0][1], uses[0][0].field.name
                return uses[0][0]
            for name, written in (node.name, ""), (rest, qualifier):
                if name and name in scope.columns:
                    self.names[node] = written, ".".join(node.parts)[len(written) + bool(written) :]
                    return scope.columns[name]
            if scope is select and (result := select.result(node)) and node not in walk(result):
                return self.use_of(result)
            scope = scope.outer
        return None


def _unbracketed(sources: Sequence[Node]) -> list[Node]:
    """What stands after FROM, without the brackets around a join."""
    nodes: list[Node] = []
    for node in sources:
        is_join = node.token is Token.GROUP and not node.is_query and (not nodes or nodes[-1].word in (",", "join"))
        nodes += _unbracketed(node.items) if is_join else [node]
    return nodes


def _aliased(item: list[Node]) -> tuple[str, list[Node]]:
    if len(item) > 2 and item[-2].word == "as":
        return item[-1].name or item[-1].literal.lower(), item[:-2]
    if len(item) > 1 and item[-1].token in (Token.NAME, Token.STRING) and ends_operand(item[-2]):
        return item[-1].name or item[-1].literal.lower(), item[:-1]
    return item[0].name if len(item) == 1 else "", item


def _passed_on(columns: Sequence[tuple[str, Use | None]]) -> dict[str, Use | None]:
    """A subquery's columns as the query around it sees them: `r.total` is `total` there, and its row is not known."""
    passed = {}
    for name, use in columns:
        is_own = use is not None and name.endswith("." + use.field.name.lower())
        passed[use.field.name.lower() if use and is_own else name] = use and replace(use, row="null")
    return passed


def _items_counted(select: Select, schema: Schema, alias: str) -> Items:
    """What a row is in this SELECT. One that groups by a field inside a list, or aggregates one, counts the items."""

    def lists_in(nodes: Sequence[Node]) -> set[Items]:
        names = (node.name for node in walk(nodes, subqueries=False) if "[]." in node.name)
        fields = (schema.field(name) or schema.field(name.removeprefix(f"{alias}.")) for name in names)
        return {each.items for each in fields if each and each.items.parent}

    terms = [node for term in select.clauses.get("group", ()) for node in select.result(term) or [term]]
    results = select.clauses.get("select", [])
    grouped = lists_in([*terms, *(results if any(node.word == "distinct" for node in results[:1]) else ())])
    everywhere = [node for name in ("select", "having", "order") for node in select.clauses.get(name, ())]
    calls = [node for node in walk(everywhere, subqueries=False) if node.word in _AGGREGATES]
    if not (counted := grouped.union(*(lists_in(call.items) for call in calls))):
        return schema.records
    innermost = next((items for items in counted if all(map(items.is_within, counted))), None)
    if innermost is None:
        raise GuardError(f"One SELECT counts the items of one list: {' or '.join(sorted(e.name for e in counted))}.")
    for call in calls:
        is_repeated = call.word in (*SUMS, "count") and all(node.word != "distinct" for node in call.items[:1])
        if is_repeated and innermost not in grouped | lists_in(call.items):
            raise GuardError(
                f"{call} would count a record once for each item of {innermost.name}. Ask for it in a query of its own."
            )
    return innermost
