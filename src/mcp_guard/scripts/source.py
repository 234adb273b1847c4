"""From what a model wrote to what the sandbox runs, and from the sandbox's errors to advice."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass, field

_FENCE = re.compile(r"\s*```[\w-]*[ \t]*\r?\n(.*?)\s*```\s*", re.DOTALL)
_MEMBERS = {"text", "data", "rows", "content", "ref"}
_CALLS = {"call", "call_each", "call_tool"}
_FUNCTIONS = "call, call_each, result, sql, replace and to_csv"
_MODULES = "json, re, math, datetime, time, collections, itertools, functools, statistics, decimal, base64 and hashlib"
_ADVICE = {
    r"No module named '(?:io|pandas|numpy|polars|sqlite3)": "Use .rows, sql(query, t=rows) and to_csv(rows).",
    r"No module named '(?:yaml|xml|toml)": "A result's .data is already parsed.",
    r"No module named '(?:requests|httpx|urllib|socket|subprocess)": "Only call(tool_ref, arguments) reaches outside.",
    r"No module named 'operator": "Use a lambda.",
    r"No module named|cannot import name": f"The sandbox has {_MODULES}.",
    r"PermissionError|FileNotFoundError|not supported in this": "There are no files or variables.",
    r"yield": "Build a list and return it.",
    r"method decorators|does not support subclassing": "Use plain functions and dicts.",
    r"cannot suspend in this synchronous context": "Call it in a loop or a comprehension, not in map or a key.",
    r"'Result' object|Result is not|not Result": "A result has .text, .data, .rows, .content and .ref.",
    r"^NameError": f"Beside plain Python there are {_FUNCTIONS}. Nothing is kept from earlier scripts.",
    r"^MemoryError": "That is past scripts.max_memory.",
    r"^TimeoutError": "That is past scripts.max_seconds. sql() is quicker than a loop.",
}


@dataclass(frozen=True)
class Source:
    written: str
    code: str
    """What runs. It is `written`, less what the sandbox cannot take, and with clearer errors for wrong keys."""
    tool_refs: list[tuple[str, int]] = field(default_factory=list)
    """The tools that it names in literals, each with its line."""
    texts: list[str] = field(default_factory=list)
    """Its string literals."""
    lines: dict[int, int] = field(default_factory=dict)
    """The line of `written` for each line of `code` that differs."""

    def mentions(self, word: str) -> bool:
        return word in self.written

    def place(self, line: int) -> str:
        """A line of `code`, as its author knows it."""
        number = self.lines.get(line, line)
        return f"line {number}: {''.join(self.written.split(chr(10))[number - 1 : number]).strip()[:120]}"


def prepared(script: str) -> Source:
    fenced = _FENCE.fullmatch(script)
    written = fenced[1] if fenced else script
    if written.lstrip("\r\n")[:1].isspace():
        written = textwrap.dedent(written)
    try:
        with warnings.catch_warnings(action="ignore"):  # about a backslash in a pattern
            tree = ast.parse(written)
        nodes = list(ast.walk(tree))
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        tool_refs = [(ref, node.lineno) for node in nodes if isinstance(node, ast.Call) and (ref := _tool_ref(node))]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # The sandbox knows newer syntax than this Python may, and names any mistake itself.
        return Source(written, written, texts=[written])
    try:
        tree = ast.fix_missing_locations(_Plain().visit(tree))
        code = ast.unparse(tree)
        pairs = zip(_statements(ast.parse(code)), _statements(tree), strict=True)
        return Source(written, code, tool_refs, texts, {new.lineno: old.lineno for new, old in pairs})
    except (SyntaxError, ValueError, RecursionError):
        return Source(written, written, tool_refs, texts)


def advice_on(error: str) -> str:
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, error)), "")


def _tool_ref(node: ast.Call) -> str | None:
    first = [*node.args, *(each.value for each in node.keywords if each.arg == "tool_ref")][:1]
    match node.func, first:
        case ast.Name(name), [ast.Constant(str(tool_ref))] if name in _CALLS:
            return tool_ref
    return None


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _Plain(ast.NodeTransformer):
    """Every call in the sandbox is synchronous, so `async` and `await` are dropped. Lookups go through the prelude."""

    def visit_Await(self, node: ast.Await) -> ast.AST:
        visited: ast.AST = self.visit(node.value)
        return visited

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return ast.copy_location(ast.FunctionDef(**dict(ast.iter_fields(self.generic_visit(node)))), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node.func, node.args:
            case ast.Attribute(ast.Name("asyncio"), "gather"), arguments:
                return ast.List(arguments, ast.Load())
            case ast.Attribute(ast.Name("asyncio"), "run" | "create_task"), [argument]:
                return argument
            case ast.Attribute(ast.Name("asyncio"), "sleep"), arguments:
                return _call("_sleep", *arguments)
            case ast.Attribute(ast.Name("json"), "loads"), [first, *others] if not isinstance(first, ast.Starred):
                node.args = [_call("_text", first), *others]
            case ast.Attribute(ast.Name("json"), "dumps"), [first, *others] if not isinstance(first, ast.Starred):
                node.args = [_call("_plain", first), *others]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_member = node.attr in _MEMBERS and isinstance(node.ctx, ast.Load)
        return _call("_member", node.value, ast.Constant(node.attr)) if is_member else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _call("_plain", node.value)
        is_key = isinstance(node.slice, ast.Name) or isinstance(getattr(node.slice, "value", None), str)
        return _call("_item", node.value, node.slice) if is_key and isinstance(node.ctx, ast.Load) else node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Delete(self, node: ast.Delete) -> ast.AST:
        """The sandbox has no `del`."""
        items = [each for each in node.targets if isinstance(each, ast.Subscript)]
        if any(isinstance(each.slice, ast.Slice) for each in items):
            return node
        pops = [
            ast.Call(ast.Attribute(_call("_plain", each.value), "pop", ast.Load()), [each.slice], []) for each in items
        ]
        return ast.copy_location(ast.Assign([ast.Name("_", ast.Store())], ast.List(list(pops), ast.Load())), node)
