"""The account of what a result lost: as data for the program, and as a note for the model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from mcp_guard.core.model import Json
from mcp_guard.library.bounded.reduce import Losses, clamp
from mcp_guard.parsers.records import Steps, json_path

MAX_PATHS = 10
_MARKED_PATHS = 2
"""The note names fewer of the cuts that are marked where they stand."""
_PATH_CHARS = 120


class Detail(Enum):
    FULL = "full"
    BRIEF = "brief"


@dataclass(frozen=True)
class Original:
    bytes: int
    tokens: int
    advice: str


def tombstone(original: Original, losses: Losses, fallback: str | None, bytes_after: int, tokens_after: int) -> Json:
    return {
        "fallback": fallback,
        "cut_lists": [
            {"path": _path(steps), "original_count": before, "kept_count": after}
            for steps, before, after in losses.cut[:MAX_PATHS]
        ],
        "cut_lists_total": len(losses.cut),
        "omitted_paths": _paths(losses.omitted),
        "omitted_total": len(losses.omitted),
        "clamped_paths": _paths(losses.clamped),
        "clamped_total": len(losses.clamped),
        "bytes_before": original.bytes,
        "bytes_after": bytes_after,
        "estimated_tokens_before": original.tokens,
        "estimated_tokens_after": tokens_after,
        "suggested_action": original.advice,
    }


def note(original: Original, losses: Losses, bytes_kept: int, detail: Detail) -> str:
    kept = f"kept {bytes_kept} of {original.bytes} bytes"
    if detail is Detail.BRIEF:
        return kept
    cuts = [f"{_path(steps)} to {after} of {before} items" for steps, before, after in losses.cut[:_MARKED_PATHS]]
    accounts = [
        f"{verb} {', '.join(places)}" + (f" ({total} in all)" if total > len(places) else "")
        for verb, places, total in (
            ("cut", cuts, len(losses.cut)),
            ("omitted", _paths(losses.omitted), len(losses.omitted)),
            ("clamped", _paths(losses.clamped)[:_MARKED_PATHS], len(losses.clamped)),
        )
        if total
    ]
    return "; ".join([f"{kept} (the whole is about {original.tokens} tokens)", *accounts]) + f". {original.advice}"


def _paths(places: Iterable[Steps]) -> list[str]:
    """The same field of many items is named once, as `$.orders[*].debug`."""
    alike: dict[Steps, Steps] = {}
    for steps in places:
        pattern = tuple(None if isinstance(step, int) else step for step in steps)
        if pattern in alike or len(alike) < MAX_PATHS:
            alike[pattern] = pattern if pattern in alike else steps
    return [_path(steps) for steps in alike.values()]


def _path(steps: Steps) -> str:
    return clamp(json_path(steps), _PATH_CHARS)
