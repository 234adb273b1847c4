"""Only the decision is tested: nothing here opens a connection or asks a real resolver."""

import anyio
import pytest

from mcp_guard.guards import ssrf
from support.guards import PUBLIC_ADDRESS, Resolver, guards_for, refusal_of, tool

NAMES = {
    "example.com": [PUBLIC_ADDRESS],
    "docs.example.com": [PUBLIC_ADDRESS],
    "notexample.com": [PUBLIC_ADDRESS],
    "bücher.example": [PUBLIC_ADDRESS],
    "wiki.corp.example": ["10.1.2.3"],
    "both.example": [PUBLIC_ADDRESS, "fe80::1%eth0"],
}


def blocking(**lists):
    return guards_for(policy={"ssrf": {"mode": "block", **lists}}, resolver=Resolver(NAMES))


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.1", "2130706433", "6425673729", "0x7f000001", "0X7F.1", "0177.0.0.1", "127.0.0.1.", "0"),
        *("①②⑦.0.0.1", "127。0。0。1", "%31%32%37.0.0.1", "localhost", "LocalHost.:80", "app.localhost", "ⓛocalhost"),
        *("10.0.0.1", "172.31.0.1", "192.168.1.1:8080", "169.254.1.1", "100.64.0.1", "224.0.0.1", "db.internal"),
        *("[::1]", "[::]", "[0:0:0:0:0:0:0:1]:80", "[fe80::1%25eth0]", "[fd00::1]", "[::ffff:127.0.0.1]", "[::7f00:1]"),
        *("[::ffff:a00:1]", "[64:ff9b::a00:1]", "[2002:7f00:1::]", "local\u00adhost"),
        *("a:b@127.1", "example.com@127.1", "example.com\\@127.1", "127.1\\@example.com", "127.1#@example.com"),
        *("0" * 5000 + "177.0.0.1",),
    ],
    ids=lambda host: ascii(host[:30]),
)
async def test_a_private_address_is_found_in_any_spelling_with_no_lookup(host):
    resolver = Resolver()

    admission = await guards_for(resolver=resolver).admit(tool(), {"pages": [{"next": [f"http://{host}/x"]}]}, None)

    assert (admission.refusal, admission.findings, resolver.asked) == (None, ("ssrf",), [])


@pytest.mark.parametrize(
    "arguments",
    [
        {"a": " HTTP://127.0.0.1\n"},
        {"a": "http:127.0.0.1"},
        {"a": "http:/\\127.0.0.1"},
        {"a": "view-source:http://127.0.0.1"},
        {"a": "gopher://2130706433/x"},
        {"a": "mongodb://example.com:1,10.0.0.1:2/db"},
        {"a": "file:///notes.txt"},
        {"a": "https://wiki.corp.example/"},
        {"a": "redis://both.example"},
        {"a": "https://unknown.example/"},
        {"baseUrl": "ht\ttp://127.0.\n0.1/a b"},
        {"urls": ["localhost:3000/admin"]},
        {"url": "//10.0.0.1/x"},
        {"url": "0/admin"},
        {"repo": "git@10.0.0.1:team/app.git"},
        {"urls": "https://example.com/, http://10.0.0.1/"},
        {"downloads": {"http://10.0.0.1/a": "a.txt"}},
        {"host": "::1"},
        {"db_host": "wiki.corp.example"},
    ],
    ids=str,
)
async def test_block_refuses_and_names_the_rule(arguments):
    assert "policy.ssrf" in (await refusal_of(blocking(), arguments)).message


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "https://example.com/?next=http://localhost"},
        {"url": "https://example.com/a,10.0.0.1"},
        {"url": f"http://{PUBLIC_ADDRESS}"},
        {"url": "http://[2606:2800:220:1::1]/"},
        {"url": "/api/items"},
        {"url": "index.html"},
        {"uri": "s3://bucket/key"},
        {"uri": "note://7"},
        {"uri": "data:text/plain,hello"},
        {"content": "see http://localhost:3000"},
        {"content": "http://localhost:3000 is the dev server"},
        {"content": '{"proxy":"http://127.0.0.1"}'},
        {"code": "fetch('http://10.0.0.1')"},
        {"query": "127.0.0.1"},
        {"path": "C:\\Users\\me"},
        {"old_string": "http://localhost:3000", "edits": [{"newText": "http://10.0.0.1"}]},
        {"repo": "git@example.com:team/app.git"},
    ],
    ids=str,
)
async def test_public_urls_prose_and_code_pass(arguments):
    assert await refusal_of(blocking(), arguments) is None


async def test_json_text_in_place_of_a_list_is_read_as_the_list():
    fetch = tool(inputSchema={"properties": {"pages": {"type": "array"}}})

    assert await refusal_of(blocking(), {"pages": '["http://10.0.0.1"]'}, called=fetch)


@pytest.mark.parametrize(
    ("lists", "url", "refused"),
    [
        ({"allow": ["corp.example"]}, "http://wiki.corp.example", False),
        ({"allow": ["10.0.0.0/8"]}, "http://wiki.corp.example", False),
        ({"allow": ["localhost"]}, "http://localhost:3000", False),
        ({"allow": ["localhost"]}, "http://10.0.0.1", True),
        ({"allow": ["file:"]}, "file:///notes.txt", False),
        ({"allow": ["*.corp.example"]}, "http://wiki.corp.example@10.0.0.1", True),
        ({"deny": ["Example.com"]}, "https://DOCS.example.com./", True),
        ({"deny": ["example.com"]}, "https://notexample.com", False),
        ({"deny": ["xn--bcher-kva.example"]}, "https://bücher.example", True),
        ({"deny": [PUBLIC_ADDRESS]}, "https://example.com", True),
        ({"deny": ["docs.example.com"], "allow": ["example.com"]}, "https://docs.example.com", True),
    ],
)
async def test_the_allow_and_deny_lists(lists, url, refused):
    assert bool(await refusal_of(blocking(**lists), {"url": url})) is refused


async def test_the_default_never_asks_a_resolver():
    resolver = Resolver(NAMES)

    admission = await guards_for(resolver=resolver).admit(tool(), {"url": "https://wiki.corp.example"}, None)

    assert (admission.findings, resolver.asked) == ((), [])


async def test_a_resolver_that_never_answers_refuses_the_call(monkeypatch):
    monkeypatch.setattr(ssrf, "RESOLVE_SECONDS", 0.01)
    guards = guards_for(policy={"ssrf": "block"}, resolver=lambda name: anyio.sleep_forever())

    assert "did not resolve" in (await refusal_of(guards, {"url": "https://example.com"})).message


async def test_too_many_names_are_refused_before_any_lookup():
    resolver = Resolver()
    urls = [f"https://{number}.example" for number in range(ssrf.MOST_NAMES + 1)]

    refusal = await refusal_of(guards_for(policy={"ssrf": "block"}, resolver=resolver), {"urls": urls})

    assert "at most" in refusal.message
    assert resolver.asked == []
