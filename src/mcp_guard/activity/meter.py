"""Turns what happened in one run into events: sizes stay, content goes."""

from __future__ import annotations

import math
import re
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic_core import to_json

from mcp_guard.activity.call import SCRIPT, Call, Lookup
from mcp_guard.activity.hosts import Host, host_named
from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, Json, as_list, as_object, block_text, texts_of
from mcp_guard.core.tokens import estimate
from mcp_guard.storage.journal import Event, label

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_REMEMBERED = 10_000
_SEARCHES_FOR_A_TOOL = 16
_LISTED_TOOL = re.compile(r"^(\S[^(\n]{0,200})\(", re.MULTILINE)
_SHORT = 2000
_COUNTED_A_SECOND = 20
_SAMPLES = 16
"""Measuring takes time from the calls beside it, and a smaller sample's errors even out over many results."""
_NAME_TOKENS = 5
"""What naming a tool costs the model."""
_WRAPPER_TOKENS = 7
"""What `call_tool` costs on top of that: its own name, and the keys `tool_ref` and `arguments`."""


@dataclass
class _Search:
    led_to_a_call: bool = False


class _TokenCount:
    """Counts some short texts each second. Under load, the others get the rate of tokens a character that those had."""

    def __init__(self) -> None:
        self._second, self._counted = 0, 0
        self._tokens, self._characters = 0.0, 0.0

    def count(self, text: str, time: float) -> int:
        if not 0 < len(text) <= _SHORT:
            return estimate(text, _SAMPLES) if text else 0
        if int(time) != self._second:
            self._second, self._counted = int(time), 0
        if self._counted >= _COUNTED_A_SECOND:
            return math.ceil(len(text) * self._tokens / self._characters)
        self._counted += 1
        tokens = estimate(text)
        self._tokens, self._characters = 0.9 * self._tokens + tokens, 0.9 * self._characters + len(text)
        return tokens


