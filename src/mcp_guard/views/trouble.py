"""Signs of failure in the values of data."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from mcp_guard.views.roles import key_words

_STEMS = (
    *("err", "fail", "fatal", "panic", "crash", "exception", "critical", "warn", "firing", "unhealthy", "degraded"),
    *("denied", "refused", "reject", "timeout", "timed out", "back-off", "backoff", "oom", "evict", "abort"),
    *("cancel", "revert", "block", "broken", "invalid", "unable", "cannot", "unavailable", "overdue", "expired"),
)
_WHOLE_WORD = {
    "err": r"err(?:ors?|ored|(?<![a-z]err))\b",
    "block": r"block(?:ed|er)\b",
    "oom": r"\boom",
    "revert": r"\brevert",
}
_SIGNS = {stem: re.compile(_WHOLE_WORD.get(stem, stem)) for stem in _STEMS}
_ANY_SIGN = re.compile("|".join(sign.pattern for sign in _SIGNS.values()), re.IGNORECASE)
_GOOD_NEWS = frozenset(("ok", "success", "succeeded", "passed", "healthy", "ready", "valid"))
_SCANNED = 600


def sign_in(text: str) -> re.Match[str] | None:
    return _ANY_SIGN.search(text, 0, _SCANNED)


def troubled(texts: Sequence[str]) -> list[int]:
    """The indexes of the texts that speak of a failure. One search of them all for each word keeps this fast."""
    if max(map(len, texts), default=0) > _SCANNED:
        texts = [text[:_SCANNED] for text in texts]
    joined = "\n".join(texts).encode("ascii", errors="replace").lower().decode()
    present = [stem for stem in _STEMS if stem in joined]
    if not present:
        return []
    ends = list(accumulate(len(text) + 1 for text in texts))
    found = set()
    for stem in present:
        at = joined.find(stem)
        while at >= 0:
            if _SIGNS[stem].match(joined, at):
                found.add(index := bisect_right(ends, at))
                at = ends[index] - 1
            at = joined.find(stem, at + 1)
    return sorted(found)


def is_bad_news(key: str, value: Any) -> bool:
    """Whether a value means failure under its name: `ok: false`, `status: 503`, `errors: 2`."""
    named = key_words(key)
    if not named:
        return False
    if value is False:
        return named[-1] in _GOOD_NEWS
    if type(value) is int and (named[-1] == "status" or named[-2:] == ("status", "code")):
        return 400 <= value < 600
    return bool(value) and ("exit" in named or "restarts" in named or named[-1].startswith(("err", "fail")))
