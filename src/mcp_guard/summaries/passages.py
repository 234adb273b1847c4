"""Finds the plain prose in a text. Whatever might be something else is not prose, and so is never sent to a model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcp_guard.core.tokens import estimate

CHUNK_TOKENS = 500
"""With the instructions and the answer, this fits the smallest context that Ollama gives a model."""
MIN_CHUNK_TOKENS = 80

_Span = tuple[int, int]
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_FENCE = re.compile(r"[\s>*+\d.-]*+(`{3,}(?=[^`]*$)|~{3,})")
_UNDERLINE = re.compile(r"([=~^-])\1+\s*")
_HEADING = re.compile(r"\s*+(?:#|=+ |(?:\*\*|__).*(?:\*\*|__):?\s*$)")
_TITLE_LENGTH = 50
_NOT_PROSE = re.compile(
    r"""
      ^(?:\ {4}|\t|[$>]\ |\+\+\+\ |\W?\d{4}[-/]\d\d|\W?\d\d:\d\d)  # indented code, shells, quotes, diffs and logs
    | ^\W?(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL|Traceback)\b | ^[\w.]*(?:Error|Exception):
    | [{}][;,)]?\s*?$ | \);\s*?$ | \):\s*?$ | ^[\w.]+\ ?[:+]?=
    | \|
    | <[^\s\d=] | \[/?[A-Z_]{3,}\]  # markup, which is also how a chat template ends the data and starts an order
    """,
    re.VERBOSE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"""[.!?।][)"'”’*]*(?:\s+|$)|[。！？]\s*""")
_SHORT_FORM = re.compile(r"(?:\b(?:\w|[A-Z][a-z]{1,2}|vs|cf|approx|incl|excl)|\n[ \t]*\d{1,3})\Z")
_SYMBOL = re.compile(r"[\d=(){}\[\]<>_/\\$&*+#@%^~`]")
_MAX_SYMBOL_SHARE = 0.2


@dataclass(frozen=True)
class Chunk:
    """A stretch of prose that is summarized by one call. `start` and `end` are offsets in the whole text."""

    start: int
    end: int
    text: str
    tokens: int


def prose_chunks(text: str) -> list[Chunk]:
    """The text's prose in order, in chunks that end with a sentence and never reach across anything else."""
    spans: list[_Span] = []
    tokens = 0
    for start, end in _pieces(text):
        size = estimate(text[start:end])
        if spans and tokens + size <= CHUNK_TOKENS and not text[spans[-1][1] : start].strip():
            spans[-1] = (spans[-1][0], end)
            tokens += size
        else:
            spans.append((start, end))
            tokens = size
    chunks = [Chunk(start, end, text[start:end], estimate(text[start:end])) for start, end in spans]
    return [chunk for chunk in chunks if MIN_CHUNK_TOKENS <= chunk.tokens <= 2 * CHUNK_TOKENS]


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in _sentence_spans(text, 0, len(text))]


def _pieces(text: str) -> Iterator[_Span]:
    """Each paragraph of prose, or its sentences if it is too long for one chunk."""
    for start, end in _paragraphs(text):
        paragraph = text[start:end]
        if not _reads_as_prose(paragraph):
            continue
        if estimate(paragraph) <= CHUNK_TOKENS:
            yield start, start + len(paragraph.rstrip())
        else:
            yield from _sentence_spans(text, start, end)


def _reads_as_prose(paragraph: str) -> bool:
    return (
        _SENTENCE_END.search(paragraph) is not None
        and _NOT_PROSE.search(paragraph) is None
        and len(_SYMBOL.findall(paragraph)) <= _MAX_SYMBOL_SHARE * len(paragraph)
    )


def _paragraphs(text: str) -> Iterator[_Span]:
    """Runs of lines between blank lines, headings, fenced blocks and the hunks of a diff."""
    lines = _LINE.findall(text)
    fence, in_hunk = "", False
    start = at = 0
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if fence:
            apart = True
            if (bare := line.strip("> \t\r\n")).startswith(fence) and not bare.strip(fence[0]):
                fence = ""
        elif opening := _FENCE.match(line):
            apart, fence = True, opening[1]
        else:
            in_hunk = line.startswith("@@") or (in_hunk and line[0] in " +-\\\r\n")
            apart = in_hunk or line.isspace() or _is_heading(line, following, opens_paragraph=start == at)
        if apart:
            if start < at:
                yield start, at
            start = at + len(line)
        at += len(line)
    if start < at:
        yield start, at


def _is_heading(line: str, following: str, *, opens_paragraph: bool) -> bool:
    if _HEADING.match(line) or _UNDERLINE.fullmatch(line) or _UNDERLINE.fullmatch(following):
        return True
    return opens_paragraph and len(line) < _TITLE_LENGTH and line.rstrip()[-1].isalnum() and following[:1].isupper()


def _sentence_spans(text: str, start: int, end: int) -> Iterator[_Span]:
    ends = (match for match in _SENTENCE_END.finditer(text, start, end) if _is_full_stop(text, match))
    for stop in [*(match.end() for match in ends), end]:
        if sentence := text[start:stop].rstrip():
            yield start, start + len(sentence)
        start = stop


def _is_full_stop(text: str, end: re.Match[str]) -> bool:
    """Half a sentence may say the opposite of the whole, so after "e.g." or "Dr." and in doubt it goes on."""
    is_short_form = end[0].startswith(".") and _SHORT_FORM.search(text, max(end.start() - 8, 0), end.start())
    return not (is_short_form or text[end.end() : end.end() + 1].islower())
