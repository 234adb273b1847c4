"""Servers that others wrote, reached with the SDK's own client. `make test` installs them."""

import json
import subprocess
from urllib.parse import urlsplit

import pytest
from mcp_types import ListRootsResult, Root

from support.real import everything_over_http, git_server, node_server, sdk_client, through_start
from support.upstream import parcels

LOG = "".join(f"09:{n // 60 % 60:02}:{n % 60:02} INFO parcel {n * 7919} scanned at dock {n % 9}\n" for n in range(3000))


def text_of(result):
    assert not result.is_error, result
    return result.content[0].text


async def call(gateway, tool_ref, **arguments):
    return await gateway.call_tool("call_tool", {"tool_ref": tool_ref, "arguments": arguments})


async def read_all(gateway, view):
    pages, request = [], {"result_ref": view.meta["mcp-guard"]["result_ref"], "max_tokens": 20_000, "cursor": ""}
    while request["cursor"] is not None:
        page = await gateway.call_tool("read_result", request)
        pages.append(text_of(page))
        request["cursor"] = (page.meta or {}).get("mcp-guard", {}).get("next_cursor")
    return "".join(pages)


async def find_cut_and_recover(gateway, query, tool_ref, **arguments):
    """The whole text of a result that the gateway had to cut."""
    found = await gateway.call_tool("find_tool", {"query": query, "server": tool_ref.partition(".")[0]})
    assert text_of(found).startswith(f"{tool_ref}(")
    view = await call(gateway, tool_ref, **arguments)
    whole = await read_all(gateway, view)
    assert len(text_of(view)) < len(whole) / 5
    return whole


async def test_a_file_is_found_cut_and_recovered(rig, tmp_path):
    (tmp_path / "depot.log").write_text(LOG)
    rig.servers["files"] = node_server("filesystem", tmp_path)

    async with sdk_client(through_start(rig)) as gateway:
        path = str(tmp_path / "depot.log")
        assert await find_cut_and_recover(gateway, "read text file", "files.read_text_file", path=path) == LOG


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
@pytest.mark.slow
async def test_a_lazily_started_server_has_the_hosts_roots_by_its_first_call(rig, tmp_path, mode):
    (project := tmp_path / "project").mkdir()
    (project / "note.txt").write_text("found by its roots")
    rig.servers["files"] = node_server("filesystem")
    async with rig.embed() as indexing:
        await indexing.find_tool("read text file")

    async def roots(context):
        asked.append(context)
        return ListRootsResult(roots=[Root(uri=project.as_uri())])

    asked = []
    async with sdk_client(through_start(rig), mode=mode, list_roots_callback=roots) as gateway:
        assert "files.read_text_file(" in text_of(await gateway.call_tool("find_tool", {"query": "read text file"}))
        assert not asked
        result = await call(gateway, "files.read_text_file", path=str(project / "note.txt"))

    assert text_of(result) == "found by its roots"


async def test_a_long_git_history_is_found_cut_and_recovered(rig, tmp_path):
    rig.servers["git"] = git_server()
    messages = [f"Send parcel {each['code']} to {each['town']}" for each in parcels(250)]
    history = "".join(
        "commit refs/heads/main\n"
        f"committer Depot <depot@example.com> {1_700_000_000 + n} +0000\ndata {len(said)}\n{said}\n"
        for n, said in enumerate(messages)
    )
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", "depot"], check=True)
    subprocess.run(["git", "-C", "depot", "fast-import", "--quiet"], input=history, text=True, check=True)
    arguments = {"repo_path": str(tmp_path / "depot"), "max_count": 250}

    async with sdk_client(through_start(rig)) as gateway:
        whole = await find_cut_and_recover(gateway, "show the commit logs", "git.git_log", **arguments)
    async with sdk_client(git_server()) as server:
        assert whole == text_of(await server.call_tool("git_log", arguments))
    assert all(said in whole for said in messages)


@pytest.mark.slow
async def test_each_transport_carries_a_cut_result_and_outlives_a_restart_of_its_server(rig):
    rig.servers["stdio"], processes = node_server("everything"), {}
    for transport in ("streamableHttp", "sse"):
        rig.servers[transport], processes[transport] = everything_over_http(rig, transport)
    message = json.dumps(parcels(600), indent=1)

    async with sdk_client(through_start(rig)) as gateway:
        for name in rig.servers:
            whole = await find_cut_and_recover(gateway, "echo back the input", f"{name}.echo", message=message)
            assert whole == f"Echo: {message}"

        for transport, process in processes.items():
            process.kill()
            process.wait()
            everything_over_http(rig, transport, urlsplit(rig.servers[transport]["url"]).port)
        for transport in processes:
            after = await call(gateway, f"{transport}.echo", message="after")
            assert text_of(after) == "Echo: after"
            assert after.meta["mcp-guard"]["restarted"]
