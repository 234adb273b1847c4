"""A query as its author meant it. The database holds what the cells mean, while a query is written from their spelling.

So a literal is read as its column's cells are, a function of text gets the cell as it is spelled, and arithmetic
skips words and stops at a cell that it cannot read.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from mcp_guard.core.model import GuardError
from mcp_guard.parsers.typed.numbers import pattern_of, read_number
from mcp_guard.parsers.typed.readings import AS_DECIMAL, Kind, Reading, version_key
from mcp_guard.parsers.typed.times import DAY_FIRST, MIDNIGHT, read_time
from mcp_guard.query.sql.binding import SUMS, Binding, Select, Use
from mcp_guard.query.sql.syntax import Node, Token, quote, split
from mcp_guard.query.sql.tables import Field

_EQUALITY = frozenset(("=", "==", "!=", "<>", "is", "in"))
_ORDER = frozenset(("<", "<=", ">", ">=", "between"))
_MATCHING = frozenset(("like", "glob", "regexp"))
_ARITHMETIC = frozenset(("+", "-", "*", "/", "%"))
_OF_NUMBERS = SUMS | {"abs", "round", "ceil", "ceiling", "floor", "sqrt", "pow", "power", "ln", "log", "exp", "sign"}
_OF_TEXT = frozenset(
    ("substr", "substring", "replace", "instr", "length", "trim", "ltrim", "rtrim", "lower", "upper", "group_concat")
)
_OF_TIMES = frozenset(("date", "time", "datetime", "julianday", "unixepoch", "strftime"))
_ISO_PATTERN = re.compile(r"[0-9]{4}(?:[%*]|-[0-9%*])")
_ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NOTHING = Node(Token.SYMBOL, "")


class Rewriter:
    def __init__(self, binding: Binding, reading: Callable[[Field], Reading]) -> None:
        self._binding = binding
        self._reading = reading
        self._texts: dict[Node, str] = {}
        """What stands in place of a node."""
        self._wrappers: dict[Node, tuple[str, str]] = {}
        """What stands before and after it."""
        self._suffixes: dict[Node, str] = {}
        self._compared: set[Node] = set()
        self.called: list[Use] = []
        """The functions that the rewritten query calls know a field by its place here."""

    def rewrite(self, nodes: Sequence[Node], extra: str = "") -> str:
        """`extra` is one more result of the outermost SELECT."""
        self._visit(nodes, _NOTHING)
        for select in self._binding.selects:
            self._order_by(select)
        if extra:
            last = self._binding.top[0].clauses["select"][-1]
            self._suffixes[last] = f"{self._suffixes.get(last, '')}, {extra}"
        return "".join(node.space + self._written(node) for node in nodes)

    def _visit(self, nodes: Sequence[Node], holder: Node) -> None:
        padded = [_NOTHING, _NOTHING, *nodes, _NOTHING, _NOTHING]
        for at, node in enumerate(nodes):
            if node.word in _EQUALITY | _ORDER | _MATCHING and at:
                self._comparison(nodes, at)
            elif node.word in ("then", "else") and at + 1 < len(nodes):
                self._compared.add(nodes[at + 1])
            elif node.word == "case" and (use := self._binding.uses.get(padded[at + 3])):
                whens = [nodes[place + 1] for place in range(at, len(nodes) - 1) if nodes[place].word == "when"]
                self._against(nodes[at + 1], use, "=", [each for each in whens if self._is_literal(each)])
        for at, node in enumerate(nodes):
            self._visit(node.items, node)
            if (use := self._binding.uses.get(node)) and node not in self._wrappers and not use.is_list:
                self._in_context(node, use, padded[at + 1], padded[at + 3 : at + 5], holder)

    def _in_context(self, node: Node, use: Use, before: Node, after: Sequence[Node], holder: Node) -> None:
        is_argument = before.word in ("", ",", "distinct") and after[0].word in ("", ",", "as")
        is_outcome = before.word in ("then", "else") and after[0].word in ("when", "else", "end")
        function = holder.word if is_argument or (is_outcome and holder.word in (*SUMS, "min", "max")) else ""
        is_cast_to_text = function == "cast" and bool(re.search("text|char|clob", after[1].text, re.IGNORECASE))
        if "||" in (before.word, after[0].word) or is_cast_to_text or function in _OF_TEXT:
            if not self._is_start_of_iso(use, holder):
                self._spell(node, use)
        elif {before.word, after[0].word} & _ARITHMETIC or function in _OF_NUMBERS:
            self._as_number(node, use)
        elif function == "cast" and use.field.kind is Kind.NUMBER and self._reading(use.field).strays:
            self._call("digits", node, use)
        elif function in ("min", "max", *_OF_TIMES):
            self._as_comparable(node, use)

    def _comparison(self, nodes: Sequence[Node], at: int) -> None:
        operator, start = nodes[at].word, at - 1 - (nodes[at - 1].word == "not" and at > 1)
        end = at + 1 + (at + 2 < len(nodes) and nodes[at + 1].word == "not")
        if end >= len(nodes):
            return
        left, rights = nodes[start], [nodes[end]]
        if operator == "between" and end + 2 < len(nodes) and nodes[end + 1].word == "and":
            rights.append(nodes[end := end + 2])
        elif operator == "in" and not rights[0].is_query:
            rights = [item[0] for item in split(rights[0].items) if len(item) == 1] or rights
        self._compared.update(rights)
        if nodes[end].word == "-" and end + 1 < len(nodes):
            end += 1
        # An operand may be only a part of a longer expression, as in 2 * amount > 5.
        before, after = nodes[start - 1].word if start else "", "".join(each.word for each in nodes[end + 1 : end + 2])
        is_whole = {before, after}.isdisjoint(_ARITHMETIC | {"||"})
        if self._is_literal(left) and len(rights) == 1:
            left, rights = rights[0], [left]
        use = self._binding.uses.get(left)
        if use and left.token is Token.NAME and self._has_several(use, operator, rights):
            self._any_item(nodes[start : end + 1], left, use, rights)
        elif use and is_whole:
            self._against(left, use, operator, rights)
        elif not use or before in _ARITHMETIC:
            self._against_computed(left, operator, rights, is_number=before in _ARITHMETIC)
        elif operator in _ORDER and after in _ARITHMETIC:
            self._as_number(left, use)
        for right in rights if operator in _ORDER and after not in (*_ARITHMETIC, "||") else ():
            if other := self._binding.uses.get(right):
                self._as_comparable(right, other)

    def _against(self, node: Node, use: Use, operator: str, others: Sequence[Node]) -> None:
        """A field's values beside literals, or beside whatever else."""
        reading, literals = self._reading(use.field), list(filter(self._is_literal, others))
        numbers = [each for each in others if each.token is Token.NUMBER or each.word == "-"]
        if operator in _MATCHING:
            self._matching(node, use, literals)
        elif operator in _EQUALITY and [each.literal for each in literals] == [""]:
            self._spell(node, use)
            opening, closing = self._wrappers.get(node, ("", ""))
            if not use.field.source.notation.has_types:  # there, an empty cell is null
                self._wrappers[node] = f"ifnull({opening}", f"{closing}, '')"
        elif reading.order is version_key or reading.choice == AS_DECIMAL:
            self._texts |= {each: _literal(each.literal) for each in literals}  # version = 1.10 is not 1.1
        elif reading.kind in (Kind.CODE, Kind.TEXT):
            self._texts |= {
                each: _literal(text)
                for each in literals
                if (text := reading.read(each.literal)) and text != each.literal
            }
            is_digits = reading.kind is Kind.CODE and literals and all(each.literal.isdigit() for each in literals)
            if (operator in _ORDER and (numbers or is_digits)) or (numbers and reading.kind is Kind.CODE):
                self._as_number(node, use)
                self._texts |= {each: each.literal for each in literals if each.literal.isdigit()}
        else:
            self._read_literals(node, use, operator, literals)
            for other in others if reading.kind is Kind.TIME and operator != "in" else ():
                if other.token in (Token.CALL, Token.GROUP) and other not in self._binding.uses:
                    self._call("time", other, use)  # it may be spelled in any way, as by strftime()

    def _read_literals(self, node: Node, use: Use, operator: str, literals: Sequence[Node]) -> None:
        field, reading = use.field, self._reading(use.field)
        strings = [each for each in literals if each.token is not Token.NUMBER or reading.kind is Kind.TIME]
        values = {each: _read(each.literal, field, reading) for each in strings}
        unread = [each.literal for each, value in values.items() if value is None]
        is_doubtful_date = (
            reading.kind is Kind.TIME and not reading.choice and any(read_time(e, DAY_FIRST) for e in unread)
        )
        if unread and (operator in _ORDER or is_doubtful_date):
            advice = " Write a date as 'YYYY-MM-DD'." * (reading.kind is Kind.TIME)
            raise GuardError(
                f"{field.name} holds {reading.kind.value} such as {field.example}, "
                f"which do not compare with '{unread[0][:40]}'.{advice}"
            )
        if unread:
            self._spell(node, use)  # as in amount = 'NA'
            self._texts |= {each: _literal(each.literal) for each in literals}
            return
        self._texts |= {each: _literal(value) for each, value in values.items()}
        if operator in _ORDER:
            self._as_comparable(node, use)

    def _against_computed(self, left: Node, operator: str, others: Sequence[Node], *, is_number: bool) -> None:
        """SQLite holds any number to be less than any text, so sum(amount) > '100' would never be true."""
        strings = [each for each in others if self._is_literal(each) and each.token is not Token.NUMBER]
        use = self._binding.use_of(split(left.items)[0])
        if left.word in ("date", "datetime") and use and use.field.kind is Kind.TIME:
            for each in strings:
                if time := read_time(each.literal, self._reading(use.field).choice):
                    time = time._replace(clock=time.clock or MIDNIGHT) if left.word == "datetime" else time
                    self._texts[each] = _literal(time.in_utc(with_clock=False))
        elif (is_number or left.word in (*_OF_NUMBERS, "count")) and operator not in _MATCHING:
            read = self._reading(use.field).read if use and use.field.kind is Kind.NUMBER else read_number
            self._texts |= {each: _literal(value) for each in strings if (value := read(each.literal)) is not None}

    def _matching(self, node: Node, use: Use, patterns: Sequence[Node]) -> None:
        """A pattern is about the spelling, unless it is the start of an ISO date and the cells are not spelled so."""
        is_iso = len(patterns) == 1 and _ISO_PATTERN.match(patterns[0].literal)
        if is_iso and use.field.kind is Kind.TIME and not _ISO_DAY.match(use.field.example.strip('"')):
            self._texts[patterns[0]] = _literal(patterns[0].literal.replace("T", " "))
        else:
            self._spell(node, use)

    def _is_start_of_iso(self, use: Use, call: Node) -> bool:
        """substr(placed, 1, 7) is after the month, whatever the spelling."""
        arguments = ["".join(map(str, each)) for each in split(call.items)[1:]]
        is_year_first = use.field.example[1:5].isdigit()
        is_start = call.word.startswith("substr") and arguments in (["1", "4"], ["1", "7"])
        return is_start and use.field.kind is Kind.TIME and not is_year_first and ":" not in use.field.example[:4]

    def _has_several(self, use: Use, operator: str, others: Sequence[Node]) -> bool:
        if any(each.word == "null" or (self._is_literal(each) and each.literal.startswith("[")) for each in others):
            return False
        is_plain_list = use.field.column.types - {type(None)} == {list} and all(map(self._is_literal, others))
        return use.is_list or (is_plain_list and operator in _EQUALITY)

    def _any_item(self, comparison: Sequence[Node], node: Node, use: Use, others: Sequence[Node]) -> None:
        """A list passes a comparison if any item does, and a negated one if none does."""
        words = [each.word for each in comparison]
        operator = next(word for word in words if word in _EQUALITY | _ORDER | _MATCHING)
        if use.field.kind in (Kind.NUMBER, Kind.TIME, Kind.FLAG):
            self._against(node, Use(use.field, use.table), operator, others)
        inner = self._wrappers.pop(node, ("", ""))
        # The list may also stand on the right, as in 'bug' in labels[].name.
        positive = {"not": "", "!=": "=", "<>": "=", "in": "=" if node is comparison[-1] else "in"}
        self._texts |= {each: positive[each.word] for each in comparison if each.word in positive}
        negation = "not " * any(word in ("not", "!=", "<>") for word in words)
        opening = f"{negation}exists (select 1 from json_each({self._name(node)}) where "
        self._texts[node] = f"{inner[0]}value{inner[1]}"
        self._wrappers[node] = "", ""
        self._wrappers[comparison[0]] = opening, ""
        self._suffixes[comparison[-1]] = ")"

    def _order_by(self, select: Select) -> None:
        for term in split(select.clauses.get("order", ())) if not select.is_compound else ():
            if not term or (len(term) > 1 and not term[1].word.isalpha()):
                continue
            result = term[:1] if term[0] in self._binding.uses else select.result(term[0])
            use = self._binding.use_of(result)
            if use and result and result[0].token is Token.NAME and not use.is_list and self._reading(use.field).strays:
                self._texts[term[0]] = self._name(result[0])
                self._as_comparable(term[0], use)

    def _spell(self, node: Node, use: Use) -> None:
        if use.field.kind is not Kind.TEXT:
            self._call("spelled", node, use, f", {use.row}")

    def _as_comparable(self, node: Node, use: Use) -> None:
        reading = self._reading(use.field)
        if reading.strays:
            self._call("comparable", node, use)
        elif reading.order:
            # A column's own collation does not reach past min() or max().
            self._wrappers[node] = "", f" collate {reading.order.__name__}"

    def _as_number(self, node: Node, use: Use) -> None:
        field = use.field
        if field.kind is Kind.TIME:
            raise GuardError(f"{field.name} holds times. To reckon with them, use julianday() or unixepoch().")
        if field.kind in (Kind.TEXT, Kind.CODE):
            self._call("number", node, use)
        else:
            self._as_comparable(node, use)

    def _call(self, function: str, node: Node, use: Use, more: str = "") -> None:
        self.called.append(use)
        self._wrappers[node] = f"_{function}({len(self.called) - 1}, ", f"{more})"

    def _is_literal(self, node: Node) -> bool:
        """A name in double quotes that is no column is a string to SQLite, and to many who write it."""
        is_quoted = node.token is Token.NAME and node.text[0] == '"' and len(node.parts) == 1
        is_string = is_quoted and node in self._compared and node not in self._binding.names
        return node.token in (Token.STRING, Token.NUMBER) or (is_string and node not in self._binding.uses)

    def _name(self, node: Node) -> str:
        if node in self._binding.sources:
            alias, name = self._binding.names[node]
            return quote(name) + f" as {quote(alias)}" * (alias not in ("", name))
        if node in self._binding.names:
            return ".".join(map(quote, filter(None, self._binding.names[node]))) or quote("")
        if node.token is Token.NAME and not self._is_literal(node) and not re.fullmatch(r"\w+(\.\w+)?", node.text):
            is_qualified = len(node.parts) == 2 and node.text[-1] in '"`]'
            return ".".join(map(quote, node.parts)) if is_qualified else quote(".".join(node.parts))
        return node.text

    def _written(self, node: Node) -> str:
        inner = "".join(item.space + self._written(item) for item in node.items)
        opening, closing = self._wrappers.get(node, ("", ""))
        own = self._texts[node] if node in self._texts else self._name(node) + inner + node.closing
        return f"{opening}{own}{closing}{self._suffixes.get(node, '')}"


def _read(text: str, field: Field, reading: Reading) -> Any:
    pattern = pattern_of(text)
    if reading.kind is Kind.NUMBER and pattern and reading.unit and pattern.unit not in ("", reading.unit):
        return None
    value = reading.read(text)
    return _time_as_number(text, field) if value is None and reading.kind is Kind.NUMBER else value


def _time_as_number(text: str, field: Field) -> float | None:
    """A date beside numbers that are dates too: 20250304, or the seconds or milliseconds since 1970."""
    time, digits = read_time(text), field.example.strip('"').partition(".")[0]
    if time is None or not time.day or not digits.isdigit():
        return None
    if len(digits) == len("20250304"):
        return int(time.day.replace("-", "")) if read_time(f"{digits}T000000") else None
    seconds = datetime.fromisoformat(time.in_utc(with_clock=True).replace(":60", ":59") + "Z").timestamp()
    return seconds * 10 ** (len(digits) - 10) if len(digits) in (10, 13, 16, 19) else None


def _literal(value: Any) -> str:
    return "'" + value.replace("'", "''") + "'" if type(value) is str else f"({value})".replace("inf", "1e999")
