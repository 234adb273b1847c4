import asyncio
import json

from mcp_guard.core.model import text_result
from support.host import eventually, ref_of, text_of
from support.ollama import MockOllama, article


async def test_a_summary_has_a_snapshot_and_a_failure_gives_the_ordinary_view(rig):
    original = text_result(article())
    wiki = rig.server("wiki", tools=[{"name": "page", "inputSchema": {"type": "object"}}], results={"page": original})
    with MockOllama() as ollama:
        async with rig.configure(summarize={"enabled": True, "url": ollama.url}).embed() as gateway:
            await asyncio.to_thread(eventually, lambda: ollama.loads)

            summary, focused = [await gateway.call_tool("wiki.page", focus=focus) for focus in (None, "OPS-9")]
            ollama.answer = lambda text: 500
            view = await gateway.call_tool("wiki.page")
            stored = [await gateway.read_result(ref_of(each), raw=True, max_tokens=50_000) for each in (summary, view)]

    assert text_of(summary).count("] Ticket OPS-") == 16
    assert [json.loads(each["content"][0]["text"]) for each in stored] == [original, original]
    assert "excerpt of" not in text_of(focused) + text_of(view) and "OPS-9" in text_of(focused)
    assert (len(ollama.chats), wiki.runs()) == (17, 3)
