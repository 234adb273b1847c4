"""Leaving out what a reader does not need: empties, bookkeeping, blobs, repeats, and what the settings name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import Any

from mcp_guard.config.shaping import Shaping
from mcp_guard.core import jsontext
from mcp_guard.core.model import Json
from mcp_guard.core.words import words
from mcp_guard.parsers.columns import Grid
from mcp_guard.parsers.records import Steps, json_path
from mcp_guard.views.profiles import BOOKKEEPING, MAIN_URL_KEYS

_URI_TEMPLATE = re.compile(r"https?://[^\s{]++\{[/?+#&]?[\w,]++\}\S*+")
_BASE64 = re.compile(r"(?:data:[\w/+.-]++;base64,)?(?:[A-Za-z0-9+/_-]{60,}+\r?\n?)++[A-Za-z0-9+/_-]*+={0,2}\s*+")
_INDEXES = re.compile(r"^\$\.?|\[\*?\]")
_MIN_BLOB = 200
_MIN_REPEAT = 100
_MAX_REPEAT_DEPTH = 8
_MAX_PATH = 32


def is_empty(value: Any) -> bool:
    return value is None or (not value and type(value) in (str, list, dict))


def is_url(value: Any) -> bool:
    return type(value) is str and value.startswith(("http://", "https://")) and " " not in value


class Pruning:
    """The settings' rules, and a record of what they have dropped."""

    def __init__(self, settings: Shaping) -> None:
        self._settings = settings
        self._drop = _matcher(settings.fields.drop)
        self._keep = _matcher(settings.fields.keep)
        self.dropped: dict[str, None] = {}
        """The keys of dropped data, in order. Empties and repeats are not data."""
        self.max_items = settings.max_items
        self.items_cut = 0
        self._whole: Collection[Steps] = ()
        self._on_the_way: set[Steps] = set()

    def keeps(self, keys: Sequence[str]) -> bool:
        """Whether `fields.keep` names the field that these keys lead to, or one that holds it."""
        return self._keep is not None and _first_match(self._keep, keys) is not None

    def drops(self, keys: Sequence[str], *values: Any) -> bool:
        """Whether the field that these keys lead to is dropped, given some of its values. If so, that is recorded."""
        if not keys or self.keeps(keys):
            return False
        bookkeeping = BOOKKEEPING[self._settings.profile]
        name = self._drop and _first_match(self._drop, keys)
        name = name or next((key for key in keys if key in bookkeeping), None)
        if not name and all(type(value) is str and self._is_noise(keys[-1], value) for value in values):
            name = keys[-1]
        if name:
            self.dropped[name] = None
        return bool(name)

    def drops_whole(self, keys: Sequence[str], value: Any) -> bool:
        """A dropped object is still entered when something inside it may be kept."""
        holds_fields = type(value) is dict or (type(value) is list and dict in map(type, value[:1]))
        return not (self._keep and holds_fields) and self.drops(keys, value)

    def is_asked_of(self, value: Any) -> bool:
        """Whether `fields.drop` or `max_items` has anything to take from the value."""
        if self._drop is None and self.max_items is None:
            return False
        level: dict[tuple[str, ...], list[Any]] = {(): [list(value) if isinstance(value, Grid) else value]}
        while level:
            below = defaultdict(list)
            for keys, values in level.items():
                if self._drop and _first_match(self._drop, keys) and not self.keeps(keys):
                    return True
                for each in values:
                    if type(each) is dict:
                        for key, member in each.items():
                            below[(*keys, key)[:_MAX_PATH]].append(member)
                    elif type(each) is list:
                        if len(each) > (self.max_items or len(each)):
                            return True
                        below[keys] += each
            level = below
        return False

    def is_told_to_drop(self, path: Steps) -> bool:
        """Whether `fields.drop` names the field at this path."""
        keys = [step for step in path if isinstance(step, str)]
        return bool(self._drop and _first_match(self._drop, keys)) and not self.keeps(keys)

    def apply(self, value: Any, keep: Collection[Steps] = ()) -> Any:
        """A pruned copy of a value. What stands at the paths to `keep` stays whole."""
        self._whole = keep
        self._on_the_way = {path[:end] for path in keep for end in range(len(path))}
        return jsontext.with_deep_stack(lambda: self._pruned(value, (), (), {}))

    def _is_noise(self, key: str, text: str) -> bool:
        if self._settings.profile == "conservative":
            return False
        if is_url(text):
            spare = self._settings.profile == "aggressive" and key not in MAIN_URL_KEYS
            return spare or bool(_URI_TEMPLATE.fullmatch(text))
        is_blob = len(text) >= _MIN_BLOB and bool(_BASE64.fullmatch(text)) and text != text.lower() != text.upper()
        return is_blob and words(key[-100:])[-1:] != ["id"]

    def _pruned(self, value: Any, at: Steps, keys: tuple[str, ...], seen: dict[str, Steps]) -> Any:
        if type(value) is list:
            kept = value[: self.max_items]
            self.items_cut += len(value) - len(kept)
            return [self._pruned(item, (*at, index), keys, seen) for index, item in enumerate(kept)]
        if type(value) is not dict:
            return value
        members = {}
        spare = self._spare_urls(value)
        for key, member in value.items():
            here = (*keys, key)
            if (*at, key) in self._whole:
                members[key] = member
            elif self.keeps(here) or (*at, key) in self._on_the_way:
                members[key] = self._pruned(member, (*at, key), here, {})
            elif key in spare:
                self.dropped[key] = None
            elif not is_empty(member) and not self.drops_whole(here, member):
                pruned = self._once(member, (*at, key), here, seen)
                if not is_empty(pruned):
                    members[key] = pruned
        return members

    def _once(self, value: Any, at: Steps, keys: tuple[str, ...], seen: dict[str, Steps]) -> Any:
        """The pruned value, or a pointer to where it has stood before."""
        text = jsontext.dumps(value) if len(at) <= _MAX_REPEAT_DEPTH and type(value) in (str, list, dict) else ""
        if text in seen:
            return f"(same as {json_path(seen[text])})"
        pruned = self._pruned(value, at, keys, seen)
        if len(text) >= _MIN_REPEAT and len(jsontext.dumps(pruned)) >= _MIN_REPEAT:
            seen[text] = at
        return pruned

    def _spare_urls(self, members: Json) -> list[str]:
        if self._settings.profile != "aggressive":
            return []
        return [key for key in MAIN_URL_KEYS if is_url(members.get(key))][1:]


@lru_cache(maxsize=64)
def _matcher(globs: tuple[str, ...]) -> re.Pattern[str] | None:
    """A glob matches the end of a dotted path. Lists take no part in a path, so `items[*].id` is `items.id`."""
    patterns = [translate(_INDEXES.sub("", glob).lstrip(".")) for glob in globs]
    return re.compile(rf"(?:^|\.)(?:{'|'.join(patterns)})") if globs else None


def _first_match(globs: re.Pattern[str], keys: Sequence[str]) -> str | None:
    return next((key for end, key in enumerate(keys[:_MAX_PATH], 1) if globs.search(".".join(keys[:end]))), None)
