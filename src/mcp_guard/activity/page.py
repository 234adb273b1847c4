"""The statistics as one HTML page, which runs no script and loads nothing."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from string import Template

from mcp_guard.activity.report import ESTIMATES, HEADINGS, PROJECTED, Report, Table, cells
from mcp_guard.core.amounts import counted, share
from mcp_guard.core.terminal import one_line

_MAX_STEPS = 92
_MINUTE, _HOUR, _DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


@dataclass
class _Step:
    label: str
    saved: int = 0
    projected: int = 0


def page(report: Report, savings: Sequence[tuple[int, int, int]]) -> str:
    tables = report.tables()
    longest = max((abs(figures.saved) for table in tables for figures in table.rows.values()), default=0)
    sections = [
        _cards(report),
        _chart(*_timeline(savings)),
        *(_table(each, longest) for each in tables),
        _details(report),
    ]
    template = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.substitute(lead=_text(f"Calls {report.period}. {ESTIMATES}"), sections="\n".join(sections))


def _cards(report: Report) -> str:
    actual, projected = report.statistics.whole, report.projected
    saved = actual.saved
    cards = [
        ("Tokens saved", f"{saved:,}", f"{share(saved, actual.cost_direct)}, on {counted(actual.calls, 'call')}"),
        ("Worth about", report.money(saved), f"at {report.price}"),
    ]
    if catalog := report.statistics.catalog:
        cards.append(("Definitions a turn", f"{catalog.tokens_out:,}", f"in place of {catalog.tokens_in:,} tokens"))
    if projected.calls:
        cards.append(("Projected saving", f"{projected.saved:,}", f"on {counted(projected.calls, 'shadow call')}"))
    items = (f"<div>{_aside(name)}<b>{_text(figure)}</b>{_aside(detail)}</div>" for name, figure, detail in cards)
    return f'<div class="cards">{"".join(items)}</div>'


def _timeline(savings: Sequence[tuple[int, int, int]]) -> tuple[str, list[_Step]]:
    """The length of a step in words, and the steps in local time, idle ones included."""
    if not savings:
        return "hour", []
    times = [datetime.fromtimestamp(time) for time, _, _ in savings]
    start, end = min(times), max(times)
    if end - start < 2 * _HOUR:
        unit, length, pattern = "minute", _MINUTE, "%d %b %H:%M"
    elif end - start < 48 * _HOUR:
        unit, length, pattern = "hour", _HOUR, "%d %b %H:%M"
    else:
        start = start.replace(hour=0, minute=0)
        days = (end - start).days // _MAX_STEPS + 1
        unit, length, pattern = "day" if days == 1 else f"{days} days", days * _DAY, "%d %b %Y"
    steps = [_Step(f"{start + index * length:{pattern}}") for index in range((end - start) // length + 1)]
    for time, (_, saved, projected) in zip(times, savings, strict=True):
        step = steps[(time - start) // length]
        step.saved += saved
        step.projected += projected
    return unit, steps


def _chart(unit: str, steps: list[_Step]) -> str:
    if not steps:
        return _section("Savings over time", _aside("Nothing was recorded."))
    top = max(max(step.saved, 0) + max(step.projected, 0) for step in steps)
    bottom = min(min(step.saved, 0) + min(step.projected, 0) for step in steps)
    span = top - bottom or 1

    def column(step: _Step) -> str:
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


def _table(table: Table, longest: int) -> str:
    kind, lines = "projected" if table.is_projected else "saved", []
    for name, figures in table.rows.items():
        bar = f'<i class="{_colour(kind, figures.saved)}" style="width:{abs(figures.saved) / (longest or 1):.2%}"></i>'
        counts = "</td><td>".join(cells(figures))
        lines.append(f'<tr><th scope="row">{_text(name)}</th><td class="bar">{bar}</td><td>{counts}</td></tr>\n')
    head = "</th><th>".join((table.heading, "", *HEADINGS))
    body = f"<table><thead><tr><th>{head}</th></tr></thead><tbody>{''.join(lines)}</tbody></table>"
    if table.is_projected:
        return _section("In shadow mode", _aside(PROJECTED) + body)
    return _section(f"By {table.heading.lower()}", body)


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
