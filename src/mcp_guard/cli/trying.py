"""`try`: what the gateway would make of a saved result or a plain file."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import click

from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.config.load import load_config
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, Tool, as_object, text_result, texts_of
from mcp_guard.parsers.columns import columns
from mcp_guard.parsers.evidence import Evidence
from mcp_guard.views.cost import result_tokens
from mcp_guard.views.note import listing
from mcp_guard.views.result import shrink
from mcp_guard.views.view import Origin

_MAX_BYTES = 64 * 2**20
_UNSTORED_REF = "r" + "0" * 25


@click.command("try")
@click.argument("file", type=click.File("rb"))
@click.option("--tool", "tool_ref", default="", metavar="SERVER.TOOL", help="Treat it as this tool's result.")
@click.option("--focus", default="", metavar="WORDS", help="What the caller is looking for.")
@config_option
@json_option
def try_command(file: BinaryIO, tool_ref: str, focus: str, config_path: Path | None, as_json: bool) -> None:
    """Show the view of a saved result or a plain file.

    FILE is a tool result as JSON, any UTF-8 text, or - for standard input. Nothing is started or stored.

    \b
    Example:
      kubectl get pods -A -o json | mcp-guard try - --focus restarts
    """
    settings = load_config(config_path).settings_for(tool_ref)
    result = _as_result(_read(file))
    server, _, name = tool_ref.partition(".")
    origin = Origin(Tool(server, {"name": name}) if name else None)
    shrunk = shrink(result, settings, ref=_UNSTORED_REF, origin=origin, focus=focus)
    delivered = shrunk.result if shrunk else result
    report = {
        "tokens_before": result_tokens(result),
        "tokens_after": result_tokens(delivered),
        "cut": bool(shrunk and shrunk.cut),
        "steps": shrunk.steps if shrunk else (),
        **_reading(result),
    }
    if as_json:
        say_json(report | {"result": delivered})
    else:
        say("\n".join(texts_of(delivered)))
        say(f"\n{_described(report)}", err=True)


def _read(file: BinaryIO) -> str:
    raw = file.read(_MAX_BYTES + 1)
    if len(raw) > _MAX_BYTES:
        raise GuardError("The file is over 64 MB, which is more than the gateway takes from a server.")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise GuardError(f"Line {line} of the file is not UTF-8 text. Save the file as UTF-8.") from None


def _as_result(text: str) -> Json:
    """The result that the text holds, bare or inside a reply or a capture. Any other text is a result's text."""
    with suppress(ValueError):
        saved = as_object(jsontext.loads(text))
        for result in (saved, as_object(saved.get("result"))):
            if _is_result(result):
                return result
    return text_result(text)


def _is_result(value: Json) -> bool:
    blocks = value.get("content")
    typed = isinstance(blocks, list) and all("type" in as_object(block) for block in blocks)
    return typed and (bool(texts_of(value)) or "structuredContent" in value)


def _reading(result: Json) -> Json:
    """How the result is parsed, which is also what read_result's queries see."""
    data = Evidence(result).data
    rows = data.records.rows if data and data.records else []
    return {"syntax": data.syntax if data else "text", "rows": len(rows), "columns": [c.name for c in columns(rows)]}


def _described(report: Json) -> str:
    before, after = report["tokens_before"], report["tokens_after"]
    rows = f", {report['rows']:,} rows: {listing(report['columns'])}" if report["rows"] else ""
    steps = ", ".join(report["steps"]) + (" (cut)" if report["cut"] else " (nothing lost)")
    return "\n".join(
        (
            f"Read as: {report['syntax']}{rows}",
            f"Steps:   {steps if report['steps'] else 'none, it goes out untouched'}",
            f"Tokens:  about {before:,} before, {after:,} after",
        )
    )
