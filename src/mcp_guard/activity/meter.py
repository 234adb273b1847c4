"""Turns what happened in one run into events: sizes stay, content goes."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial

from mcp_guard.activity.call import Call
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_list, block_text, texts_of
from mcp_guard.core.tokens import estimate
from mcp_guard.storage.sqlite.journal import Event
from mcp_guard.views.cost import result_tokens

_LABEL_LENGTH = 200
_REMEMBERED_SEARCHES = 16
_REMEMBERED_READS = 1000
# Measuring takes time from the calls beside it, and a smaller sample's errors even out over many results.
_roughly = partial(estimate, samples=64)


class Meter:
    def __init__(self, run: int) -> None:
        self._run = run
        self._open_searches: deque[str] = deque(maxlen=_REMEMBERED_SEARCHES)
        self._read_back: deque[str] = deque(maxlen=_REMEMBERED_READS)

    def call(self, time: float, call: Call, projected: Json | None) -> Event:
        bytes_out, tokens_out = _size(call.delivered)
        bytes_in, tokens_in = (bytes_out, tokens_out) if call.original is call.delivered else _size(call.original)
        if call.original is None or call.delivered is None or call.outcome == "refused":
            tokens_in = tokens_out  # a result that is withheld is no saving
        tokens_projected = tokens_out if projected is None else result_tokens(projected)
        return Event(
            time,
            self._run,
            "call",
            _label(call.tool_ref),
            _label(call.decision),
            call.outcome,
            call.mode,
            call.seconds,
            bytes_in,
            bytes_out,
            tokens_in,
            tokens_out,
            tokens_projected,
            call.cut,
            self._close_searches(call.tool_ref),
            jsontext.dumps(dict(call.secrets), ascii_only=True) if call.secrets else None,
            jsontext.dumps([_label(finding) for finding in call.findings]) if call.findings else None,
        )

    def find(self, time: float, reply: Json, seconds: float) -> Event:
        self._open_searches.append("\n" + "\n".join(texts_of(reply)))
        return self._reply(Event(time, self._run, "find", seconds=seconds), reply)

    def read(self, time: float, tool_ref: str | None, ref: str, reply: Json, seconds: float) -> Event:
        first = tool_ref is not None and ref not in self._read_back
        if first:
            self._read_back.append(ref)
        event = Event(time, self._run, "read", _label(tool_ref or ""), seconds=seconds, follows=first)
        return self._reply(event, reply)

    def listed(self, time: float, upstream: Sequence[Json], shown: Sequence[Json]) -> Event:
        tokens_in, tokens_out = (estimate(jsontext.dumps(list(tools))) if tools else 0 for tools in (upstream, shown))
        return Event(time, self._run, "list", tokens_in=tokens_in, tokens_out=tokens_out)

    def _reply(self, event: Event, reply: Json) -> Event:
        size, tokens = _size(reply)
        return event._replace(outcome="error" if reply.get("isError") else "ok", bytes_out=size, tokens_out=tokens)

    def _close_searches(self, tool_ref: str) -> int:
        """A search led to a call if it listed the tool."""
        answered = [reply for reply in self._open_searches if f"\n{tool_ref}(" in reply]
        for reply in answered:
            self._open_searches.remove(reply)
        return len(answered)


def _size(result: Json | None) -> tuple[int, int]:
    """In bytes and in tokens."""
    if result is None:
        return 0, 0
    parts = [block_text(block) or block for block in as_list(result.get("content"))] + [result.get("structuredContent")]
    return sum(map(_bytes, filter(None, parts))), result_tokens(result, _roughly)


def _bytes(part: object) -> int:
    """A text is not written out as JSON just to be measured: that would copy a large one twice."""
    if isinstance(part, str):
        return len(part) if part.isascii() else len(part.encode(errors="replace"))
    return len(jsontext.encode(part))


def _label(text: str) -> str:
    """Names come from servers and agents: they may be of any length, and hold what SQLite cannot."""
    return text[:_LABEL_LENGTH].encode(errors="backslashreplace").decode()
