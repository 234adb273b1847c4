"""Resources, prompts and completions of several servers."""

import pytest

from support.host import LEGACY, MODERN, eventually


def offering(name):
    return {
        "prompts": [{"name": "review"}, {"name": f"only-{name}", "x-unknown": None}],
        "resources": [{"uri": "memo://shared", "name": "memo"}, {"uri": f"memo://{name}", "name": "own"}],
        "templates": [{"uriTemplate": "page://{n}", "name": "page"}, {"uriTemplate": f"{name}://{{n}}", "name": "own"}],
    }


@pytest.fixture
def servers(rig):
    both = rig.server("north", **offering("north")), rig.server("far south", modern=True, **offering("south"))
    assert rig.run("index").returncode == 0
    return both


def read(host, uri):
    [content] = host.result("resources/read", {"uri": uri})["contents"]
    assert content["uri"] == uri
    return content["text"]


@pytest.mark.parametrize("version", [LEGACY, MODERN])
@pytest.mark.slow
def test_everything_is_listed_without_a_start_and_reaches_its_own_server(rig, servers, version):
    host = rig.start(version=version)

    prompts = host.result("prompts/list")["prompts"]
    uris = [each["uri"] for each in host.result("resources/list")["resources"]]
    templates = [each["uriTemplate"] for each in host.result("resources/templates/list")["resourceTemplates"]]

    assert [server.starts for server in servers] == [1, 1]
    assert [each["name"] for each in prompts] == ["north_review", "only-north", "far_south_review", "only-south"]
    assert prompts[1] == offering("north")["prompts"][1]
    said = host.result("prompts/get", {"name": "north_review"})["messages"][0]["content"]["text"]
    assert said == "review from north"
    assert [server.starts for server in servers] == [2, 1]
    assert uris[1::2] == ["memo://north", "memo://south"]
    assert [read(host, uri) for uri in uris] == [
        "memo://shared from north",
        "memo://north from north",
        "memo://shared from far south",
        "memo://south from far south",
    ]
    assert [read(host, template.format(n=4)) for template in templates] == [
        "page://4 from north",
        "north://4 from north",
        "page://4 from far south",
        "south://4 from far south",
    ]
    assert "Several servers" in host.request("resources/read", {"uri": "memo://shared"})["error"]["message"]
    for ref, own in [
        ({"type": "ref/prompt", "name": "far_south_review"}, '"review"'),
        ({"type": "ref/resource", "uri": templates[2]}, '"page://{n}"'),
    ]:
        server, seen = host.result("completion/complete", {"ref": ref, "argument": {}})["completion"]["values"]
        assert server == "far south" and own in seen

    host.call("north.gain", {"uri": "memo://private"})
    assert "memo://private" in str(host.result("resources/list"))
    assert "memo://private" not in str(rig.start().result("resources/list"))

    links = [{"type": "resource_link", "uri": uri, "name": "x"} for uri in ("scratch://1", "memo://north")]
    shown = host.call("far south.reply", {"result": {"content": links}})["content"]
    assert shown[0] == links[0]
    assert [read(host, link["uri"]) for link in shown] == ["scratch://1 from far south", "memo://north from far south"]


@pytest.mark.parametrize("version", [LEGACY, MODERN])
@pytest.mark.slow
def test_a_subscription_brings_updates_under_the_uri_that_the_host_knows(rig, servers, version):
    host, uri = rig.start(version=version), "mcp-guard://north/memo://shared"
    if version == LEGACY:
        host.result("resources/subscribe", {"uri": uri})
    else:
        host.send("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}})
        eventually(lambda: host.heard("notifications/subscriptions/acknowledged"))

    host.call("north.say", {"method": "notifications/resources/updated", "params": {"uri": "memo://shared"}})

    assert eventually(lambda: host.heard("notifications/resources/updated"))[0]["uri"] == uri
    assert servers[0].received("resources/subscribe")[0]["params"]["uri"] == "memo://shared"


def test_a_subscription_ends_with_its_stream(rig, servers):
    host, uris = rig.start(version=MODERN), ["mcp-guard://north/memo://shared"]
    stream = host.send("subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}})
    eventually(lambda: host.heard("notifications/subscriptions/acknowledged"))

    host.write({"method": "notifications/cancelled", "params": {"requestId": stream.id}})

    assert eventually(lambda: servers[0].received("resources/unsubscribe"))[0]["params"]["uri"] == "memo://shared"
