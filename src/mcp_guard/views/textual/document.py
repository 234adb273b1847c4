"""Documents: the lead text, an outline of headings with line ranges, and how each section opens."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice, takewhile

from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.excerpt import Excerpt, Passages, Quote
from mcp_guard.views.textual.ordering import spread
from mcp_guard.views.textual.shape import Shape

_LINK = re.compile(r"!?\[[^\[\]\n]{0,200}\]\([^()\s]{0,500}\)|<[^<>\n]{1,500}>|https?://\S+")
_SENTENCE = re.compile(r"[\w)*`\"][.!?:](?:\s|$|\[)|[。！？：]")
_LABELLED = r"(?:^|\n)\W{0,12}(?:warning|caution|danger|important|attention|caveat|security|deprecated|removed)\b"
_CALLOUT = re.compile(
    rf"{_LABELLED}|breaking(?: change|\W{{0,2}}[\]:])|drop(?:s|ped)? support|no longer support|backwards?.incompatible"
    r"|cve-\d|vulnerab|⚠"
)
# From the surest sign of a caveat to the weakest: a label, a ban or a condition, a word that limits.
_CAVEATS = [
    re.compile(pattern)
    for pattern in (
        rf"{_LABELLED}|(?:^|\n)\W{{0,12}}(?:note|exception|prerequisite|requirement)s?\b|⚠|注意|警告",
        r"\b(?:never|do not|don't|must|unless|except|make sure|ensure|beware|be careful|irreversibl\w+|permanently"
        r"|cannot be undone|not apply|before you)\b|^\W{0,4}(?:only|if|before)\b",
        r"\b(?:only|not|cannot|can't|won't|requires?|first|instead|however|loses?|lost)\b",
    )
]
_NEAR_PASSAGES, _INTRODUCTION, _LABEL_WORDS = 30, 8, 3
_HEADING_WIDTH, _LEAD_WIDTH, _OPENING_WIDTH = 100, 700, 180
_MANY_HITS, _MOST_LEVELS, _PROBES = 12, 12, 200
_LEAD_SEARCH, _SECTION_PASSAGES, _MOST_SCANNED = 300, 10, 5000


class Outlined(Shape):
    """Passages of which some are headings. `levels` has each heading's level by its index, in order."""

    def __init__(self, passages: Passages, levels: dict[int, int]) -> None:
        self.passages = passages
        self.levels = levels
        self.headings = list(levels)

    def context(self, index: int) -> Iterable[int]:
        at = bisect_right(self.headings, index)
        return self.headings[at - 1 : at]

    def above(self, index: int) -> list[int]:
        at = bisect_left(self.headings, index)
        heading, chain = self.headings[at - 1] if at else None, []
        while heading is not None:
            chain += [heading] * (self.ends[heading] >= index)
            heading = self._parents[heading]
        return chain[:_MOST_LEVELS][::-1]

    @cached_property
    def _parents(self) -> dict[int, int | None]:
        parents: dict[int, int | None] = {}
        parent = None
        for index in self.headings:
            while parent is not None and self.ends[parent] < index:
                parent = parents[parent]
            parents[index], parent = parent, index
        return parents

    def nearby(self, index: int) -> Iterable[int]:
        """A heading brings the start of its section."""
        if index in self.levels:
            return range(index + 1, index + 1 + _SECTION_PASSAGES)[: self.ends[index] - index]
        return super().nearby(index)

    @cached_property
    def ends(self) -> dict[int, int]:
        """The last passage of each heading's section."""
        ends = dict.fromkeys(self.headings, len(self.passages) - 1)
        unclosed: list[int] = []
        for index, level in self.levels.items():
            while unclosed and self.levels[unclosed[-1]] >= level:
                ends[unclosed.pop()] = index - 1
            unclosed.append(index)
        return ends

    def outline(self, excerpt: Excerpt, share: float) -> None:
        """Level by level. Of a level that is too long, the first few and an even sample of the others."""
        by_level = (
            [at for at in self.headings if self.levels[at] == level] for level in sorted({*self.levels.values()})
        )
        excerpt.take(chain.from_iterable(chain(row[:4], spread(row)) for row in by_level), share, quote=self.heading)

    def heading(self, index: int) -> Quote:
        if index not in self.levels:
            return super().heading(index)
        title = shorten(self.passages.texts[index].partition("\n")[0], _HEADING_WIDTH)
        return Quote(index, title, self.passages.lasts[self.ends[index]])


