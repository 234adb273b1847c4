"""Makes a capture of a call: without its secrets, whatever the redaction mode, and without a usable result_ref."""

from __future__ import annotations

from functools import partial

from mcp_guard.activity.call import Call
from mcp_guard.activity.captures import Capture
from mcp_guard.config.model import Config
from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, Json, Tool, as_object
from mcp_guard.guards.secrets import mask
from mcp_guard.views.result import shrink
from mcp_guard.views.text import is_verbatim
from mcp_guard.views.view import Origin

BLANK_REF = "r" + "0" * 25


def masked_capture(time: float, call: Call, original: Json, delivered: Json, config: Config) -> Capture:
    masked = partial(mask, own=config.redaction.patterns)
    tool = call.origin.tool
    # Arguments may hold secrets of no known kind, and a replay needs them only to tell a file read.
    arguments = call.origin.arguments if is_verbatim("", call.origin) else {}
    origin = Origin(tool and Tool(tool.server, masked(tool.definition)), masked(arguments))
    focus = masked(call.focus)
    safe = masked(original)
    if delivered is original:
        delivered = safe
    elif safe is not original:
        # A view may show a piece of a secret, which no pattern would know. So it is made again, from the masked result.
        shrunk = shrink(safe, config.settings_for(call.tool_ref), ref=BLANK_REF, origin=origin, focus=focus)
        delivered = shrunk.result if shrunk else safe
    else:
        delivered = _without_ref(masked(delivered))
    return Capture(time, call.tool_ref, origin, focus, call.mode, safe, delivered)


def _without_ref(result: Json) -> Json:
    ref = as_object(as_object(result.get("_meta")).get(META_KEY)).get("result_ref")
    return as_object(jsontext.loads(jsontext.dumps(result).replace(ref, BLANK_REF))) if ref else result
