import re
from pathlib import Path

import pytest

from mcp_guard.installer.formats.document import Document

LAYOUTS = {
    "tables": '[s.a] # 1\ncommand = "a" # 2\n\n# 3\n[s.b]\ncommand = "b"\n',
    "distant tables": '[s.a]\ncommand = "a"\n# 1\n[other]\nx = 1\n[s.b]\ncommand = "b"\n[s.a.env]\nK = "#" # 2\n',
    "a sub-table first": '[s.a.env]\nK = "v"\n[s.a]\ncommand = "a"\n[s.b]\ncommand = "b"',
    "dotted keys": '[s]\na.command = "a" # 1\nb.command = "b"\na.env.K = "v"\n\n[[list]]\nx = 1\n',
    "dotted keys at the top": 's.a.command = "a"\ns.b.command = "b"\nx = 1 # 1',
    "inline servers": '[s]\na = { command = "a", env = { K = "v" } } # 1\nb = { command = "b" }\n',
    "all inline": 's = { a = { command = "a" }, b = { command = "b" } } # 1\n[other]\n',
    "quoted and spaced": '  [ s . "a" ]\n  command = \'a\'\n  args = [ # 1\n "]", # 2\n]\n[s.\'b\']\ncommand = "b"\n',
    "long strings": 'x = """\n[s.a]\n\\"""""\n[s.a]\ncommand = \'\'\'\n[s.b]\'\'\'\'\n[s.b]\ncommand = "b"\n',
}
GATEWAY = {"command": 'C:\\a "b"\x1b', "args": ["é"], "required": True, "env": {"a.b": "c"}}


@pytest.fixture(params=[(name, end) for name in LAYOUTS for end in ("\n", "\r\n")], ids=str)
def document(request):
    name, end = request.param
    return Document(Path("config.toml"), LAYOUTS[name].replace("\n", end).encode())


def assert_edited(document, members):
    edited = document.with_members(("s",), members)

    assert edited.value == document.value | {"s": members}
    assert sorted(re.findall(r"# \d", edited.text)) == sorted(re.findall(r"# \d", document.text))
    assert "\r\n" not in document.text or "\n" not in edited.text.replace("\r\n", "")


def test_a_server_is_replaced_by_another_in_any_layout(document):
    assert_edited(document, {"b": {"command": "b"}, "mcp-guard": GATEWAY})


def test_a_server_is_changed_in_place_in_any_layout(document):
    servers = document.members(("s",))
    env = servers["a"].get("env", {}) | {"NEW": "1"}

    assert_edited(document, servers | {"a": servers["a"] | {"command": "wrap", "args": ["--", "a"], "env": env}})


def test_a_comment_stays_above_the_table_that_it_describes():
    document = Document(Path("config.toml"), b'[s.a]\ncommand = "a"\n\n# About b.\n[s.b]\ncommand = "b"\n')

    assert document.with_members(("s",), {"b": {"command": "b"}}).text == '# About b.\n[s.b]\ncommand = "b"\n'
