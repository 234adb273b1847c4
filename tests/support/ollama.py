"""A scripted Ollama on loopback, and prose for it to summarize."""

import json
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_WHO = ("The team", "Our supplier", "The night shift", "A customer", "The review board", "Everyone involved")
_DID = ("talked at length about", "thought once more about", "had little to say about", "kept coming back to")
_WHAT = ("the slow release", "the crowded calendar", "the missing handbook", "the new office", "the noisy alarms")
_WHEN = ("before the meeting ended", "while the others listened", "without reaching a decision", "as it had before")


def paragraph(number, sentences=22):
    """Prose whose first sentence holds all of its facts."""
    pick = random.Random(number).choice
    filler = (" ".join(map(pick, (_WHO, _DID, _WHAT, _WHEN))) + "." for _ in range(sentences))
    return " ".join([f"Ticket OPS-{number} moved /srv/app{number}/config.yml to version 2.{number}.1 today.", *filler])


def article(sections=16):
    return "\n\n".join(f"## Section {number}\n\n{paragraph(number)}" for number in range(sections)) + "\n"


def says(text, done_reason="stop", **members):
    return {"message": {"role": "assistant", "content": text}, "done": True, "done_reason": done_reason, **members}


def opening_of(text):
    return " ".join(re.split(r"(?<=\.) ", text)[:3])


def chooses(*numbers, **members):
    return says(json.dumps({"keep": numbers}), **members)


class MockOllama:
    """`answer(text)` gives the reply to each chunk: a JSON body, raw bytes, a status code, or None to hang up."""

    def __init__(self):
        self.answer = lambda text: chooses(1, 2, 3)
        self.load = lambda: says("", "load")
        self.show = lambda: {"capabilities": ["completion"]}
        self.chats, self.loads, self.texts = [], [], []
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def stall(self, *_):
        self._closing.wait()

    def reply_to(self, path, request):
        if path == "/api/show":
            return self.show()
        if not request["messages"]:
            self.loads.append(request)
            return self.load()
        text = re.search(r"<text>\n(.*)\n</text>", request["messages"][-1]["content"], re.DOTALL)[1]
        text = " ".join(line.partition(". ")[2] for line in text.split("\n"))
        self.chats.append(request)
        self.texts.append(text)
        return self.answer(text)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.mock.reply_to(self.path, request)
        if reply is None:
            return
        status, reply = (reply, {"error": "scripted"}) if isinstance(reply, int) else (200, reply)
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
