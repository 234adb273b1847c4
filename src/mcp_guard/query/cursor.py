"""A cursor is a place in an answer and six check digits.

The digits tell which query it continues, so a cursor needs no selector beside it. They also depend on the place, so
that a guessed page number is refused rather than read as one. Digits are the cheapest to spell, and may come as a
number.
"""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass

from mcp_guard.core.model import GuardError

_CURSOR = re.compile(r"([0-9]{1,15})([0-9]{6})")
_TAGS = 10**6
_REFUSAL = (
    "This cursor does not belong to this result and selector. Pass the cursor from the last reply, alone or with the"
    " same selector, or leave it out to start over. To jump, use `lines` or `path`."
)


@dataclass(frozen=True)
class Cursors:
    subject: str
    """Whatever decides the text that the cursors point into."""

    @property
    def tag(self) -> int:
        return _digest(self.subject)

    def at(self, offset: int) -> str:
        return f"{offset}{(self.tag + _digest(str(offset))) % _TAGS:06}"

    def offset(self, cursor: str) -> int:
        if cursor and tag_of(cursor) != self.tag:
            raise GuardError(_REFUSAL)
        return int(cursor or 0) // _TAGS


def tag_of(cursor: str) -> int:
    """The tag of the subject that a cursor points into."""
    if not (match := _CURSOR.fullmatch(cursor)):
        raise GuardError(_REFUSAL)
    return (int(match[2]) - _digest(match[1])) % _TAGS


def _digest(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass")) % _TAGS
