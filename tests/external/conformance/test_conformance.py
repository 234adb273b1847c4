"""The official suite against server.py: directly, through /mcp and through the server's route. Start it with run.sh."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.host import eventually
from support.real import free_port, is_listening
from support.serving import serve, shared_rig

SCENARIOS = 32


def run_suite(url, folder):
    """The checks of each scenario."""
    command = ["node", os.environ["CONFORMANCE_SUITE"], "server", "--url", url, "--suite", "all", "-o", str(folder)]
    subprocess.run(command, stdout=subprocess.DEVNULL, timeout=300)
    return {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1]: json.loads(file.read_text())
        for file in folder.glob("*/checks.json")
    }


def having(status, scenarios):
    return {
        f"{scenario}: {check['id']}": check.get("errorMessage")
        for scenario, checks in scenarios.items()
        for check in checks
        if check["status"] == status
    }


def report(way, scenarios):
    counts = ", ".join(f"{len(having(status, scenarios))} {status}" for status in ("SUCCESS", "WARNING", "FAILURE"))
    print(f"\n{way}: {len(scenarios)} scenarios; checks: {counts}", *having("WARNING", scenarios), sep="\n  ")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with shared_rig(tmp_path_factory) as rig:
        port = free_port()
        server = subprocess.Popen(
            [sys.executable, "-W", "ignore", str(Path(__file__).with_name("server.py")), str(port)]
        )
        rig.callback(server.wait)
        rig.callback(server.kill)
        eventually(lambda: is_listening(port), 60)
        rig.servers["subject"] = {"url": f"http://127.0.0.1:{port}/mcp"}
        yield rig.configure(surface="native")


@pytest.fixture(scope="module")
def directly(rig):
    return run_suite(rig.servers["subject"]["url"], rig.folder / "directly")


@pytest.fixture(scope="module")
def origin(rig):
    return serve(rig)


def test_the_server_itself_passes_every_scenario(directly):
    report("directly", directly)

    assert len(directly) == SCENARIOS
    assert having("FAILURE", directly) == {}


@pytest.mark.parametrize("path", ["/mcp", "/mcp/subject"])
def test_the_gateway_fails_nothing_that_the_server_passes(directly, origin, path, tmp_path):
    through = run_suite(origin + path, tmp_path)
    report(path, through)

    assert through.keys() == directly.keys()
    assert having("FAILURE", through) == having("FAILURE", directly)
