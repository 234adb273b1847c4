"""As much of a query's structure as it takes to see what is done with each column. SQLite judges the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise

from mcp_guard.core.model import GuardError

_MAX_DEPTH = 100
_PART = r"""(?:"(?:[^"]|"")*+"|`(?:[^`]|``)*+`|\[[^\]]++\]|[@\#]?(?:[\w$]++|\[\*?\])++)"""
_TOKEN = re.compile(
    rf"""(?P<space>(?:\s++|--[^\n]*+|/\*.*?(?:\*/|\Z))*+)
    (?:(?P<STRING>'(?:[^']|'')*+')
    |(?P<NUMBER>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?![\w.]))
    |(?P<NAME>(?![xX]'){_PART}(?:\.{_PART})*+)
    |(?P<SYMBOL>[xX]'[^']*+'|\|\||->>?|[<>=!]=|<>|.))""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORD = re.compile(
    "all|and|as|asc|between|by|case|collate|cross|desc|distinct|else|end|escape|except|exists|filter|from|full|glob"
    "|group|having|in|inner|intersect|is|isnull|join|left|like|limit|materialized|natural|not|notnull|null|nulls"
    "|offset|on|or|order|outer|over|partition|recursive|regexp|right|select|then|union|using|values|when|where|with"
    "|window",
    re.IGNORECASE,
)
_ALSO_A_NAME = re.compile(
    r"(?:end|left|right|full|inner|outer|cross|offset|filter|over|partition|window|asc|desc)\b(?!\s++(?:by|join|outer)\b)",
    re.IGNORECASE,
)
_CLAUSES = frozenset(
    ("select", "from", "where", "group", "having", "window", "order", "limit", "union", "except", "intersect")
)


class Token(Enum):
    STRING = "'text'"
    NUMBER = "1.5"
    NAME = "rows.name"
    SYMBOL = "an operator, a comma or a keyword"
    GROUP = "(…)"
    CALL = "name(…)"


@dataclass(eq=False)
class Node:
    token: Token
    text: str
    """As written. Of a group or a call, up to its opening parenthesis."""
    space: str = ""
    items: list[Node] = field(default_factory=list)
    closing: str = ""

    @property
    def word(self) -> str:
        """A keyword, an operator or a function's name, in lower case."""
        return self.text.lower().rstrip("( \t\n") if self.token in (Token.SYMBOL, Token.CALL) else ""

    @property
    def parts(self) -> list[str]:
        """Of a name, without their quotes."""
        return [_unquoted(part).replace("[*]", "[]") for part in re.findall(_PART, self.text)]

    @property
    def name(self) -> str:
        return ".".join(self.parts).lower() if self.token is Token.NAME else ""

    @property
    def literal(self) -> str:
        return _unquoted(self.text)

    @property
    def is_query(self) -> bool:
        return self.token is Token.GROUP and any(item.word == "select" for item in self.items)

    def __str__(self) -> str:
        return self.text + "".join(item.space + str(item) for item in self.items) + self.closing


def parse(query: str) -> list[Node]:
    open_groups = [Node(Token.GROUP, "")]
    at = 0
    while match := _TOKEN.match(query, at):
        at, space, token = match.end(), match["space"], Token[match.lastgroup or ""]
        text, items = match[token.name], open_groups[-1].items
        if text == ")" and len(open_groups) > 1:
            open_groups.pop().closing = space + text
        elif text == "(":
            if items and items[-1].token is Token.NAME:
                items[-1].token, items[-1].text = Token.CALL, items[-1].text + space + text
            else:
                items.append(Node(Token.GROUP, text, space))
            open_groups.append(items[-1])
            if len(open_groups) > _MAX_DEPTH:
                raise GuardError(f"SQL error: the query is nested more than {_MAX_DEPTH} levels deep.")
        else:
            is_name = _ALSO_A_NAME.match(query, at - len(text)) and not any(map(ends_operand, items[-1:]))
            is_keyword = _KEYWORD.fullmatch(text) and not is_name
            items.append(Node(Token.SYMBOL if is_keyword else token, text, space))
    return open_groups[0].items


def ends_operand(node: Node) -> bool:
    return node.token is not Token.SYMBOL or node.word in ("end", "null", "isnull", "notnull")


def walk(nodes: Sequence[Node], *, subqueries: bool = True) -> Iterator[Node]:
    for node in nodes:
        yield node
        if subqueries or not node.is_query:
            yield from walk(node.items, subqueries=subqueries)


def split(nodes: Sequence[Node]) -> list[list[Node]]:
    """At the commas."""
    commas = [at for at, node in enumerate(nodes) if node.word == ","]
    return [list(nodes[start + 1 : end]) for start, end in pairwise([-1, *commas, len(nodes)])]


def selects(nodes: Sequence[Node]) -> list[dict[str, list[Node]]]:
    """Each SELECT of a compound query, as its clauses by their first word. What stands before one is under `with`."""
    found: list[dict[str, list[Node]]] = [{"with": []}]
    clause = found[0]["with"]
    for before, node in pairwise([Node(Token.SYMBOL, ""), *nodes]):
        if node.word in _CLAUSES and (before.word, node.word) != ("distinct", "from"):
            if node.word == "select" and "select" in found[-1]:
                found.append({})
            clause = found[-1].setdefault(node.word, [])
        elif node.word != ";" and (node.word != "by" or clause):
            clause.append(node)
    return found


def quote(name: str) -> str:
    """SQLite reads an unknown "name" as a string, so a slip would give a wrong answer. In backticks it fails."""
    return f"`{name.replace('`', '``')}`"


def _unquoted(text: str) -> str:
    if text[0] == "[" and text[-1] == "]" and len(text) > 2:
        return text[1:-1]
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"`" else text
