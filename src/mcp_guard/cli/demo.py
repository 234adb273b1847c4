"""`demo`: the real gateway, in a process of its own, between the SDK's client and the sample servers."""

from __future__ import annotations

import asyncio
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, GuardError, Json, as_object, texts_of
from mcp_guard.gateway import surface
from mcp_guard.protocol.messages import meta_of
from mcp_guard.tuning.replay import best_counter
from mcp_guard.tuning.samples import SAMPLES

_QUERY = "log of the latest build"
_LOOKUP = "search-queue downloaded"
_SCRIPT = """\
orders = call("shop.export_orders")
sql("select country, round(sum(total)) as total from o group by 1 order by 2 desc limit 2", o=orders)"""
_PYTHON = [sys.executable, "-P", "-m"]


@click.command("demo")
@config_option
@json_option
def demo_command(config_path: Path | None, as_json: bool) -> None:
    """Show a search, a cut result, its exact recovery and a script.

    It runs sample servers, needs no network, ignores any configuration, and leaves nothing behind.
    """
    with TemporaryDirectory(prefix="mcp-guard-demo-") as folder:
        report = asyncio.run(_run(Path(folder)))
    if as_json:
        say_json(report)
    else:
        _print(report)
    if not report["exact"] or report["upstream_runs"] != 1:
        raise GuardError("The demo did not go as promised. Please report this.")


async def _run(folder: Path) -> Json:
    from mcp import Client, StdioServerParameters

    runs, config = folder / "runs", folder / "mcp-guard.yml"
    python, *flags = _PYTHON
    servers = {
        each.server: {"command": python, "args": [*flags, "mcp_guard.tuning.samples.server", each.server, str(runs)]}
        for each in SAMPLES
    }
    config.write_bytes(jsontext.encode({"servers": servers, "search": {"semantic": False}}))
    arguments = [*flags, "mcp_guard", "start", "--config", str(config)]
    gateway = StdioServerParameters(command=python, args=arguments, env={"MCP_GUARD_HOME": str(folder)})
    async with Client(gateway) as client:

        async def use(name: str, **given: Any) -> tuple[list[str], Json]:
            result = (await client.call_tool(name, given)).model_dump(by_alias=True, exclude_none=True)
            if result.get("isError"):
                raise GuardError("\n".join(texts_of(result)))
            return texts_of(result), as_object(meta_of(result).get(META_KEY))

        found, _ = await use(surface.FIND_TOOL, query=_QUERY, limit=3)
        tool_ref = found[0].partition("(")[0]
        view, own = await use(surface.CALL_TOOL, tool_ref=tool_ref)
        selector = {"result_ref": own["result_ref"]}
        looked_up, _ = await use(surface.READ_RESULT, **selector, search=_LOOKUP)
        pages: list[str] = []
        while not pages or "next_cursor" in own:
            texts, own = await use(surface.READ_RESULT, **selector, cursor=own.get("next_cursor"))
            pages.append(texts[0])
        joined, _ = await use(surface.CALL_TOOL, script=_SCRIPT)
    [original] = texts_of(next(each for each in SAMPLES if each.tool.ref == tool_ref).make())
    counter = best_counter()
    steps = {"found": "\n".join(found), "view": "\n".join(view), "looked_up": "\n".join(looked_up)}
    steps["script"] = "\n".join(joined)
    return {
        "tool_ref": tool_ref,
        **steps,
        "counter": counter.name,
        "tokens": {name: counter.count(text) for name, text in (steps | {"original": original}).items()},
        "pages": len(pages),
        "exact": "".join(pages) == original,
        "upstream_runs": runs.read_text().split().count(tool_ref.partition(".")[2]),
    }


def _print(report: Json) -> None:
    tokens = report["tokens"]
    steps = {
        f'1. find_tool("{_QUERY}"): {tokens["found"]:,} tokens': report["found"],
        f'2. call_tool("{report["tool_ref"]}"): {tokens["view"]:,} tokens, not {tokens["original"]:,}': report["view"],
        f'3. read_result(search="{_LOOKUP}"): {tokens["looked_up"]:,} tokens': report["looked_up"],
        f"4. read_result, page by page: {report['pages']} pages": (
            f"Joined, they are the original, character for character: {'yes' if report['exact'] else 'NO'}"
        ),
        f"5. A script over 1,500 orders: {tokens['script']:,} tokens": f"{_SCRIPT}\n\n{report['script']}",
    }
    for title, text in steps.items():
        click.secho(title, bold=True)
        say(textwrap.indent(text, "   ") + "\n")
    say(f"Upstream runs: {report['upstream_runs']}. Tokens by {report['counter']}.")
