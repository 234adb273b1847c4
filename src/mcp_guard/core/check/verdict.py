"""What became of a result."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any, Literal

from mcp_guard.core import jsontext
from mcp_guard.core.check.forms import Leaves, in_envelope, read_toon, whole_form
from mcp_guard.core.check.source import Source, words
from mcp_guard.core.check.values import Document, documents, leaves, read_json, spelling
from mcp_guard.core.check.views import View
from mcp_guard.core.model import META_KEY, Json, as_list, as_object, block_text, texts_of

_INDEX = re.compile(r"\[\d+\]")
_STEP_START = re.compile(r"[.\[]")
_OVERWRITTEN = re.compile(r"\r(?!\n)")
_TOON_DATA = re.compile(r"^data[:\[]", re.MULTILINE)
_TOON_ROWS = re.compile(r'^\w+\[\d+\](?::\n +- |\{)"#"', re.MULTILINE)
_LABEL = re.compile(r"\[summary of lines [\d-]+\]")
_FACT = re.compile(r"\d|\w[/_.]\w\w")
_PRUNING = re.compile(r"\A\[?[\w ]+ without empty values(?:.*?; dropped (.*?)\. )?")
_MAX_CHANGES = 5
_CHANGE_LENGTH = 240
_MAX_LISTED = 12


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["unchanged", "equivalent", "pruned", "cut", "summarized", "value changed"]
    fields: tuple[str, ...] = ()
    """Those that pruning left out."""
    facts: int = 0
    facts_kept: int = 0
    changes: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.verdict == "summarized":
            return f"summarized: {self.facts_kept:,} of {self.facts:,} facts kept"
        more = f" and {len(self.fields) - _MAX_LISTED:,} more" if len(self.fields) > _MAX_LISTED else ""
        details = "; ".join(self.changes) or ", ".join(self.fields[:_MAX_LISTED]) + more
        return f"{self.verdict}: {details}" if details else self.verdict


def check(original: Json, delivered: Json) -> Verdict:
    try:
        return jsontext.with_deep_stack(lambda: _check(original, delivered))
    except ValueError as error:
        return Verdict("value changed", changes=(f"what was delivered is malformed: {error}",))


def _check(original: Json, delivered: Json) -> Verdict:
    if jsontext.dumps(original) == jsontext.dumps(delivered):
        return Verdict("unchanged")
    own = as_object(as_object(delivered.get("_meta")).get(META_KEY))
    if changed := _changed(_other_parts(original, delivered)):
        return changed
    before, after = _text(original, delivered), "\n".join(texts_of(delivered))
    if "result_ref" not in own:
        return _lossless(before, after)
    note, body, value = _parts(after)
    if "summary" in own:
        return _summary(before, value.get("text", body))
    data = list(documents(before))
    view = View(before, min(data, key=lambda each: len(each.lead + each.trail), default=None), note)
    if pruning := _PRUNING.search(note):
        for document in data:
            if (shown := in_envelope(value, document) if value else whole_form(body, document)) is not None:
                return _pruned(document, shown)
        # YAML, XML and tables are not parsed here. Their values are sought in the text, and the note names the fields.
        shown = list(leaves(value["data"])) if "data" in value else whole_form(body, Document("", None, ""))
        changed = _changed(view.in_text(body) if shown is None else view.in_leaves(_without_stand_ins(shown)))
        return changed or Verdict("pruned", fields=tuple(filter(None, (pruning[1] or "").split(", "))))
    return _changed(view.in_value(value) if value else view.in_text(body)) or Verdict("cut")


def _changed(changes: Iterator[str]) -> Verdict | None:
    first = tuple(dict.fromkeys(change[:_CHANGE_LENGTH] for change in islice(changes, _MAX_CHANGES)))
    return Verdict("value changed", changes=first) if first else None


def _other_parts(original: Json, delivered: Json) -> Iterator[str]:
    """All but the texts must arrive as it was. structuredContent may go, and is then checked as text."""

    def parts(result: Json) -> Json:
        meta = {name: member for name, member in as_object(result.get("_meta")).items() if name != META_KEY}
        blocks = [block for block in as_list(result.get("content")) if block_text(block) is None]
        return {"structuredContent": original.get("structuredContent")} | result | {"content": blocks, "_meta": meta}

    before, after = parts(original), parts(delivered)
    for name in before | after:
        if jsontext.dumps(before.get(name)) != jsontext.dumps(after.get(name)):
            yield "a block other than text differs" if name == "content" else f"{name} differs"


def _text(original: Json, delivered: Json) -> str:
    """The texts, and a structuredContent that was dropped though it says more than they do."""
    texts = texts_of(original)
    structured = original.get("structuredContent")
    if structured is None or "structuredContent" in delivered:
        return "\n".join(texts)
    written = jsontext.dumps(structured)
    said = Source("\n".join(texts)).vocabulary | {"text", "true", "false", "null"}
    repeats = all(said.issuperset(words(spelling(leaf))) for _, leaf in leaves(read_json(written)))
    return "\n".join(texts if repeats and texts else [*texts, written])


def _parts(view: str) -> tuple[str, str, Json]:
    """The note, the text after it, and the view as data if it is in JSON or TOON."""
    with suppress(ValueError):
        if "note" in (value := as_object(read_json(view))):
            return str(value["note"]), "", value
    note, _, body = view.partition("]\n")
    is_toon = _TOON_DATA.search(body) if _PRUNING.match(note) else " records" in note and _TOON_ROWS.search(body)
    return note, body, as_object(read_toon(body)) if is_toon else {}


def _lossless(before: str, after: str) -> Verdict:
    if before == after:
        return Verdict("equivalent")
    for document in documents(before):
        if (shown := whole_form(after, document)) is not None:
            lost, added = _difference(document, shown)
            missing = (f"${path} is missing" for path, _ in lost)
            return _changed(_misstated(lost, added)) or _changed(missing) or Verdict("equivalent")
    if "\x1b" in before or _OVERWRITTEN.search(before):
        return _changed(_on_screen(before, after)) or Verdict("equivalent")
    # In a form that cannot be read here, at least no word may come or go.
    theirs, ours = Source(before).vocabulary, Source(after).vocabulary
    gone = (f"{word} is missing" for word in sorted(theirs - ours - {"None", "True", "False"}))
    return _changed(gone) or _changed(_invented(ours - theirs)) or Verdict("equivalent")


def _on_screen(before: str, after: str) -> Iterator[str]:
    """Terminal output may lose its colours, and what was overwritten."""
    for number, (theirs, ours) in enumerate(zip_longest(before.split("\n"), after.split("\n"), fillvalue=""), 1):
        frames, shown = ([frame for frame in map(words, line.split("\r")) if frame] for line in (theirs, ours))
        remaining = iter(frames)
        if frames[-1:] != shown[-1:] or not all(frame in remaining for frame in shown):
            yield f"line {number} does not say: {ours}"


def _pruned(original: Document, shown: Leaves) -> Verdict:
    pointers = {path for path, leaf in shown if _is_pointer(leaf)}
    lost, added = _difference(original, _without_stand_ins(shown))
    kept = {path[: step.start()] for path, _ in shown for step in _STEP_START.finditer(path + ".")}

    def field(path: str) -> str:
        """The outermost part of a path that is gone."""
        heads = (path[: step.start()] for step in _STEP_START.finditer(path + "."))
        return next((head for head in heads if head not in kept or head in pointers), path)

    fields = (_INDEX.sub("[]", gone).lstrip(".") for path, _ in lost if (gone := field(path)) not in pointers)
    return _changed(_misstated(lost, added)) or Verdict("pruned", fields=tuple(dict.fromkeys(fields)))


def _is_pointer(leaf: Any) -> bool:
    return isinstance(leaf, str) and leaf.startswith("(same as $")


def _without_stand_ins(shown: Leaves) -> Leaves:
    """What pruning has emptied, or replaced with a pointer to its twin, is no changed value."""
    return [(path, leaf) for path, leaf in shown if leaf not in ({}, []) and not _is_pointer(leaf)]


def _difference(original: Document, shown: Leaves) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
    """The values that only the original has, and those that only the delivery has."""
    before, after = (Counter((path, spelling(leaf)) for path, leaf in each) for each in (leaves(original.value), shown))
    return before - after, after - before


def _misstated(lost: Counter[tuple[str, str]], added: Counter[tuple[str, str]]) -> Iterator[str]:
    actual = dict(lost.keys())
    return (f"${path} is {actual.get(path, 'absent')}, not {shown}" for path, shown in added)


def _summary(before: str, after: Any) -> Verdict:
    after = _LABEL.sub("", str(after))
    facts, kept = _facts(before), _facts(after)
    invented = _invented(Source(after).vocabulary - Source(before).vocabulary, numbers=True)
    return _changed(invented) or Verdict("summarized", facts=len(facts), facts_kept=len(facts & kept))


def _facts(text: str) -> set[str]:
    """Numbers, ids, paths and the like."""
    return {word.strip("\"'`*()[],.;:") for word in text.split() if _FACT.search(word)}


def _invented(new: frozenset[str], *, numbers: bool = False) -> Iterator[str]:
    """Of words that the original lacks, those that are no mere prose. Whole numbers may be a form's own counts."""
    telling = (word for word in sorted(new) if re.search(r"\d", word) and (numbers or not word.isdigit()))
    return (f"the original does not say: {word}" for word in telling)
