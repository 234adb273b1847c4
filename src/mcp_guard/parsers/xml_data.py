"""XML as objects: `@name` for an attribute, `#text` for text beside attributes, a list for a tag that repeats."""

from __future__ import annotations

import re
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.parsers.data import Data, typed

_OPENING = re.compile(r"\s*<[?!\w]")
_DOCUMENT_TAGS = frozenset(("html", "body", "div", "article", "main", "section", "p", "ul", "svg"))
_MAX_MIXED_SHARE = 0.5


def parse_xml(text: str) -> Data | None:
    if not _OPENING.match(text) or "<!ENTITY" in text:
        return None
    try:
        root = _tree(text.lstrip())
        if (
            root.tag.lower() in _DOCUMENT_TAGS
            or (root.find(".//tr") is not None and root.tag == "table")
            or len(root) == 0
            or _is_mixed(root)
        ):
            return None
        parents = list(filter(len, root.iter()))
        if (mixed := sum(map(_is_mixed, parents))) > _MAX_MIXED_SHARE * len(parents):
            return None  # prose
        repeated = {(parent.tag, tag) for parent in parents for tag in _repeated_tags(parent)}
        omits = {"comments": "<!--" in text, "markup inside text": mixed > 0}
        value = jsontext.with_deep_stack(lambda: _value(root, repeated, 1))
        return Data({root.tag: value}, "XML", omits=", ".join(filter(omits.get, omits)))
    except (expat.ExpatError, ValueError):
        return None


def _tree(text: str) -> Element:
    """Parsed without namespaces, so that tags keep the prefixes that they were written with."""
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(text, True)
    return builder.close()


def _is_mixed(element: Element) -> bool:
    texts = [element.text, *(child.tail for child in element)]
    return len(texts) > 1 and any(text and not text.isspace() for text in texts)


def _repeated_tags(parent: Element) -> set[str]:
    seen: set[str] = set()
    repeated = set()
    for child in parent:
        if child.tag in seen:
            repeated.add(child.tag)
        seen.add(child.tag)
    return repeated


def _value(element: Element, repeated: set[tuple[str, str]], depth: int) -> Any:
    if 2 * depth > jsontext.MAX_DEPTH:
        raise ValueError("nested too deeply")
    members: Json = {f"@{name}": typed(value) for name, value in element.attrib.items()}
    if len(element) == 0 or _is_mixed(element):
        text = "".join(element.itertext()).strip()
        if not members:
            return typed(text) if text else None
        return members | {"#text": typed(text)} if text else members
    for child in element:
        value = _value(child, repeated, depth + 1)
        if (element.tag, child.tag) in repeated:
            members.setdefault(child.tag, []).append(value)
        else:
            members[child.tag] = value
    return members
