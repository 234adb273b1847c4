"""A cursor is a place in an answer and three check digits.

It holds no state, so any gateway can follow it. The check ties it to one result and selector, so that a guessed
page number is refused rather than read as a place. Digits are the cheapest to spell, and may come as a number.
"""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass

from mcp_guard.core.model import GuardError

_CURSOR = re.compile(r"([0-9]{1,15})[0-9]{3}")


@dataclass(frozen=True)
class Cursors:
    subject: str
    """Whatever decides the text that the cursors point into."""

    def at(self, offset: int) -> str:
        check = zlib.crc32(f"{offset} {self.subject}".encode(errors="surrogatepass")) % 1000
        return f"{offset}{check:03}"

    def offset(self, cursor: str) -> int:
        if not cursor:
            return 0
        if (match := _CURSOR.fullmatch(cursor)) and self.at(int(match[1])) == cursor:
            return int(match[1])
        raise GuardError(
            "This cursor does not belong to this result and selector. Pass the cursor from the last reply with the"
            " same selector as then, or leave it out to start over. To jump, use `lines` or `path`."
        )
