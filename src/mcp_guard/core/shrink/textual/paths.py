"""Path lists: a tree of folders with counts, then the files that are unusual or near the top."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, islice, takewhile

from mcp_guard.core.amounts import counted
from mcp_guard.core.shrink.textual.excerpt import Excerpt, Quote, shorten
from mcp_guard.core.shrink.textual.ordering import in_turns, spread
from mcp_guard.core.shrink.textual.shape import Shape, Source, share_of
from mcp_guard.core.tokens import estimate

# The first part has no spaces, or "PASS src/cart.test.ts" would be a path.
_PATH = re.compile(r"(?:[A-Za-z]:|\w+:/)?[^\s/\\:\"<>|=]*+[/\\](?:[^\s:]| [\w(-])*+$")
_NAME = re.compile(r"\[[A-Z]{1,4}\] .+$|[\w.@+-]+$")
_NAME_WITH_TYPE = re.compile(r"(?:\[[A-Z]{1,4}\] )?[\w.@+-]+\.[a-z][a-z0-9]{0,4}$")
_ENTRY = re.compile(r"(?:^|[/\\])(?:readme|index|main|mod|lib)\.[^/\\]*$", re.IGNORECASE)
_MOST_DEPTH, _MOST_FOLDERS, _WIDTH = 12, 400, 200
_RARE, _NAMES, _TREE_SHARE = 3, 3, 0.45


class Paths(Shape):
    name = "paths"

    def __init__(self, source: Source) -> None:
        self.passages = source.filled
        self._slash = "\\" if source.text.count("\\") > source.text.count("/") else "/"

    def describe(self) -> str:
        return f"paths in {counted(len(self._folders), 'folder')}"

    def fill(self, excerpt: Excerpt) -> None:
        texts = self.passages.texts
        kinds: dict[str, list[int]] = defaultdict(list)
        for index, kind in enumerate(self._kinds):
            kinds[kind].append(index)
        commonest = sorted(kinds, key=lambda kind: -len(kinds[kind]))
        excerpt.say([f"Under {shorten(self._root, _WIDTH)}"] if self._root else [], 0.2)
        excerpt.say(["Types: " + ", ".join(f"{kind or 'none'} {len(kinds[kind])}" for kind in commonest[:8])], 0.2)
        self._tree(excerpt)
        remarks = (at for at, line in enumerate(texts) if " " in line and not (_PATH.match(line) or _NAME.match(line)))
        rare = (kinds[kind] for kind in reversed(commonest) if len(kinds[kind]) <= _RARE)
        excerpt.take(in_turns([remarks, in_turns(rare)]), 0.25, quote=self._quote)
        shallowest = sorted(self._folders, key=lambda folder: folder.count(self._slash))
        excerpt.take(
            in_turns(self._entry_first(self._folders[at]) for at in shallowest),
            max(0.6 - excerpt.used, 0.15),
            quote=self._quote,
        )

    def nearby(self, index: int) -> Iterable[int]:
        return ()

    @cached_property
    def _folders(self) -> dict[str, list[int]]:
        folders: dict[str, list[int]] = defaultdict(list)
        for index, path in enumerate(self.passages.texts):
            folders[path[: path.rfind(self._slash) + 1]].append(index)
        return folders

    @cached_property
    def _root(self) -> str:
        """What all paths begin with, short of the last folder that they share: that one names the tree."""
        levels = zip(*(folder.split(self._slash)[:-1] for folder in self._folders if folder), strict=False)
        shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        return self._slash.join([*shared[:-1], ""]) if len(shared) > 2 else ""

    @cached_property
    def _kinds(self) -> list[str]:
        """Each file's suffixes, such as `.test.ts`."""
        names = (path[path.rfind(self._slash) + 2 :].rsplit(".", 2)[1:] for path in self.passages.texts)
        return ["".join(f".{part[:12]}" for part in parts if part[:1].isalpha() and part.isalnum()) for parts in names]

    def _tree(self, excerpt: Excerpt) -> None:
        """The fullest folders, each with the count of all paths below it and the names of a few files in it."""
        totals = self._totals()
        room = excerpt.tokens * _TREE_SHARE
        chosen: dict[str, str] = {}
        for folder, total in totals.most_common(_MOST_FOLDERS):
            parents = [parent for parent in chosen if folder.startswith(parent)]
            name = folder.removeprefix(max(parents, key=len, default=self._root))
            line = f"{' ' * len(parents)}{shorten(name, _WIDTH)} {total}{self._names(folder)}"
            if (room := room - estimate(line) - 1) < 0:
                break
            chosen[folder] = line
        title = "Folders" if len(chosen) == len(totals) else "The fullest folders"
        excerpt.say(
            [f"{title}, with the paths below each:", *map(chosen.__getitem__, sorted(chosen))] if chosen else []
        )

    def _totals(self) -> Counter[str]:
        """A folder that only leads to another is left out, and becomes part of that one's name."""
        totals: Counter[str] = Counter()
        for folder, indexes in self._folders.items():
            end = len(self._root)
            for _ in range(_MOST_DEPTH):
                if not (end := folder.find(self._slash, end + 1) + 1):
                    break
                totals[folder[:end]] += len(indexes)
        parents = {folder: folder[: folder.rfind(self._slash, 0, -1) + 1] for folder in totals}
        for parent in [parent for folder, parent in parents.items() if totals[parent] == totals[folder]]:
            del totals[parent]
        return totals

    def _names(self, folder: str) -> str:
        indexes = self._folders.get(folder, [])
        names = [shorten(self.passages.texts[at][len(folder) :], 40) for at in sorted(islice(spread(indexes), _NAMES))]
        return f": {', '.join(names)}{', …' * (len(indexes) > _NAMES)}" if any(names) else ""

    def _entry_first(self, indexes: list[int]) -> Iterable[int]:
        """A folder's files, led by those that say most about it."""
        return chain((at for at in indexes if _ENTRY.search(self.passages.texts[at])), spread(indexes))

    def _quote(self, index: int) -> Quote:
        return Quote(index, shorten(self.passages.texts[index].removeprefix(self._root), _WIDTH))


def parse(source: Source) -> Paths | None:
    nested, bare, typed = (share_of(pattern, source.sample) for pattern in (_PATH, _NAME, _NAME_WITH_TYPE))
    return Paths(source) if nested + typed > 0.5 and nested + bare > 0.9 else None
