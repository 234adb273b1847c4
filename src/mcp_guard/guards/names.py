"""Matching names against globs: as they are spelled, and as they look."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

_GLOB_PART = re.compile(r"\[!?+.[^\]]*\]|.", re.DOTALL)
_ASCII_TWINS = {"I": "l", "1": "l", "|": "l", "0": "o"}
_LATIN_VARIANT = re.compile(r"LATIN (?:LETTER SMALL CAPITAL|(?:SMALL|CAPITAL) LETTER) ([A-Z])(?: WITH .*)?")
_ACCENT = re.compile("[\u0300-\u036f]")
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def matches(glob: str, name: str) -> bool:
    """Whatever the letter case. For rules that grant, which a look-alike must not satisfy."""
    return fnmatchcase(_lower(name), _lower(glob))


def matches_some_extension(glob: str, prefix: str) -> bool:
    """Whether any name that starts with `prefix` can match."""
    return _walk(_lower(glob), _lower(prefix), lambda part, letter: fnmatchcase(letter, part), open_ended=True)


def resembles(glob: str, name: str) -> bool:
    """Also if a reader could take the name for one that matches. For rules that restrict."""
    if fnmatchcase(name.casefold(), glob.casefold()):
        return True
    return _walk(_visible(glob), _visible(name), _looks_like, open_ended=False)


def _walk(glob: str, name: Sequence[str], fits: Callable[[str, str], bool], *, open_ended: bool) -> bool:
    """Follows every place in the name that the glob so far can reach."""
    reached = {0}
    for part in _GLOB_PART.findall(glob):
        if open_ended and len(name) in reached:
            return True
        if part == "*":
            reached = set(range(min(reached), len(name) + 1))
        else:
            reached = {place + 1 for place in reached if place < len(name) and fits(part, name[place])}
        if not reached:
            return False
    return len(name) in reached


def _lower(text: str) -> str:
    """The Kelvin sign's lower case is a plain `k`, which would let it pass for one."""
    return text.replace("\u212a", "\ufffd").lower()


def _visible(text: str) -> str:
    """Without accents, invisible characters and decorative forms."""
    if not (text.isascii() and text.isprintable()):
        letters = _BLANK.sub("", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        text = unicodedata.normalize("NFC", "".join(c for c in letters if unicodedata.category(c) not in ("Cf", "Cc")))
    return text.strip()


@lru_cache(maxsize=4096)
def _looks_like(part: str, letter: str) -> bool:
    wanted = {part.lower()} if part.isascii() or len(part) > 1 else _lookalikes(part)
    return any(fnmatchcase(seen, each) for seen in _lookalikes(letter) for each in wanted)


def _lookalikes(letter: str) -> set[str]:
    """The letter itself and the ASCII that it can be read as, in lower case."""
    twins = {letter}
    if not letter.isascii():
        from confusable_homoglyphs.confusables import confusables_data  # type: ignore[import-untyped]

        twins |= {twin["c"] for form in (letter, letter.upper()) for twin in confusables_data.get(form, ())}
        twins |= {latin[1].lower() for twin in twins if len(twin) == 1 and (latin := _latin_variant(twin))}
        twins = {letter} | {twin for twin in twins if twin.isascii() and len(twin) == 1}
    return {twin.lower() for twin in twins} | {_ASCII_TWINS[twin] for twin in twins if twin in _ASCII_TWINS}


def _latin_variant(letter: str) -> re.Match[str] | None:
    return _LATIN_VARIANT.fullmatch(unicodedata.name(letter, ""))


def revealed(line: str) -> str:
    """For a person to judge: each character that would not show, or would move others, is spelled out."""
    return "".join(c if c.isprintable() and not _BLANK.match(c) else ascii(c)[1:-1] for c in line)
