"""Rate limits. No stretch of time as long as a limit's period ever holds more calls than it allows."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from mcp_guard.config.policy import Rate
from mcp_guard.guards.verdicts import Refusal


class Limit(NamedTuple):
    setting: str
    rate: Rate
    tool_ref: str | None = None


class CallTimes:
    """When the latest calls under each limit ran."""

    def __init__(self) -> None:
        self._times: defaultdict[tuple[str, str | None], deque[float]] = defaultdict(deque)

    def refusal(self, limits: Iterable[Limit], now: float) -> Refusal | None:
        waits = {limit: wait for limit in limits if (wait := self._wait(limit, now)) > 0}
        if not waits:
            return None
        limit = max(waits, key=waits.__getitem__)
        reason = f"The rate limit is {limit.rate}. Retry in {ceil(waits[limit])} s."
        return Refusal.of_call("rate_limit", limit.setting, reason)

    def count(self, limits: Iterable[Limit], now: float) -> None:
        """Two layers may each set the same limit. The call then counts once, for as long as either needs it."""
        periods = {(limit.setting, limit.tool_ref): limit.rate.seconds for limit in sorted(limits, key=_period)}
        for key, seconds in periods.items():
            times = self._times[key]
            times.append(now)
            while times and times[0] <= now - seconds:
                times.popleft()

    def _wait(self, limit: Limit, now: float) -> float:
        times = self._times[limit.setting, limit.tool_ref]
        return times[-limit.rate.calls] + limit.rate.seconds - now if len(times) >= limit.rate.calls else 0


def _period(limit: Limit) -> float:
    return limit.rate.seconds
