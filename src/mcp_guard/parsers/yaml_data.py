"""YAML, read so that `1.10`, `no` and `2024-01-01` keep their spelling.

libyaml's events cost four times what reading JSON does. So lines such as `- name: web`, which are nearly all that
programs write, are read here, and libyaml gets each other value. If the lines do not add up, it gets the whole text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.parsers.data import Data, typed

_KEY = r"""["']?[\w$@/][\w./@$-]*+["']?:(?: |$)"""
_OPENING = re.compile(rf"(?:(?:#.*+|---.*+| *+)\n)*+(?:- )?{_KEY}", re.MULTILINE)
_NESTED_KEY = re.compile(rf"^(?: ++(?:- )?|- ){_KEY}", re.MULTILINE)
_TITLE = re.compile(r"\w+ \w[^\r\n]{0,300}[\r\n]")
_COMMENT = re.compile(r"(?<!\S)#")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_GLANCE = 4000
_MAX_KEY = 250
_FEW_OTHERS, _CHARACTERS_AN_OTHER = 200, 200

_PLAIN = r"""(?:[^ \n\-?:,\[\]{}#&*!|>'"%@`.]|[-.](?=\w))[^ \n:]*+(?:(?::(?=[^ \n])| ++(?=[^\n#:]))[^ \n:]*+)*+"""
_QUOTED = r""""[^"\\\n]*+"|'[^'\n]*+'"""
# The indent, a dash, a key, a value that is plain, quoted or neither, and the indent of the next line that is filled.
# A key and a value of one word each are tried first, as that is twice as quick.
_LINE = re.compile(
    rf"\n( *+)(?=[^\n#])(- ++|-$|)(?:(\w++(?=:)|{_PLAIN}|{_QUOTED}):(?: ++|$)|)"
    rf"(?:(\w[^ \n:]*+|{_PLAIN})$|({_QUOTED}|\{{\}}|\[\])$|(.*))(?=[\n ]*\n( *+)|)",
    re.MULTILINE,
)
_UNUSUAL = re.compile(r"[^\n -~\xa1-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\U00010000-\U0010ffff]")


def parse_yaml(text: str) -> Data | None:
    """Much plain text is valid YAML too, so this takes only what has nested keys on many of its lines."""
    title = _TITLE.match(text)
    lead, text = (title[0].strip(), text[title.end() :]) if title else ("", text)
    head = text[:_GLANCE].replace("\r\n", "\n").replace("\r", "\n")
    if not _OPENING.match(head) or 4 * len(_NESTED_KEY.findall(head)) < head.count("\n") + 1:
        return None
    import yaml

    try:
        documents = jsontext.with_deep_stack(lambda: by_lines(text) or by_events(text))
    except (yaml.YAMLError, ValueError):
        return None
    if not documents or not all(type(document) in (dict, list) for document in documents):
        return None
    omits = "comments" if "#" in text and _COMMENT.search(text) else ""
    return Data(documents[0] if len(documents) == 1 else documents, "YAML", lead, omits=omits)


def by_events(text: str, depth: int = 1) -> list[Any]:
    import yaml

    events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    documents = [_node(next(events), events, depth) for event in events if _kind(event) == "DocumentStartEvent"]
    return [document for document in documents if document is not None]


def by_lines(text: str) -> list[Any]:
    """What `by_events` would give, or nothing."""
    import yaml

    text = text.replace("\r\n", "\n")
    try:
        return [] if _UNUSUAL.search(text) else _Blocks(text).documents()
    except (yaml.YAMLError, ValueError):
        return []


class _Blocks:
    """Lists and mappings by their indentation. Raises ValueError for anything else."""

    def __init__(self, text: str) -> None:
        self._text = "\n" + text
        self._documents: list[Any] = [None]
        self._open: list[tuple[int, Any]] = [(-1, self._documents)]
        """The blocks that later lines may add to, with their columns."""
        self._vacant: str | int | None = -1
        """The member of the innermost block that has no value yet."""
        self._keys: dict[str, str] = {}

    def documents(self) -> list[Any]:
        at = others = 0
        while at < len(self._text):
            at, others = self._read_from(at), others + 1
            if others > _FEW_OTHERS + at // _CHARACTERS_AN_OTHER:
                raise ValueError("libyaml reads this faster in one go")
        return [document for document in self._documents if document is not None]

    def _read_from(self, at: int) -> int:
        """Up to the end of the next value that libyaml has to read."""
        keys, slot = self._keys, self._vacant
        for line in _LINE.finditer(self._text, at):
            indent, dash, key, plain, quoted, other, next_indent = line.groups()
            column = len(indent)
            if dash:
                block = self._block(column, list)
                block.append(None)
                slot = self._vacant = -1
                column += len(dash) if key else 0
            if key:
                top, block = self._open[-1]
                if top != column or type(block) is not dict:
                    block = self._block(column, dict)
                slot = keys.get(key) or self._new_key(key)
                if slot in block:
                    raise ValueError("a key is repeated")
                block[slot] = None
            elif not dash:
                if line[0] != "\n---":
                    raise ValueError("neither an item nor a member")
                self._documents.append(None)
                self._open[1:], self._vacant = [], -1
                continue
            self._vacant = slot if other == "" else None
            if other or (other is None and next_indent and len(next_indent) > column):
                return self._read_other(line, column, block, slot)
            if plain:
                block[slot] = _WORDS[plain] if plain in _WORDS else typed(plain)
            elif quoted:
                block[slot] = {} if quoted == "{}" else [] if quoted == "[]" else quoted[1:-1]
        return len(self._text)

    def _new_key(self, key: str) -> str:
        if len(key) > _MAX_KEY:
            raise ValueError("libyaml limits a key's length")
        return self._keys.setdefault(key, key[1:-1] if key[0] in "\"'" else key)

    def _block(self, column: int, kind: type) -> Any:
        """The list or mapping that a line adds to. A list may stand in the column of the key that it belongs to."""
        top, block = self._open[-1]
        while top > column or (top == column and kind is dict and type(block) is list):
            self._open.pop()
            (top, block), self._vacant = self._open[-1], None
        if top == column and type(block) is kind:
            return block
        if self._vacant is None or len(self._open) > jsontext.MAX_DEPTH:
            raise ValueError("a block without a place")
        block[self._vacant] = inner = kind()
        self._open.append((column, inner))
        return inner

    def _read_other(self, line: re.Match[str], column: int, block: Any, slot: Any) -> int:
        """The value, with the lines under it, is put to libyaml as the only one of its block."""
        under = _under(column).match(self._text, line.end())
        end = under.end() if under else line.end()
        value = self._text[max(line.start(4), line.start(5), line.start(6)) : end + 1]
        is_item = type(block) is list
        (alone,) = by_events(" " * column + (line[2] if is_item else "k: ") + value, len(self._open) - 1)
        (block[slot],) = alone if is_item else alone.values()
        return end


@lru_cache(maxsize=64)
def _under(column: int) -> re.Pattern[str]:
    return re.compile(rf"(?:\n(?: {{{column + 1}}}.*+| *+$))*+", re.MULTILINE)


def _kind(event: object) -> str:
    return type(event).__name__


def _node(event: Any, events: Iterator[Any], depth: int) -> Any:
    kind = _kind(event)
    if kind == "AliasEvent" or event.tag or depth > jsontext.MAX_DEPTH:
        raise ValueError("aliases, tags and such depth have no plain meaning as JSON")
    if kind == "ScalarEvent":
        return _scalar(event)
    if kind == "SequenceStartEvent":
        items = []
        while _kind(item := next(events)) != "SequenceEndEvent":
            items.append(_node(item, events, depth + 1))
        return items
    members: Json = {}
    while _kind(key := next(events)) != "MappingEndEvent":
        if _kind(key) != "ScalarEvent" or key.value in members:
            raise ValueError("a key is repeated, or is not text")
        members[key.value] = _node(next(events), events, depth + 1)
    return members


def _scalar(event: Any) -> Any:
    if event.style:
        return event.value
    return _WORDS[event.value] if event.value in _WORDS else typed(event.value)
