"""A text whose chunks of prose are replaced, one by one, by their summaries."""

from collections import Counter
from math import ceil

from mcp_guard.config.summarize import Summarize
from mcp_guard.core.tokens import estimate
from mcp_guard.summaries.facts import facts
from mcp_guard.summaries.passages import Chunk, prose_chunks
from mcp_guard.summaries.verdict import Answer, Refusal, judge

MIN_RATIO = 0.1
"""No model is asked for less than this share of a text, or counted on to reach it."""


class Draft:
    def __init__(self, original: str, settings: Summarize, limit: int | None = None) -> None:
        """`limit` is the size, in tokens, that the text has to come down to if it is to be of any use."""
        self._original = original
        self._settings = settings
        self._excess = 0 if limit is None else estimate(original) - limit
        self.chunks = prose_chunks(original)
        self._outcomes: dict[Chunk, str | Refusal] = dict.fromkeys(self.chunks, Refusal.NOT_STARTED)
        self.prose_tokens = sum(chunk.tokens for chunk in self.chunks)
        self.ratio = min(settings.target_ratio, max(MIN_RATIO, 1 - self._excess / max(self.prose_tokens, 1)))

    def settle(self, chunk: Chunk, answer: Answer | None) -> None:
        outcome = judge(chunk, answer, self._settings.min_facts_kept) if answer else Refusal.NO_ANSWER
        self._outcomes[chunk] = outcome
        if isinstance(outcome, str):
            self._excess -= chunk.tokens - estimate(outcome)

    @property
    def tokens_needed(self) -> int:
        """The least prose that has yet to be summarized for the text to come within its limit."""
        return max(0, ceil(self._excess / (1 - MIN_RATIO)))

    @property
    def summaries(self) -> dict[Chunk, str]:
        return {chunk: outcome for chunk, outcome in self._outcomes.items() if isinstance(outcome, str)}

    @property
    def refusals(self) -> Counter[str]:
        """How many chunks stay as they were, by reason."""
        return Counter(outcome.value for outcome in self._outcomes.values() if isinstance(outcome, Refusal))

    @property
    def facts_kept(self) -> tuple[int, int]:
        """How many facts of the replaced chunks the text still holds, and how many there were."""
        wanted = facts("\n".join(chunk.text for chunk in self.summaries))
        return len(wanted & facts("\n".join(self._parts(labelled=False)))), len(wanted)

    @property
    def text(self) -> str:
        """Each summary is labelled with the lines that it stands for. All else is as in the original."""
        return "".join(self._parts(labelled=True))

    def lines_of(self, chunk: Chunk) -> str:
        """The chunk's place in the original, as read_result's `lines` takes it."""
        first = self._original.count("\n", 0, chunk.start) + 1
        last = first + chunk.text.count("\n")
        return f"{first}-{last}"

    def _parts(self, *, labelled: bool) -> list[str]:
        parts = []
        at = 0
        for chunk, summary in self.summaries.items():
            label = f"[excerpt of lines {self.lines_of(chunk)}] " if labelled else ""
            parts += [self._original[at : chunk.start], label + summary]
            at = chunk.end
        return [*parts, self._original[at:]]
