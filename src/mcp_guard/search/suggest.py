"""What a mistyped reference may have meant."""

from collections.abc import Sequence

from mcp_guard.core.model import Tool
from mcp_guard.core.words import words

_SUGGESTIONS = 3
_LEAST_SCORE = 60
_LONGEST_REF = 500


def near_refs(ref: str, tools: Sequence[Tool]) -> list[str]:
    """The few references that are spelled most like it, with or without their server, nearest first."""
    from rapidfuzz import fuzz, process, utils

    wanted = " ".join(words(ref[:_LONGEST_REF]))
    scores: dict[int, float] = {}
    for names in ([tool.ref for tool in tools], [tool.name for tool in tools]):
        spellings = list(map(utils.default_process, names))
        for scorer in (fuzz.ratio, fuzz.token_sort_ratio):
            nearest = process.extract(wanted, spellings, scorer=scorer, limit=_SUGGESTIONS, score_cutoff=_LEAST_SCORE)
            for _, score, number in nearest:
                scores[number] = max(score, scores.get(number, 0))
    return [tools[number].ref for number in sorted(scores, key=lambda number: -scores[number])[:_SUGGESTIONS]]
