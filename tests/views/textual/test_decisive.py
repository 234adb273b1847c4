"""The line that decides is shown, whichever shape the output is taken for."""

import pytest

from mcp_guard.views.text import project
from mcp_guard.views.view import ViewRequest
from support.views import title


def plan(change):
    def block(name, fate, sign):
        settings = "".join(change.format(word) for word in ("size", "zone", "image", "owner"))
        return f'  # server.{name} {fate}\n{sign} resource "server" "{name}" {{\n{settings}    }}\n\n'

    blocks = [block(f"web_{n}", "will be updated in-place", "  ~") for n in range(300)]
    blocks[170] = block("orders_db", "will be destroyed", "  -")
    blocks[230] = block("search", "must be replaced", "-/+")
    outputs = "".join(f'  + address_{n} = "10.0.0.{n}"\n' for n in range(90))
    total = "Plan: 1 to add, 298 to change, 2 to destroy."
    return f"The following actions:\n\n{''.join(blocks)}{total}\n\nOutputs:\n{outputs}"


PLANS = {
    "report": plan('      ~ {} = "a" -> "b"\n'),
    "code": plan('        {} = "a"\n'),
    "log": "".join(f"server.web_{n}: Refreshing state...\n" for n in range(900)) + plan('      ~ {} = "a" -> "b"\n'),
}


@pytest.mark.parametrize("shape", PLANS)
@pytest.mark.parametrize("headings", ["", "## Run\n\n## Plan\n\n"])
def test_a_plan_shows_what_it_destroys_and_its_sum(shape, headings):
    view = project(headings + PLANS[shape], ViewRequest(1200))
    assert view.shape == shape
    for line in ("orders_db will be destroyed", "search must be replaced", "1 to add, 298 to change, 2 to destroy"):
        assert line in view.text


def test_a_conflict_is_shown_under_its_heading_wherever_it_stands():
    changed = [f"\tmodified:   src/part{n}.py" for n in range(900)]
    changed[500] = "\tboth modified:   src/tax.py"
    status = "\n".join(["On branch main", "", "Staged:", *changed[:400], "", "Unmerged paths:", *changed[400:]])
    assert "both modified:   src/tax.py" in project(status, ViewRequest(600)).text.partition("Unmerged paths:")[2]


def test_the_verdict_of_a_run_is_shown_among_many_errors():
    def run(name, failed):
        errors = "".join(f"  Error in {title(n)} while {title(n * 7)}\n" for n in range(200))
        verdict = "Failed" if failed else "Passed"
        return f"{errors}{verdict}!  - Failed: {failed:5}, Passed:   150, Skipped:     0 - {name}.dll\n"

    log = "".join(run(name, 14 * (name == "Tax")) for name in ("Cart", "Tax", "Mail", "User")) + "Saved a/b.xml\n" * 20
    assert "Failed:    14, Passed:   150, Skipped:     0 - Tax.dll" in project(log, ViewRequest(600)).text


def test_the_one_entry_that_is_not_ok_is_shown():
    tests = (f"# Subtest: case {n}\n{'not ok' if n == 211 else 'ok'} {n} - case\n  duration_ms: 3" for n in range(400))
    assert "not ok 211" in project("\n".join(tests), ViewRequest(800)).text


def test_lines_that_differ_in_a_state_or_a_sign_are_counted_apart():
    states = ["created"] * 90 + ["destroyed"] * 7 + ["read", "moved"]
    lines = [f"the server number {n} will be {state}" for n, state in enumerate(states)]
    lines += [f"{sign} volume of server {n}" for sign, count in (("+", 50), ("~", 20)) for n in range(count)]
    shown = project("\n".join(lines), ViewRequest(800)).text
    for counted in ("created [×90]", "destroyed [×7]", "+ volume of server 0 [×50]", "~ volume of server 0 [×20]"):
        assert counted in shown
