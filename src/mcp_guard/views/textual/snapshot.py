"""A browser's accessibility snapshot: its controls, headings and text, with the references to click them by."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain, takewhile

from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.document import Outlined
from mcp_guard.views.textual.excerpt import Excerpt, Passages, Quote
from mcp_guard.views.textual.ordering import in_turns
from mcp_guard.views.textual.shape import Source, share_of
from mcp_guard.views.textual.templates import without_digits

_REFERENCE = re.compile(r" *(?:- .*\[ref=\w+\]|uid=\w+ )")
_NODE = re.compile(r"( *)(?:- '?|uid=\w+ )(/?[A-Za-z]+)((?: \[[^\]]*\])*+:?$)?")
_LEVEL = re.compile(r'level="?([1-6])')
_NAME = re.compile(r'"([^"]*)"')
_NAMELESS_HEADING = re.compile(r"- heading(?: \[[^\]]*\])*+:")
_HANDLE = re.compile(r" \[ref=\w+\]")
_CELLS = {"cell", "gridcell", "columnheader", "rowheader"}
_ALERTS = {"alert", "alertdialog", "dialog", "status"}
_FIELDS = {"textbox", "searchbox", "combobox", "checkbox", "radio", "switch", "slider", "spinbutton", "listbox"}
_CONTROLS = _FIELDS | {"button", "tab", "menuitem"}
_KEPT_BARE = _ALERTS | _CONTROLS | {"main", "heading", "link"}
_CLICKABLE = " [cursor=pointer]"
_TEXT = {"text", "StaticText"}
_INLINE = {"text", "link", "code", "strong", "emphasis", "superscript", "StaticText"}
_RUN_LINES, _WIDTH, _LEAD_WIDTH = 12, 160, 700


class Snapshot(Outlined):
    name = "snapshot"

    def __init__(self, passages: Passages, roles: list[str]) -> None:
        headings = (index for index, role in enumerate(roles) if role == "heading")
        super().__init__(passages, {index: _level(passages.texts[index]) for index in headings})
        self._roles = roles

    def describe(self) -> str:
        return "a page snapshot, without /url lines, bare wrappers and cells that their row repeats"

    def fill(self, excerpt: Excerpt) -> None:
        every = range(len(self._roles))
        main = next((index for index in every if self._roles[index] == "main"), next(iter(self.headings), 0))
        excerpt.take(self._with({""}), 0.15, _WIDTH)
        excerpt.take(chain.from_iterable(range(index, index + 4) for index in self._with(_ALERTS)), 0.15)
        excerpt.take(self._varied(self._with(_FIELDS) + self._with(_CONTROLS - _FIELDS)), 0.25, _WIDTH)
        self.take_oddities(excerpt, 0.15)
        self.outline(excerpt, 0.35)
        lead = takewhile(lambda index: index == main or excerpt.has(index - 1), every[main:])
        excerpt.take(lead, 0.35, _LEAD_WIDTH)
        excerpt.take(self._varied(self._with({"link"})), 0.15, _WIDTH)

    def heading(self, index: int) -> Quote:
        return replace(super().heading(index), text=shorten(self.passages.texts[index], _WIDTH))

    def _with(self, roles: set[str]) -> list[int]:
        return [index for index, role in enumerate(self._roles) if role in roles]

    def _varied(self, indexes: list[int]) -> list[int]:
        """A button that every row repeats waits for those that stand once."""
        alike: dict[bytes, list[int]] = defaultdict(list)
        for index in indexes:
            alike[without_digits(self.passages.texts[index][:_WIDTH])].append(index)
        return list(in_turns(group[:2] for group in alike.values()))


def parse(source: Source) -> Snapshot | None:
    """Bare wrappers and cells that their row spells out are passed over. A sentence with links is one passage."""
    if share_of(_REFERENCE, source.sample) < 0.15:
        return None
    rows: list[tuple[str, int, int]] = []
    roles: list[str] = []
    run_depth, run_lines, row = -1, 0, ""
    for line, number in zip(source.filled.texts, source.filled.firsts, strict=True):
        node = _NODE.match(line)
        depth, role = (len(node[1]), node[2]) if node and (node[1] or _REFERENCE.match(line)) else (0, "")
        if role == "/url" or line.rstrip() in ("```", "```yaml"):
            continue
        if node and node[3] is not None and role and role not in _KEPT_BARE and _CLICKABLE not in line:
            run_depth = -1
            continue
        if role == "row":
            row = line[:_LEAD_WIDTH]
        elif role in _CELLS and (name := _NAME.search(line)) and name[1] in row:
            continue
        text = line.strip().replace(_CLICKABLE, "")
        inline = role in _INLINE
        if inline and rows and _NAMELESS_HEADING.fullmatch(rows[-1][0]):  # its words are in its first node
            rows[-1] = f"{rows[-1][0]}\n{text}", rows[-1][1], number
        elif inline and depth == run_depth and run_lines < _RUN_LINES and (role in _TEXT or roles[-1] in _TEXT):
            rows[-1] = f"{rows[-1][0]}\n{text}", rows[-1][1], number
            roles[-1], run_lines = "text", run_lines + 1
        else:
            rows.append((text, number, number))
            roles.append(role)
            run_depth, run_lines = depth if inline else -1, 1
    handles = {index: ref[0] for index, (text, _, _) in enumerate(rows) if (ref := _HANDLE.search(text))}
    return Snapshot(replace(Passages.of(rows), handles=handles), roles) if rows else None


def _level(heading: str) -> int:
    level = _LEVEL.search(heading)
    return int(level[1]) if level else 2