class Document(Outlined):
    name = "document"

    def describe(self) -> str:
        return "a document"

    def fill(self, excerpt: Excerpt) -> None:
        texts = self.passages.texts
        start = self._lead_start()
        excerpt.take(self._title(start), 0.2, _OPENING_WIDTH)
        excerpt.take(self.headings[:1], 0.1, quote=self.heading)
        self.outline(excerpt, 0.35)
        excerpt.take(self._lead(start, excerpt), 0.4, quote=lambda index: self._quote(index, _LEAD_WIDTH))
        callouts = [index for index in range(len(texts))[:_MOST_SCANNED] if _CALLOUT.search(texts[index][:200].lower())]
        excerpt.take(self._with_their_text(spread(callouts)), 0.12, quote=self._quote)
        if not self._is_running_text():
            self.take_oddities(excerpt, 0.15)
        excerpt.take([len(texts) - 1], 0.05, quote=self._quote)
        excerpt.take(self._openings(excerpt), 0.9 - excerpt.used, quote=self._quote)

    def find(self, words: str) -> dict[int, float]:
        """Words that stand all over a document name its topic, and the lead says most about that."""
        hits = super().find(words)
        lead = self._lead_start()
        if len(hits) > _MANY_HITS and hits.get(lead, 0) >= max(hits.values()) * 0.7:
            return {lead: hits[lead]} | hits
        return hits

    def caveats(self, index: int) -> Iterable[int]:
        """Those of the passage's own section, and of the text that opens each section around it."""
        around = self.above(index + (index in self.levels))
        start = around[-1] + 1 if around else 0
        near = range(max(start, index - _NEAR_PASSAGES), min(self._text_end(index), index + _NEAR_PASSAGES))
        signs: dict[int, int] = {}
        for heading in around:
            # What opens the whole document governs a passage only if it is labelled as a warning.
            patterns = _CAVEATS[:1] if heading == self.headings[0] else _CAVEATS
            signs |= self._signs(range(heading + 1, self._text_end(heading))[:_INTRODUCTION], patterns)
        signs |= self._signs(near, _CAVEATS)
        return self._with_their_text(sorted(signs, key=lambda at: (signs[at], abs(at - index))))

    def _signs(self, indexes: range, patterns: list[re.Pattern[str]]) -> dict[int, int]:
        """For each passage that reads as a caveat, the first of the patterns that it has."""
        texts = {at: self.passages.texts[at][:_LEAD_WIDTH].lower() for at in indexes if not self.is_aside(at)}
        return {
            at: rank
            for rank, pattern in reversed(list(enumerate(patterns)))
            for at, text in texts.items()
            if pattern.search(text) and not text.startswith("```")
        }

    def _with_their_text(self, indexes: Iterable[int]) -> Iterator[int]:
        """A label such as "Warning" may stand alone above what it says."""
        for index in indexes:
            yield from range(index, index + 1 + (len(self.passages.texts[index].split()) <= _LABEL_WORDS))

    def _text_end(self, index: int) -> int:
        """Where the next heading of any level stands."""
        at = bisect_right(self.headings, index)
        return self.headings[at] if at < len(self.headings) else len(self.passages)

    def is_aside(self, index: int) -> bool:
        """Whether a passage is no part of the document's own text."""
        return False

    def _is_running_text(self) -> bool:
        """Whether it has sentences, and is not a list of like things, whose odd one is worth showing."""
        probe = self.passages.texts[:: len(self.passages) // _PROBES + 1]
        return sum(bool(_SENTENCE.search(text, 0, _LEAD_WIDTH)) for text in probe) > len(probe) / 5

    def _lead_start(self) -> int:
        """The first real sentence, past the menus and badges. Where none comes soon, the start."""
        texts = self.passages.texts
        title = next((at for at in self.headings if self.levels[at] == 1 and at < _LEAD_SEARCH), 0)
        opening = takewhile(lambda at: at <= self.ends.get(title, at), range(title, len(texts))[:_LEAD_SEARCH])
        own = (at for at in opening if at not in self.levels and not self.is_aside(at))
        first = next((at for at in own if _is_prose(texts[at])), 0)
        return first if bisect_right(self.headings, first) <= 3 else 0

    def _title(self, start: int) -> Iterator[int]:
        """What stands before the lead, such as a date and an author, from the first heading on."""
        first = self.headings[0] if self.headings and self.headings[0] <= start else 0
        before = chain(range(min(start, 1)), range(first, start))
        return islice((at for at in before if at not in self.levels and self._has_words(at)), 10)

    def _lead(self, start: int, excerpt: Excerpt) -> Iterator[int]:
        """An unbroken run from the start: it ends with the first passage that does not fit."""
        for index in range(start, len(self.passages))[:_LEAD_SEARCH]:
            if index in self.levels or self._has_words(index):
                yield index
                if not excerpt.has(index):
                    return

    def _openings(self, excerpt: Excerpt) -> Iterable[int]:
        """The first passage of each section in the outline, or else passages from all over."""
        if len(self.headings) < 3:
            return islice(spread(range(len(self.passages))), 12)
        return [at + 1 for at in sorted(excerpt.quotes) if at in self.levels and self._has_words(at + 1)]

    def _has_words(self, index: int) -> bool:
        if index == len(self.passages) or self.is_aside(index):
            return False
        text = self.passages.texts[index][:_LEAD_WIDTH]
        return sum(map(str.isalnum, _LINK.sub("", _LINK.sub("", text)))) > len(text) / 6

    def _quote(self, index: int, width: int = _OPENING_WIDTH) -> Quote:
        return self.heading(index) if index in self.levels else Quote(index, shorten(self.passages.texts[index], width))


def _is_prose(text: str) -> bool:
    plain = _LINK.sub("", text[:_LEAD_WIDTH])
    return len(plain.encode(errors="replace")) > 80 and not text.startswith("|") and bool(_SENTENCE.search(plain))
