"""The command line for a `.cmd` launcher, read back by a model of its parsing. Windows itself is not run."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcp_guard.core.model import GuardError
from mcp_guard.upstreams.windows import batch_command_line, is_batch_file


def through_cmd(line):
    """One reading by cmd.exe: a caret protects the next character, and nothing special may be left bare."""
    assert not re.search(r'["&|<>()%!]', re.sub(r"\^.", "", line))
    return re.sub(r"\^(.)", r"\1", line)


def as_argv(line):
    """Backslashes count in pairs before a quote, and an odd one makes the quote literal."""
    arguments, current, quoted = [], "", False
    for slashes, character in re.findall(r"(\\*)(.)", line + " "):
        if character == '"':
            current += slashes[: len(slashes) // 2] + '"' * (len(slashes) % 2)
            quoted ^= len(slashes) % 2 == 0
        elif character == " " and not quoted:
            arguments, current = [*arguments, current + slashes], ""
        else:
            current += slashes + character
    return arguments


@given(st.lists(st.text(' a"\\&|^%!<>()é'), min_size=1))
@example(["C:\\My Files\\", "a & b", "%PATH%", ""])
def test_each_argument_arrives_unchanged(arguments):
    program, _, handed_on = through_cmd(batch_command_line("C:\\node js\\npx.cmd", arguments)).partition(".cmd ")

    assert program == "C:\\node js\\npx"
    assert as_argv(through_cmd(handed_on)) == arguments


def test_a_line_break_which_would_end_the_command_is_refused():
    assert is_batch_file("NPX.CMD")
    with pytest.raises(GuardError, match="line break"):
        batch_command_line("npx.cmd", ["a\nb"])
