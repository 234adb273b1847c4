import pytest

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
    {"url": "https://example.org/mcp?a=1&api_key=hunter2"},
    {"url": "https://example.org/s/hunter2aaaabbbbccccdddd/mcp"},
    {"url": "https://example.org", "headers": {"X-Whatever": "hunter2"}},
]


@pytest.mark.parametrize("entry", HIDING_PLACES, ids=str)
def test_a_secret_is_neither_printed_nor_copied_to_a_file_that_may_be_committed(entry, tmp_path):
    save_servers(CURSOR, a=entry)
    shared = save_servers(".roo/mcp.json", a=entry)

    for command in (["discover"], ["discover", "--json"], ["plan"], ["plan", "--wrap"]):
        assert "hunter2" not in run(*command).output
    run("init", "--config", "first.yml")
    install()

    assert "hunter2" in shared.read_text()
    assert "hunter2" not in (tmp_path / "mcp-guard.yml").read_text() + (tmp_path / "first.yml").read_text()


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
    save_servers(CURSOR, a={"command": "npx", "args": ["-y", "@scope/auth-server@1.2"], "env": env})

    assert "****" not in run("discover", "--json").output + run("plan").output
