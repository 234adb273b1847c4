"""What a sentence encoder is given to read. A passage is a few texts, and its vector is the sum of theirs."""

from collections.abc import Sequence

from mcp_guard.core.words import words
from mcp_guard.search.profile import Profile

Passage = tuple[str, ...]

READING: Passage = ("get list show find search read what which",)
WRITING: Passage = ("create add update delete set send change",)
"""Between these two runs the axis on which `list orders` and `create order` differ."""

UNRELATED: tuple[Passage, ...] = (
    ("Bake a loaf of bread",),
    ("Measure the orbit of a planet",),
    ("Renew an insurance policy",),
    ("Tune the violin",),
)
"""They show how alike a model finds things that have nothing in common."""


def of_tool(profile: Profile) -> Passage:
    """The tool from several sides, so that no one long text drowns out what it is for."""
    name, description = profile.full_name, profile.description or profile.summary
    takes = ", ".join(" ".join(words(item)) for item in f"{profile.parameters}, {profile.choices}".split(", "))
    return f"{name}: {takes}", f"{name}: {profile.summary}", description or name


def of_query(query: str) -> Passage:
    """As it was asked, and as a tool might describe itself."""
    asked = query if " " in query or not query.isascii() else " ".join(words(query))
    return asked, f"Tool: {asked}"


def key_words(profiles: Sequence[Profile]) -> list[str]:
    """The words of names and summaries, among which a query's words find their synonyms."""
    found = {word for profile in profiles for word in (*profile.server, *profile.name, *words(profile.summary))}
    return sorted(word for word in found if word.isalpha() and len(word) > 1)


def of_catalog(profiles: Sequence[Profile], single_words: Sequence[str]) -> list[Passage]:
    """All that has to be embedded before a search by meaning."""
    return [READING, WRITING, *UNRELATED, *map(of_tool, profiles), *((word,) for word in single_words)]
