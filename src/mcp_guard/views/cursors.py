"""What the next call needs from a result: a cursor, a link to the next page, an etag. No view leaves these out."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from mcp_guard.core.model import as_object
from mcp_guard.core.words import words
from mcp_guard.parsers.columns import Grid
from mcp_guard.parsers.lookalikes import holds_records
from mcp_guard.parsers.records import Steps
from mcp_guard.views.view import Origin

_MOST_CURSORS, _MOST_VISITS, _MOST_DEPTH = 8, 3000, 6
_FEW_ITEMS, _MOST_LINE_LENGTH = 12, 4000
# These go by a key's words, joined without spaces.
_CURSOR = re.compile(
    r"(?!prev|start|before|first).*(?:cursor|cursormark|(?:page|paging|pagination|continuation|sync|resume)token"
    r"|next(?:page|link|token|url|uri|href|offset|marker|key|start|batch|results|records|forward)\w*|deltalink"
    r"|continuation|scrollid|lastevaluatedkey|searchafter|hasmore|hasnext|istruncated)"
)
# In a record, these words mean other things.
_CURSOR_OUTSIDE = re.compile(r"next|after|continue|marker|bookmark|offset|lastid|pitid|(?:odata)?etag|resourceversion")
_PAGING = re.compile(
    r"cursor|continuation|^next(?:page|link|token|url|marker|$)|has(?:more|next)|pag(?:e|ination)(?:token|size|number)"
    r"|^(?:page|perpage|offset|skip|startat|startingafter)$"
)
_LINK_MEMBERS = ("href", "@href", "url", "@url", "uri")
_NEXT_IN_HEADER = re.compile(r"""rel=["']?next\b""")
_IN_PROSE = re.compile(r"cursor|next.?(?:page|link|token|url)|page.?token|continuation|rel=.?next", re.IGNORECASE)


def cursors_in(root: Any) -> dict[Steps, Any]:
    """Each under its path, the outermost first. Of a long list only the last item is looked at."""
    return dict(islice(_found(root), _MOST_CURSORS))


def is_page(origin: Origin, cursors: Iterable[Steps]) -> bool:
    """Whether a result is one page of a longer list, by the cursors in it or by the parameters of its tool."""
    parameters = (*origin.arguments, *as_object(origin.tool and origin.tool.schema.get("properties")))
    names = (*parameters, *(step for path in cursors for step in path[-2:] if isinstance(step, str)))
    return any(_PAGING.search("".join(words(name[:100]))) for name in names)


def cursor_lines(prose: str) -> list[str]:
    """The lines that may give a cursor, in the text around data."""
    lines = [line for line in prose.split("\n") if len(line) <= _MOST_LINE_LENGTH and _IN_PROSE.search(line)]
    return lines[-2:]


def _found(root: Any) -> Iterator[tuple[Steps, Any]]:
    queue: deque[tuple[Steps, Any, bool]] = deque([((), root, False)])
    left = _MOST_VISITS
    while queue and left > 0:
        at, parent, in_record = queue.popleft()
        is_keyed = type(parent) is dict and holds_records(parent)
        for step, value in _members(parent):
            left -= 1
            path = (*at, step)
            if found := _cursor(path, value, in_record):
                yield found
            elif type(value) in (dict, list) and len(path) < _MOST_DEPTH:
                is_item = type(step) is int and len(parent) > 1
                if not is_item or step == len(parent) - 1:
                    queue.append((path, value, in_record or is_item or is_keyed))


def _members(parent: Any) -> Sequence[tuple[str | int, Any]]:
    if type(parent) is dict:
        members = list(parent.items())
        return members if len(members) <= 200 else members[:100] + members[-100:]
    if type(parent) not in (list, Grid):
        return ()
    return list(enumerate(parent)) if len(parent) <= _FEW_ITEMS else [(len(parent) - 1, parent[-1])]


def _cursor(path: Steps, value: Any, in_record: bool) -> tuple[Steps, Any] | None:
    """A cursor may be an object, as DynamoDB's is. Of a link object, the address is enough."""
    is_named = type(path[-1]) is str and _is_named(path[-1][:100], in_record)
    if type(value) is dict:
        is_next = is_named or (not in_record and "next" in (value.get("rel"), value.get("@rel"), value.get("relation")))
        if is_next and (key := next((key for key in _LINK_MEMBERS if type(value.get(key)) is str), None)):
            return (*path, key), value[key]
        return (path, value) if is_named and _is_small(value, 2) else None
    if type(value) is str and not in_record and _NEXT_IN_HEADER.search(value, 0, _MOST_LINE_LENGTH):
        return (path, value) if str(path[-1]).lower() == "link" else None
    if value is None or value == "":  # it says that this page is the last
        return (path, value) if is_named and not in_record and _PAGING.search("".join(words(str(path[-1])))) else None
    return (path, value) if is_named and _is_small(value, 1) else None


@lru_cache(maxsize=4096)
def _is_named(key: str, in_record: bool) -> bool:
    name = "".join(words(key))
    return bool(_CURSOR.fullmatch(name) or (not in_record and _CURSOR_OUTSIDE.fullmatch(name)))


def _is_small(value: Any, levels: int) -> bool:
    if type(value) not in (dict, list):
        return True
    members = value.values() if type(value) is dict else value
    return levels > 0 and 0 < len(value) <= 5 and all(_is_small(member, levels - 1) for member in members)
