"""YAML, built from the parser's events so that `1.10`, `no` and `2024-01-01` keep their spelling."""

from __future__ import annotations

import re
from collections.abc import Iterator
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


def parse_yaml(text: str) -> Data | None:
    """Much plain text is valid YAML too, so this takes only what has nested keys on many of its lines."""
    title = _TITLE.match(text)
    lead, text = (title[0].strip(), text[title.end() :]) if title else ("", text)
    head = text[:_GLANCE].replace("\r\n", "\n").replace("\r", "\n")
    if not _OPENING.match(head) or 4 * len(_NESTED_KEY.findall(head)) < head.count("\n") + 1:
        return None
    import yaml

    try:
        documents = jsontext.with_deep_stack(lambda: _documents(text))
    except (yaml.YAMLError, ValueError):
        return None
    if not documents or not all(type(document) in (dict, list) for document in documents):
        return None
    omits = "comments" if "#" in text and _COMMENT.search(text) else ""
    return Data(documents[0] if len(documents) == 1 else documents, "YAML", lead, omits=omits)


def _documents(text: str) -> list[Any]:
    import yaml

    events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    documents = [_node(next(events), events, 1) for event in events if _kind(event) == "DocumentStartEvent"]
    return [document for document in documents if document is not None]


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
