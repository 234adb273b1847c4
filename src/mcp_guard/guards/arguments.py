"""The user's rules for a tool's arguments. They refuse, and never rewrite."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp_guard.config.policy import ArgumentRule
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, Tool, as_object
from mcp_guard.core.patterns import compile_pattern, to_bytes
from mcp_guard.guards.verdicts import Refusal

LiesUnder = Callable[[str, Sequence[str]], bool]


def as_understood(tool: Tool, arguments: Json) -> Json:
    """The arguments as a lenient server reads them: JSON text stands for its value, where no string is expected."""
    parsed = {}
    for name, value in arguments.items():
        if isinstance(value, str) and value[:64].lstrip()[:1] in ("[", "{", "") and not _takes_text(tool, name):
            with suppress(ValueError):
                parsed[name] = jsontext.loads(value)
    return arguments | parsed if parsed else arguments


def argument_refusal(
    setting: str, rules: Mapping[str, ArgumentRule], arguments: Json, lies_under: LiesUnder
) -> Refusal | None:
    for name, rule in rules.items():
        for key, demand in _unmet(name, rule, arguments, lies_under):
            return Refusal.of_call("arguments", f"{setting}.{name}.{key}", f"`{name}` {demand}.")
    return None


def _takes_text(tool: Tool, name: str) -> bool:
    schema = as_object(as_object(tool.schema.get("properties")).get(name))
    return not schema or schema.get("type") == "string"


def _unmet(name: str, rule: ArgumentRule, arguments: Json, lies_under: LiesUnder) -> Iterator[tuple[str, str]]:
    found = list(_values_at(arguments, name.casefold()))
    given = [value for value in found if value is not None]
    if rule.required and (not given or len(given) < len(found)):
        yield "required", "is required"
    if rule.forbidden and given:
        yield "forbidden", "must be left out"
    for value in _items(given):
        text = value if isinstance(value, str) else jsontext.dumps(value)
        if rule.max_length is not None and len(text) > rule.max_length:
            yield "max_length", f"must be at most {rule.max_length} characters long, and is {len(text)}"
        if rule.allowed is not None and text not in rule.allowed:
            yield "allowed", f"must be one of {jsontext.dumps(rule.allowed)}"
        if rule.pattern is not None and not compile_pattern(rule.pattern).fullmatch(to_bytes(text)):
            yield "pattern", f"must match `{rule.pattern}` as a whole"
        if rule.under is not None and not lies_under(text, rule.under):
            yield "under", f"must be an absolute path under {' or '.join(rule.under)}"


def _values_at(holder: Any, path: str) -> Iterator[Any]:
    """The values at a dotted path, through any lists, and None for each object that lacks one.

    Letter case is ignored, as Go and .NET servers ignore it when they bind names.
    """
    for each in _items([holder]):
        found = False
        for key, value in as_object(each).items():
            folded = key.casefold()
            if folded == path:
                found = True
                yield value
            elif path.startswith(f"{folded}."):
                found = True
                yield from _values_at(value, path[len(folded) + 1 :])
        if not found:
            yield None


def _items(values: list[Any]) -> Iterator[Any]:
    pending = list(values)
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        else:
            yield value


_LONGEST_PATH = 4096


def lies_under(base: Path, path: str, folders: Sequence[str]) -> bool:
    """`base` is what the folders are relative to. A relative `path` never passes: only its server knows its base."""
    if len(path) > _LONGEST_PATH or not Path(path).is_absolute():
        return False
    try:
        roots = [(base / Path(folder).expanduser()).resolve() for folder in folders]
        # Some servers drop `..` before they follow links, and some after.
        targets = [Path(path).resolve(), Path(os.path.normpath(path)).resolve()]
    except (OSError, RuntimeError, ValueError):
        return False
    return all(any(target.is_relative_to(root) for root in roots) for target in targets)
