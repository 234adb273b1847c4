"""The text of find_tool's replies."""

from collections import Counter
from collections.abc import Callable, Sequence

from mcp_guard.core.model import Json, Tool, as_object
from mcp_guard.core.terminal import one_line
from mcp_guard.search.output import output_line
from mcp_guard.search.signature import abridged_signature, short_line, signature

_RUNNERS_UP = 2
NO_TOOLS = "No close match: no tools are available."
STILL_INDEXING = "Matched by words alone: the index for search by meaning is still being built."


def matches(query: str, tools: Sequence[Tool], seen_output: Callable[[Tool], Json], *, close: bool) -> str:
    """The first in full, the others a line each."""
    advice = "other words" if query.isascii() else "English words"
    heading = [] if close else [f"No close match. Try {advice}, or a server with an empty query. The nearest:"]
    # The runners-up are often the job's next step, whose parameters would otherwise be guessed.
    others = [short_line(tool, optional=place < _RUNNERS_UP) for place, tool in enumerate(tools[1:])]
    return "\n".join([*heading, abridged_signature(tools[0]), *_returns(tools[0], seen_output), *others])


def exact(tool: Tool, seen_output: Callable[[Tool], Json]) -> str:
    return "\n".join([signature(tool), *_returns(tool, seen_output)])


def listing(tools: Sequence[Tool], most: int) -> str:
    rest = [f"… and {len(tools) - most} more. Add a query, or raise limit."] if len(tools) > most else []
    return "\n".join([*map(short_line, tools[:most]), *rest])


def overview(tools: Sequence[Tool]) -> str:
    return f"Give a query, or a server to list its tools. Tools by server: {servers(tools)}."


def servers(tools: Sequence[Tool]) -> str:
    return ", ".join(f"{one_line(name)} ({count})" for name, count in Counter(tool.server for tool in tools).items())


def _returns(tool: Tool, seen_output: Callable[[Tool], Json]) -> list[str]:
    line = output_line(as_object(tool.definition.get("outputSchema"))) or output_line(seen_output(tool))
    return [f"  {line}"] if line else []
