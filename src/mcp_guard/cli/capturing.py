"""`mcp-guard capture` and `mcp-guard compare`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from pathlib import Path

import click

from mcp_guard.activity.captures import Capture, Captures
from mcp_guard.activity.entries import local_time
from mcp_guard.cli.columns import say_beside
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.filters import results_of, tool_option
from mcp_guard.config.load import load_config
from mcp_guard.config.state import state_folder
from mcp_guard.core.amounts import counted, size
from mcp_guard.core.model import GuardError, Json
from mcp_guard.core.terminal import one_line
from mcp_guard.tuning.check.verdict import Verdict, check
from mcp_guard.tuning.replay import text_of
from mcp_guard.views.cost import result_tokens


@click.command()
@click.argument("action", type=click.Choice(["on", "off", "status", "clear"], case_sensitive=False), default="status")
@json_option
@config_option
def capture_command(action: str, as_json: bool, config_path: Path | None) -> None:
    """Keep results on disk, for compare and bench.

    Running gateways follow at once. Secrets are redacted, but all else that servers return is stored until `clear`.
    """
    max_size = load_config(config_path).capture.max_size
    captures = Captures.of(state_folder())
    if action == "clear":
        captures.clear()
    elif action != "status":
        captures.switch(action == "on")
    sizes = captures.sizes().values()
    if as_json:
        folder = str(captures.folder)
        say_json(
            {"on": captures.on, "folder": folder, "captures": len(sizes), "size": sum(sizes), "max_size": max_size}
        )
    else:
        held = f"{counted(len(sizes), 'capture')}, {size(sum(sizes))} of at most {size(max_size)}"
        say(f"Capture is {'on' if captures.on else 'off'}. {captures.folder} holds {held}.")


@click.command()
@tool_option
@click.option(
    "-n", "--last", type=click.IntRange(1, 2**31), default=10, show_default=True, metavar="N", help="The newest N."
)
@click.option("--brief", is_flag=True, help="Only the verdicts, without the texts.")
@json_option
@config_option
def compare_command(tool: str, last: int, brief: bool, as_json: bool, config_path: Path | None) -> None:
    """Show captured results beside what was delivered.

    Each gets a verdict: unchanged, equivalent, pruned, cut, summarized, or value changed. The last is a bug in
    mcp-guard, and makes the exit status 1.
    """
    load_config(config_path)
    captures = Captures.of(state_folder()).newest_first(tool, skipped=lambda why: say(f"Skipped: {why}", err=True))
    comparisons: list[Json] = []
    for capture in islice(captures, last):
        verdict = check(capture.original, capture.delivered)
        comparison = _comparison(capture, verdict)
        texts = {"original": capture.original, "delivered": capture.delivered}
        comparisons.append(comparison | texts if as_json and not brief else comparison)
        if not as_json:
            _print(capture, verdict, comparison, brief)
    if not comparisons:
        raise GuardError(f"No {results_of(tool)} are captured. Run `mcp-guard capture on`, then use the gateway.")
    verdicts = Counter(comparison["verdict"] for comparison in comparisons)
    if as_json:
        say_json(comparisons)
    else:
        say(", ".join(f"{count:,} {name}" for name, count in verdicts.most_common()))
    if verdicts["value changed"]:
        raise click.exceptions.Exit(1)


def _comparison(capture: Capture, verdict: Verdict) -> Json:
    return {
        "time": local_time(capture.time),
        "tool": capture.tool_ref,
        "mode": capture.mode,
        "tokens_in": result_tokens(capture.original),
        "tokens_out": result_tokens(capture.delivered),
        **asdict(verdict),
    }


def _print(capture: Capture, verdict: Verdict, comparison: Json, brief: bool) -> None:
    title = (
        f"{datetime.fromtimestamp(capture.time):%Y-%m-%d %H:%M:%S}  {capture.tool_ref}  "
        f"{comparison['tokens_in']:,} > {comparison['tokens_out']:,} tokens"
        f"{' (projected)' if capture.mode == 'shadow' else ''}  {verdict}"
    )
    if brief:
        say(one_line(title))
    else:
        say_beside(title, text_of(capture.original), text_of(capture.delivered))
