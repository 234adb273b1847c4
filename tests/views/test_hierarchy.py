import json
import re

import jsonpath
import pytest

from mcp_guard.core.model import text_result
from mcp_guard.tuning.check.verdict import check
from support.views import WORDS, shrunk, text_of, true_tokens, view


def folder(name, depth, **fields):
    files = [{"name": f"{word}{depth}.py", "type": "file", **fields} for word in WORDS]
    below = [folder(f"{name}-{word}", depth - 1, **fields) for word in WORDS[:5]] if depth else []
    return {"name": name, "type": "directory", "children": files + below}


@pytest.mark.parametrize("tree", [folder("src", 3), [folder("src", 3)]])
def test_a_tree_is_shown_branch_by_branch_from_the_top(tree):
    reply = shrunk(tree)
    text = text_of(reply.result)
    assert "of 156 branches" in text or "of 157 branches" in text
    assert "\nsrc/ (18): amber3.py, " in text
    assert "\nsrc/src-ember/ (18): " in text
    assert true_tokens(text) < 2000
    assert jsonpath.findall(re.search(r'path="(.*)"', text)[1], tree)
    assert check(text_result(json.dumps(tree)), reply.result).verdict == "cut"


def test_focus_puts_the_branch_with_the_match_first():
    tree = folder("src", 3)
    tree["children"][-1]["children"][-1]["children"][-1]["children"].append({"name": "refund.py", "type": "file"})
    first = view(tree, focus="refund").split("\n")[1]
    assert first.startswith("src/src-ember/src-ember-ember/src-ember-ember-ember/ (14): ")
    assert "refund.py" in first


@pytest.mark.parametrize(
    ("fields", "settings"), [({"status": "passed"}, {}), ({"size": 3}, {"fields": {"keep": ["size"]}})]
)
def test_nodes_that_say_more_than_a_name_are_not_reduced_to_it(fields, settings):
    assert shrunk([folder("src", 3, **fields)], **settings).steps != ("tree",)
