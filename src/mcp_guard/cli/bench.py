"""`mcp-guard bench`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import median

import click

from mcp_guard.activity.captures import Captures
from mcp_guard.cli.bench_models import compare_models
from mcp_guard.cli.columns import say_beside, say_columns
from mcp_guard.cli.common import config_option, json_option, say, say_json
from mcp_guard.cli.filters import results_of, tool_option
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core.amounts import counted, duration, share
from mcp_guard.core.model import GuardError, Json
from mcp_guard.guards.names import matches
from mcp_guard.tuning.replay import Case, Replay, TokenCounter, best_counter, replay, text_of
from mcp_guard.tuning.samples import SAMPLES
from mcp_guard.views.view import Origin

_PROFILES = ("conservative", "balanced", "aggressive")
_HOW_COUNTED = {
    "o200k_base": "Tokens are counted with o200k_base.",
    "estimate": "Tokens are estimated. The extra `bench` counts them with o200k_base.",
}


@dataclass(frozen=True)
class _Trial:
    tool_ref: str
    tokens: int
    questions: int
    replays: dict[str, Replay]
    texts: dict[str, str]
    """The original and each profile's reply, if they are to be shown."""


@click.command()
@click.argument(
    "folder", metavar="[DIR]", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--samples", is_flag=True, help="Replay the built-in samples, even if there are captures.")
@tool_option
@click.option(
    "--profile",
    "profiles",
    type=click.Choice(_PROFILES, case_sensitive=False),
    multiple=True,
    default=_PROFILES,
    help="Only this profile. May be repeated.",
)
@click.option("--jobs", is_flag=True, help="Count what whole jobs cost with and without the gateway instead.")
@click.option("--show", is_flag=True, help="Also show each result before and after, or each job's steps.")
@click.option("--models", metavar="A,B", help="Compare these Ollama models as summarizers instead.")
@json_option
@config_option
def bench_command(
    folder: Path | None,
    samples: bool,
    tool: str,
    profiles: tuple[str, ...],
    jobs: bool,
    show: bool,
    models: str | None,
    as_json: bool,
    config_path: Path | None,
) -> None:
    """Replay results, and measure each profile.

    The results are the captures in DIR, else your own captures, else built-in samples. Only --jobs starts servers, and
    only sample ones.

    \b
    mcp-guard bench --tool 'github.*' --profile aggressive --show
    mcp-guard bench --models llama3.2:3b,qwen3:4b
    mcp-guard bench --jobs
    """
    counter = best_counter()
    if jobs:
        if folder or samples or tool != "*" or profiles != _PROFILES or models is not None:
            raise click.UsageError(
                "--jobs has its own servers and the default settings. It takes only --show and --json."
            )
        from mcp_guard.cli.bench_jobs import compare_jobs

        compare_jobs(counter, show=show, about=None if as_json else _HOW_COUNTED[counter.name])
        return
    if folder and samples:
        raise click.UsageError("Give either DIR or --samples.")
    config = load_config(config_path)
    source, cases = _cases(folder, samples, tool)
    about = f"Replayed {source}. {_HOW_COUNTED[counter.name]}"
    if models is not None:
        compare_models(models, list(cases), config, counter, show=show, about=None if as_json else about)
        return
    trials = [_trial(case, config, profiles, counter, show) for case in cases]
    if as_json:
        by_profile = {profile: _figures(trials, profile) for profile in profiles}
        say_json({"counter": counter.name, "profiles": by_profile, "results": list(map(_as_json, trials))})
    else:
        _print(trials, list(dict.fromkeys(profiles)))
        say(f"\n{about} Times are the CPU's, for shrinking alone.")


def _cases(folder: Path | None, samples: bool, tool: str) -> tuple[str, Iterator[Case]]:
    """Where the results come from, and at least one of them."""
    captures = Captures(folder) if folder else Captures.of(state_folder())
    if samples or not (folder or captures.sizes()):
        source = "the built-in samples"
        cases = (
            Case(sample.tool.ref, Origin(sample.tool), sample.make(), questions=sample.questions)
            for sample in SAMPLES
            if matches(tool, sample.tool.ref)
        )
    else:
        source = f"the captures in {captures.folder}"
        cases = (
            Case(capture.tool_ref, capture.origin, capture.original, capture.focus)
            for capture in captures.newest_first(tool, skipped=lambda why: say(f"Skipped: {why}", err=True))
        )
    if (first := next(cases, None)) is None:
        raise GuardError(f"No {results_of(tool)} are among {source}. `mcp-guard capture on` collects them.")
    return source, chain([first], cases)


def _trial(case: Case, config: Config, profiles: Sequence[str], counter: TokenCounter, show: bool) -> _Trial:
    settings = config.settings_for(case.tool_ref)
    replays, texts = {}, {"original": text_of(case.result)}
    for profile in profiles:
        replays[profile], reply = replay(case, settings.model_copy(update={"profile": profile}), counter)
        texts[profile] = text_of(reply)
    return _Trial(case.tool_ref, counter.of(case.result), len(case.questions), replays, texts if show else {})


def _figures(trials: Sequence[_Trial], profile: str) -> Json:
    replays = [trial.replays[profile] for trial in trials]
    times = [each.seconds * 1000 for each in replays]
    return {
        "tokens_in": sum(trial.tokens for trial in trials),
        "tokens_out": sum(each.tokens for each in replays),
        "cut": sum(each.cut for each in replays),
        "questions": sum(trial.questions for trial in trials),
        "visible": sum(each.visible for each in replays),
        "visible_with_focus": sum(each.visible_with_focus for each in replays),
        "median_ms": round(median(times), 3),
        "slowest_ms": round(max(times), 3),
    }


def _as_json(trial: _Trial) -> Json:
    by_profile = {profile: _figures([trial], profile) for profile in trial.replays}
    return {"tool": trial.tool_ref, "profiles": by_profile} | ({"texts": trial.texts} if trial.texts else {})


def _print(trials: list[_Trial], profiles: list[str]) -> None:
    by_tool: dict[str, list[_Trial]] = {}
    for trial in trials:
        by_tool.setdefault(trial.tool_ref, []).append(trial)
        for profile in profiles if trial.texts else ():
            say_beside(f"{trial.tool_ref}, {profile}", trial.texts["original"], trial.texts[profile])
    rows = [["Tool", "Results", "Original", *profiles]]
    for tool_ref, own in by_tool.items():
        counts = len(own), sum(t.tokens for t in own), *(_figures(own, profile)["tokens_out"] for profile in profiles)
        rows.append([tool_ref, *(f"{count:,}" for count in counts)])
    say_columns(rows)
    say(f"\n{counted(len(trials), 'result')}, {counted(sum(trial.tokens for trial in trials), 'token')}")
    cells = [{"Profile": profile} | _cells(_figures(trials, profile)) for profile in profiles]
    say_columns([list(cells[0]), *(list(each.values()) for each in cells)])


def _cells(figures: Json) -> dict[str, str]:
    answers = {
        "Answer visible": f"{figures['visible']} of {figures['questions']}",
        "With focus": f"{figures['visible_with_focus']} of {figures['questions']}",
    }
    return {
        "Tokens": f"{figures['tokens_out']:,}",
        "Saved": share(figures["tokens_in"] - figures["tokens_out"], figures["tokens_in"]),
        "Cut": f"{figures['cut']:,}",
        **(answers if figures["questions"] else {}),
        "Median": duration(figures["median_ms"] / 1000),
        "Slowest": duration(figures["slowest_ms"] / 1000),
    }
