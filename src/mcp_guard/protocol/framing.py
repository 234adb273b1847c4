"""Messages out of a byte stream, one a line. Junk is skipped, and a broken message fails only its own request."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json

MAX_MESSAGE_BYTES = 64 * 2**20
TOO_LARGE = "a message over the limit of 64 MB"

_EDGE_BYTES = 256
_JUNK_BYTES = 4096
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\]*")'
_PLAIN_MEMBER = rb'"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%b\s*,\s*)*%b\s*[,}]" % (_PLAIN_MEMBER, _ID))
_ID_LAST = re.compile(rb"%b\s*(?:,\s*%b\s*)*\}\s*$" % (_ID, _PLAIN_MEMBER))
_ENVELOPE_START = re.compile(rb'\{\s*"(?:jsonrpc|id|method|result|error)"')


@dataclass(frozen=True)
class Unreadable:
    """A message that cannot be used. Its id is None in an error from a peer that could not read a request."""

    id: int | str | None
    is_request: bool
    reason: str


class Framer:
    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self.last_junk = b""
        """The end of what was skipped. A server that fails to start may have said why there."""
        self._limit = limit
        self._line = bytearray()
        self._refused_head: bytes | None = None

    @property
    def overflowing(self) -> bool:
        """Whether the current line has passed the limit. Only its end is kept from then on."""
        return self._refused_head is not None

    def feed(self, chunk: bytes) -> Iterator[Json | Unreadable]:
        *endings, beginning = chunk.split(b"\n")
        for ending in endings:
            yield from self._extend(ending)
            line, head = self._line, self._refused_head
            self._line, self._refused_head = bytearray(), None
            if head is None:
                messages = list(_messages(line))
                if not messages:
                    self.last_junk = (self.last_junk + line[-_JUNK_BYTES:] + b"\n")[-_JUNK_BYTES:]
                yield from messages
            elif not _ID_FIRST.match(head):
                yield from _blamed(head, line, TOO_LARGE)
        yield from self._extend(beginning)

    def _extend(self, piece: bytes) -> Iterator[Unreadable]:
        self._line += piece
        if not self.overflowing and len(self._line) > self._limit:
            self._refused_head = bytes(self._line[:_EDGE_BYTES])
            yield from _blamed(self._refused_head, b"", TOO_LARGE)
        if self.overflowing:
            self._line = self._line[-_EDGE_BYTES:]


def _messages(line: bytearray) -> Iterator[Json | Unreadable]:
    try:
        parsed = jsontext.loads(line.decode(errors="replace"))
    except ValueError:
        # A banner or a progress bar with no line end runs into the message after it.
        start = _ENVELOPE_START.search(line)
        if start and start.start() and not line.lstrip().startswith(b"{"):
            yield from _messages(line[start.start() :])
        else:
            yield from _blamed(line, line, "a message that is not valid JSON, or is nested too deeply")
        return
    for message in parsed if isinstance(parsed, list) else [parsed]:
        if _is_message(message):
            yield message
        elif isinstance(message, dict) and "jsonrpc" in message:
            number = message["id"] if _is_id(message.get("id")) else None
            if "error" in message and "method" not in message:
                yield Unreadable(number, False, f"the error {jsontext.dumps(message['error'])[:_JUNK_BYTES]}")
            elif number is not None:
                yield Unreadable(number, "method" in message, "a message that is not valid JSON-RPC")


def _blamed(head: bytes | bytearray, tail: bytes | bytearray, reason: str) -> Iterator[Unreadable]:
    """SDKs write the id first or last, so it can be found without parsing what lies between."""
    head, tail = bytes(head[:_EDGE_BYTES]), bytes(tail[-_EDGE_BYTES:])
    if b'"jsonrpc"' in head + tail and (found := _ID_FIRST.match(head) or _ID_LAST.search(tail)):
        before_payload = re.split(rb'"(?:result|error)"', head)[0]
        is_request = b'"method"' in before_payload or b'"params"' in before_payload
        spelled = found[1].decode(errors="replace")
        yield Unreadable(spelled[1:-1] if spelled.startswith('"') else int(spelled), is_request, reason)


def _is_message(message: Any) -> bool:
    if not isinstance(message, dict):
        return False
    match message:
        case {"method": str()}:
            return isinstance(message.get("params"), dict | None) and _is_id(message.get("id", 0))
        case {"id": number, "result": dict()} | {"id": number, "error": {"code": int(), "message": str()}}:
            return _is_id(number)
    return False


def _is_id(value: object) -> bool:
    return isinstance(value, int | str) and not isinstance(value, bool)
