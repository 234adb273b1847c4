"""What recent calls say about the next one. The time is passed in, in seconds of a monotonic clock."""

from dataclasses import dataclass
from math import inf

FAILURES_BEFORE_PAUSE = 3
PAUSE_SECONDS = 60
SPEED_MEMORY_SECONDS = 300
"""A speed too low for any chunk to be started would otherwise never be measured again."""


@dataclass
class Pacing:
    _failures: int = 0
    _failed_at: float = -inf
    _seconds_per_token: float = 0
    _measured_at: float = -inf

    def paused(self, now: float) -> bool:
        """After a pause, one more failure starts the next one."""
        return self._failures >= FAILURES_BEFORE_PAUSE and now < self._failed_at + PAUSE_SECONDS

    def expected_seconds(self, tokens: int, now: float) -> float:
        """How long a chunk of this size will take: zero if that is not known."""
        return tokens * self._seconds_per_token if now < self._measured_at + SPEED_MEMORY_SECONDS else 0

    def answered(self, tokens: int, seconds: float, now: float) -> None:
        expected = self.expected_seconds(tokens, now) or seconds
        self._seconds_per_token = (expected + seconds) / 2 / tokens
        self._measured_at = now
        self._failures = 0

    def failed(self, now: float) -> None:
        self._failures += 1
        self._failed_at = now
