"""Savings over time, in as many steps as a chart has room for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

_MAX_STEPS = 92
_MINUTE, _HOUR, _DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


@dataclass
class Step:
    label: str
    saved: int = 0
    projected: int = 0


def timeline(savings: Sequence[tuple[int, int, int]]) -> tuple[str, list[Step]]:
    """The length of a step in words, and the steps in local time, idle ones included."""
    if not savings:
        return "hour", []
    times = [datetime.fromtimestamp(time) for time, _, _ in savings]
    start, end = min(times), max(times)
    if end - start < 2 * _HOUR:
        unit, length, pattern = "minute", _MINUTE, "%d %b %H:%M"
    elif end - start < 48 * _HOUR:
        unit, length, pattern = "hour", _HOUR, "%d %b %H:%M"
    else:
        start = start.replace(hour=0, minute=0)
        days = (end - start).days // _MAX_STEPS + 1
        unit, length, pattern = "day" if days == 1 else f"{days} days", days * _DAY, "%d %b %Y"
    steps = [Step(f"{start + index * length:{pattern}}") for index in range((end - start) // length + 1)]
    for time, (_, saved, projected) in zip(times, savings, strict=True):
        step = steps[(time - start) // length]
        step.saved += saved
        step.projected += projected
    return unit, steps
