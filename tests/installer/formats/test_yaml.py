from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.installer.configfile import ConfigFile
from mcp_guard.installer.formats import yaml

LAYOUTS = [
    "",
    "# Only a comment.",
    "servers:\n",
    "servers: {}  # none yet\nmode: off  # for now\n",
    "servers:\n    # The first.\n    a:\n        command: a\n        args:\n        - 3.10  # a version\n# The end.",
    "---\r\nservers:\r\n  a: {command: a}  # short\r\n  8080:\r\n    command: |\r\n      b\r\n\r\nmode: off\r\n",
    "{servers: {a: {command: a}}, mode: off}  # all on one line\n",
    "servers: {\n  a: {command: a},  # the first\n}\n",
    '{\n  // As an editor has it.\n  "mcpServers": {"a": {"command": "a"}}\n}',
    "servers:\n  mcpServers:\n    a: {command: a}\n",
    "servers:\n  a: &usual {command: a}\n  b:\n    <<: *usual\n    cwd:\n",
]


def edited(text, edit):
    file = ConfigFile(Path("mcp-guard.yml"), text.encode())
    edit(file)
    return file.change().after.decode()


@pytest.mark.parametrize("text", LAYOUTS)
def test_a_server_is_added_and_removed_and_the_rest_stays_as_it_was_typed(text):
    entry = {"command": "new", "args": ["-y", "a b"], "env": {"KEY": "${KEY}"}}

    added = edited(text, lambda file: file.put("new", entry))
    removed = edited(added, lambda file: file.drop("new"))

    assert ConfigFile(Path("x"), added.encode()).entries()["new"] == entry
    assert ("new" in removed, "\r" in text) == (False, "\r" in added)
    if "command" in text:
        assert removed.split() == text.split()
    else:
        assert added.count("#") == text.count("#")


def test_the_comment_above_the_next_server_stays_when_one_is_removed():
    text = "servers:\n  a:\n    command: a  # goes\n\n  # Stays.\n  b:\n    command: b\n"

    assert edited(text, lambda file: file.drop("a")) == "servers:\n\n  # Stays.\n  b:\n    command: b\n"


def test_a_list_keeps_the_comments_of_the_items_that_stay():
    text = "hosts:  # who\n- a  # one\n- b  # two\nmode: off\n"

    assert yaml.put(text, ("hosts",), ["b", "c"]) == "hosts:  # who\n- b  # two\n- c\nmode: off\n"
    assert yaml.put(text, ("hosts",), []) == "hosts: []  # who\nmode: off\n"


@given(st.text(max_size=12) | st.sampled_from(["null", "True", "-", "--", "a: b", "/", "//", "1e3", "a #b", "a "]))
def test_any_text_reads_back_as_it_was_written(text):
    value = {text: [text], "nested": {"key": text}}

    assert yaml.parse(yaml.put("top:\n  old: 1\n", ("top", "new"), value))["top"]["new"] == value
