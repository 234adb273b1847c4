from mcp_guard.core.model import text_result
from support.host import eventually, ref_of, text_of
from support.ollama import MockOllama, article


def test_a_summary_has_a_snapshot_and_a_failure_gives_the_ordinary_view(rig):
    original = text_result(article())
    wiki = rig.server("wiki", tools=[{"name": "page", "inputSchema": {"type": "object"}}], results={"page": original})
    with MockOllama() as ollama:
        host = rig.configure(summarize={"enabled": True, "url": ollama.url}).start()
        eventually(lambda: ollama.loads)

        summary, focused = host.call("wiki.page"), host.call("wiki.page", focus="OPS-9")
        ollama.answer = lambda text: 500
        view = host.call("wiki.page")

    assert text_of(summary).count("] Ticket OPS-") == 16
    assert host.recover(ref_of(summary)) == host.recover(ref_of(view)) == original
    assert "summary of" not in text_of(focused) + text_of(view) and "OPS-9" in text_of(focused)
    assert (len(ollama.chats), wiki.runs()) == (17, 3)
