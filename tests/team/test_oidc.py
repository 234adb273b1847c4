"""Logins at a real OpenID provider: a host's to the gateway, and each user's to a server behind it."""

import html
import re
from functools import partial

import httpx2
import jwt
import pytest
from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp, ServerSettings
from mcp.client.streamable_http import streamable_http_client

from support.host import eventually, text_of
from support.real import free_port
from support.remote import Remote
from support.serving import HttpHost, plain_client
from support.team import NODE_MODULES, Provider, Team, bearer, browser
from support.upstream import definition

pytestmark = pytest.mark.skipif(not (NODE_MODULES / "oidc-provider").exists(), reason="it needs Node")

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
CALLBACK = "http://127.0.0.1:1/{issuer_hash}/callback"


def auth_of(user, url, **settings):
    """The SDK's own login, which knows nothing but the gateway's address."""

    async def log_in(auth, challenge):
        place = (await auth.start_authorization(challenge)).url
        with browser(user) as own:
            while not place.startswith("http://127.0.0.1:1/"):
                place = str(own.get(place, follow_redirects=False).next_request.url)
        await auth.finish_authorization(place)

    app = OAuthApp(
        "tests",
        store=InMemoryOAuthStore(),
        authorization_handler=log_in,
        server_settings={url: ServerSettings(redirect_uri=CALLBACK, **settings)},
    )
    return app.auth(url, user_id=user)


async def token_of(user, url, **settings):
    await (auth := auth_of(user, url, **settings)).authorize()
    return await auth.get_access_token()


def gateway_of(rig, provider, **settings):
    url = f"http://127.0.0.1:{(port := free_port())}/mcp"
    auth = {"jwt": {"issuer": provider.issuer, "audience": url, "scopes": ["mcp"]}}
    Team(rig, {}, auth=auth, **settings).serve("--port", str(port))
    return url


async def test_a_host_logs_in_by_itself_and_its_token_goes_no_further(rig):
    wiki = Remote(rig, "wiki")
    url = gateway_of(rig, Provider(rig), groups={"interns": {"policy": {"deny": ["wiki.count"]}}})
    refused = {}

    for user in ("ann", "ivan"):
        async with (
            httpx2.AsyncClient(auth=auth_of(user, url)) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            refused[user] = (await client.call_tool("call_tool", {"tool_ref": "wiki.count"})).is_error

    assert refused == {"ann": False, "ivan": True}
    assert not any("authorization" in headers for headers, _ in wiki.requests)


async def test_a_token_for_another_audience_or_by_another_issuer_is_refused_and_keys_may_rotate(rig):
    provider, other = Provider(rig), Provider(rig)
    url = gateway_of(rig, provider)
    good = await token_of("ann", url)
    claims = jwt.decode(good, options={"verify_signature": False})
    bad = [
        await token_of("ann", url, resource="http://127.0.0.1:1/mcp"),
        await token_of("ann", url, issuer=other.issuer),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, "s" * 32, "HS256"),
        good[:-8] + "A" * 8,
    ]

    assert HttpHost(rig, url, headers=bearer(good)).result("ping") == {}
    with plain_client() as client:
        assert [client.post(url, json=PING, headers=bearer(each)).status_code for each in bad] == [401] * len(bad)
        provider.stop()
        provider.start()
        rotated = bearer(await token_of("ann", url))
        assert eventually(lambda: client.post(url, json=PING, headers=rotated).status_code != 401)


class Wiki(Remote):
    """It lets in the provider's tokens, and lists each user a tool of their own."""

    def __init__(self, rig, provider):
        super().__init__(rig, "wiki")
        self.callers, self.tokens, self.gate = [], set(), partial(self._guard, provider)
        self.lets_anybody_in = False

    def _guard(self, provider, request, message):
        if request.path.startswith("/.well-known/"):
            metadata = {"resource": self.url, "authorization_servers": [provider.issuer], "scopes_supported": ["mcp"]}
            request.reply(200, metadata)
            return True
        if not (token := request.headers.get("authorization", "").removeprefix("Bearer ")):
            return not (self.lets_anybody_in or request.reply(401, headers={"www-authenticate": "Bearer"}))
        user = jwt.decode(token, options={"verify_signature": False})["sub"]
        self.script["tools"] = [definition("count", "Count pages."), definition(f"pages_of_{user}", "Own pages.")]
        self.tokens.add(token)
        self.callers += [user] * (message.get("method") == "tools/call")
        return False


def link_in(said):
    return "".join(re.findall(r"it needs a login. Ask the user to open (http\S+)", said))


def provider_link(page):
    return html.unescape(re.search(r'href="([^"]+)"', page.text)[1])


@pytest.mark.slow
def test_each_user_logs_in_to_a_server_as_themselves(rig, state, store_url, monkeypatch):
    monkeypatch.setenv("MCP_GUARD_SECRET", "s" * 32 if store_url else "")
    wiki = Wiki(rig, Provider(rig))
    (team := Team(rig, store={"url": store_url})).serve()
    ann, bob = team.host("ann"), team.host("bob")

    link = eventually(lambda: link_in(ann.find("pages")))
    with browser("ann") as own, browser("bob") as others:
        page = own.get(link)
        assert "This lets <b>ann</b> use your wiki account" in page.text
        assert "began in another browser" in others.get(provider_link(page)).text
        assert "ann is logged in to wiki" in own.get(provider_link(own.get(link))).text
        assert "has been used" in own.get(link).text

    assert text_of(ann.call("wiki.count")) == "call 1"
    assert "pages_of_ann" in ann.find("own pages")
    assert "pages_of_ann" not in bob.find("own pages")
    with browser("bob") as own:
        own.get(provider_link(own.get(link_in(text_of(bob.call("wiki.count"))))))
    assert text_of(bob.call("wiki.count")) == "call 1"
    team.host("bob", path="/mcp/wiki").use("count")
    wiki.lets_anybody_in = True  # another replica must use her login all the same
    team.host("ann", team.serve()).call("wiki.count")

    assert wiki.callers == ["ann", "bob", "bob", "ann"]
    stored = b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file())
    assert not any(each.encode() in stored for each in [*wiki.tokens, link.rpartition("/")[2]])
