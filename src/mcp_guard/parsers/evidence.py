"""The one text of a result that line numbers, pages and queries refer to."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, as_list, as_object, block_text, texts_of
from mcp_guard.parsers.detect import Data, parse_data


def evidence(result: Json) -> str:
    return Evidence(result).text


class Evidence:
    """A result's texts, one after another, and then its structuredContent if that says anything more."""

    def __init__(self, result: Json, parse: Callable[[str], Data | None] = parse_data) -> None:
        self._parse = parse
        self._blocks = as_list(result.get("content"))
        self._texts = texts_of(result)
        self._written = "\n".join(self._texts)
        self._structured = result.get("structuredContent")

    @cached_property
    def text(self) -> str:
        if not self.adds_structure:
            return self._written
        return "\n".join([*self._texts, jsontext.dumps(self._structured)])

    @cached_property
    def data(self) -> Data | None:
        """What `parse_data` makes of the text, without a second parse."""
        return self._parse(self.text) if self.adds_structure else self.written_data

    @cached_property
    def adds_structure(self) -> bool:
        """Whether there is a structuredContent that does more than repeat the text."""
        if self._structured is None:
            return False
        # Servers wrap a bare value in an object of one member, as the protocol long demanded.
        copies = [self._structured]
        if isinstance(self._structured, dict) and len(self._structured) == 1:
            copies += self._structured.values()
        return not jsontext.with_deep_stack(lambda: any(map(self._is_text, copies)) or self._is_data(copies))

    @cached_property
    def written_data(self) -> Data | None:
        """The texts alone, as data."""
        return self._parse(self._written)

    @property
    def embeds_a_file(self) -> bool:
        """That is a file read, whatever the tool is called."""
        resources = (as_object(as_object(block).get("resource")) for block in self._blocks)
        return any("text" in each and str(each.get("uri")).lower().startswith("file:") for each in resources)

    def _is_text(self, copy: Any) -> bool:
        if isinstance(copy, list) and len(copy) == len(self._texts):
            return [block_text(item) or item for item in copy] == self._texts
        return bool(copy == self._written)

    def _is_data(self, copies: list[Any]) -> bool:
        data = self.written_data
        if data is None:
            return False
        # Two writers may spell one number differently, as `1.10` and `1.1`.
        return _is_among(data.value, copies) or _is_among(jsontext.plain(data.value), jsontext.plain(copies))


def _is_among(value: Any, copies: list[Any]) -> bool:
    return value in copies or [value] in copies
