"""Rate limits. No stretch of time as long as a limit's period ever holds more calls than it allows."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection
from math import ceil
from typing import NamedTuple, Protocol

from mcp_guard.config.policy import Rate
from mcp_guard.guards.verdicts import Refusal


class Limit(NamedTuple):
    setting: str
    rate: Rate
    tool_ref: str | None = None

    @property
    def counter(self) -> str:
        return ascii((self.setting, self.tool_ref))


class Times(Protocol):
    """When one user's latest calls ran, under each counter."""

    def nth_latest(self, counter: str, n: int) -> float | None: ...

    def add(self, counter: str, now: float, seconds: float) -> None:
        """Also forget those that are more than so many seconds old."""


class CallTimes:
    """The times in this process's memory."""

    def __init__(self) -> None:
        self._times: defaultdict[str, deque[float]] = defaultdict(deque)

    def nth_latest(self, counter: str, n: int) -> float | None:
        return self._times[counter][-n] if len(self._times[counter]) >= n else None

    def add(self, counter: str, now: float, seconds: float) -> None:
        times = self._times[counter]
        times.append(now)
        while times[0] <= now - seconds:
            times.popleft()


def rate_refusal(times: Times, limits: Collection[Limit], now: float, *, count: bool) -> Refusal | None:
    """With `count`, a call that may run is counted."""
    oldest = {limit: times.nth_latest(limit.counter, limit.rate.calls) for limit in limits}
    waits = {limit: at + limit.rate.seconds - now for limit, at in oldest.items() if at is not None}
    if waits and waits[limit := max(waits, key=waits.__getitem__)] > 0:
        reason = f"The rate limit is {limit.rate}. Retry in {ceil(waits[limit])} s."
        return Refusal.of_call("rate_limit", limit.setting, reason)
    # Two layers may each set the same limit. The call then counts once, for as long as either needs it.
    periods = {limit.counter: limit.rate.seconds for limit in sorted(limits, key=lambda limit: limit.rate.seconds)}
    for counter, seconds in periods.items() if count else ():
        times.add(counter, now, seconds)
    return None
