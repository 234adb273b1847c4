"""A host's file as bytes, text and value. Every edit is parsed again and compared with what was meant."""

from __future__ import annotations

import codecs
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.installer.formats import jsonc, toml
from mcp_guard.installer.formats.lines import Keys, value_at


@dataclass(frozen=True)
class Document:
    path: Path
    content: bytes

    @cached_property
    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise GuardError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None

    @cached_property
    def value(self) -> Json:
        try:
            value = self._editor.parse(self.text)
        except (ValueError, RecursionError) as error:
            raise GuardError(f"{self.path} does not parse: {error}") from None
        if not isinstance(value, dict):
            raise GuardError(f"{self.path} does not hold an object of settings")
        return value

    def members(self, keys: Keys) -> Json:
        return as_object(value_at(self.value, keys))

    def with_text(self, text: str) -> Document:
        mark = codecs.BOM_UTF8 if self.content.startswith(codecs.BOM_UTF8) else b""
        return replace(self, content=mark + text.encode())

    def with_members(self, keys: Keys, members: Json) -> Document:
        """The same file, with the fewest edits that make `members` the object at `keys`."""
        meant = replaced(self.value, keys, members)
        edited = self.with_text(self._edit(self.text, (), self.value, meant))
        if not edited.holds(meant):
            raise GuardError(f"{self.path} is laid out in a way that cannot be edited safely. It was left alone.")
        return edited

    def holds(self, value: Json) -> bool:
        try:
            return self.value == value
        except GuardError:
            return False

    @property
    def _editor(self) -> ModuleType:
        return toml if self.path.suffix.lower() == ".toml" else jsonc

    def _edit(self, text: str, keys: Keys, old: Json, new: Json) -> str:
        # Members are added first, while there are still neighbours to take the style from.
        for key, value in new.items():
            if key in old and old[key] == value:
                continue
            if isinstance(value, dict) and isinstance(old.get(key), dict):
                text = self._edit(text, (*keys, key), old[key], value)
            else:
                text = self._editor.put(text, (*keys, key), value)
        for key in old:
            if key not in new:
                text = self._editor.remove(text, (*keys, key))
        return text


def replaced(value: Any, keys: Keys, new: Json) -> Json:
    """A copy of `value` with `new` at `keys`."""
    if not keys:
        return new
    return {**as_object(value), keys[0]: replaced(as_object(value).get(keys[0]), keys[1:], new)}
