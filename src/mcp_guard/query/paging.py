"""Cutting a text or an answer into replies that fit the budget."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from mcp_guard.core import jsontext, tokens
from mcp_guard.core.model import META_KEY, GuardError, Json, error_result, text_block, texts_of
from mcp_guard.query.answer import Answer
from mcp_guard.query.cursor import Cursors
from mcp_guard.views.table import header

_JOINER = "\u200d"
_SKIN_TONES = "\U0001f3fb\U0001f3fc\U0001f3fd\U0001f3fe\U0001f3ff"
_LONGEST_CLUSTER = 32


@dataclass(frozen=True)
class Frame:
    """The size and the format of a reply."""

    tokens: int
    bytes: int | None = None
    format: str = "auto"

    @property
    def as_json(self) -> bool:
        return self.format in ("json", "json-pretty")

    def fullness(self, reply: Json) -> float:
        """The share of the budget that a reply takes at most."""
        text = "\n".join(texts_of(reply))
        size = len(text.encode(errors="surrogatepass"))
        return max(tokens.ceiling(text) / self.tokens, size / self.bytes if self.bytes else 0)

    def dumps(self, value: Json) -> str:
        return jsontext.dumps(value, indent=2 if self.format == "json-pretty" else None)


def text_page(text: str, cursor: str, cursors: Cursors, frame: Frame, remark: str = "") -> Json:
    """One page of a text, exactly, with the note in a block of its own."""

    def reply(end: int) -> Json:
        more = cursors.at(end) if end < len(text) else None
        if not (more or remark):
            return _reply([text[start:]])
        if frame.as_json:
            note = frame.dumps({name: said for name, said in (("note", remark), ("next_cursor", more)) if said})
        else:
            progress = f"{100 * end // len(text)}% read. {_more(more)}" if more else ""
            note = f"[{' '.join(filter(None, (remark, progress)))}]"
        return _reply([text[start:end], note], more)

    start = cursors.offset(cursor)
    return _fill(text, start, len(text), frame, reply)


def answer_page(answer: Answer, cursor: str, cursors: Cursors, frame: Frame) -> Json:
    """One page of an answer. Only an entry that is longer than a page is split."""
    body = answer.body
    start = cursors.offset(cursor)
    stop = answer.best if answer.best and start < answer.best else len(body)
    if frame.as_json and start and body[start - 1 : start] != "\n":
        stop = body.find("\n", start) + 1 or len(body)

    def reply(end: int) -> Json:
        more = cursors.at(end) if end < len(body) else None
        if frame.as_json:
            return _reply([frame.dumps(_json_page(answer, start, end, more))], more)
        page = "\n".join(filter(None, (answer.summary, header(answer.columns), answer.part(start, end))))
        return _reply([page, f"[{_more(more)}]"] if more else [page], more)

    return _fill(body, start, stop, frame, reply, whole_lines=frame.as_json)


def message_page(message: str, frame: Frame, *, error: bool) -> Json:
    """A reply that is only a message. Its end is given up if it does not fit."""

    def reply(end: int) -> Json:
        text = message[:end] + "…" * (end < len(message))
        text = frame.dumps({"error" if error else "summary": text}) if frame.as_json else text
        return error_result(text) if error else _reply([text])

    try:
        return _fill(message, 0, len(message), frame, reply)
    except GuardError:
        return reply(len(message))  # better over a budget of a few tokens than no word of the cause


def _json_page(answer: Answer, start: int, end: int, more: str | None) -> Json:
    page: Json = {"summary": answer.summary}
    if answer.columns:
        page["columns"] = answer.columns
    entries = answer.body[start:end].removesuffix("\n")
    if all(at in (0, len(answer.body)) or answer.body[at - 1 : at] == "\n" for at in (start, end)):
        page["results"] = jsontext.loads("[" + entries.replace("\n", ",") + "]")
    else:
        page["part"] = entries
    return page | {"next_cursor": more} if more else page


def _more(cursor: str) -> str:
    return f'For more: read_result(result_ref, cursor="{cursor}")'


def _reply(texts: list[str], cursor: str | None = None) -> Json:
    reply: Json = {"content": list(map(text_block, texts))}
    return reply | {"_meta": {META_KEY: {"next_cursor": cursor}}} if cursor else reply


def _fill(
    text: str, start: int, stop: int, frame: Frame, reply: Callable[[int], Json], *, whole_lines: bool = False
) -> Json:
    """The reply for about as much of `text[start:stop]` as fits."""
    length = min(stop - start, frame.tokens * 4, frame.bytes or stop)
    while True:
        end = stop if start + length >= stop else _break(text, start, start + length, whole_lines)
        candidate = reply(end)
        if (fullness := frame.fullness(candidate)) <= 1:
            return candidate
        if end - start <= 1:
            raise GuardError("The budget leaves no room for a page. Raise `max_tokens`.")
        length = max(1, int((end - start) / fullness * 0.98))


def _break(text: str, start: int, limit: int, whole_lines: bool) -> int:
    """Where to end a page: after a line, else after a word or a value, else after a whole character."""
    late = limit - (limit - start) // 4
    for separator, earliest in (("\n", start if whole_lines else late), (" ", late), (",", late)):
        if (found := text.rfind(separator, earliest, limit)) >= 0:
            return found + 1
    ends = range(limit, max(start, limit - _LONGEST_CLUSTER), -1)
    return next((end for end in ends if not _belong_together(text[end - 1], text[end])), limit)


def _belong_together(before: str, after: str) -> bool:
    if _JOINER in (before, after) or before + after == "\r\n":
        return True
    return unicodedata.category(after).startswith("M") or after in _SKIN_TONES
