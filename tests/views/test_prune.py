import json

import pytest

from mcp_guard.config.shaping import Shaping
from mcp_guard.views.prune import Pruning
from support.views import REF, orders, shrunk, view

ISSUE = {
    "title": "Leak",
    "count": 0,
    "locked": False,
    "body": None,
    "labels": [],
    "node_id": "MDU6",
    "url": "https://api.example.com/1",
    "html_url": "https://example.com/1",
    "events_url": "https://api.example.com/1/events",
    "labels_url": "https://api.example.com/1/labels{/name}",
    "logo": "iVBORw0KGgoAAAANSUhEUg" * 20,
}


def pruned(value, **settings):
    return Pruning(Shaping(**settings)).apply(value)


@pytest.mark.parametrize(
    ("profile", "left"),
    [
        ("conservative", "title count locked node_id url html_url events_url labels_url logo"),
        ("balanced", "title count locked url html_url events_url"),
        ("aggressive", "title count locked html_url"),
    ],
)
def test_each_profile_drops_more(profile, left):
    assert list(pruned(ISSUE, profile=profile)) == left.split()


@pytest.mark.parametrize("glob", ["city", "buyer.city", "items.*.c?ty", "$.items[*].buyer.city"])
def test_a_field_is_dropped_by_name_or_path(glob):
    assert pruned({"items": orders(1)}, fields={"drop": glob})["items"][0]["buyer"] == {"name": "buyer-0"}


def test_keep_wins_over_drop_and_the_profile():
    fields = {"drop": ["buyer"], "keep": ["buyer.name", "node_id", "body"]}
    kept = pruned(orders(1)[0] | ISSUE, fields=fields)
    assert (kept["buyer"], kept["node_id"], kept["body"]) == ({"name": "buyer-0"}, "MDU6", None)


def test_a_repeated_block_points_to_the_one_kept():
    block = {"text": "A paragraph that stands twice. " * 5}
    assert pruned({"head": block, "base": block}) == {"head": block, "base": "(same as $.head)"}


@pytest.mark.parametrize("count", [60, 5000])
def test_what_the_user_drops_is_gone_and_named_in_the_note(count):
    note, body = view(orders(count), fields={"drop": ["city"]}).split("\n", 1)
    assert "dropped city" in note
    assert REF in note
    assert "Accra" not in body


def test_a_rule_that_drops_nothing_costs_no_note():
    assert not shrunk(orders(60), fields={"drop": ["colour"]}, max_items=60).cut


def test_a_kept_field_is_always_a_column():
    rows = [row | {"etag": f"tag{n}"} for n, row in enumerate(orders(900))]
    assert "tag2" not in view(rows)
    assert "tag2" in view(rows, fields={"keep": ["etag"]})


@pytest.mark.parametrize("count", [60, 5000])
def test_lists_are_capped_and_the_note_says_by_how_much(count):
    reply = json.loads(view(orders(count), max_items=7, format="json"))
    assert reply["data"] == orders(7)
    assert f"{count - 7:,} items cut" in reply["note"]


def test_all_records_are_shown_when_pruning_is_enough():
    rows = [{"id": n, "node_id": f"MDU6{n * 6151:x}" * 20, "name": f"part {n}"} for n in range(70)]
    text = view(rows)
    assert all(f"{n}|part {n}" in text for n in range(70))
    assert "dropped node_id" in text
