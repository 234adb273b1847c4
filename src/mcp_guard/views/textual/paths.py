"""Path lists: a tree of folders with counts, then the files that are unusual or near the top."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, islice, takewhile

from mcp_guard.core.tokens import estimate
from mcp_guard.views.textual.cutting import shorten
from mcp_guard.views.textual.excerpt import Excerpt, Quote
from mcp_guard.views.textual.ordering import in_turns, spread
from mcp_guard.views.textual.shape import Shape, Source, share_of

# The first part has no spaces, or "PASS src/cart.test.ts" would be a path.
_PATH = re.compile(r"(?:[A-Za-z]:|\w+:/)?[^\s/\\:\"<>|=]*+[/\\](?:[^\s:]| [\w(-])*+$")
_NAME = re.compile(r"\[[A-Z]{1,4}\] .+$|[\w.@+-]+$")
_NAME_WITH_TYPE = re.compile(r"(?:\[[A-Z]{1,4}\] )?[\w.@+-]+\.[a-z][a-z0-9]{0,4}$")
_FOLDER = re.compile(r"(?:[A-Za-z]:)?[^\s:]*[./\\][^:]*:$|[^\s:]+:$")
_SUFFIXES = re.compile(r"(?:\.[^\W\d_][^\W_]{0,11}){1,2}$")
_ENTRY = re.compile(r"(?:^|[/\\])(?:readme|index|main|mod|lib)\.[^/\\]*$", re.IGNORECASE)
_MOST_DEPTH, _MOST_FOLDERS, _MOST_SCANNED, _WIDTH = 12, 400, 2000, 200
_RARE, _NAMES, _TYPES, _TREE_SHARE = 3, 3, 8, 0.45


class Paths(Shape):
    name = "paths"

    def __init__(self, source: Source) -> None:
        self.passages, self._source = source.filled, source
        self._slash = "\\" if source.text.count("\\") > source.text.count("/") else "/"

    def describe(self) -> str:
        return "paths"

    def fill(self, excerpt: Excerpt) -> None:
        texts = self.passages.texts
        kinds: dict[str, list[int]] = defaultdict(list)
        for index, kind in self._kinds.items():
            kinds[kind].append(index)
        commonest = sorted(kinds, key=lambda kind: -len(kinds[kind]))
        excerpt.say([self._types()], 0.2)
        self._tree(excerpt)
        remarks = (at for at in range(len(texts)) if at not in self._paths and at not in self._source.headings.titles)
        rare = (kinds[kind] for kind in reversed(commonest) if len(kinds[kind]) <= _RARE)
        excerpt.take(in_turns([remarks, in_turns(rare)]), 0.25, quote=self._quote)
        self.take_oddities(excerpt, 0.1)
        shallowest = sorted(self._folders, key=lambda folder: folder.count(self._slash))
        excerpt.take(
            in_turns(self._entry_first(self._folders[at]) for at in shallowest),
            max(0.6 - excerpt.used, 0.15),
            quote=self._quote,
        )

    def nearby(self, index: int) -> Iterable[int]:
        return ()

    def above(self, index: int) -> list[int]:
        return [at for at in self._source.headings.above(index) if at in self._source.headings.titles]

    @cached_property
    def _paths(self) -> dict[int, str]:
        """Each line that is a path. In a recursive listing, a name is joined to the folder that heads it."""
        texts, paths, folder = self.passages.texts, {}, ""
        for index, line in enumerate(texts):
            if line.endswith(":") and _FOLDER.match(line):
                folder = line[:-1].rstrip(self._slash) + self._slash
            elif folder and ": " not in line:
                paths[index] = folder + line
            elif " " not in line or _PATH.match(line) or _NAME.match(line):
                paths[index] = line
        return paths

    def _types(self) -> str:
        counts = Counter(kind[kind.rfind(".") :] or "none" for kind in self._kinds.values())
        shown = [f"{kind} {count}" for kind, count in counts.most_common(_TYPES)]
        return "Types: " + ", ".join(shown + ["…"] * (len(counts) > _TYPES))

    @cached_property
    def _folders(self) -> dict[str, list[int]]:
        folders: dict[str, list[int]] = defaultdict(list)
        for index, path in self._paths.items():
            folders[path[: path.rfind(self._slash) + 1]].append(index)
        return folders

    @cached_property
    def _root(self) -> str:
        """What all paths begin with, short of the last folder that they share: that one names the tree."""
        levels = zip(*(folder.split(self._slash)[:-1] for folder in self._folders if folder), strict=False)
        shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        return self._slash.join([*shared[:-1], ""]) if len(shared) > 2 else ""

    @cached_property
    def _kinds(self) -> dict[int, str]:
        """Each file's suffixes, such as `.test.ts`."""
        endings = {index: path[path.rfind(self._slash) + 2 :].partition(".")[2] for index, path in self._paths.items()}
        found = {ending: _SUFFIXES.search(f".{ending}"[-30:]) for ending in set(endings.values())}
        return {index: suffixes[0] if (suffixes := found[ending]) else "" for index, ending in endings.items()}

    def _tree(self, excerpt: Excerpt) -> None:
        """The fullest folders, each with the count of all paths below it and the names of a few files in it."""
        totals = self._totals()
        room = excerpt.tokens * _TREE_SHARE
        chosen: dict[str, str] = {}
        for folder, total in totals.most_common(_MOST_FOLDERS):
            parents = [parent for parent in chosen if folder.startswith(parent)]
            name = folder.removeprefix(max(parents, key=len, default=self._root))
            line = f"{' ' * len(parents)}{name} {total}{self._names(folder)}"
            if (room := room - estimate(line) - 1) < 0:
                break
            chosen[folder] = line
        title = "Folders" if len(chosen) == len(totals) else "The fullest folders"
        title += f" in {self._root}" * bool(self._root) + ", with the paths below each:"
        excerpt.say([title, *map(chosen.__getitem__, sorted(chosen))] if chosen else [])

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
        """None from a recursive listing, whose files are shown under its own headings."""
        indexes = self._folders.get(folder, [])
        if indexes and self._paths[indexes[0]] != self.passages.texts[indexes[0]]:
            return ""
        names = [self._paths[at][len(folder) :] for at in sorted(islice(spread(indexes), _NAMES))]
        return f": {', '.join(names)}{', …' * (len(indexes) > _NAMES)}" if any(names) else ""

    def _entry_first(self, indexes: list[int]) -> Iterable[int]:
        """A folder's files, led by those that say most about it."""
        return chain((at for at in indexes[:_MOST_SCANNED] if _ENTRY.search(self.passages.texts[at])), spread(indexes))

    def _quote(self, index: int) -> Quote:
        line = self.passages.texts[index]
        return Quote(index, line if index in self._paths else shorten(line, _WIDTH))


def parse(source: Source) -> Paths | None:
    names = [line for line in source.sample if not _FOLDER.match(line)]
    nested, bare, typed = (share_of(pattern, names) for pattern in (_PATH, _NAME, _NAME_WITH_TYPE))
    return Paths(source) if nested + typed > 0.5 and nested + bare > 0.9 else None
