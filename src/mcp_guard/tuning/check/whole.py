"""Checks what claims to be all of an original, or all but some fields."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from mcp_guard.tuning.check.forms import Leaves, whole_form
from mcp_guard.tuning.check.source import Source, words
from mcp_guard.tuning.check.values import Document, documents, leaves, spelling

_INDEX = re.compile(r"\[\d+\]")
_STEP_START = re.compile(r"[.\[]")
_OVERWRITTEN = re.compile(r"\r(?!\n)")


def losses(before: str, after: str) -> Iterator[str]:
    """Where a text that should say all that the original did, and no more, fails to."""
    if before == after:
        return iter(())
    for document in documents(before):
        if (shown := whole_form(after, document)) is not None:
            lost, added = _difference(document, shown)
            missing = (f"${path} is missing" for path, _ in lost)
            return _misstated(lost, added) if added else missing
    if "\x1b" in before or _OVERWRITTEN.search(before):
        return _on_screen(before, after)
    # In a form that cannot be read here, at least no word may come or go.
    theirs, ours = Source(before).vocabulary, Source(after).vocabulary
    gone = (f"{word} is missing" for word in sorted(theirs - ours - {"None", "True", "False"}))
    return chain(gone, _invented(ours - theirs))


def _on_screen(before: str, after: str) -> Iterator[str]:
    """Terminal output may lose its colours, and what was overwritten."""
    for number, (theirs, ours) in enumerate(zip_longest(before.split("\n"), after.split("\n"), fillvalue=""), 1):
        frames, shown = ([frame for frame in map(words, line.split("\r")) if frame] for line in (theirs, ours))
        remaining = iter(frames)
        if frames[-1:] != shown[-1:] or not all(frame in remaining for frame in shown):
            yield f"line {number} does not say: {ours}"


def pruned(original: Document, shown: Leaves) -> tuple[Iterator[str], tuple[str, ...]]:
    """The values that pruned data misstates, and the fields that it leaves out."""
    pointers = {path for path, leaf in shown if _is_pointer(leaf)}
    lost, added = _difference(original, without_stand_ins(shown))
    kept = {path[: step.start()] for path, _ in shown for step in _STEP_START.finditer(path + ".")}

    def field(path: str) -> str:
        """The outermost part of a path that is gone."""
        heads = (path[: step.start()] for step in _STEP_START.finditer(path + "."))
        return next((head for head in heads if head not in kept or head in pointers), path)

    fields = (_INDEX.sub("[]", gone).lstrip(".") for path, _ in lost if (gone := field(path)) not in pointers)
    return _misstated(lost, added), tuple(dict.fromkeys(fields))


def _is_pointer(leaf: Any) -> bool:
    return isinstance(leaf, str) and leaf.startswith("(same as $")


def without_stand_ins(shown: Leaves) -> Leaves:
    """What pruning has emptied, or replaced with a pointer to its twin, is no changed value."""
    return [(path, leaf) for path, leaf in shown if leaf not in ({}, []) and not _is_pointer(leaf)]


def _difference(original: Document, shown: Leaves) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
    """The values that only the original has, and those that only the delivery has."""
    before, after = (Counter((path, spelling(leaf)) for path, leaf in each) for each in (leaves(original.value), shown))
    return before - after, after - before


def _misstated(lost: Counter[tuple[str, str]], added: Counter[tuple[str, str]]) -> Iterator[str]:
    actual = dict(lost.keys())
    return (f"${path} is {actual.get(path, 'absent')}, not {shown}" for path, shown in added)


def _invented(new: frozenset[str]) -> Iterator[str]:
    """Of words that the original lacks, those that are no mere prose. Whole numbers may be a form's own counts."""
    telling = (word for word in sorted(new) if re.search(r"\d", word) and not word.isdigit())
    return (f"the original does not say: {word}" for word in telling)
