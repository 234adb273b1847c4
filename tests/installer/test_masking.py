import json

import pytest

from mcp_guard.installer.masking import hide, secrets_in
from mcp_guard.installer.variables import EDITOR
from support.hosts import CURSOR, SAMPLES, SECRET, install, run, save, save_sample, save_servers

PEM = "-----BEGIN PRIVATE KEY-----\nhunter2 line\n-----END PRIVATE KEY-----"
HIDING_PLACES = [
    {"command": "a", "env": {"DB_PW": "hunter2"}},
    {"command": "a", "env": {"ANYTHING": "hunter2"}},
    {"command": "a", "env": {"apiKey": "it's hunter2"}},
    {"command": "a", "env": {"TOKEN": 'é"hunter2\\'}},
    {"command": "a", "env": {"CERTIFICATE": PEM}},
    {"command": "a", "args": ["--api-key", "hunter2"]},
    {"command": "a", "args": ["--password=hunter2"]},
    {"command": "a", "args": ["-e", "GH_TOKEN=hunter2"]},
    {"command": "a", "args": ["--header", "Authorization: Bearer hunter2"]},
    {"command": "a", "args": ["postgres://me:hunter2@db/x"]},
    {"command": "a", "args": ['{"token": "hunter2"}']},
    {"command": "sh", "args": ["-c", "serve --token hunter2"]},
    {"command": "a", "args": ["--password=a&b c,hunter2"]},
    {"command": "a", "args": ["Server=db;Password=a hunter2;"]},
    {"command": "a", "args": ["--privatekey", "hunter2"]},
    {"command": "a", "args": ["-e", "DB_ACCESS=hunter2"]},
    {"command": "a", "args": ["--header", "X-Whatever: hunter2"]},
    {"command": "a", "args": ["-u", "me:hunter2"]},
    {"command": "a", "args": ["mysql://me:a/hunter2@db/x"]},
    {"command": "a", "args": ["me:hunter2@tcp(db)/x"]},
    {"command": "a", "args": ["me:hunter2@db.test"]},
    {"command": "a", "args": ["--user", "me", "-phunter2"]},
    {"command": "a", "env": {"ANYTHING": "/hunter2+Ab9/Qw3=="}},
    {"command": "a", "env": {"NESTED": {"a": ["hunter2"]}}},
    {"url": "https://example.org/mcp?code=hunter2"},
    {"url": "https://example.org/s/Zx-hunter2_Ab9-Qw3Er_t5Yu7-Io9/mcp"},
    {"url": "https://example.org/mcp?a=1&api_key=hunter2"},
    {"url": "https://example.org/s/hunter2aaaabbbbccccdddd/mcp"},
    {"url": "https://example.org", "headers": {"X-Whatever": "hunter2"}},
]


@pytest.mark.parametrize("entry", HIDING_PLACES, ids=str)
def test_a_secret_is_recognised_wherever_it_hides(entry):
    assert "hunter2" not in hide(json.dumps(entry, indent=2), secrets_in(entry, EDITOR), EDITOR)


def test_a_secret_is_not_printed():
    # A secret of its own for each, so that none is masked because another was recognised.
    servers = {
        f"s{n}": json.loads(json.dumps(entry).replace("hunter2", f"hunter2{chr(ord('A') + n % 26)}{n // 26}"))
        for n, entry in enumerate(HIDING_PLACES)
    }
    save_servers(CURSOR, **servers)
    save_servers(".roo/mcp.json", **servers)

    for command in (["discover"], ["discover", "--json"], ["plan"], ["plan", "--wrap"]):
        assert "hunter2" not in run(*command).output
    assert "hunter2" not in run("install", status=1).output


def test_a_secret_beside_the_servers_is_masked_in_the_diffs_context():
    save(CURSOR, '{\n"pin": 4711.25,\n"mcpServers": {\n"a": {"command": "a"}\n},\n"token": ["hunter2"]}')

    shown = run("plan").output

    assert ('"pin": ****' in shown, '"token": ["****"]' in shown) == (True, True)


@pytest.mark.parametrize("mode", [(), ("--wrap",)], ids=["move", "wrap"])
def test_a_secret_that_a_failing_server_repeats_is_masked_though_a_variable_brought_it(mode, monkeypatch, state):
    monkeypatch.setenv("MINE", "hunter3")
    env = {"LICENCE": "hunter2", "SEAT": "${env:MINE}"}
    save_servers(".roo/mcp.json", a={"command": "sh", "args": ["-c", "echo bad $LICENCE $SEAT >&2"], "env": env})
    save(state / "mcp-guard.yml", "search: {semantic: false}\n")

    printed = [run("install", "--yes", *mode).output]
    install(*mode)
    printed += [run("doctor", status=1).output, run("analyze").output]

    assert all("bad **** ****" in each for each in printed)


def test_no_samples_secret_is_printed():
    for sample in SAMPLES:
        save_sample(sample)

    printed = run("discover", "--json").output + run("plan").output + run("plan", "--wrap").output

    assert "****" in printed
    assert SECRET not in printed


def test_a_secret_in_a_comment_or_an_escape_is_masked_too():
    save(CURSOR, '{"mcpServers": {\n// "TOKEN": "hunter2"\n"a": {"command": "a", "env": {"K": "hunter\\u0033!"}}}}')

    assert "hunter" not in run("plan").output


def test_what_is_no_secret_stays_readable():
    env = {"TOKEN": "${env:TOKEN}", "LEVEL": "debug", "ROOT": "/srv/data", "MAX_TOKENS": "4000"}
    args = ["-y", "@scope/auth-server@1.2", "-e", "TOKEN", "-e", "PORT=80", "--header", "Authorization: ${env:A}"]
    args += ["-p8080", "-profile", "npm:tool@2", "image:1@sha256:ab"]
    url = "https://example.org:8443/@me/mcp?read_only=true&features=docs&key=${env:KEY}"
    save_servers(CURSOR, a={"command": "npx", "args": args, "env": env}, b={"url": url})

    assert "****" not in run("discover", "--json").output + run("plan").output
