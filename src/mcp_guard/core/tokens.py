"""Token counts without a tokenizer: an estimate of o200k_base, and a ceiling for budgets."""

import re
from bisect import bisect_right

_PIECE = re.compile(r"[A-Z]?[a-z]{1,8}|[A-Z]{1,3}|[0-9]{1,3}|\s{2,16}|[!-/:-@\[-`{-~]{2,4}|[^ ]")
_SAMPLE = 32_000


def estimate(text: str) -> int:
    """About how many tokens the text is. A long text is sampled."""
    if len(text) <= _SAMPLE:
        return len(_PIECE.findall(text))
    step = len(text) // 64
    sample = "".join(text[at : at + 400] for at in range(0, step * 64, step))
    return estimate(sample) * len(text) // len(sample)


def ceiling(text: str) -> int:
    """The estimate plus the margin that covers its error: the figure to hold against a hard budget."""
    return min(len(text.encode(errors="surrogatepass")), estimate(text) * 5 // 4 + 4)


def fits(text: str, tokens: int) -> bool:
    """Whether the text is within a hard budget."""
    return ceiling(text) <= tokens


def clip(text: str, tokens: int) -> str:
    """The longest prefix that fits."""
    head = text[: max(tokens, 0) * 16]
    return head[: bisect_right(range(1, len(head) + 1), tokens, key=lambda end: ceiling(head[:end]))]
