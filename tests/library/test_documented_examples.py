"""Each Python example in docs/library.md runs, and prints what the page says."""

import re
import runpy

import pytest

import mcp_guard
from support import ROOT

PAGE = (ROOT / "docs/library.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(("code", "output"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_prints_what_the_page_says(code, output, tmp_path, capfd):
    (tmp_path / "example.py").write_text(code)

    runpy.run_path("example.py", run_name="__main__")

    assert capfd.readouterr().out == output


def test_no_example_name_or_option_is_left_out():
    assert len(EXAMPLES) == PAGE.count("```python")
    assert [
        name for name in [*mcp_guard.__all__, *mcp_guard.GuardOptions.__annotations__] if f"`{name}" not in PAGE
    ] == []
