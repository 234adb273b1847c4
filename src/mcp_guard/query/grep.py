"""`grep`: the lines that match a regular expression or, in one-line data, the values that do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.amounts import counted
from mcp_guard.core.model import GuardError
from mcp_guard.parsers.detect import Data, parse_data
from mcp_guard.parsers.screen import split_lines, visible
from mcp_guard.query.answer import Answer, Value, gather
from mcp_guard.query.tree import Path, is_leaf, leaf_text, members
from mcp_guard.views.textual.cutting import name_around
from mcp_guard.views.textual.headings import Headings

_LONG_LINE = 400
_AROUND_MATCH = 120
_CONTEXT_CHARS = 160
_DATA_LINE = 2000
_SLASHED = re.compile(r"/(.+)/[gimsu]*", re.DOTALL)


def one_line_data(text: str) -> Data | None:
    """The text's data, if its lines are too long for their numbers to say where a match is."""
    lines = text.strip().count("\n") + 1
    return parse_data(text) if lines == 1 or len(text) > lines * _DATA_LINE else None


def grep(text: str, data: Data | None, query: str, as_json: bool) -> Answer:
    lines = split_lines(text)
    for pattern, reading in _readings(query):
        if data:
            count, body = gather((found.write(as_json) for found in _values(data.value, pattern)), "match", "matches")
            if body:
                return Answer(count + reading, body)
        if found := _matching_lines(lines, pattern):
            _, body = gather(_with_context(lines, found, as_json), "line")
            return Answer(f"{counted(len(found), 'matching line')} of {len(lines)}{reading}", body)
    return Answer(f"No match in {counted(len(lines), 'line')}, in any letter case. `search` takes loose words.")


def _readings(query: str) -> list[tuple[re.Pattern[str], str]]:
    """The pattern as typed, then what else it may have meant, each with the words that own up to it."""
    try:
        readings = {re.compile(query, re.MULTILINE): ""}
    except (re.error, OverflowError, RecursionError) as error:
        raise GuardError(f"Bad regular expression: {error}. Put \\ before a literal ( [ * + or ?.") from None
    others = [
        (query, ", ignoring case"),
        (query.replace(r"\|", "|"), r", reading \| as |"),
        (slashed[1] if (slashed := _SLASHED.fullmatch(query)) else query, ", without the slashes"),
        (re.escape(query) if re.search(r"[$^*+?(\[]", query) else query, ", as plain text"),
    ]
    for source, reading in others:
        with suppress(re.error):
            readings.setdefault(re.compile(source, re.MULTILINE | re.IGNORECASE), reading)
    return list(readings.items())


def _values(root: Any, pattern: re.Pattern[str]) -> Iterator[Value]:
    """The pattern may name a value, a key, or both as JSON spells them."""
    comma = "," * pattern.pattern.endswith(",")
    stack: list[tuple[Path, Iterator[tuple[Any, Any]]]] = [((), members(root))]
    while stack:
        path, remaining = stack[-1]
        for key, value in remaining:
            name = f'"{key}"' if isinstance(key, str) else ""
            if not is_leaf(value):
                if name and pattern.search(f"{name}:"):
                    yield Value((*path, key), _opening(value))
                stack.append(((*path, key), members(value)))
                break
            text = leaf_text(value)
            if pattern.search(text):
                shown = value if len(text) <= _LONG_LINE else " ".join(_windows(text, pattern))
                yield Value((*path, key), shown)
            else:
                spelled = (f'"{text}"' if type(value) is str else text) + comma
                if pattern.search(f"{name}:{spelled}") or pattern.search(f"{name}: {spelled}"):
                    yield Value((*path, key), _opening(value))
        else:
            stack.pop()


def _opening(value: Any) -> Any:
    text = leaf_text(value)
    return value if len(text) <= _LONG_LINE else _clipped(text)


def _matching_lines(lines: Sequence[str], pattern: re.Pattern[str]) -> dict[int, list[str]]:
    """For each line that matches, what to show of it."""
    found = {}
    for index, line in enumerate(lines):
        plain = visible(line) if "\x1b" in line or "\r" in line else line
        if pattern.search(plain) or (plain is not line and pattern.search(plain := line)):
            found[index] = [plain] if len(plain) <= _LONG_LINE else list(_windows(plain, pattern))
    if not found and re.search(r"\\n|\n|\(\?s", pattern.pattern):
        text, index, position = "\n".join(lines), 0, 0
        for match in pattern.finditer(text):
            index, position = index + text.count("\n", position, match.start()), match.start()
            spanned = range(index, index + match[0].rstrip("\n").count("\n") + 1)
            found |= {each: [lines[each]] for each in spanned}
    return found


def _windows(text: str, pattern: re.Pattern[str]) -> Iterator[str]:
    """The stretches of a long text around its matches."""
    start = end = 0
    for match in pattern.finditer(text):
        if not end or match.start() - _AROUND_MATCH > end or (end - start > _LONG_LINE and match.start() >= end):
            if end:
                yield _marked(text, start, end)
            start = max(end, match.start() - _AROUND_MATCH)
        elif end - start > _LONG_LINE and match.end() <= end:
            continue
        end = min(len(text), match.end() + _AROUND_MATCH)
    yield _marked(text, start, end)


def _marked(text: str, start: int, end: int) -> str:
    start, end = name_around(text, start)[0], name_around(text, min(end, len(text)))[1]
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def _clipped(text: str) -> str:
    return _marked(text, 0, _CONTEXT_CHARS)


def _with_context(lines: Sequence[str], found: dict[int, list[str]], as_json: bool) -> Iterator[str]:
    """As grep writes it: `12:` before a match and `13-` before its context. The more matches, the less context.

    The titles that a match stands under are context too, however far above it they are.
    """
    reach = 2 if len(found) <= 5 else 1 if len(found) <= 20 else 0
    near = {index + step for index in found for step in range(-reach, reach + 1)}
    headings = Headings.of(split_lines(visible("\n".join(lines))))
    above = {number for index in found for number in headings.above_line(index + 1)}
    near.update(number - 1 for number in above & headings.title_numbers)
    for index in sorted(near.intersection(range(len(lines)))):
        key, mark = ("text", ":") if index in found else ("context", "-")
        for text in found.get(index) or filter(str.strip, [_clipped(visible(lines[index]))]):
            yield jsontext.dumps({"lines": str(index + 1), key: text}) if as_json else f"{index + 1}{mark} {text}"
