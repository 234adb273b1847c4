"""The calls that a script has made. After a failure it is what lets the script go on without running any twice."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

from mcp_guard.core import jsontext
from mcp_guard.core.amounts import counted
from mcp_guard.core.model import Json

_TOOLS_NAMED = 8


@dataclass
class Entry:
    tool_ref: str
    key: str
    """Equal for two calls of one tool with the same arguments."""
    is_write: bool
    again: bool
    result: Json | None = None
    """None while the outcome is unknown."""

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.result.get("isError")


class Account:
    """`earlier` are the entries of the failed script that this one resumes."""

    def __init__(self, earlier: Iterable[Json] = ()) -> None:
        self.ran: list[Entry] = []
        self.replayed: list[Entry] = []
        self._waiting: defaultdict[str, deque[Entry]] = defaultdict(deque)
        for stored in earlier:
            self._waiting[stored["key"]].append(Entry(**stored))

    @property
    def entries(self) -> list[Entry]:
        return [*self.replayed, *(each for waiting in self._waiting.values() for each in waiting), *self.ran]

    def knows(self, key: str) -> bool:
        return key in self._waiting

    def replay(self, key: str, *, again: bool) -> Entry | None:
        """The earlier answer to this call, unless the call is to run. A read that failed is simply tried again."""
        if not self._waiting.get(key):
            return None
        entry = self._waiting[key].popleft()
        is_repeated = (again and not entry.again) if entry.succeeded else (again or not entry.is_write)
        if not is_repeated:
            self.replayed.append(entry)
        return None if is_repeated else entry

    def summary(self) -> str:
        """Such as `2 calls ran: wiki.get_page, wiki.put_page`."""
        counts = Counter(each.tool_ref + _remark(each) for each in self.ran)
        named = [name if count == 1 else f"{name} ×{count}" for name, count in counts.items()]
        shown = ", ".join(named[:_TOOLS_NAMED] + ["…"] * (len(named) > _TOOLS_NAMED))
        ran = f"{counted(len(self.ran), 'call')} ran: {shown}" if self.ran else "No tool ran"
        return f"{ran}; {len(self.replayed)} answered from the earlier run" if self.replayed else ran


def call_key(tool_ref: str, arguments: Json) -> str:
    return sha256(jsontext.dumps([tool_ref, arguments], sort_keys=True, ascii_only=True).encode()).hexdigest()


def _remark(entry: Entry) -> str:
    return "" if entry.succeeded else " (failed)" if entry.result else " (outcome unknown)"
