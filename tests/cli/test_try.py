import json

import pytest
from click.testing import CliRunner

from mcp_guard.cli import main
from mcp_guard.core.model import text_result
from support.activity import configure
from support.views import orders

CSV = "id,city\n" + "".join(f"{row['id']},{row['buyer']['city']}\n" for row in orders(3000))


def run(*arguments, given=None):
    return CliRunner().invoke(main, ["try", *arguments], input=given)


def report(given, *arguments):
    return json.loads(run("-", "--json", *arguments, given=given).stdout)


def test_it_shows_the_view_then_the_steps_and_tokens(tmp_path, state):
    (tmp_path / "orders.csv").write_text(CSV)
    ran = run("orders.csv")
    assert "of 3,000 CSV records" in ran.stdout
    assert "Read as: CSV, 3,000 rows: id, city\nSteps:   records (cut)\nTokens:  about" in ran.stderr
    assert not state.exists()


def test_a_saved_result_is_unwrapped():
    for saved in (text_result(CSV), {"jsonrpc": "2.0", "id": 1, "result": text_result(CSV)}):
        assert report(json.dumps(saved)) == report(CSV)


def test_a_spreadsheets_file_is_read_as_the_clean_one():
    saved = "\ufeffOrders;\r\n;\r\n" + CSV.replace(",", ";").replace("\n", "\r\n")
    assert [report(saved)[key] for key in ("rows", "columns")] == [3000, ["id", "city"]]


def test_a_tools_own_settings_and_the_focus_apply():
    configure("tools: {shop.*: {format: json}}")
    shown = report(json.dumps(orders(900)), "--tool", "shop.orders", "--focus", "buyer-6151")
    assert shown["tokens_after"] < shown["tokens_before"] / 10
    assert json.loads(shown["result"]["content"][0]["text"])["matches"][0]["id"] == 1


def test_terminal_codes_are_spelled_out():
    assert run("-", given="\x1b]0;title\x07").stdout == "\\x1b]0;title\\x07\n"


@pytest.mark.parametrize(("arguments", "cause"), [(["missing.json"], "No such file"), (["-"], "Line 2 of the file")])
def test_a_file_that_cannot_be_read_is_a_clear_error(arguments, cause):
    ran = run(*arguments, given=b"name\ncaf\xe9\n")
    assert ran.exit_code != 0
    assert cause in ran.stderr
