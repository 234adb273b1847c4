"""What became of a result."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, Json, as_list, as_object, block_text, texts_of
from mcp_guard.tuning.check.forms import in_envelope, read_toon, whole_form
from mcp_guard.tuning.check.source import Source, words
from mcp_guard.tuning.check.values import Document, documents, leaves, read_json, spelling
from mcp_guard.tuning.check.views import View
from mcp_guard.tuning.check.whole import losses, pruned, without_stand_ins

_TOON_DATA = re.compile(r"^data[:\[]", re.MULTILINE)
_TOON_ROWS = re.compile(r'^\w+\[\d+\](?::\n +- |\{)"#"', re.MULTILINE)
_LABEL = re.compile(r"\[(?:excerpt|summary) of lines [\d-]+\]")
_TABLE_NOTE = re.compile(r'(?:\[|\{\s*"note": ?")To query this table: ')
_WHOLE_NOTE = re.compile(r'\A\[All here, .*\]\n|\n\[All here, .*\]\Z|\n\{\s*"note": ?"All here, [^{}]*\}\Z')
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
    texts = texts_of(delivered)
    before, after = _text(original, delivered), "\n".join(texts)
    if texts and _TABLE_NOTE.match(texts[-1]):
        same = texts[:-1] == texts_of(original)
        return Verdict("unchanged") if same else Verdict("value changed", changes=("a table's text differs",))
    bare, notes = _WHOLE_NOTE.subn("", after, count=1)
    if notes or "result_ref" not in own:
        return _changed(losses(before, bare)) or Verdict("equivalent")
    note, body, value = _parts(after)
    if "summary" in own:
        return _summary(before, str(value.get("text", body)))
    data = list(documents(before))
    view = View(before, min(data, key=lambda each: len(each.lead + each.trail), default=None), note)
    if pruning := _PRUNING.search(note):
        for document in data:
            if (shown := in_envelope(value, document) if value else whole_form(body, document)) is not None:
                changes, fields = pruned(document, shown)
                return _changed(changes) or Verdict("pruned", fields=fields)
        # YAML, XML and tables are not parsed here. Their values are sought in the text, and the note names the fields.
        shown = list(leaves(value["data"])) if "data" in value else whole_form(body, Document("", None, ""))
        changed = _changed(view.in_text(body) if shown is None else view.in_leaves(without_stand_ins(shown)))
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


def _summary(before: str, after: str) -> Verdict:
    runs, source = _LABEL.sub("…", after).split("…"), Source(before)
    facts, kept = _facts(before), _facts(" ".join(runs))
    changes = (f"the original does not say: {run.strip()}" for run in runs if not source.says(run))
    return _changed(changes) or Verdict("summarized", facts=len(facts), facts_kept=len(facts & kept))


def _facts(text: str) -> set[str]:
    """Numbers, ids, paths and the like."""
    return {word.strip("\"'`*()[],.;:") for word in text.split() if _FACT.search(word)}
