"""Finding secrets: in text by their form, and among settings by their name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from mcp_guard.config.policy import SecretPattern
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.core.patterns import SPACE, WORD_START, PatternSet, compile_pattern, to_bytes, to_text
from mcp_guard.guards.blanking import Span, blank, is_json, merged
from mcp_guard.guards.escapes import ALL_ESCAPES, DISGUISES, ESCAPED_WORD, Reading, readings

_Value = TypeVar("_Value", str, Json)

_SLASH = r"\\*/"
_BASE64 = rf"(?:[A-Za-z0-9+]|{_SLASH})"
_TOKEN = rf"(?:[\w.~+-]|{_SLASH}){{7,}}[\w~+-]=*"
_ASSIGNED = r"""(?:[\\"' ]*(?:[:=>]|\\u003[dD])[\\"' ]*| +)"""
_URL_PART = r"""(?:[^\s\x00/\\"<>`\[\]{0}]|\\+u[0-9A-Fa-f]{{4}})"""
_KEY_LABEL = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
# Between a key's lines stand line breaks, and often line numbers, quotes or a diff's marks.
_KEY_GAP = r"(?:[^A-Za-z\\\x00]|\\+[nrt\x22/])*"
_KEY_HEADERS = rf"(?:{_KEY_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\\x22]*)*"
_KEY_END = rf"{_KEY_GAP}{_BASE64}*{_KEY_GAP}(?:={_BASE64}{{4}}{_KEY_GAP})?-----END {_KEY_LABEL}"


def _word(pattern: str) -> str:
    return f"{WORD_START}(?P<secret>{pattern})"


# Where two kinds claim the same text, the earlier names it.
_KINDS = {
    rf"-----BEGIN {_KEY_LABEL}{_KEY_HEADERS}(?:(?:{_KEY_GAP}{_BASE64}{{40,}})+(?:{_KEY_END})?"
    rf"|{_KEY_GAP}{_BASE64}{{8}}{_KEY_END})": "private-key",
    _word(r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b"): "aws",
    rf"(?i:secret_?access_?key|aws_?secret_?key){_ASSIGNED}(?P<secret>{_BASE64}{{40,}})": "aws",
    rf"(?i:(?:aws_?|[\x22'<])session_?token){_ASSIGNED}(?P<secret>{_BASE64}{{100,}}=*)": "aws",
    _word(r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"): "github",
    _word(r"(?:xox[abcdeoprs]|xapp)-[0-9][A-Za-z0-9-]{9,}"): "slack",
    rf"hooks\.slack\.com{_SLASH}(?:services|workflows|triggers){_SLASH}(?P<secret>T{_BASE64}{{30,}})": "slack",
    _word(r"sk-ant-[\w-]{20,}"): "anthropic",
    _word(r"sk-(?:proj|svcacct|admin)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}"): "openai",
    _word(r"AIza[\w-]{35,}|GOCSPX-[\w-]{24,}|ya29\.[\w.-]{30,}[\w-]"): "google",
    _word(r"eyJ[\w-]{8,}\.(?:e[wy][\w-]{2,}\.[\w-]*|[\w-]*(?:\.[\w-]{8,}){3})"): "jwt",
    rf"(?i:authorization{_ASSIGNED}bearer) +(?P<secret>{_TOKEN})": "bearer",
    rf"{WORD_START}(?i:bearer){SPACE}+(?P<secret>[\w.~+-]{{9}}{_TOKEN})": "bearer",
    rf":{_SLASH}{_SLASH}{_URL_PART.format(':?#,')}*:(?P<secret>{_URL_PART.format('')}+)@[\w\[]": "url-password",
}
SECRET_SOURCES = [*_KINDS, ESCAPED_WORD]
"""A text that matches none of these holds no secret of a built-in kind."""
_PATTERNS = PatternSet(SECRET_SOURCES)

# These two kinds have no prefix of their own, and documentation is full of their stand-ins.
_STAND_INS = {
    "bearer": re.compile(rb"[A-Z]+(?:_[A-Z]+)*|(?i:(?:your|my|the|auth)[a-z_.-]*|[a-z_.-]*(?:token|key|here)s?|x+)"),
    "url-password": re.compile(rb"\$\w+|\$?\{.*\}|\$\(.*\)|%s|%\w+%|%\(\w+\)s|[*.]+|x{3,}|\d+[?#,;&)'].*"),
}

# Matched against a name in snake case. A word of the second line counts unless the name only describes a secret,
# as AUTH_MODE and KEY_FILE do.
_SECRET_NAME = re.compile(
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie)(?![a-z])"
    r"|(?:key|(?<![a-z])(?:auth|bearer|dsn|pass|pat|pin|pwd?|session|sig|signature))(?![a-z])"
    r"(?!.*_(?:address|class|desktop|dir|file|manager|method|mode|name|path|provider|sock|type|url)$)"
)


def is_secret_name(name: str) -> bool:
    """Whether a variable, header, flag or parameter of this name holds a secret."""
    return bool(_SECRET_NAME.search(re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", name[-200:]).lower()))


class Secret(NamedTuple):
    kind: str
    value: bytes


class SecretFinder:
    """Knows the built-in kinds, and the user's own. With `most`, it stops at so many matches of each pattern."""

    def __init__(self, own: Sequence[SecretPattern] = (), *, most: int | None = None) -> None:
        self._own = own
        self._most = most

    def find(self, data: bytes) -> set[Secret]:
        return _secrets_at(data, self._spans(data))

    def redact(self, data: bytes) -> tuple[bytes, set[Secret]]:
        """The text with `[REDACTED:kind]` for each secret, or the very same object if it holds none."""
        spans = self._spans(data)
        return blank(data, spans) if spans else data, _secrets_at(data, spans)

    def _spans(self, data: bytes) -> list[Span]:
        return merged(chain(self._built_in_spans(data), self._own_spans(data) if self._own else ()))

    def _built_in_spans(self, data: bytes) -> Iterator[Span]:
        for reading in readings(data, DISGUISES):
            occurring = _PATTERNS.occurring(reading.data)
            for source in occurring:
                if kind := _KINDS.get(source):
                    yield from self._matches(source, kind, reading, _STAND_INS.get(kind))
            if ESCAPED_WORD not in occurring:
                return

    def _own_spans(self, data: bytes) -> Iterator[Span]:
        in_json = is_json(data)
        for names_a_quote in {'"' in each.pattern for each in self._own}:
            patterns = [each for each in self._own if ('"' in each.pattern) == names_a_quote]
            text = _strings_as_lines(data) if in_json and not names_a_quote else data
            # In JSON as it is written, a match could end inside an escape.
            for reading in islice(readings(text, ALL_ESCAPES), 1 if in_json and b"\\" in text else 0, None):
                for each in patterns:
                    yield from self._matches(f"(?m){each.pattern}", each.kind, reading)

    def _matches(
        self, source: str, kind: str, reading: Reading, stand_in: re.Pattern[bytes] | None = None
    ) -> Iterator[Span]:
        pattern = compile_pattern(source)
        group = pattern.groupindex.get(b"secret", 0)
        for match in islice(pattern.finditer(reading.data), self._most):
            start, end = match.span(group)
            if start < end and not (stand_in and stand_in.fullmatch(reading.data, start, end)):
                yield Span(reading.source_offset(start), reading.source_offset(end), kind)


def mask(value: _Value, own: Sequence[SecretPattern] = ()) -> _Value:
    """Text or JSON without its secrets, whatever the redaction mode."""
    data = to_bytes(value if isinstance(value, str) else jsontext.dumps(value))
    redacted, found = SecretFinder(own).redact(data)
    if not found:
        return value
    masked: _Value = to_text(redacted) if isinstance(value, str) else jsontext.loads(to_text(redacted))
    return masked


def _strings_as_lines(json_text: bytes) -> bytes:
    r"""Of the same length, with each string on a line of its own, so that `key=\S+` ends where its string does."""
    return json_text.replace(b'"', b"\n").replace(b"\\\n", b'\\"')


def _secrets_at(data: bytes, spans: Sequence[Span]) -> set[Secret]:
    return {Secret(span.kind, data[span.start : span.end]) for span in spans}
