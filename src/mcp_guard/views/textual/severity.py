"""How bad the news is that a line of a program's output brings."""

from __future__ import annotations

import re
from enum import IntEnum

_WIDTH = 400


class Severity(IntEnum):
    PASSED = -1
    NONE = 0
    SUSPECT = 1
    WARNING = 2
    ERROR = 3
    """Something went wrong, but the program may have gone on, or a test may have provoked it."""
    FAILURE = 4
    """The verdict of a test runner, a compiler or a crash."""


def _words(pattern: str, flags: int = re.IGNORECASE) -> re.Pattern[str]:
    """Words that stand alone, and not in a path, an option or a name."""
    return re.compile(rf"(?<![\w/.-])(?:{pattern})(?![\w/-]|\.\w)", flags)


# A test's name may hold any word, so the mark of a pass decides wherever it stands.
_PASSED = re.compile(
    r"^\W{0,12}(?:[✓✔√]|(?:ok|OK|PASS|SKIP|RUN)\b(?!=))|\b(?:PASSED|SKIPPED|XFAIL)\b|\.\.\. ?(?:ok|skipped|ignored)\b"
    r"|\.\.\. +Passed\b|^# Subtest"
)
_QUOTED_SOURCE = re.compile(r"[ >]*+\d++ ?[|│]")
_NONE_OF_THEM = re.compile(
    r"""\b(?:0|no) (?:error|fail|warning)\w*|(?:error|fail|warning)\w*["=: ]++(?:0|null|nil|none|false)\b(?!\.\d)""",
    re.IGNORECASE,
)
_FAILURE = re.compile(
    r"\b(?:FAIL(?:ED|URES?)?|Assertion\w*Error|Traceback|panic(?:ked at|:)|Segmentation fault|\w+Sanitizer:)(?![\w-])"
    r"|^\s*+(?:not ok\b|E {2,}\S|\d+\) \S|[✗✖✘✕×❌]|● (?!Console)|(?:Caused by|Failure|fatal):)|##\[error\]"
    r"|(?:^\s*|\d[:)] ?-? ?|\d  +)(?:fatal )?error(?:[:\[]| +\S)"
    r"|(?<![\w.:-])[1-9]\d* (?:\w+ )?(?:fail|error)|(?i:\bfail(?:ed|ures?)?[:= ] *[1-9]\d*\b(?![.:]\d))"
)
_LEVELS = {
    Severity.NONE: _words("info|debug|trace|verbose|silly|note|log"),
    Severity.WARNING: _words(r"\w*warn(?:ings?)?|deprecat\w*|(?-i:^W\d{4})"),
    Severity.ERROR: re.compile(
        _words(r"err|erro|errors?|exception|fatal|panic|fail|failed|failures?|crit|critical|severe|emerg").pattern
        + r"""|(?-i:[a-z](?:Error|Exception)(?::|$)|^[EF]\d{4} )|(?:" |status(?:_?code)?["=: ]{1,3})[45]\d\d\b"""
        + r"|exit(?:ed with)? (?:code|status)\W{1,3}[1-9]|错误|失败|异常|錯誤|失敗|エラー|오류|실패|ошибка",
        re.IGNORECASE,
    ),
}
_SUSPECT = _words(
    r"denied|refused|killed|abort\w*|segfault|timeout|timed out|can(?:no|')t|unable|could not|not found|no such"
    r"|out of memory|invalid|undefined|unhealthy|vulnerab\w+|conflict|corrupt\w*"
)
# A quick test that spares most lines the others.
_ANY_SIGN = re.compile(
    r"err|fail|fatal|panic|warn|deprec|except|crit|sever|emerg|trace|seg|sanit|caused|exit|status|no[t ]|can"
    r'|un[adh]|den|refus|kill|abort|time|memory|inval|vuln|confl|corr|" [45]|^ *+(?:e |[efw]\d|\d+\))'
)


def is_pass(line: str) -> bool:
    return bool(_PASSED.search(line, 0, _WIDTH))


def severity(line: str) -> Severity:
    """The level that stands first decides: "INFO retried after an error" is no error, though worth a look."""
    if is_pass(line):
        return Severity.PASSED
    if (line.isascii() and not _ANY_SIGN.search(line[:_WIDTH].lower())) or _QUOTED_SOURCE.match(line):
        return Severity.NONE
    line = _NONE_OF_THEM.sub("", line[:_WIDTH])
    places = {level: found.start() for level, words in _LEVELS.items() if (found := words.search(line))}
    first = min(places, key=places.__getitem__, default=Severity.NONE)
    if (failure := _FAILURE.search(line)) and (first is Severity.ERROR or failure.start() <= places.get(first, _WIDTH)):
        return Severity.FAILURE
    return first or (Severity.SUSPECT if Severity.ERROR in places or _SUSPECT.search(line) else Severity.NONE)
