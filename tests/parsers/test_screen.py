from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.parsers.screen import visible


@given(st.text("ab1% \r\n\x1b[;m"))
def test_a_screen_keeps_every_line_in_its_place(text):
    assert visible(text).count("\n") == text.count("\n")


def test_a_screen_folds_colours_and_progress_but_keeps_lines_that_end_in_a_lone_cr():
    assert visible("\x1b[1;32mok\x1b[0m\nLoading 5%\rLoading 70%\rLoading 100%, done\n") == "ok\nLoading 100%, done\n"
    assert visible("pears,1\rpears,2\rplums,3") == "pears,1\rpears,2\rplums,3"
