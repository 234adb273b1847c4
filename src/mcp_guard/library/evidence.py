"""A result of any client in one plain form, and that form as text."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_object, block_text
from mcp_guard.library.bounded.options import check_limit
from mcp_guard.library.bounded.reduce import clamp
from mcp_guard.library.bounded.source import read
from mcp_guard.library.bounded.values import InvalidValueError, as_json, sort_keys
from mcp_guard.library.members import as_result, blocks_of, member


@dataclass(frozen=True)
class Evidence:
    """What `normalize_result` gives. The fields are whole copies, in plain JSON: only `text` is limited."""

    blocks: tuple[Any, ...]
    structured_content: Any
    is_error: bool
    meta: Json
    max_chars: int | None

    @property
    def text(self) -> str:
        """The blocks in order, then `structured_content` if it says anything more."""
        return _within(self._whole, self.max_chars)

    @property
    def truncated(self) -> bool:
        return self.max_chars is not None and len(self._whole) > self.max_chars

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"block {at} is of an unknown type or shape, and is shown as JSON"
            for at, block in enumerate(self.blocks)
            if _describe(block) is None
        )

    @cached_property
    def _whole(self) -> str:
        shown = [_sorted_json(block) if (text := _describe(block)) is None else text for block in self.blocks]
        texts = [text for block in self.blocks if (text := block_text(block)) is not None]
        if read(texts, self.structured_content).adds_structure:
            shown.append(_sorted_json(self.structured_content))
        return "\n".join(shown)


def normalize_result(result: object, *, max_chars: int | None = None) -> Evidence:
    """The same evidence for the same result, whether it came as a dict or as a client's object."""
    check_limit("max_chars", max_chars)
    result = as_result(result)
    return Evidence(
        blocks=tuple(map(_plain, blocks_of(result))),
        structured_content=_plain(member(result, "structuredContent")),
        is_error=member(result, "isError") is True,
        meta=as_object(_plain(member(result, "_meta"))),
        max_chars=max_chars,
    )


def render_evidence(evidence: Evidence) -> str:
    """The text for a model, within `max_chars`: whether the tool failed, the evidence, then the warnings."""
    if not isinstance(evidence, Evidence):
        raise InvalidValueError(f"Expected what normalize_result gives, but got a {type(evidence).__name__}.")
    lines = ["[error]"] * evidence.is_error + [evidence._whole] + [f"[warning: {each}]" for each in evidence.warnings]
    return _within("\n".join(lines), evidence.max_chars)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return as_json(value)


def _describe(block: Any) -> str | None:
    """Binary data is named, not spelled out. None for a block that the protocol does not define."""
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image" | "audio" as kind, "mimeType": str(mime_type), "data": str()}:
            return f"[{kind}: {mime_type}]"
        case {"type": "resource", "resource": {"uri": str(uri), "text": str(text)}}:
            return f"[resource: {uri}]\n{text}"
        case {"type": "resource", "resource": {"uri": str(uri), "blob": str()}}:
            return f"[binary resource: {uri}]"
        case {"type": "resource_link", "uri": str(uri)}:
            labels = [block[key] for key in ("name", "description") if isinstance(block.get(key), str)]
            return f"[link: {', '.join([uri, *labels])}]"
    return None


def _sorted_json(value: Any) -> str:
    return jsontext.dumps(sort_keys(value))


def _within(text: str, max_chars: int | None) -> str:
    """The mark of a cut counts towards the limit, and is left out if there is no room for it."""
    if max_chars is None or len(text) <= max_chars:
        return text
    room = max_chars - len(clamp(text, 0))
    return clamp(text, room) if room > 0 else text[:max_chars]
