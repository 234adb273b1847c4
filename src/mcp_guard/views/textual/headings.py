"""Which lines stand under which, in text of any kind: by titles, and below those by indentation."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import compress, count

from mcp_guard.views.textual.lines import batches

INDENT = " \t\xa0│├└─┬"
TOP = -1
"""The parent of a line that has none."""

# A line stands under the nearest earlier one of a lower rank. An ordinary line's rank is its indentation.
_FILE, _COMMIT, _DIFF, _MARKDOWN, _FRAMED, _BLOCK = -40, -30, -29, -20, -10, -1
_TITLE = re.compile(
    r"(?P<commit>commit [0-9a-f]{7,64}\b)|(?P<diff>diff -)|(?P<markdown>#{1,6}) +\S"
    r"|(?P<framed>([=_*-])\5++>? .*[^\W_].* <?\5{2,}+\s*+$|\[[\w .\"/-]{1,80}\]\s*+$|.{1,200} \*{8,}+\s*+$)"
)
_FOLDER = re.compile(r"(?:[A-Za-z]:)?(?=\S*[./\\])[^\s:]++:\s*+$")
_PATH = re.compile(r"(?=\S*[./\\]\w)[^\s:]++\s*+$")
_FIRST_WORD = re.compile(r"\s{0,40}+(?:(?P<number>\d)|[A-Z][A-Za-z]{1,20}+(?= ))")
# Neither indented nor a title of any kind: more than one word or no path, and no mark at its end.
_ORDINARY = re.compile(r"(?!commit |diff )[^\W_][^\s./\\]*+(?:$|\S*+ .*+(?<![:* ]))(?<!:)")
_OPENS_ODDLY = re.compile(r"\n(?:[^\w./]|_|commit |diff )")
_BRANCH = re.compile(r"[ |]*[|`+\\]-- |[-+]/(?=[-+] )")
_IN_DIFF = ("+", "-", " ", "@@", "\\")
_MOST_LEVELS = 12

_FILE_TITLE = re.compile(
    r"""^(?!---\ .*+\n\+\+\+\ )  # which opens a diff
    (?P<open>(?:[=*-]{2,40}+>?\ ?|\#{1,6}\ )?(?:<?file(?:\ ?path|\ ?name)?[:=]\ ?)?["`']?)
    (?P<name>(?:[A-Z]:)?[\w./\\~@][^\n:"`<>=*]{0,300}?)
    (?P<close>["`']?(?:\ ?<?[=*-]{2,40}+|>|:(?:\ Error\b.*)?)?)\ *+\r?$""",
    re.MULTILINE | re.VERBOSE | re.IGNORECASE,
)
_DIFF_START = re.compile(r"^(?:diff -|index |@@ )", re.MULTILINE)
_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,9}$")
_RULE_ABOVE = re.compile(r"\n[=-]{3,}\s*\n\Z")
_NUMBERED, _OVER_NUMBERS = re.compile(r"\n\d++[:-](?!\d\d[:-])"), frozenset("\n")
_FEW_FILES, _SHORT_FILE = 30, 8


class Headings:
    """Of a text's lines that are not blank, each with its number."""

    def __init__(self, lines: Sequence[str], numbers: Sequence[int], files: Sequence[int] = ()) -> None:
        """`files` are the numbers of the lines that name a file."""
        self.parents = array("i")
        self.titles: set[int] = set()
        """The lines that head others by what they say, and not only by being indented less."""
        self.in_diff: set[int] = set()
        """The numbers of the lines that a diff quotes. They head nothing, whatever they look like."""
        self._lines, self._numbers, self._named = lines, numbers, set(files)
        self._unclosed = [(_FILE - 1, TOP, "")]
        self._is_fenced = False
        for batch in batches(lines):
            start, last = len(self.parents), len(self.parents) + len(batch) - 1
            # Most stretches of a long log or list are more of the same, which a few searches tell.
            is_unbroken = self._unclosed[-1][0] == 0 and numbers[last] - numbers[start - 1] == len(batch)
            if is_unbroken and not files and _are_plain("\n".join(["", *batch, ""])):
                self.parents.extend([self._unclosed[-2][1]] * len(batch))
                self._unclosed[-1] = 0, last, batch[-1]
            else:
                self._read(batch, start)

    def _read(self, lines: list[str], start: int) -> None:
        numbers, unclosed = self._numbers, self._unclosed
        for index, line in enumerate(lines, start):
            number = numbers[index]
            if (
                unclosed[-1][0] == 0
                and unclosed[-2][0] != _BLOCK
                and _ORDINARY.match(line)
                and number not in self._named
            ):
                unclosed[-1] = 0, index, line
                self.parents.append(unclosed[-2][1])
                continue
            is_named, follows_blank = number in self._named, number - numbers[index - 1] != 1
            if unclosed[-1][0] == _DIFF and not is_named and not line.startswith(("diff ", "commit ")):
                if line.startswith(_IN_DIFF) or not follows_blank:
                    self.parents.append(unclosed[-1][1])
                    self.in_diff.add(number)
                    continue
                unclosed.pop()
            if follows_blank:  # a block's title now heads only what is indented
                unclosed[:] = _without_block(unclosed)
            self._is_fenced = (self._is_fenced ^ line.startswith("```")) and not is_named
            rank = _FILE if is_named else depth(line) or (0 if self._is_fenced else self._rank(index, line))
            while unclosed[-1][0] >= rank or (unclosed[-1][0] >= 0 and _are_aligned(line, unclosed[-1][2])):
                unclosed.pop()
            self.parents.append(unclosed[-1][1])
            unclosed.append((rank, index, line))
            if rank < 0:
                self.titles.add(index)

    @classmethod
    def of(cls, lines: Sequence[str]) -> Headings:
        """From all of a text's lines."""
        numbers = array("I", compress(count(1), map(str.strip, lines)))
        return cls(list(filter(str.strip, lines)), numbers, file_titles("\n".join(lines)))

    @cached_property
    def title_numbers(self) -> set[int]:
        return {self._numbers[index] for index in self.titles}

    def above_line(self, number: int) -> list[int]:
        """As `above`, by the lines' numbers."""
        index = bisect_right(self._numbers, number) - 1
        return [self._numbers[at] for at in self.above(index)] if index >= 0 else []

    def above(self, index: int) -> list[int]:
        """The lines that this one stands under, the outermost first."""
        chain: list[int] = []
        while len(chain) < _MOST_LEVELS and (index := self.parents[index]) != TOP:
            chain.insert(0, index)
        return chain

    def _rank(self, index: int, line: str) -> int:
        line = line[:400]
        if title := _TITLE.match(line):
            if not title["markdown"]:
                return _COMMIT if title["commit"] else _DIFF if title["diff"] else _FRAMED
            # One # may as well begin a comment.
            if len(title["markdown"]) > 1 or (self._follows_blank(index) and self._follows_blank(index + 1)):
                return _MARKDOWN + len(title["markdown"])
        if line.rstrip().endswith(":"):
            return _BLOCK if self._follows_blank(index) or _FOLDER.match(line) else 0
        is_path = self._follows_blank(index) and _PATH.match(line)
        return _BLOCK if is_path and "".join(self._lines[index + 1 : index + 2])[:1].isdigit() else 0

    def _follows_blank(self, index: int) -> bool:
        return not 0 < index < len(self._numbers) or self._numbers[index] - self._numbers[index - 1] > 1


def _are_plain(lines: str) -> bool:
    """Whether no line is indented or may be a title. Each has a line feed on both sides."""
    return not (_OPENS_ODDLY.search(lines) or any(end in lines for end in (":\n", "*\n", " \n")))


def _are_aligned(line: str, other: str) -> bool:
    """In a column that is aligned to the right, a shorter number or word is not under a longer one."""
    if not (theirs := _FIRST_WORD.match(other)) or not (own := _FIRST_WORD.match(line)):
        return False
    return bool(own["number"] and theirs["number"]) or own.end() == theirs.end()


def _without_block(unclosed: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    ranks = [each[0] for each in unclosed]
    if _BLOCK not in ranks:
        return unclosed
    return [
        (0 if rank == _BLOCK else rank, at, line) for rank, at, line in unclosed if rank != _BLOCK or 0 not in ranks
    ]


def depth(line: str) -> int:
    """The indentation, with the lines that draw a tree and the signs that stand in the margin."""
    branch = _BRANCH.match(line) if "-- " in line or line[1:2] == "/" else None
    return branch.end() if branch else len(line) - len(line.lstrip(INDENT))


def file_titles(text: str) -> list[int]:
    """In a read of several files, the numbers of the lines that name them. They are framed alike, from the top on."""
    opening = "\n".join(text[:1000].removeprefix("\ufeff").split("\n")[:5])
    first = next((title for title in _FILE_TITLE.finditer(opening) if _frame(title) and _is_file(title)), None)
    if first is None or _DIFF_START.search(opening, 0, first.start()):
        return []
    frame = _frame(first)
    numbers, typed, number, counted_to = [], 0, 1, 0
    text = text.removeprefix("\ufeff")
    for title in _FILE_TITLE.finditer(text):
        if (
            (title["open"] or title["close"] or frame == _OVER_NUMBERS)
            and _frame(title) == frame
            and _names_a_file(title, text)
        ):
            number, counted_to = number + text.count("\n", counted_to, title.start()), title.start()
            numbers.append(number)
            typed += bool(_SUFFIX.search(title["name"]))
    are_long = len(numbers) <= _FEW_FILES or frame == _OVER_NUMBERS or text.count("\n") > _SHORT_FILE * len(numbers)
    return numbers if len(numbers) > 1 and 2 * typed >= len(numbers) and are_long else []


def _frame(title: re.Match[str]) -> frozenset[str]:
    """The marks around a name. A search sets a bare name above its file's numbered lines."""
    marks = frozenset([*title["open"], *title["close"].partition(" Error")[0], *re.findall("#+", title["open"])])
    return marks or (_OVER_NUMBERS if _NUMBERED.match(title.string, title.end()) else marks)


def _is_file(title: re.Match[str]) -> bool:
    name = title["name"]
    return bool(_SUFFIX.search(name)) or "/" in name.split()[0] or "\\" in name or "==>" in title["open"]


def _names_a_file(title: re.Match[str], text: str) -> bool:
    """A key in YAML ends with a colon too, but what follows that is indented."""
    if title["open"]:
        return _is_file(title)
    above = text[max(title.start() - 100, 0) : title.start()]
    indented = text[title.end() + 1 : title.end() + 2] in (" ", "\t")
    if _RULE_ABOVE.search(above):
        return _is_file(title) or not indented
    return _is_file(title) and not indented and (len(above) < 100 or above.endswith(("\n\n", "\n\r\n")))
