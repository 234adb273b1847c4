"""Finding one's way in parsed data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, reduce
from itertools import islice
from operator import getitem
from typing import Any

from mcp_guard.core import jsontext
from mcp_guard.parsers.columns import as_pairs
from mcp_guard.parsers.sampling import spaced

Path = tuple[str | int, ...]

_DEEPEST = 24
_PEERS = 8
_WIDEST_RECORD = 100


def members(value: Any) -> Iterator[tuple[Any, Any]]:
    """The keys or indexes of a value, each with what stands there."""
    return iter(value.items()) if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())


def is_leaf(value: Any) -> bool:
    return not (value and isinstance(value, dict | list))


def leaf_text(value: Any) -> str:
    return value if type(value) is str else str(value) if type(value) in (int, float) else jsontext.dumps(value)


def follow(value: Any, path: Path) -> Any:
    """What stands at a path, or None."""
    try:
        return reduce(getitem, path, value)
    except (LookupError, TypeError):
        return None


class Tree:
    """Data as it reads best: a list of key and value pairs is the object that it stands for, as in `sql`.

    What is nested very deep becomes its JSON text, as the work on a path grows with the square of its length.
    """

    def __init__(self, original: Any) -> None:
        self._original = original
        self.root = _simplified(original, _DEEPEST)
        self.is_collection = cache(self._is_collection)
        self.peers = cache(self._peers)
        self._positions = cache(self._key_positions)

    def record(self, leaf: Path) -> Path:
        """The outermost record that holds a leaf, or else the part that does."""
        return next((leaf[: end + 1] for end in range(len(leaf)) if self.is_collection(leaf[:end])), leaf[:-1])

    def item(self, leaf: Path) -> Path:
        """The innermost record that holds a leaf, or else the leaf itself."""
        return next((leaf[: end + 1] for end in reversed(range(len(leaf))) if self.is_collection(leaf[:end])), leaf)

    def prune(self, leaves: Mapping[Path, Any]) -> tuple[Path, Any]:
        """The path that some leaves share, and the part there with nothing else in it.

        A list that loses items becomes an object with keys such as `[3]`, so that no index is wrong.
        """
        ordered = sorted(leaves, key=self._place)
        first, last = ordered[0], ordered[-1]
        shared = first[: next((at for at, step in enumerate(first) if step != last[at]), len(first))]
        while not _exists(self._original, shared):
            shared = shared[:-1]  # the path has to work on the original
        return shared, self._nested({path: leaves[path] for path in ordered}, shared)

    def _nested(self, leaves: dict[Path, Any], at: Path) -> Any:
        if at in leaves:
            return leaves[at]
        groups: dict[str | int, dict[Path, Any]] = {}
        for path, value in leaves.items():
            groups.setdefault(path[len(at)], {})[path] = value
        inner = {key: self._nested(group, (*at, key)) for key, group in groups.items()}
        part = follow(self.root, at)
        if isinstance(part, dict):
            return inner
        return list(inner.values()) if len(inner) == len(part) else {f"[{key}]": each for key, each in inner.items()}

    def _place(self, path: Path) -> list[int]:
        return [step if isinstance(step, int) else self._positions(path[:at])[step] for at, step in enumerate(path)]

    def _key_positions(self, path: Path) -> dict[str, int]:
        return {key: position for position, key in enumerate(follow(self.root, path))}

    def _is_collection(self, path: Path) -> bool:
        """Whether the part holds records: a list of them, or an object that is a list in all but name."""
        part = follow(self.root, path)
        sample = [member for _, member in islice(members(part), _PEERS)]
        if len(part) > _WIDEST_RECORD and not (path and self.is_collection(path[:-1])):
            return True
        if isinstance(part, list):
            return not path or not all(map(is_leaf, sample))
        if len(sample) < _PEERS or not all(type(member) is dict for member in sample):
            return False
        return bool(set(sample[-1]).intersection(*sample[1:]))  # the first may be the odd one, as in a lock file

    def _peers(self, collection: Path) -> list[Any]:
        """A sample of a collection's records."""
        part = follow(self.root, collection)
        return list(spaced(part if isinstance(part, list) else list(part.values()), _PEERS))


def _simplified(value: Any, levels: int) -> Any:
    if is_leaf(value):
        return value
    if not levels:
        return jsontext.dumps(value)
    if type(value := as_pairs(value)) is list:
        return [_simplified(item, levels - 1) for item in value]
    return {key: _simplified(member, levels - 1) for key, member in value.items()}


def _exists(root: Any, path: Path) -> bool:
    parent = follow(root, path[:-1])
    return not path or isinstance(parent, dict if isinstance(path[-1], str) else list)
