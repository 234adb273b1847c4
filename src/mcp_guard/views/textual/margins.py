"""What stands before a log's lines: the time, and the job or step that a runner adds."""

from __future__ import annotations

import re
from collections.abc import Sequence

_TIME = r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d[\d.,:+Z-]{0,16}+\]?"
# `gh run view --log` names the job and the step, GitLab the stream, and BuildKit the step and its seconds.
_MARGIN = rf"(?:(?:[^\t\n]{{1,200}}+\t){{2}}\ufeff?)?{_TIME}(?: \d\d[OE][ +]| |$)|#\d{{1,4}} \d++\.\d++(?: |$)"
_AT_START = re.compile(_MARGIN)
_AT_LINE_START = re.compile(rf"\n(?:{_MARGIN})", re.MULTILINE)
_RUNNERS = (" ##[", "[Pipeline] ", " section_start:", "] RUN ")
_LETTER_AND_DATE = re.compile(r"[IWEF]\d{4} \d\d:")


def unstamped(line: str) -> str:
    return line[margin.end() :] if (margin := _AT_START.match(line)) else line


def is_stamped(lines: Sequence[str]) -> bool:
    """Whether lines begin with the time of day, which makes a log of whatever else they look like."""
    return sum(bool(_AT_START.match(line) or _LETTER_AND_DATE.match(line)) for line in lines) > len(lines) * 0.2


def is_from_a_runner(text: str) -> bool:
    """Whether a CI system or an image build printed the text. The times in a service's own log are part of its news."""
    return any(mark in text for mark in _RUNNERS)


def without_margins(text: str) -> str:
    """The first and the last line keep theirs, which tell when the run began and ended."""
    last = max(text.rfind("\n", 0, len(text.rstrip())), 0)
    return _AT_LINE_START.sub("\n", text[:last]) + text[last:]
