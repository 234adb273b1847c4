"""Searching lines of text. A long line counts as its sentences, and words that stand near each other add up."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import accumulate

from mcp_guard.core import tokens
from mcp_guard.query.answer import Passage
from mcp_guard.query.search.hits import MOST_ANCHORS, Match
from mcp_guard.views.relevance import Query, Scores, best_first, total
from mcp_guard.views.textual.cutting import name_around
from mcp_guard.views.textual.headings import Headings

_PIECE = re.compile(r".{40,300}?(?:[.!?]\s++|[。！？])|.{1,300}\Z|.{150,300}[\s,;，；、]|.{300}", re.DOTALL)
_LONG_LINE = 300
_HEADING = re.compile(r"""\s*+(?:#{1,6} |- heading\b|={2,6} |diff --git |--- [^-]|~~~ \w|##\[group\]|\[[\w .-]++\]$)""")
_NAMELESS_HEADING = re.compile(r" *+- heading(?: \[[^\]]*+\])*+:")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_LABEL = re.compile(r"[A-Z][\w-]{1,20}:\s++\S|commit [0-9a-f]{7}")
_KINDS = ((re.compile(r"[0-9]++"), 0.13), (re.compile(r"\w++"), 0.02))
"""Lines are alike if only their numbers differ, and somewhat alike if only their words do."""
_THEN_A_NUMBER = r"""[a-z_]{0,8}[\s"':=]{1,4}([0-9]{1,18}(?:\.[0-9]++)?)"""
_WORD = re.compile(r"\w")
_OUTER_LINES = 3
_NEAR_CHARS = 300
_FAR_CHARS = 1200
_BLOCK_CHARS = 6000


class TextHaystack:
    most_tokens = 400

    def __init__(self, lines: Sequence[str], query: Query) -> None:
        self.lines = lines
        self._outline = Headings.of(lines)
        titles, quoted = self._outline.title_numbers, self._outline.in_diff
        self._lines = array("I")
        self._pieces: list[str] = []
        self._headings: list[int] = []
        fenced = False
        for number, line in enumerate(lines, 1):
            if line.strip():
                fenced ^= line.lstrip().startswith("```")
                underlined = number < len(lines) and _UNDERLINE.fullmatch(lines[number])
                if _NAMELESS_HEADING.fullmatch(line):
                    self._headings.append(len(self._pieces) + 1)  # its words are on the next line
                elif number in titles or (not (fenced or number in quoted) and (underlined or _HEADING.match(line))):
                    self._headings.append(len(self._pieces))
                pieces = [line] if len(line) <= _LONG_LINE else list(_sentences(line))
                self._pieces += pieces
                self._lines.extend([number] * len(pieces))
        self._offsets = array("I", accumulate(map(len, self._pieces), initial=0))
        self._shown: set[int] = set()
        self._words = query.words
        self.scores = query.scores(self._pieces)
        self.matches = self._matches()

    def show(self, anchor: int, allowance: int) -> Passage | None:
        if anchor in self._shown:
            return None
        first, last = self._surroundings(anchor, allowance)
        self._shown.update(range(first, last + 1))
        # Hits are not in the text's order, so each brings its own titles.
        under = [index for index in self._titles(anchor) if index < first]
        self._shown.update(under)
        titles = tuple((self._lines[index], self._joined(index, index)) for index in under)
        return Passage(self._lines[first], self._lines[last], self._joined(first, last), titles)

    def excerpt(self, allowance: int) -> str:
        """The best few stretches in their own order, with an ellipsis for each gap. Empty if nothing matches."""
        best = [match for match in self.matches[: 1 + allowance // 100] if match.score > 0.7 * self.matches[0].score]
        for match in best:
            self.show(match.anchor, allowance // len(best))
        parts = [
            ("…" * (index > 0) if index - 1 not in self._shown else "" if self._continues(index) else "\n")
            + self._pieces[index]
            for index in sorted(self._shown)
        ]
        return "".join(parts) + "…" * (bool(parts) and len(self._pieces) - 1 not in self._shown)

    def _matches(self) -> list[Match]:
        held = [(holder, sorted(holder)) for holder in self.scores if holder]
        own = total(self.scores)
        anchors = nlargest(MOST_ANCHORS, sorted(own), key=own.__getitem__)
        scores = {index: sum(self._worth(index, holder, order) for holder, order in held) for index in anchors}
        top = max(scores.values(), default=0)
        equals = [index for index, score in scores.items() if score > 0.9 * top]
        scores |= dict.fromkeys(self._peaks(equals), top + 0.1)
        # The tenth line of one kind tells less than the first of another.
        kinds: Counter[tuple[float, str]] = Counter()
        for index in best_first(scores):
            for varying, weight in _KINDS:
                kind = varying.sub("0", self._pieces[index])
                scores[index] *= (1 + kinds[weight, kind]) ** -weight
                kinds[weight, kind] += 1
        return [Match(scores[index], index, self._offsets[index] // (2 * _NEAR_CHARS)) for index in best_first(scores)]

    def _peaks(self, equals: list[int]) -> Iterator[int]:
        """Of many equal matches where a number follows a word, as in `duration=12`, the one with the largest."""
        for word in self._words:
            measure = re.compile(re.escape(word) + _THEN_A_NUMBER, re.IGNORECASE)
            sizes = {index: float(found[1]) for index in equals if (found := measure.search(self._pieces[index]))}
            if len(sizes) > 5:
                yield max(sizes, key=sizes.__getitem__)

    def _worth(self, index: int, holder: Scores, order: list[int]) -> float:
        """What a term adds to a piece: in it, near it, or in the heading above it."""
        if index in holder:
            return holder[index] * (1.15 if self._heading_over(index) == index else 1)
        worth = 0.7 * holder.get(self._heading_over(index), 0)
        at = bisect_left(order, index)
        for other in order[max(at - 1, 0) : at + 1]:
            gap = self._offsets[max(index, other)] - self._offsets[min(index, other) + 1]
            if self._lines[other] == self._lines[index]:
                worth = max(worth, 0.8 * holder[other] / (1 + gap / _FAR_CHARS))
            elif gap < _FAR_CHARS:
                worth = max(worth, 0.6 * holder[other] / (1 + gap / _NEAR_CHARS))
        return worth

    def _heading_over(self, index: int) -> int:
        at = bisect_right(self._headings, index)
        return self._headings[at - 1] if at else -1

    def _surroundings(self, anchor: int, allowance: int) -> tuple[int, int]:
        """Grow from the anchor by whatever is nearest, within its section. What follows a match tells more."""
        first = last = anchor
        behind = ahead = 0.0
        left = allowance - tokens.estimate(self._pieces[anchor])
        section = self._heading_over(anchor)
        while True:
            steps = {
                index: distance
                for index, distance in (
                    (first - 1, behind + 1.6 * self._step(first - 1, first)),
                    (last + 1, ahead + self._step(last + 1, last)),
                )
                if distance < _FAR_CHARS * 2 and index not in self._shown and self._heading_over(index) == section
            }
            if not steps:
                return first, last
            index = min(steps, key=steps.__getitem__)
            cost = tokens.estimate(self._pieces[index])
            if left < cost / 2:
                return first, last
            left -= cost
            if index < first:
                first, behind = index, steps[index]
            else:
                last, ahead = index, steps[index]

    def _step(self, to: int, beside: int) -> float:
        """How far it is to a neighbouring piece. A new line is further, and a new paragraph more so."""
        if not 0 <= to < len(self._pieces):
            return float("inf")
        return len(self._pieces[to]) + 80 * min(abs(self._lines[to] - self._lines[beside]), 3)

    def _titles(self, anchor: int) -> list[int]:
        """The pieces that say what a match belongs to: its heading, its block's labels, or the line it is under."""
        heading = self._heading_over(anchor)
        above = self._outline.above_line(self._lines[anchor])
        numbers = [number for number in above if number in self._outline.title_numbers]
        own = self._labels(anchor, heading)
        if not own and heading >= 0 and self._lines[heading] not in self._outline.title_numbers:
            own = [heading]
        elif not own:
            numbers += [number for number in above if _WORD.search(self.lines[number - 1])][-_OUTER_LINES:]
        return sorted({*own, *(bisect_left(self._lines, number) for number in numbers)})

    def _labels(self, anchor: int, heading: int) -> list[int]:
        """The nearest short run of `Label: value` lines, such as opens a commit or a mail."""
        run: list[int] = []
        for index in self._before(anchor + 1):
            if index > heading and _LABEL.match(self._pieces[index]):
                run.insert(0, index)
            elif len(run) > 1 or index <= heading:
                break
            else:
                run = []
        return run if 1 < len(run) <= 6 else []

    def _before(self, anchor: int) -> Iterator[int]:
        """The pieces that start a line, going back from the anchor as far as a block may reach."""
        earliest = bisect_left(self._offsets, self._offsets[anchor] - _BLOCK_CHARS)
        return (index for index in range(anchor - 1, earliest - 1, -1) if not self._continues(index))

    def _continues(self, index: int) -> bool:
        return 0 < index < len(self._lines) and self._lines[index] == self._lines[index - 1]

    def _joined(self, first: int, last: int) -> str:
        rest = (("" if self._continues(index) else "\n") + self._pieces[index] for index in range(first + 1, last + 1))
        return "…" * self._continues(first) + self._pieces[first] + "".join(rest) + "…" * self._continues(last + 1)


def _sentences(line: str) -> Iterator[str]:
    at = 0
    while piece := _PIECE.match(line, at):
        is_between_words = piece[0][-1].isspace() and "/" not in piece[0] and "\\" not in piece[0]
        end = piece.end() if is_between_words else name_around(line, piece.end())[1]
        yield line[at:end]
        at = end
