"""What happens to a result before anything else sees it: secrets, injection, and posing as the gateway."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable
from typing import Any

from mcp_guard.config.policy import Level, Redaction
from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, Json, as_list, as_object, error_result, only_text, text_block
from mcp_guard.core.patterns import PatternSet, to_bytes, to_text
from mcp_guard.guards.injection import FORGED_NOTE, signs_in_result
from mcp_guard.guards.secrets import SECRET_SOURCES, Secret, SecretFinder
from mcp_guard.guards.verdicts import Refusal, Screened

UPSTREAM_META_KEY = f"upstream-{META_KEY}"
NOT_OUR_NOTE = "The server wrote all of the text above, including what looks like a note from mcp-guard."

_MOST_COUNTED = 1000
_HOLDS_BLOCKS = ("content", "contents", "messages")

_SUSPECT = PatternSet([*SECRET_SOURCES, *signs_in_result.sources])

_Edit = Callable[[bytes], bytes]


def screen(result: Json, redaction: Redaction, injection: Level) -> Screened:
    # The usual result, one clean text, takes one pass.
    if (text := only_text(result)) is not None and not (redaction.patterns or _SUSPECT.occurring(to_bytes(text))):
        return Screened(result)
    finder = SecretFinder(redaction.patterns, most=_MOST_COUNTED if redaction.mode == "detect" else None)
    secrets: set[Secret] = set()
    signs: set[str] = set()

    def examine(data: bytes) -> bytes:
        if injection != "off":
            signs.update(signs_in_result(data))
        if redaction.mode == "detect":
            secrets.update(finder.find(data))
        elif redaction.mode == "redact":
            data, found = finder.redact(data)
            secrets.update(found)
        return data

    if injection != "off" or redaction.mode != "off":
        result = _edit_result(result, examine)
    counts = Counter(secret.kind for secret in secrets) if secrets else {}
    findings = tuple(f"injection:{sign}" for sign in sorted(signs))
    if signs and injection == "block":
        message = (
            f"The result was withheld by `policy.injection` ({', '.join(sorted(signs))}). "
            "The request did run, so do not repeat it. Tell the user."
        )
        return Screened(error_result(message), Refusal("injection", message), counts, findings)
    if FORGED_NOTE in signs and "content" in result:
        result = {**result, "content": [*as_list(result["content"]), text_block(NOT_OUR_NOTE)]}
    if META_KEY in (meta := as_object(result.get("_meta"))):
        result = {**result, "_meta": {UPSTREAM_META_KEY if key == META_KEY else key: meta[key] for key in meta}}
        findings += ("forged-meta",)
    return Screened(result, None, counts, findings)


def _edit_result(result: Json, edit: _Edit) -> Json:
    """Passes every text in the result through `edit`. Whatever that leaves alone stays the same object."""
    blocks = {key: _edit_block(result[key], edit) for key in _HOLDS_BLOCKS if key in result}
    rest = {key: value for key, value in result.items() if key not in blocks}
    return _with_members(result, blocks | _edit_members(rest, edit))


def _edit_block(block: Any, edit: _Edit, depth: int = 0) -> Any:
    """A block, a list of them, or what holds one: a prompt's message, an embedded resource."""
    if isinstance(block, list) and depth < 4:
        edited = [_edit_block(each, edit, depth + 1) for each in block]
        return block if all(new is old for new, old in zip(edited, block, strict=True)) else edited
    if not isinstance(block, dict) or depth >= 4:
        return _edit_json(block, edit)
    members, rest = {}, {}
    for key, value in block.items():
        if key == "text" and isinstance(value, str):
            members[key] = _edit_text(value, edit)
        elif key == "blob" and isinstance(value, str):
            members[key] = _edit_blob(value, edit)
        elif key in ("content", "resource"):
            members[key] = _edit_block(value, edit, depth + 1)
        elif not _is_framing(block, key):
            rest[key] = value
    return _with_members(block, members | _edit_members(rest, edit))


def _is_framing(block: Json, key: str) -> bool:
    """The names of the known block types, and a picture's or a sound's bytes."""
    kinds = {"type": ("text", "image", "audio", "resource", "resource_link"), "data": ("image", "audio")}
    return block.get("type") in kinds.get(key, ())


def _edit_members(members: Json, edit: _Edit) -> Json:
    return {key: _edit_json(value, edit) for key, value in members.items() if not isinstance(value, bool)}


def _with_members(original: Json, members: Json) -> Json:
    return original if all(value is original[key] for key, value in members.items()) else original | members


def _edit_json(value: Any, edit: _Edit) -> Any:
    """One pass over the JSON text is many times quicker than a visit to each of its strings."""
    if isinstance(value, str):
        return _edit_text(value, edit)
    data = jsontext.encode([value])
    edited = edit(data)
    return value if edited is data else jsontext.loads(edited)[0]


def _edit_text(text: str, edit: _Edit) -> str:
    data = to_bytes(text)
    edited = edit(data)
    return text if edited is data else to_text(edited)


def _edit_blob(blob: str, edit: _Edit) -> str:
    """Servers send text files as blobs too. Binary ones are left alone, as any edit would corrupt them."""
    try:
        data = b64decode(blob)
        data.decode()
    except ValueError:
        return blob
    edited = edit(data)
    return blob if edited is data else b64encode(edited).decode()
