"""Putting calls on record without a gateway, and asking the commands about them."""

import json
import time
from contextlib import closing

from click.testing import CliRunner

from mcp_guard.activity.recorder import Recorder
from mcp_guard.cli import main
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config
from mcp_guard.config.state import private_folder, state_folder
from mcp_guard.core.model import text_result
from mcp_guard.storage.journal import Event, Journal

BIG = text_result("a line of the build's log\n" * 2000)
SMALL = text_result("it passed")


def configure(text):
    """As the user's own configuration."""
    (private_folder(state_folder()) / "mcp-guard.yml").write_text(text)


def keep_the_log_in(store_url):
    """For the commands, and for the helpers here."""
    configure(json.dumps({"store": {"url": store_url}}))


def journal():
    return Journal(state_folder(), load_config(None).store.url)


def recording(**settings):
    store = {"url": load_config(None).store.url}
    return closing(Recorder(Config.model_validate({"store": store} | settings), state_folder()))


def event(tool="ci.log", *, ago=0, kind="call", run=1, **fields):
    return Event(time.time() - ago, run, kind, tool, **{"mode": "active" if kind == "call" else ""} | fields)


def put_on_record(*events):
    journal().append(events, 10**9)


def cli(*arguments, exit_code=0):
    outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == exit_code, outcome.output
    return outcome.output


def cli_json(*arguments, exit_code=0):
    return json.loads(cli(*arguments, "--json", exit_code=exit_code))
