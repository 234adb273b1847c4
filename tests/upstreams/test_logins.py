"""OAuth, against an issuer on loopback that revokes a login when a refresh token is used twice."""

import base64
import hashlib
import json
import secrets
import subprocess
import threading
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import pytest

from mcp_guard.upstreams.login_store import protect_logins
from support import MCP_GUARD
from support.host import text_of
from support.hosts import run
from support.remote import Loopback, Remote
from support.serving import HttpHost, serve


class Issuer(Loopback):
    def __init__(self, rig, remote):
        super().__init__(rig)
        self.remote, remote.gate = remote, self.guard
        self.access, self.refresh, self.refreshes, self.logins, self.denies = None, None, 0, 0, False
        self.needs = ""
        self._lock = threading.Lock()

    def guard(self, request, message):
        if request.path.startswith("/.well-known/"):
            request.reply(200, {"resource": self.remote.url, "authorization_servers": [self.origin]})
        elif request.headers.get("authorization") != f"Bearer {self.access}":
            metadata = f"{self.remote.origin}/.well-known/oauth-protected-resource/mcp"
            request.reply(401, headers={"www-authenticate": f'Bearer resource_metadata="{metadata}"'})
        elif message.get("method") == "tools/call" and self.needs not in ("", *self.asked.get("scope", "").split()):
            request.reply(403, headers={"www-authenticate": f'Bearer error="insufficient_scope", scope="{self.needs}"'})
        else:
            return False
        return True

    def handle(self, request):
        address = urlsplit(request.path)
        if address.path == "/register":
            request.reply(201, json.loads(request.body) | {"client_id": "registered"})
        elif address.path == "/authorize":
            self.asked = dict(parse_qsl(address.query))
            verdict = {"error": "access_denied"} if self.denies else {"code": "granted"}
            back = urlencode(verdict | {"state": self.asked["state"], "iss": self.origin})
            request.reply(302, headers={"location": f"{self.asked['redirect_uri']}?{back}"})
        elif address.path == "/token":
            with self._lock:
                request.reply(*self._grant(dict(parse_qsl(request.body.decode()))))
        else:
            places = {f"{name}_endpoint": f"{self.origin}/{path}" for name, path in PLACES.items()}
            abilities = {"client_id_metadata_document_supported": True}
            abilities |= {"authorization_response_iss_parameter_supported": True}
            abilities |= {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            request.reply(200, {"issuer": self.origin, **places, **abilities})

    def _grant(self, form):
        if form["grant_type"] == "authorization_code":
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            valid, self.logins = proof.decode() == self.asked["code_challenge"], self.logins + 1
        else:
            time.sleep(0.3)  # so that a second gateway wants to refresh meanwhile
            valid, self.refreshes = form["refresh_token"] == self.refresh, self.refreshes + 1
        self.access, self.refresh = secrets.token_hex(8), secrets.token_hex(8)
        tokens = {
            "access_token": self.access,
            "refresh_token": self.refresh,
            "token_type": "Bearer",
            "expires_in": 3600,
        }
        return (200, tokens) if valid else (400, {"error": "invalid_grant"})


PLACES = {"authorization": "authorize", "token": "token", "registration": "register"}


@pytest.fixture
def issuer(rig):
    return Issuer(rig, Remote(rig, "wiki"))


def log_in(rig):
    command = [*MCP_GUARD, "login", "wiki", "--no-browser", "--config", str(rig.configure().config)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as login:
        httpx2.get(login.stderr.readline().split()[-1], follow_redirects=True)
        return login.wait(30), login.stdout.read() + login.stderr.read()


@pytest.mark.slow
def test_a_login_is_asked_for_then_shared_and_refreshed_once(rig, issuer, state):
    one = rig.start()
    assert "mcp-guard login wiki" in text_of(one.call("wiki.count"))
    assert "mcp-guard login wiki" in one.find("count")

    assert log_in(rig)[0] == 0
    two = rig.start()
    assert [text_of(host.call("wiki.count")) for host in (one, two)] == ["call 1"] * 2
    issuer.access = "expired"
    replies = [host.send_call("wiki.count") for host in (one, two)]

    assert [text_of(reply.result(60)["result"]) for reply in replies] == ["call 2"] * 2
    assert (issuer.logins, issuer.refreshes, len(issuer.remote.ran)) == (1, 1, 4)
    assert {path.stat().st_mode & 0o777 for path in (state / "logins-v1").iterdir()} == {0o600}
    assert issuer.access not in rig.log.read_text()

    issuer.access = issuer.refresh = "revoked"
    assert "mcp-guard login wiki" in text_of(one.call("wiki.count"))


@pytest.mark.slow
def test_a_registered_client_and_its_scopes_are_used_and_a_refusal_is_one_message(rig, issuer):
    issuer.remote.entry["oauth"] = {"issuer": issuer.origin, "client_id": "our-own", "scopes": ["read"]}
    issuer.denies = True

    code, said = log_in(rig)

    assert (issuer.asked["client_id"], issuer.asked["scope"]) == ("our-own", "read")
    assert code == 1 and "The login to wiki failed" in said and "Traceback" not in said


@pytest.mark.slow
def test_a_demand_for_more_scopes_is_named_and_met_by_the_next_login(rig, issuer):
    issuer.remote.entry["oauth"] = {"scopes": ["read"], "client_metadata_url": "https://example.test/client.json"}
    assert log_in(rig)[0] == 0
    host, issuer.needs = rig.start(), "write"

    assert "lacks the scopes write. Run: mcp-guard login wiki" in text_of(host.call("wiki.count"))
    assert log_in(rig)[0] == 0
    assert (issuer.asked["client_id"], issuer.asked["scope"]) == ("https://example.test/client.json", "read write")
    assert text_of(host.call("wiki.count")) == "call 1"


async def test_refused_credentials_from_the_configuration_do_not_suggest_a_login(rig, issuer):
    issuer.remote.entry["headers"] = {"Authorization": "Bearer stale-token"}
    async with rig.embed() as gateway:
        assert "refused the credentials in its configuration" in text_of(await gateway.call_tool("wiki.count"))


@pytest.mark.slow
def test_a_route_signs_with_the_stored_login_unless_the_client_brings_its_own(rig, issuer):
    assert log_in(rig)[0] == 0
    url = serve(rig) + "/mcp/wiki"
    host = HttpHost(rig, url)
    issuer.access = "expired"

    assert text_of(host.use("count")) == "call 1"
    assert host.client.post(url, json={"id": 1, "method": "ping"}, headers={"authorization": "x"}).status_code == 401
    issuer.access = issuer.refresh = "revoked"
    assert "mcp-guard login wiki" in host.request("ping")["error"]["message"]


@pytest.mark.slow
def test_a_login_from_before_the_keychain_still_opens_and_new_tokens_are_encrypted(rig, issuer, state, request, home):
    def is_stored_plainly():
        return issuer.refresh.encode() in (state / "logins-v1/oauth.sqlite3").read_bytes()

    assert log_in(rig)[0] == 0
    keychain = request.getfixturevalue("keychain")
    protect_logins(state)
    call = "call", "wiki.count", "--config", rig.config
    assert (run(*call).stdout, is_stored_plainly()) == ("call 1\n", True)

    issuer.access = "expired"
    assert (run(*call).stdout, is_stored_plainly(), len(keychain())) == ("call 1\n", False, 1)

    (home / "locked").touch()
    assert "keychain is locked" in rig.run("call", "wiki.count").stderr
    assert issuer.logins == 1
