"""What a result costs."""

from collections.abc import Callable

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, texts_of
from mcp_guard.core.tokens import estimate


def result_tokens(result: Json, count: Callable[[str], int] = estimate) -> int:
    """What a result costs a model. Hosts show it either the text or structuredContent, so the dearer one counts."""
    structured = result.get("structuredContent")
    written = count("\n".join(texts_of(result)))
    return written if structured is None else max(written, count(jsontext.dumps(structured)))
