"""`find`, `call` and `read`: the three tools in a terminal."""

from __future__ import annotations

import asyncio
import logging
import sys
from pathlib import Path
from typing import Any, TextIO

import click

from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.process import log_to_stderr
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config
from mcp_guard.core.model import META_KEY, Json, as_list, as_object, block_text
from mcp_guard.gateway import surface
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.tools import Tools
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import METHOD_NOT_FOUND, ProtocolError
from mcp_guard.protocol.messages import meta_of


@click.command("find")
@click.argument("query", nargs=-1)
@click.option("--server", help="Search only this server. With no query, list its tools.")
@click.option("--limit", type=click.IntRange(min=1), help="The most tools to show.")
@config_option
@json_option
def find_command(query: tuple[str, ...], config_path: Path | None, as_json: bool, **more: Any) -> None:
    """Find a tool by what it should do."""
    _show(_use(load_config(config_path), surface.FIND_TOOL, {"query": " ".join(query), **more}), as_json)


@click.command("call")
@click.argument("tool_ref", required=False)
@click.argument("arguments", default="{}")
@click.option("--script", type=click.File(encoding="utf-8-sig"), help="Run this Python file instead, or - for stdin.")
@click.option("--resume", metavar="TOKEN", help="Go on with a script that failed.")
@click.option("--focus", help="What you are looking for. It steers the view of a long result.")
@click.option("--raw", is_flag=True, help="Show the result uncut.")
@config_option
@json_option
def call_command(arguments: str, script: TextIO | None, config_path: Path | None, as_json: bool, **more: Any) -> None:
    """Run SERVER.TOOL once, with ARGUMENTS as a JSON object, or - for stdin.

    For example: mcp-guard call wiki.get_page '{"id": 7}', or mcp-guard call --script job.py
    """
    if bool(script) == bool(more["tool_ref"]):
        raise click.UsageError("Give either SERVER.TOOL or --script FILE.")
    given = {"arguments": sys.stdin.read() if arguments == "-" else arguments, "script": script and script.read()}
    _show(_use(load_config(config_path), surface.CALL_TOOL, given | more), as_json)


@click.command("read")
@click.argument("result_ref")
@click.option("--search", help="Words to look for.")
@click.option("--grep", help="A regular expression.")
@click.option("--lines", help="A range, such as 120-180.")
@click.option("--path", help="A JSONPath.")
@click.option("--sql", help="A SELECT over the table `rows`.")
@click.option("--raw", is_flag=True, help="The whole upstream result as JSON.")
@click.option("--cursor", help="Where the previous page ended.")
@click.option("--max-tokens", type=click.IntRange(min=1), help="The size of a page.")
@click.option("--all", "every_page", is_flag=True, help="Print every page, joined. In a pipe, that is the exact text.")
@config_option
@json_option
def read_command(config_path: Path | None, as_json: bool, every_page: bool, **selector: Any) -> None:
    """Read or query the original of a cut result."""
    config, given = load_config(config_path), {key: value for key, value in selector.items() if value}
    _show(_use(config, surface.READ_RESULT, given, every_page=every_page), as_json, exact=every_page)


def _use(config: Config, name: str, arguments: Json, *, every_page: bool = False) -> Json:
    async def run() -> Json:
        async with Hub.open(config) as hub:
            tools, caller = Tools(hub), _terminal_caller()
            if name == surface.FIND_TOOL:
                hub.begin(caller.client)
                await hub.started()
            result = await tools.call_own(name, arguments, caller)
            pages = [result]
            while every_page and (cursor := as_object(meta_of(pages[-1]).get(META_KEY)).get("next_cursor")):
                pages.append(await tools.call_own(name, arguments | {"cursor": cursor}, caller))
            if not every_page or pages[-1].get("isError"):
                return pages[-1]
            joint = "\n" if arguments.keys() & {"search", "grep", "lines", "path", "sql"} else ""
            return {"content": [{"type": "text", "text": joint.join(page["content"][0]["text"] for page in pages)}]}

    log_to_stderr(logging.WARNING if name == surface.CALL_TOOL else logging.ERROR)
    return asyncio.run(run())


def _terminal_caller() -> Caller:
    """On a terminal, `policy.confirm` can ask."""
    if not sys.stdin.isatty():
        return Caller(Client())
    return Caller(Client({"elicitation": {}}, is_terminal=True), ask=_confirm)


async def _confirm(method: str, params: Json) -> Json:
    if as_object(params.get("requestedSchema")).get("properties"):
        raise ProtocolError(METHOD_NOT_FOUND, "`mcp-guard call` answers only yes or no")
    say(str(params.get("message")), err=True)
    return {"action": "accept", "content": {}} if click.confirm("Go ahead?", err=True) else {"action": "decline"}


def _show(result: Json, as_json: bool, *, exact: bool = False) -> None:
    failed = bool(result.get("isError"))
    text = "\n".join(map(_as_text, as_list(result.get("content"))))
    if as_json or not as_list(result.get("content")):
        say_json(result)
    elif exact and not failed and not sys.stdout.isatty():
        click.echo(text.encode(errors="backslashreplace"), nl=False)
    else:
        say(text, err=failed)
    if failed:
        raise click.exceptions.Exit(1)


def _as_text(block: object) -> str:
    text = block_text(block)
    return f"[{as_object(block).get('type')} block: --json shows it]" if text is None else text
