"""Who gets in, and what the others are told."""

import http.client

import pytest

from mcp_guard.protocol.messages import MAX_MESSAGE_BYTES
from mcp_guard.server.access import AccessPolicy, host_name
from support.host import text_of
from support.remote import Remote, SseRemote
from support.serving import HttpHost, plain_client, serve, shared_rig

TOKEN = "open-sesame"
BEARER = {"authorization": f"Bearer {TOKEN}"}
PATHS = ["/mcp", "/mcp/wiki", "/mcp/old"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_rig(tmp_path_factory) as site:
        site.wiki, site.old = Remote(site, "wiki"), SseRemote(site, "old")
        site.server("local")
        Remote(site, "denied")
        Remote(site, "off").entry["disabled"] = True
        (site.folder / "token").write_text(f"\ufeff{TOKEN}\r\n")
        site.configure(policy={"deny": ["denied.*"]})
        site.origin = serve(site, "--token-file", "token", "--allow-host", "Gateway.Test:8443")
        site.client = site.enter_context(plain_client())
        site.client.base_url = site.origin
        yield site


def test_it_listens_on_loopback_and_tells_its_health_without_the_token(site):
    assert site.origin.startswith("http://127.0.0.1:")
    assert site.client.get("/health").json()["status"] == "ok"


@pytest.mark.parametrize("path", [*PATHS, "/health"])
@pytest.mark.parametrize("foreign", [{"host": "other.test"}, {"origin": "https://other.test"}, {"origin": "null"}])
def test_a_foreign_host_or_origin_gets_403_even_with_the_token(site, path, foreign):
    assert site.client.post(path, headers=BEARER | foreign, json={}).status_code == 403


@pytest.mark.parametrize("own", [{"host": "gateway.test"}, {"origin": "http://localhost:6274"}, {"host": "[::1]:1"}])
def test_loopback_names_and_allowed_names_get_in(site, own):
    assert site.client.get("/health", headers=own).status_code == 200


@pytest.mark.parametrize("path", [*PATHS, "/mcp/unknown"])
@pytest.mark.parametrize("given", [b"", b"Bearer", b"Bearer wrong", b"Basic " + TOKEN.encode(), b"Bearer \xe9"])
def test_without_the_token_every_route_gets_401(site, path, given):
    response = site.client.post(path, headers={b"authorization": given}, json={})

    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_the_token_admits_a_client_and_reaches_no_server(site, rig):
    gateway, route = (HttpHost(rig, site.origin + path, headers=BEARER) for path in ("/mcp", "/mcp/wiki/"))

    assert text_of(gateway.call("wiki.echo", {"n": 1})) == text_of(route.use("echo", n=1)) == '{"n": 1}'
    assert TOKEN not in repr(site.wiki.requests)


@pytest.mark.parametrize(
    "path", ["/", "/other", "/mcp/unknown", "/mcp/wiki/x", "/mcp/local", "/mcp/denied", "/mcp/off"]
)
def test_only_remote_servers_in_use_have_a_route(site, path):
    response = site.client.post(path, headers=BEARER, json={})

    assert response.status_code == 404
    assert "/mcp/NAME" in response.json()["error"]["message"]


@pytest.mark.parametrize("path", PATHS)
def test_an_oversized_body_gets_413_before_it_is_sent(site, path):
    connection = http.client.HTTPConnection(site.origin.removeprefix("http://"), timeout=20)
    connection.request("POST", path, headers=BEARER | {"content-length": MAX_MESSAGE_BYTES + 1})

    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize("path", PATHS[:2])
def test_an_oversized_body_of_no_declared_length_gets_413(site, path):
    chunks = (b" " * 2**20 for _ in range(MAX_MESSAGE_BYTES // 2**20 + 1))

    assert site.client.post(path, headers=BEARER, content=chunks).status_code == 413


def test_beyond_loopback_any_address_is_a_host_but_no_name_and_no_origin():
    door = AccessPolicy("0.0.0.0", TOKEN)

    assert not door.is_foreign({"host": "192.0.2.7:8765"})
    assert door.is_foreign({"host": "other.test"})
    assert door.is_foreign({"host": "192.0.2.7", "origin": "http://192.0.2.9"})
    assert door.is_foreign({})
    assert AccessPolicy().is_foreign({"host": "192.0.2.7"})


@pytest.mark.parametrize(
    ("written", "name"),
    [("LocalHost", "localhost"), ("::1", "::1"), ("[::1]:80", "::1"), ("https://A.test/mcp", "a.test"), ("[", "")],
)
def test_a_host_is_known_however_it_is_written(written, name):
    assert host_name(written) == name