class Meter:
    def __init__(self, run: int) -> None:
        self._run = run
        self._read, self._typed = _TokenCount(), _TokenCount()
        self._searches = OrderedDict[tuple[str, str], list[_Search]]()
        """By user, and by each tool that they listed."""
        self._calls = OrderedDict[int, None]()
        self._was_read = OrderedDict[str, bool]()
        """By the reference of each cut result."""
        self._listing: tuple[Sequence[Json], Sequence[Json], int, int] = (), (), 0, 0

    def call(self, time: float, call: Call, projected: Json | None, *, is_generic: bool) -> Event:
        host, is_script = host_named(call.host), call.tool_ref == SCRIPT
        bytes_out, _, tokens_out = bytes_in, tokens_in, passed_on = self._size(call.delivered, host, time)
        if call.original is not call.delivered:
            bytes_in, tokens_in, passed_on = self._size(call.original, host, time)
        if is_script:  # no server gave this, and without the gateway there would be none
            tokens_in = passed_on = 0
        elif call.original is None or call.delivered is None or call.outcome == "refused":
            tokens_in = passed_on = tokens_out  # a result that is withheld is no saving
        arguments = _as_typed(call.origin.arguments)
        typed, typed_direct = self._typed_for(call, arguments, host, time, is_generic=is_generic)
        likeness = hash((call.user, call.tool_ref, arguments, bytes_in))
        if likeness not in self._calls:
            _remember(self._calls, likeness, None)
        elif call.delivered == {}:  # it repeats a trial call or an earlier script, so its saving has been counted
            tokens_in = passed_on = typed_direct = 0
        if call.cut and call.delivered:
            own = as_object(as_object(call.delivered.get("_meta")).get(META_KEY))
            _remember(self._was_read, str(own.get("result_ref")), False)
        return Event(
            time,
            self._run,
            "call",
            label(call.tool_ref),
            label(call.decision),
            call.outcome,
            call.mode,
            call.seconds,
            bytes_in,
            bytes_out,
            tokens_in,
            tokens_out,
            tokens_out if projected is None else self._size(projected, host, time)[2],
            int(call.cut),
            self._close_searches(call.user, call.tool_ref),
            jsontext.dumps(dict(call.secrets), ascii_only=True) if call.secrets else None,
            jsontext.dumps([label(finding) for finding in call.findings]) if call.findings else None,
            label(call.user),
            label(call.host),
            int(is_script or call.delivered == {}),
            tokens_in - passed_on,
            typed,
            typed_direct,
        )

    def find(self, time: float, lookup: Lookup) -> Event:
        search = _Search()
        for tool_ref in set(_LISTED_TOOL.findall("\n".join(texts_of(lookup.reply)))):
            earlier = self._searches.get((lookup.user, tool_ref), [])
            _remember(self._searches, (lookup.user, tool_ref), [*earlier, search][-_SEARCHES_FOR_A_TOOL:])
        return self._answered(Event(time, self._run, "find"), lookup)

    def read(self, time: float, tool_ref: str | None, ref: str, lookup: Lookup) -> Event:
        is_first = tool_ref is not None and self._was_read.get(ref) is False
        if is_first:
            self._was_read[ref] = True
        # A query is worth running on a whole result too.
        is_for_the_cut = ref in self._was_read and not (lookup.arguments or {}).get("sql")
        event = Event(time, self._run, "read", label(tool_ref or ""), cut=int(is_for_the_cut), follows=int(is_first))
        return self._answered(event, lookup)

    def listed(self, time: float, upstream: Sequence[Json], shown: Sequence[Json]) -> Event:
        if (upstream, shown) != self._listing[:2]:
            self._listing = upstream, shown, _definition_tokens(upstream), _definition_tokens(shown)
        return Event(time, self._run, "list", tokens_in=self._listing[2], tokens_out=self._listing[3])

    def _answered(self, event: Event, lookup: Lookup) -> Event:
        size, _, tokens = self._size(lookup.reply, host_named(lookup.host), event.time)
        return event._replace(
            outcome="error" if lookup.reply.get("isError") else "ok",
            seconds=lookup.seconds,
            bytes_out=size,
            tokens_out=tokens,
            user_name=label(lookup.user),
            host=label(lookup.host),
            typed=_NAME_TOKENS + self._typed.count(_as_typed(lookup.arguments), event.time),
        )

    def _close_searches(self, user: str, tool_ref: str) -> int:
        """A search led to a call if it listed the tool."""
        closed = 0
        for search in self._searches.pop((user, tool_ref), ()):
            closed, search.led_to_a_call = closed + (not search.led_to_a_call), True
        return closed

    def _typed_for(self, call: Call, arguments: str, host: Host, time: float, *, is_generic: bool) -> tuple[int, int]:
        """The tokens that the model wrote for a call, and those that it would have written without the gateway."""
        tokens = self._typed.count(arguments, time)
        if call.delivered == {}:  # by hand, the model could have passed on no more than the host let it read
            return 0, _NAME_TOKENS + host.passed_on(arguments, tokens)
        typed = _NAME_TOKENS + tokens + (self._typed.count(call.focus, time) if call.focus else 0)
        if call.tool_ref == SCRIPT:
            return typed, 0
        shown = self._listing[1]  # `wrap` lists its server's own tools, whatever the configuration says
        is_wrapped = is_generic and (not shown or shown[0].get("name") == "find_tool")
        return typed + _WRAPPER_TOKENS * is_wrapped, _NAME_TOKENS + tokens

    def _size(self, result: Json | None, host: Host, time: float) -> tuple[int, int, int]:
        """Its bytes, its tokens, and those of them that the host passes on to its model."""
        if not result:
            return 0, 0, 0
        blocks = result.get("content")
        only = blocks[0] if isinstance(blocks, list) and len(blocks) == 1 else None
        if type(only) is dict and type(text := only.get("text")) is str and "structuredContent" not in result:
            size = _bytes(text)
        else:
            parts = [block_text(block) or block for block in as_list(blocks)] + [result.get("structuredContent")]
            text, size = host.text_of(result), sum(map(_bytes, filter(None, parts)))
        tokens = self._read.count(text, time)
        return size, tokens, host.passed_on(text, tokens)


def _as_typed(arguments: Json | None) -> str:
    try:
        return to_json(arguments).decode() if arguments else ""  # several times quicker, for the usual arguments
    except ValueError:
        return jsontext.dumps(arguments)


def _definition_tokens(tools: Sequence[Json]) -> int:
    """Hosts show a model no annotations and no output schemas."""
    shown = [{key: tool[key] for key in ("name", "description", "inputSchema") if key in tool} for tool in tools]
    return estimate(jsontext.dumps(shown)) if shown else 0


def _bytes(part: object) -> int:
    """A text is not written out as JSON just to be measured: that would copy a large one twice."""
    if isinstance(part, str):
        return len(part) if part.isascii() else len(part.encode(errors="replace"))
    return len(jsontext.encode(part))


def _remember(latest: OrderedDict[_Key, _Value], key: _Key, value: _Value) -> None:
    latest[key] = value
    if len(latest) > _REMEMBERED:
        latest.popitem(last=False)
