"""What a result costs."""

from mcp_guard.core import jsontext
from mcp_guard.core.model import Json, texts_of
from mcp_guard.core.tokens import estimate


def result_tokens(result: Json) -> int:
    """What a result costs a model. Hosts show it either the text or structuredContent, so the dearer one counts."""
    structured = result.get("structuredContent")
    written = estimate("\n".join(texts_of(result)))
    return written if structured is None else max(written, estimate(jsontext.dumps(structured)))
