"""Regular expressions for other people's text. They run on RE2, which never backtracks, and on UTF-8 bytes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

WORD_START = r"(?:^|[^A-Za-z0-9]|\\[nrtbf]|\\u[0-9A-Fa-f]{4}|%[0-9A-Fa-f]{2}|\[[0-9;]*m)"
r"""Like `\b`, but also true after a JSON escape, a URL escape or a terminal colour."""

SPACE = r"(?:\s|\\+[nrt])"


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


@lru_cache(maxsize=256)
def compile_pattern(source: str) -> Any:
    """Raises ValueError."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(to_bytes(source), options)
    except re2.error as error:
        problem = to_text(error.args[0]).partition(":")[0]
        raise ValueError(f"{problem}. Patterns are in RE2 syntax, with no lookaround or backreferences") from None


class PatternSet:
    """Tells which of many patterns occur in a text, in one pass. Compiled on first use."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._sources = tuple(sources)

    def occurring(self, data: bytes) -> list[str]:
        return [self._sources[index] for index in sorted(self._compiled.Match(data) or ())]

    @cached_property
    def _compiled(self) -> Any:
        import re2

        compiled = re2.Set.SearchSet()
        for source in self._sources:
            compiled.Add(source)
        compiled.Compile()
        return compiled
