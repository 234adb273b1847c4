import json

from support.views import title, view

SETTINGS = {
    "cluster": {"name": "blue-lagoon", "size": 3},
    "tuning": {title(n): {f"limit_{n}_{k}": n * k for k in range(9)} for n in range(200)},
}


def test_an_outline_gives_paths_sizes_and_short_values():
    text = view(SETTINGS)
    assert "$.cluster: name=blue-lagoon; size=3" in text
    assert "$.tuning (of 200): amber amber amber{9}" in text


def test_a_failure_deep_inside_is_shown():
    broken = SETTINGS | {"parts": {"disk": {"volumes": {"data": {"status": "degraded"}}}}}
    assert "$.parts.disk.volumes.data: status=degraded" in view(broken)


def test_a_value_that_differs_from_its_namesakes_is_shown():
    zones = {title(n): {f"pool_{n}": {"mode": "spot" if n == 150 else "fixed"}, f"n{n}": n} for n in range(200)}
    assert "mode=spot" in view(SETTINGS | {"zones": zones})


def test_focus_puts_the_matching_value_first():
    assert "limit_171_4=684" in view(SETTINGS, focus="limit_171_4").split("\n")[1]


def test_data_that_is_mostly_one_text_is_shown_as_that_text():
    lines = [f"compiled module {n}" for n in range(3000)]
    lines[2222] = "error: symbol not found"
    text = view({"exit_code": 1, "stdout": "\n".join(lines)})
    assert "exit_code=1" in text
    assert "error: symbol not found" in text
    assert 'path="$.stdout"' in text


def test_nesting_up_to_the_limit_is_outlined():
    deep = '{"name":"level","next":' * 1000 + "1" + "}" * 1000
    assert "$.next: name=level" in view(deep)
    assert json.loads(view(deep, format="json"))["text"]


def test_the_main_text_of_an_object_gets_more_room_than_its_urls():
    body = " ".join(map(title, range(40)))
    text = view({"body": body, "repo": {f"url_{n}": f"https://example.com/repo/{n}" for n in range(900)}})
    assert body in text
    assert text.count("https://") < 10


def test_a_long_run_of_similar_values_leaves_room_for_the_rest():
    released = {f"1.{n}.0": f"2025-03-{n % 28 + 1:02}T10:00:{n % 60:02}Z" for n in range(600)}
    needs = {title(n): f"^{n}.1" for n in range(30)}
    assert f"{title(0)}=^0.1" in view({"name": "kelp", "released": released, "needs": needs})
