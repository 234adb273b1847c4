"""The caps on how many local servers run at once."""

from __future__ import annotations

from collections import Counter

from mcp_guard.config.team import Limits
from mcp_guard.protocol.errors import NotRunError

_RETRY_SECONDS = 30


class Processes:
    """Without `limits` it only counts. The gateway's owner, who has no name, is bound by the total alone."""

    def __init__(self) -> None:
        self.limits: Limits | None = None
        self.total = 0
        self._of_user: Counter[str] = Counter()

    def take(self, user: str) -> None:
        """Raises NotRunError."""
        if self.limits and user and self._of_user[user] >= self.limits.user_processes:
            raise _refusal("you have too many servers running (limits.user_processes)")
        if self.limits and self.total >= self.limits.processes:
            raise _refusal("the gateway has too many servers running (limits.processes)")
        self.total += 1
        self._of_user[user] += 1

    def give_back(self, user: str) -> None:
        self.total -= 1
        self._of_user -= Counter([user])


def _refusal(cause: str) -> NotRunError:
    refusal = NotRunError(f"{cause}. Retry in {_RETRY_SECONDS} s")
    refusal.retry_after = _RETRY_SECONDS
    return refusal
