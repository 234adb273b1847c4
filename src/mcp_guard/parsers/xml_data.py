"""XML as objects: `@name` for an attribute, `#text` for text beside attributes, a list for a tag that repeats."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any
from xml.parsers import expat

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.parsers.data import Data, typed

_OPENING = re.compile(r"\s*<[?!\w]")
_DOCUMENT_TAGS = frozenset(("html", "body", "div", "article", "main", "section", "p", "ul", "svg"))
_MAX_MIXED_SHARE = 0.5
# An element may add two levels: its object, and the list of its namesakes.
_MAX_DEPTH = jsontext.MAX_DEPTH // 2 - 1


def parse_xml(text: str) -> Data | None:
    if not _OPENING.match(text) or "<!ENTITY" in text:
        return None
    try:
        builder = _Builder(text.lstrip())
    except (expat.ExpatError, ValueError):
        return None
    parents = sum(map(len, builder.parents.values()))
    ((tag, root),) = builder.document.items()
    has_parts = any(root is members for members in builder.parents[tag][-1:])
    if not has_parts or builder.mixed > _MAX_MIXED_SHARE * (parents + builder.mixed):
        return None  # prose
    if tag.lower() == "table" and not {"tr", "tbody", "thead"}.isdisjoint(map(str.lower, root)):
        return None
    omits = {"comments": "<!--" in text, "markup inside text": builder.mixed > 0}
    return Data(builder.document, "XML", omits=", ".join(filter(omits.get, omits)))


class _Builder:
    """Makes the values as the parser goes, with no tree of elements between. Tags keep their prefixes as written."""

    def __init__(self, text: str) -> None:
        self.document: Json = {}
        self.parents: dict[str, list[Json]] = defaultdict(list)
        """The objects of the elements that hold only other elements, by tag."""
        self.mixed = 0
        """How many elements hold text between others. Such a one becomes its text."""
        self._repeated: dict[str, set[str]] = defaultdict(set)
        self._attribute_names: dict[str, str] = {}
        self._texts: list[str] = []
        self._read = 0
        """The texts from this one on stand after the last tag."""
        self._open: list[list[Any]] = [["", {}, 0, self.document, False]]
        """For each open element: its tag, its attributes, its first text, its children, and whether it is mixed."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.specified_attributes = True  # a long default in the DTD would be copied into every element
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._texts.append
        parser.Parse(text, True)
        self._texts.clear()
        for tag, repeated in self._repeated.items():
            for members in self.parents[tag]:
                for child in filter(repeated.__contains__, members):
                    if type(members[child]) is not list:
                        members[child] = [members[child]]

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        texts, parent = self._texts, self._open[-1]
        if parent[3] is None:
            parent[3] = dict(parent[1])
            if len(self._open) > _MAX_DEPTH:
                raise ValueError("nested too deeply")
        elif not parent[0] and tag.lower() in _DOCUMENT_TAGS:
            raise ValueError("a document")
        if len(texts) > self._read:
            parent[4] = parent[4] or not "".join(texts[self._read :]).isspace()
            self._read = len(texts)
        if attributes:
            names = self._attribute_names
            attributes = {names.setdefault(name, f"@{name}"): typed(value) for name, value in attributes.items()}
        self._open.append([tag, attributes, self._read, None, False])

    def _end(self, _: str) -> None:
        tag, attributes, first, value, is_mixed = self._open.pop()
        texts = self._texts
        if value is not None and not (is_mixed or "".join(texts[self._read :]).strip()):
            self.parents[tag].append(value)
        else:
            text = "".join(texts[first:])
            if value is not None:
                self.mixed += 1
                texts[first:] = [text]
            text = text.strip()
            value = typed(text) if text else None
            if attributes:
                value = attributes | {"#text": value} if text else attributes
        self._read = len(texts)
        parent = self._open[-1]
        members = parent[3]
        if tag not in members:
            members[tag] = value
        elif type(members[tag]) is list:
            members[tag].append(value)
        else:
            members[tag] = [members[tag], value]
            self._repeated[parent[0]].add(tag)
