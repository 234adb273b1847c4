"""The few lines on which a program's output turns, whatever the program: its tallies, and its exceptions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.excerpt import Quote
from mcp_guard.views.textual.headings import depth
from mcp_guard.views.textual.ordering import in_turns
from mcp_guard.views.textual.severity import Severity
from mcp_guard.views.textual.templates import Template, templates

# Two counts side by side: "3 to add, 1 to change" or "Failed: 2, Passed: 9".
_COUNT = r"(?:(?<![\w.:/-])\d{1,9}(?: [A-Za-z]{2,20}+){1,3}|[A-Za-z]{3}[:=] {0,8}+\d{1,9}+(?![\w:/-]|\.\d))"
_TALLY = re.compile(rf"{_COUNT}(?:[,;.] | \| | and | {{2,8}}+)[A-Za-z]{{0,20}}?{_COUNT}")
_WIDTH = 240
_COMMON, _MOST_COMMON = 10, 30
"""The lines that make a template common, and how many such templates others are compared with."""
_FEW, _MOST_SCANNED = 5, 5000
_REPETITIVE = 0.8


class Decisive:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines

    @cached_property
    def templates(self) -> list[Template]:
        return templates(self._lines)

    @cached_property
    def is_repetitive(self) -> bool:
        """Whether most lines follow a few templates, so that one that does not is news."""
        return sum(len(template.indexes) for template in self._common) > _REPETITIVE * len(self._lines)

    def lines(self) -> Iterator[int]:
        """Tallies and exceptions. Then, in repetitive text, a line of each kind, the most prominent first."""
        kinds = sorted(self._worded[:_MOST_SCANNED] if self.is_repetitive else [], key=self._prominence)
        return chain(self.verdicts(), (template.indexes[0] for template in kinds))

    def verdicts(self) -> Iterator[int]:
        """The tallies and the exceptions in turn, and of each that has only a few lines, all of them."""
        found = list(in_turns([self._tallies(), self._exceptions()]))
        few = (template.indexes[1:] for template in found if len(template.indexes) <= _FEW)
        return chain((template.indexes[0] for template in found), in_turns(few))

    def quote(self, index: int, width: int = _WIDTH, least: int = 2) -> Quote:
        """A template's first line says how many it stands for, if they are at least so many."""
        text = shorten(self._lines[index], width)
        if (template := self._by_first_line.get(index)) and len(template.indexes) >= least:
            text += f" [×{len(template.indexes)}{f', `{template.varying}` varies' * bool(template.varying)}]"
        return Quote(index, text)

    def _tallies(self) -> list[Template]:
        """Those that tell of a failure first, and then the last, which sums up the others."""
        seldom = (each for each in self._worded[-_MOST_SCANNED:] if len(each.indexes) * 20 < len(self._lines))
        found = [each for each in seldom if _TALLY.search(self._lines[each.indexes[0]], 0, _WIDTH)]
        return sorted(found, key=lambda each: (each.severity < Severity.ERROR, -each.indexes[-1]))

    def _exceptions(self) -> list[Template]:
        """Lines that read as a far commoner one does, but for a word: "will be destroyed" among "will be created"."""
        usual = [(frozenset(each.words), len(each.indexes)) for each in self._common]

        def is_exception(template: Template) -> bool:
            own = frozenset(template.words)
            return any(
                count >= 4 * len(template.indexes) and len(own - words) == 1 and 2 * len(own & words) >= len(words)
                for words, count in usual
            )

        return sorted(filter(is_exception, self._worded[:_MOST_SCANNED]), key=self._prominence)

    def _prominence(self, template: Template) -> tuple[int, ...]:
        return -template.severity, depth(self._lines[template.indexes[0]]), len(template.indexes)

    @cached_property
    def _worded(self) -> list[Template]:
        return [template for template in self.templates if template.words]

    @cached_property
    def _common(self) -> list[Template]:
        common = (template for template in self.templates if len(template.indexes) >= _COMMON)
        return sorted(common, key=lambda template: -len(template.indexes))[:_MOST_COMMON]

    @cached_property
    def _by_first_line(self) -> dict[int, Template]:
        return {template.indexes[0]: template for template in self._worded}
