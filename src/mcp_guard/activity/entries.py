"""The audit log's rows, in the form that commands print."""

import json
from datetime import datetime

from mcp_guard.activity.statistics import cost
from mcp_guard.core.model import Json
from mcp_guard.storage.journal import Event


def local_time(time: float) -> str:
    return datetime.fromtimestamp(time).astimezone().isoformat(timespec="milliseconds")


def entry(event: Event) -> Json:
    return {
        "time": local_time(event.time),
        "kind": event.kind,
        "user": event.user_name or None,
        "host": event.host or None,
        "tool": event.tool or None,
        "decision": event.decision,
        "outcome": event.outcome,
        "mode": event.mode or None,
        "scripted": bool(event.scripted),
        "ms": round(event.seconds * 1000, 2),
        "bytes_in": event.bytes_in,
        "bytes_out": event.bytes_out,
        "tokens_in": event.tokens_in,
        "tokens_over_limit": event.tokens_over,
        "tokens_out": event.tokens_out,
        "tokens_projected": event.tokens_projected if event.mode == "shadow" and not event.scripted else None,
        "typed": event.typed,
        "saved_tokens": cost(event.tokens_in - event.tokens_over - event.tokens_out, event.typed_direct - event.typed),
        "cut": event.kind == "call" and bool(event.cut),
        "secrets": json.loads(event.secrets or "{}"),
        "findings": json.loads(event.findings or "[]"),
    }
