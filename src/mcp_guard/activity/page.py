"""The statistics as one HTML page, which runs no script and loads nothing."""

from __future__ import annotations

import html
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from mcp_guard.activity.report import ESTIMATES, HEADINGS, PROJECTED, Report, row
from mcp_guard.activity.statistics import Figures
from mcp_guard.activity.timeline import Step, timeline
from mcp_guard.core.amounts import counted, share
from mcp_guard.core.terminal import one_line


def page(report: Report, savings: Sequence[tuple[int, int, int]]) -> str:
    actual, projected = report.statistics.actual, report.statistics.projected
    longest = max((abs(figures.saved) for figures in (*actual.values(), *projected.values())), default=0)
    sections = [
        _cards(report),
        _chart(*timeline(savings)),
        _section("By tool", _table(actual, "saved", longest)) if actual else "",
        _section("In shadow mode", _aside(PROJECTED) + _table(projected, "projected", longest)) if projected else "",
        _details(report),
    ]
    template = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(lead=_text(f"Calls {report.period}. {ESTIMATES}"), sections="\n".join(sections))


def _cards(report: Report) -> str:
    saved, actual, projected = report.statistics.saved, report.actual, report.projected
    cards = [
        ("Tokens saved", f"{saved:,}", f"{share(saved, actual.tokens_in)}, on {counted(actual.calls, 'call')}"),
        ("Worth about", report.money(saved), f"at {report.price}"),
    ]
    if catalog := report.statistics.catalog:
        cards.append(("Definitions a turn", f"{catalog.tokens_out:,}", f"in place of {catalog.tokens_in:,} tokens"))
    if projected.calls:
        cards.append(("Projected saving", f"{projected.saved:,}", f"on {counted(projected.calls, 'shadow call')}"))
    items = (f"<div>{_aside(name)}<b>{_text(figure)}</b>{_aside(detail)}</div>" for name, figure, detail in cards)
    return f'<div class="cards">{"".join(items)}</div>'


def _chart(unit: str, steps: list[Step]) -> str:
    if not steps:
        return _section("Savings over time", _aside("Nothing was recorded."))
    top = max(max(step.saved, 0) + max(step.projected, 0) for step in steps)
    bottom = min(min(step.saved, 0) + min(step.projected, 0) for step in steps)
    span = top - bottom or 1

    def column(step: Step) -> str:
        stacked_on = step.saved if (step.saved < 0) == (step.projected < 0) else 0
        bars = "".join(
            f'<i class="{_colour(kind, tokens)}" style="bottom:{(base + min(tokens, 0) - bottom) / span:.2%};'
            f'height:{abs(tokens) / span:.2%}"></i>'
            for kind, base, tokens in (("saved", 0, step.saved), ("projected", stacked_on, step.projected))
            if tokens
        )
        return f'<div title="{step.label}: {step.saved:,} saved, {step.projected:,} projected">{bars}</div>'

    levels = [0, *(level for level in (bottom, top) if abs(level) > span / 10)]
    marks = "".join(f'<span style="bottom:{(level - bottom) / span:.2%}">{level:,}</span>' for level in levels)
    ends = "".join(f"<span>{label}</span>" for label in dict.fromkeys((steps[0].label, steps[-1].label)))
    legend = '<i class="saved"></i>saved <i class="projected"></i>projected <i class="lost"></i>lost'
    return _section(
        "Savings over time",
        f'<p class="aside legend">Tokens per {unit}: {legend}</p>'
        f'<div class="chart">{marks}{"".join(map(column, steps))}</div><p class="aside ends">{ends}</p>',
    )


def _table(tools: dict[str, Figures], kind: str, longest: int) -> str:
    def line(tool: str, figures: Figures) -> str:
        name, *cells = map(_text, row(tool, figures))
        bar = f'<i class="{_colour(kind, figures.saved)}" style="width:{abs(figures.saved) / (longest or 1):.2%}"></i>'
        return f'<tr><th scope="row">{name}</th><td class="bar">{bar}</td><td>{"</td><td>".join(cells)}</td></tr>'

    head = "</th><th>".join((HEADINGS[0], "", *HEADINGS[1:]))
    body = "\n".join(line(*each) for each in tools.items())
    return f"<table><thead><tr><th>{head}</th></tr></thead><tbody>{body}</tbody></table>"


def _details(report: Report) -> str:
    lines = "".join(f"<dt>{label}</dt><dd>{_text(words)}</dd>" for label, words in report.lines())
    advice = "".join(
        f"<dt>Advice</dt><dd>{_text(each.finding)} <code>{_text(each.setting)}</code></dd>" for each in report.advice
    )
    return _section("Details", f"<dl>{lines}{advice}</dl>") if lines else ""


def _section(title: str, body: str) -> str:
    return f"<section><h2>{title}</h2>{body}</section>"


def _aside(words: str) -> str:
    return f'<p class="aside">{_text(words)}</p>'


def _colour(kind: str, tokens: int) -> str:
    return "lost" if tokens < 0 else kind


def _text(words: str) -> str:
    return html.escape(one_line(words))
