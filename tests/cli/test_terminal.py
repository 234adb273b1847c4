"""`find`, `call`, `read`, `validate`, `index` and `demo`, as a person runs them."""

import json
import os
import re
import subprocess

import pytest

from support import MCP_GUARD
from support.hosts import Keyboard, run
from support.upstream import parcels, text


def test_a_tool_is_found_called_and_read_back(rig):
    depot = rig.server("depot")

    found = rig.run("find", "list", "the", "parcels")
    called = rig.run("call", "depot.parcels", "-", input='{"count": 2000}')
    ref = re.search(r"r\d{25}", called.stdout)[0]

    assert found.stdout.startswith("depot.parcels(")
    assert rig.run("read", ref, "--all").stdout == json.dumps(parcels(2000))
    counted = json.loads(rig.run("read", ref, "--sql", "select count(*) from rows", "--json").stdout)
    assert "2000" in counted["content"][0]["text"]
    assert depot.runs() == 1


def test_a_failure_is_one_message_and_a_servers_text_cannot_steer_the_terminal(rig):
    rig.server("depot", results={"count": text("\x1b[2Jgone") | {"isError": True}})

    done = rig.run("call", "depot.count")

    assert (done.returncode, done.stdout, done.stderr) == (1, "", "\\x1b[2Jgone\n")


def test_index_names_what_failed_and_validate_warns_without_starting_anything(rig):
    depot = rig.server("depot")
    rig.servers["unset"] = {"command": "${NEVER_SET}"}
    rig.configure(policy={"deny": ["depot.tpyo"]})

    indexed, validated = rig.run("index", "--json"), rig.run("validate")

    assert indexed.returncode == 1 and "NEVER_SET is not set" in indexed.stderr
    assert [each["tools"] > 0 for each in json.loads(indexed.stdout)["servers"]] == [True, False]
    assert validated.returncode == 0 and "NEVER_SET" in validated.stdout and "depot.tpyo" in validated.stdout
    assert depot.starts == 1


def test_a_broken_configuration_stops_start_with_its_place(rig):
    done = rig.configure(mdoe="off").run("start")

    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"Error: {rig.config}:1: unknown key `mdoe`. The nearest valid key is `mode`.\n"


@pytest.mark.slow
def test_the_demo_shows_a_saving_and_an_exact_recovery_and_leaves_nothing(state, home):
    report = json.loads(subprocess.run([*MCP_GUARD, "demo", "--json"], capture_output=True, check=True).stdout)

    assert report["tokens"]["view"] * 10 < report["tokens"]["original"]
    assert "expected 2.42, got 2.43" in report["view"] and "search-queue 7.0.13" in report["looked_up"]
    assert (report["exact"], report["upstream_runs"]) == (True, 1)
    assert not state.exists() and not list(home.iterdir())


def test_text_outside_a_pipes_code_page_goes_in_and_out_as_utf_8(rig):
    rig.server("depot").entry["env"] = {"PYTHONIOENCODING": "utf-8"}

    done = rig.run("call", "depot.echo", "-", input='{"to": "→"}', env=os.environ | {"PYTHONIOENCODING": "cp1252"})

    assert json.loads(done.stdout) == {"to": "→"}


@pytest.mark.parametrize(
    ("options", "typed", "downloads"),
    [([], b"n\n", False), ([], b"y\n", True), ([], None, True), (["--no-download"], None, False)],
)
def test_the_download_of_a_model_is_announced_and_can_be_declined(rig, monkeypatch, options, typed, downloads):
    fetched = []
    monkeypatch.setattr("mcp_guard.search.model._download_onnx", lambda model, progress: fetched.append(model))

    said = run("index", "--config", rig.configure().config, *options, typed=typed and Keyboard(typed)).stderr

    assert (bool(fetched), bool(re.search(r"download of [\d.]+ MB", said))) == (downloads, not options)
