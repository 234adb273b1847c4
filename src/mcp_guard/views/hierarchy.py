"""Records that hold others of their kind, as folders do: each branch with the names of what is in it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from mcp_guard.core.model import Json
from mcp_guard.core.tokens import estimate
from mcp_guard.parsers.data import Data
from mcp_guard.parsers.records import Steps, json_path
from mcp_guard.views.note import listing
from mcp_guard.views.prune import Pruning
from mcp_guard.views.relevance import rank
from mcp_guard.views.roles import Role, role_of
from mcp_guard.views.values import name_of, shorten, shown
from mcp_guard.views.view import View, ViewRequest

_MOST_FIELDS = 5
_NEWS = (Role.STATUS, Role.MESSAGE, Role.BODY)
_MOST_DEPTH, _MOST_BRANCHES, _MOST_MATCHES = 24, 400, 8
_MOST_NAMES, _FEWEST_NAMES, _NAME_LENGTH = 40, 4, 60


@dataclass(frozen=True, eq=False)
class _Branch:
    steps: Steps
    """To its list of nodes."""
    trail: tuple[str, ...]
    """The names that lead to it."""
    nodes: list[Json]
    names: list[str]
    """Of the nodes. That of a branch ends in a slash."""


def project(data: Data, brief: ViewRequest, pruning: Pruning) -> View | None:
    """None unless the data is a tree of nodes that say little but their names, most of them below its top level."""
    top = [data.parsed] if type(data.parsed) is dict else data.parsed
    keys = _keys(top) if _are_nodes(top) else None
    if keys is None or pruning.is_asked_of(data.parsed):
        return None
    branches = list(_branches(data.value, *keys))
    nodes = [node for branch in branches for node in branch.nodes]
    if any(_has_unseen(branch, keys[1]) for branch in branches):
        return None
    fields = {key: value for node in (*top, *nodes) for key, value in node.items()}
    hidden = [key for key in fields if key not in keys]
    if len(fields) > _MOST_FIELDS or any(
        role_of([key], fields[key]) in _NEWS or pruning.keeps([key]) for key in hidden
    ):
        return None
    inner = next((branch for branch in branches if len(branch.trail) == 2), None)
    if inner is None or len(nodes) < 2 * len(top) or not (lines := _lines(branches, brief)):
        return None
    summary = (
        f"Tree of {len(nodes):,} {data.syntax} nodes by {name_of(keys[0])}: {len(lines)} of {len(branches):,} branches"
    )
    summary += f"; not shown: {listing(hidden)}" if hidden else ""
    return View("\n".join(lines), "tree", summary, ({"path": json_path(inner.steps)},))


def _are_nodes(value: Any) -> bool:
    return type(value) is list and bool(value) and set(map(type, value)) == {dict}


def _has_unseen(branch: _Branch, children: str) -> bool:
    """Whether something hangs below its nodes that is no branch, or is too deep to be one."""
    below = filter(None, (node.get(children) for node in branch.nodes))
    return any(len(branch.trail) >= _MOST_DEPTH or not _are_nodes(each) for each in below)


def _keys(top: list[Json]) -> tuple[str, str] | None:
    """The key of a node's name and that of its children, who have the same two."""
    names = (key for key, value in top[0].items() if type(value) is str and role_of([key], value) is Role.LABEL)
    if len(top[0]) > _MOST_FIELDS or (name := next(names, None)) is None:
        return None
    lists = ((key, value) for node in top[:_MOST_BRANCHES] for key, value in node.items() if _are_nodes(value))
    return next(((name, key) for key, nodes in lists if any(name in node and key in node for node in nodes)), None)


def _branches(root: Any, name: str, children: str) -> Iterator[_Branch]:
    """Breadth first."""

    def label(node: Json) -> str:
        return (shown(shorten(node[name], _NAME_LENGTH, key="path")) if name in node else "…") + "/" * bool(
            node.get(children)
        )

    def branch(steps: Steps, trail: tuple[str, ...], nodes: list[Json]) -> _Branch:
        return _Branch(steps, trail, nodes, list(map(label, nodes)))

    queue = deque([branch((children,), (label(root),), root[children]) if type(root) is dict else branch((), (), root)])
    while queue:
        yield (parent := queue.popleft())
        for index, node in enumerate(parent.nodes if len(parent.trail) < _MOST_DEPTH else ()):
            if _are_nodes(below := node.get(children, [])):
                queue.append(branch((*parent.steps, index, children), (*parent.trail, parent.names[index]), below))


def _lines(branches: list[_Branch], brief: ViewRequest) -> list[str]:
    """The matches, then level by level. Where there are many branches, each names fewer of its nodes."""
    few = max(_FEWEST_NAMES, brief.tokens // 6 // len(branches))
    counts = Counter(name for branch in branches for name in branch.names)
    matches = _matches(branches, brief.focus)
    lines: dict[_Branch, str] = {}
    room = brief.tokens
    for branch in dict.fromkeys(chain(matches, branches[:_MOST_BRANCHES])):
        most = _MOST_NAMES if branch in matches or len(branch.steps) < 3 else few
        line = _line(branch, brief.focus, counts, min(most, max(room // 30, _FEWEST_NAMES)))
        if (room := room - estimate(line) - 1) < 0:
            break
        lines[branch] = line
    others = sorted((branch for branch in lines if branch not in matches), key=lambda branch: branch.steps)
    return [lines[branch] for branch in chain(matches, others) if branch in lines]


def _matches(branches: list[_Branch], focus: str) -> list[_Branch]:
    if not focus.strip():
        return []
    paths = [(branch, "".join([*branch.trail, name])) for branch in branches for name in branch.names]
    best = dict.fromkeys(paths[at][0] for at in rank([path for _, path in paths], focus))
    return list(islice(best, _MOST_MATCHES))


def _line(branch: _Branch, focus: str, counts: Counter[str], most: int) -> str:
    """It names the nodes that match, then the branches, then those whose names are rare in the tree."""
    names = branch.names
    telling = sorted(range(len(names)), key=lambda at: (not names[at].endswith("/"), counts[names[at]]))
    chosen = sorted(islice(dict.fromkeys(chain(rank(names, focus), telling)), most))
    listed = ", ".join(names[at] for at in chosen) + ", …" * (len(names) > most)
    return f"{''.join(branch.trail) or '/'} ({len(names)}): {listed}"
