import pytest

from mcp_guard.core.tokens import estimate
from mcp_guard.views.text import project
from mcp_guard.views.view import ViewRequest
from support import texts
from support.views import title


def with_line(log, inserted, at=1500):
    lines = log.split("\n")
    return "\n".join([*lines[:at], inserted, *lines[at:]])


@pytest.mark.parametrize("line", ["{}. Checked the order and found it complete.", "{}. 已检查订单，内容完整。"])
def test_lines_of_one_template_cost_little_and_both_ends_stay(line):
    view = project("\n".join(["BEGIN", *map(line.format, range(700)), "END"]), ViewRequest(1500))
    assert view.text.split("\n") == ["1: BEGIN", f"2: {line.format(0)} [×700]", "… 699 lines", "702: END"]
    assert estimate(view.text) < 60


@pytest.mark.parametrize(
    "odd",
    [
        "2025-03-01T10:25:00Z INFO leader changed to replica b",
        "2025-03-01T10:25:00Z WARN disk is nearly full",
        "2025-03-01T10:25:00Z INFO served request 0a1b2c3d in 31000 ms",
        "2025-03-01T10:25:00Z 连接数据库失败",
    ],
)
def test_the_odd_line_is_shown(odd):
    assert f"1501: {odd}" in project(with_line(texts.log(3000), odd), ViewRequest(800)).text


def test_a_rare_line_is_not_drowned_by_errors():
    noise = "\n".join(f"10:00:00 ERROR could not reach host {n}" for n in range(3000))
    view = project(with_line(noise, "10:00:00 INFO configuration reloaded"), ViewRequest(800))
    assert "configuration reloaded" in view.text
    assert "3,000+ mention errors" in view.summary


def test_an_error_comes_with_both_ends_of_its_trace():
    frames = [f'  File "layer{n}.py", line {n}, in call' for n in range(60)]
    trace = "\n".join(["Traceback (most recent call last):", *frames, "KeyError: 'customer'"])
    shown = project(with_line(texts.log(3000), trace), ViewRequest(1000)).text
    assert all(part in shown for part in ("Traceback", "layer0.py", "layer59.py", "KeyError: 'customer'"))
    assert "layer30.py" not in shown


def test_a_failure_told_only_by_a_number_stands_out_and_a_count_of_none_does_not():
    requests = "\n".join(f'10.0.0.{n % 250} - "GET /orders/{n} HTTP/1.1" 200 512' for n in range(3000))
    log = with_line(requests, '10.0.0.7 - "GET /orders/7 HTTP/1.1" 503 0') + "\nDone, with 0 errors and no warnings"
    view = project(log, ViewRequest(800))
    assert '" 503 0' in view.text
    assert "(1+ mention errors); ×n" in view.summary


def test_lines_that_differ_in_a_name_are_one_template():
    log = "\n".join(f"Unpacking the package {name} into place" for name in texts.WORDS * 10)
    assert f"[×{len(texts.WORDS) * 10}, `the` varies]" in project(log, ViewRequest(800)).text


def test_terminal_codes_and_progress_are_folded_without_moving_lines():
    progress = "\x1b_t=17\x07\x1b[33m" + "".join(f"Fetching {n}%\r" for n in range(100)) + "Fetching 100%\x1b[0m\r"
    assert "\n1501: Fetching 100%\n" in project(with_line(texts.log(3000), progress), ViewRequest(800)).text


def test_compiler_output_is_counted_by_file_and_by_message():
    lines = [f"src/{'api' if n % 3 else 'store'}.c:{n}:5: warning: unused variable 'v{n}'" for n in range(600)]
    shown = project(with_line("\n".join(lines), "src/api.c:9:1: error: expected ';'", 300), ViewRequest(800)).text
    assert shown.startswith("Lines point to 2 files: src/api.c 401, src/store.c 200")
    assert "expected ';'" in shown
    assert "[×600]" in shown


def test_a_log_with_the_same_exception_again_and_again_is_still_a_log():
    log = "Traceback (most recent call last):\n  File 'a.py', line 1\nValueError: no total\n" * 300
    assert project(log, ViewRequest(800)).shape == "log"


def test_a_test_run_that_names_files_is_no_list_of_paths():
    run = "\n".join(f"PASS src/part{n}/cart.test.ts" for n in range(2000))
    shown = project(with_line(run, "FAIL src/tax.test.ts\n  Expected: 108\n  Received: 100"), ViewRequest(800)).text
    assert "1501: FAIL src/tax.test.ts\n1502:   Expected: 108\n1503:   Received: 100" in shown


def test_a_level_of_one_letter_counts_as_its_word():
    lines = [f"I0131 10:00:00.{n:06}      1 sync.go:7] step {title(n)} begins" for n in range(2000)]
    lines[777] = "E0131 10:00:00.000777      1 lease.go:9] the lease is lost"
    lines[999] = "W0131 10:00:00.000999      1 probe.go:3] the plugin folder is gone"
    view = project("\n".join(lines), ViewRequest(400))
    assert "1+ mention errors, 1+ mention warnings" in view.summary
    assert lines[777] in view.text
    assert lines[999] in view.text


def test_a_level_padded_after_the_time_is_no_trace():
    lines = [f"2025-03-01 10:00:00.123  INFO served request {n}" for n in range(2000)]
    lines[777] = "2025-03-01 10:00:00.123 ERROR the lease is lost"
    assert project("\n".join(lines), ViewRequest(1500)).text.count("served request") == 2  # the ends


def test_a_long_error_is_not_repeated_for_each_id():
    reason = "is forbidden: " + "the quota of this namespace is used up, " * 5
    errors = [f"ERROR pod web-7d9-{title(n).replace(' ', '')} {reason}" for n in range(40)]
    assert project(with_line(texts.log(3000), "\n".join(errors)), ViewRequest(1500)).text.count("is forbidden") == 1


def test_the_address_that_a_server_listens_on_is_shown():
    lines = [f"{title(n)} controller {title(n * 7)}" for n in range(2000)]
    lines[777] = "now listening on 127.0.0.1:8443"
    assert lines[777] in project("\n".join(lines), ViewRequest(800)).text


@pytest.mark.parametrize(
    ("line", "usual", "huge"),
    [
        ("-rw-r--r-- 1 ada ada {:>11} Mar  3 10:00 part{}.bin", "4096", "98765432"),
        ("sent {} of part {}", "90 KB", "2 GB"),
    ],
)
def test_the_largest_by_far_is_shown(line, usual, huge):
    lines = [line.format(huge if n == 777 else usual, n) for n in range(2000)]
    assert lines[777] in project("\n".join(lines), ViewRequest(800)).text


def test_a_rare_diagnostic_brings_its_place():
    lines = [f"E501 Line too long\n  --> src/a.py:{n}:89" for n in range(900)]
    lines[400] = "B011 Do not assert False\n  --> src/b.py:12:5"
    assert "B011 Do not assert False\n802:   --> src/b.py:12:5" in project("\n".join(lines), ViewRequest(800)).text
