"""What `serve` refuses to start with, and the units that it prints."""

import plistlib
import re
import shlex
import socket
import subprocess

import pytest
from click.testing import CliRunner

from mcp_guard.cli.serving import serve_command
from mcp_guard.cli.units import systemd_unit
from mcp_guard.core.model import GuardError
from support.serving import HttpHost, plain_client, serve


def run(*arguments, **environment):
    return CliRunner().invoke(serve_command, arguments, env=environment, catch_exceptions=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "gateway.test"])
def test_only_loopback_can_be_served_without_a_key(host):
    with pytest.raises(GuardError, match="only with a loopback"):
        run("--host", host, "--no-auth", "--unit", "systemd")


def test_with_no_key_given_one_is_made_and_needed(rig, state):
    url, file = serve(rig, own_key=True) + "/mcp", state / "serve.key"
    key = file.read_text().strip()

    assert str(file) in rig.serving_log.read_text() and key not in rig.serving_log.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    assert rig.enter_context(plain_client()).post(url).status_code == 401
    assert "call_tool" in HttpHost(rig, url, headers={"authorization": f"Bearer {key}"}).tools()


@pytest.mark.parametrize("content", [b"\n", b"two\nlines", "token".encode("utf-16")])
def test_a_token_file_that_no_client_could_match_is_named(tmp_path, content):
    (tmp_path / "token").write_bytes(content)

    with pytest.raises(GuardError, match="token must hold the token alone"):
        run("--token-file", "token", "--unit", "systemd")


def test_a_port_inside_the_host_is_not_dropped_in_silence():
    assert "--port" in run("--host", "localhost:9000", "--unit", "systemd").stderr.splitlines()[-1]


def test_a_port_in_use_is_one_clear_message(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = rig.run("serve", "--port", str(taken.getsockname()[1]))

    assert done.returncode != 0
    assert "Choose another --port" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_unit_never_holds_a_secret_and_names_the_variables_that_it_lacks(rig):
    rig.servers["wiki"] = {"url": "http://127.0.0.1/mcp", "headers": {"x-key": "${WIKI_KEY}"}}
    options = ["--unit", "systemd", "--config", str(rig.configure().config)]

    printed = run(*options, WIKI_KEY="hunter2")

    assert "WIKI_KEY" in printed.stderr
    assert "hunter2" not in printed.output
    with pytest.raises(GuardError, match="--token-file"):
        run(*options, MCP_GUARD_TOKEN="hunter2")


def test_both_units_hold_a_command_that_serves_as_asked(rig, tmp_path):
    (tmp_path / "my token").write_text("open-sesame")
    options = ["--port", "0", "--token-file", "my token", "--config", rig.configure().config.name]

    job = plistlib.loads(run("--unit", "launchd", *options).stdout_bytes)
    [started_by_systemd] = re.findall(r"^ExecStart=(.*)", run("--unit", "systemd", *options).stdout, re.MULTILINE)

    assert shlex.split(started_by_systemd) == job["ProgramArguments"]
    assert job["WorkingDirectory"] == str(tmp_path)
    environment = job["EnvironmentVariables"] | {"HOME": str(tmp_path)}
    service = subprocess.Popen(job["ProgramArguments"], env=environment, cwd="/", stderr=subprocess.PIPE, text=True)
    rig.enter_context(service)
    rig.callback(service.terminate)
    url = next(line for line in service.stderr if "Serving" in line).split()[-1]
    assert rig.enter_context(plain_client()).post(url).status_code == 401


def test_systemd_reads_a_path_as_it_is():
    unit = systemd_unit(['/a "b"/50%/$x\\'], {"PATH": "/$y/10%"}, "/my 5%").splitlines()

    assert r'ExecStart="/a \"b\"/50%%/$$x\\"' in unit
    assert 'Environment="PATH=/$y/10%%"' in unit
    assert "WorkingDirectory=/my 5%%" in unit
