"""What a mistyped reference may have meant."""

from collections.abc import Sequence

from mcp_guard.core.model import Tool
from mcp_guard.core.words import words

_SUGGESTIONS = 3
_LEAST_SIMILARITY = 0.6
_LONGEST_REF = 500


def near_refs(ref: str, tools: Sequence[Tool]) -> list[str]:
    """The few references that are spelled most like it, with or without their server, nearest first."""
    from rapidfuzz.fuzz import ratio, token_sort_ratio

    wanted = _spaced(ref[:_LONGEST_REF])

    def similarity(tool: Tool) -> float:
        spellings = (_spaced(tool.ref), _spaced(tool.name))
        return max(measure(wanted, spelling) for spelling in spellings for measure in (ratio, token_sort_ratio)) / 100

    ranked = sorted(((similarity(tool), tool.ref) for tool in tools), key=lambda pair: -pair[0])
    return [near for score, near in ranked[:_SUGGESTIONS] if score >= _LEAST_SIMILARITY]


def _spaced(name: str) -> str:
    return " ".join(words(name))
