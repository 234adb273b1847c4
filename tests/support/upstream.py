"""A scripted MCP server that does, or does wrong, whatever a test asks of it.

Run as `upstream.py SCRIPT.json` it serves stdio. The script's keys, all optional but `log`:

    log           a file that gets a line for each start and each message received
    tools         definitions to list in place of the built-in ones; any unknown tool answers "ok from NAME"
    results       {tool: result} to answer with
    prompts, resources, templates, instructions
    page          tools a page; with `endless`, the last cursor repeats for ever
    list_error    the message with which tools/list fails
    capabilities  more to declare
    ttl           the `ttlMs` of its tool list
    ends_listens  how many subscriptions/listen to end at once
    warms_up      how many times it lists no tools
    modern        speak only the 2026-07-28 protocol
    delay         seconds before it reads anything
    crash         text to print on stderr before exiting at once
    stubborn      ignore SIGTERM and the end of input, and start a child that does too
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time

MODERN = "2026-07-28"
STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(60)"
BUILT_IN = {
    "echo": "Return the arguments as JSON.",
    "reply": "Return the given result.",
    "parcels": "List parcels in the depot.",
    "count": "Count the calls in this session.",
    "fail": "Raise a protocol error.",
    "crash": "Exit without an answer.",
    "hang": "Stay silent for ever.",
    "sleep": "Wait some seconds, reporting progress.",
    "ask": "Put a question to the host.",
    "say": "Send a notification.",
    "write": "Write raw bytes to stdout.",
    "relist": "Replace the tool list and announce it.",
    "gain": "Add a resource for this session.",
    "env": "Show the environment and the working folder.",
}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def definition(name, description="", **more):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **more}


def parcels(count):
    towns = ("Aberdeen", "Bergen", "Cusco", "Durban", "Essen")
    return [{"id": n, "town": towns[n % 5], "grams": n * 613 % 4999, "code": f"P{n * 104729:x}"} for n in range(count)]


class RefusedError(Exception):
    pass


class Upstream:
    """One session. `send` takes a message to the client."""

    def __init__(self, script, send):
        self.script, self.send = script, send
        self.tools = script.get("tools") or [definition(*each) for each in BUILT_IN.items()]
        self.calls = 0
        self.answers, self.tasks = {}, {}
        self.listening = None

    def log(self, message):
        with open(self.script["log"], "a") as file:  # noqa: PTH123
            file.write(json.dumps(message) + "\n")

    def receive(self, message, send=None):
        send = send or self.send
        if "method" not in message:
            self.answers[message["id"]] = message
        elif "id" in message:
            try:
                result = self.answer(message["method"], message.get("params") or {}, message["id"], send)
                if result is not None:
                    era = {"resultType": "complete"} if self.script.get("modern") else {}
                    send({"id": message["id"], "result": era | result})
            except RefusedError as error:
                send({"id": message["id"], "error": error.args[0]})

    def answer(self, method, params, number, send):
        script = self.script
        offered = {"tools": {"listChanged": True}, "logging": {}}
        offered |= {kind: {"listChanged": True} for kind in ("prompts", "resources") if kind in script}
        offered |= script.get("capabilities", {})
        welcome = {"capabilities": offered} | (
            {"instructions": script["instructions"]} if "instructions" in script else {}
        )
        match method:
            case "initialize" if not script.get("modern"):
                identity = {"name": script["name"], "version": "0"}
                return welcome | {"protocolVersion": params["protocolVersion"], "serverInfo": identity}
            case "server/discover" if script.get("modern"):
                return welcome | {"supportedVersions": [MODERN], "ttlMs": 0, "cacheScope": "private"}
            case "subscriptions/listen" if script.get("ends_listens"):
                script["ends_listens"] -= 1
                return {}
            case "subscriptions/listen":
                self.listening = send
                return None
            case "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe":
                return {}
            case "tools/list" if "list_error" in script:
                raise RefusedError({"code": -32603, "message": script["list_error"]})
            case "tools/list" if script.get("warms_up"):
                script["warms_up"] -= 1
                return {"tools": []}
            case "tools/list" if "ttl" in script:
                return {"tools": self.tools, "ttlMs": script["ttl"]}
            case "tools/call" if "task" in params or params["name"] == "later":
                self.tasks["t1"] = self.call(params["name"], params.get("arguments") or {}, params, number, send)
                task = {"taskId": "t1", "status": "working"}
                return {"resultType": "task", **task} if script.get("modern") else {"task": task}
            case "tasks/get" | "tasks/cancel":
                inlined = {"result": self.tasks[params["taskId"]]} if script.get("modern") else {}
                return {"taskId": params["taskId"], "status": "completed", **inlined}
            case "tasks/result":
                return self.tasks[params["taskId"]]
            case "tools/list":
                start, size = int(params.get("cursor", 0)), script.get("page", len(self.tools))
                following = start + size if start + size < len(self.tools) else start if script.get("endless") else None
                return {"tools": self.tools[start : start + size]} | (
                    {} if following is None else {"nextCursor": str(following)}
                )
            case "tools/call":
                return self.call(params["name"], params.get("arguments") or {}, params, number, send)
            case "prompts/list":
                return {"prompts": script.get("prompts", [])}
            case "prompts/get":
                said = {"type": "text", "text": f"{params['name']} from {script['name']}"}
                return {"messages": [{"role": "user", "content": said}]}
            case "resources/list":
                return {"resources": script.get("resources", [])}
            case "resources/templates/list":
                return {"resourceTemplates": script.get("templates", [])}
            case "resources/read":
                return {"contents": [{"uri": params["uri"], "text": f"{params['uri']} from {script['name']}"}]}
            case "completion/complete":
                return {"completion": {"values": [script["name"], json.dumps(params["ref"])]}}
            case "x-custom/mirror":
                return {"mirrored": params}
        raise RefusedError({"code": -32601, "message": "Method not found"})

    def call(self, name, arguments, params, number, send):
        if name in self.script.get("results", {}):
            return self.script["results"][name]
        match name:
            case "echo":
                return text(json.dumps(arguments))
            case "reply":
                return arguments["result"]
            case "parcels":
                return text(json.dumps(parcels(arguments["count"])))
            case "count":
                self.calls += 1
                return text(f"call {self.calls}")
            case "fail":
                raise RefusedError(arguments)
            case "crash":
                print("about to crash", file=sys.stderr, flush=True)
                os._exit(7)
            case "hang":
                return None
            case "sleep":
                token, steps = params.get("_meta", {}).get("progressToken"), arguments.get("steps", 0)
                for step in range(1, steps + 1):
                    time.sleep(arguments.get("seconds", 0) / steps)
                    progress = {"progressToken": token, "progress": step, "message": arguments.get("message", "")}
                    send({"method": "notifications/progress", "params": progress})
                time.sleep(0 if steps else arguments.get("seconds", 0))
            case "ask":
                return self.ask(arguments, params, number, send)
            case "say":
                send(arguments)
            case "write":
                self.write(arguments, number)
                return None
            case "relist":
                self.tools = arguments["tools"]
                (self.listening or send)({"method": "notifications/tools/list_changed"})
            case "grow":
                self.tools = [*self.tools, definition("grown", "Water the orchids.")]
            case "gain":
                self.script = self.script | {"resources": [*self.script["resources"], {"name": "new", **arguments}]}
            case "env":
                return text(json.dumps({"env": dict(os.environ), "cwd": os.getcwd(), "argv": sys.argv[2:]}))  # noqa: PTH109
        return text(f"ok from {self.script['name']}")

    def ask(self, question, params, number, send):
        if not self.script.get("modern"):
            send({"id": f"question-{number}", **question})
            while f"question-{number}" not in self.answers:
                time.sleep(0.005)
            answer = self.answers.pop(f"question-{number}")
            return text(json.dumps(answer.get("result", answer.get("error"))))
        if params.get("requestState") == "asked":
            return text(json.dumps(params["inputResponses"]["only"]))
        return {"resultType": "input_required", "inputRequests": {"only": question}, "requestState": "asked"}

    @staticmethod
    def write(arguments, number):
        """`@ID` stands for the request's id, and `@FILL` for `megabytes` of filler."""
        line = (
            arguments["line"]
            .replace("@ID", json.dumps(number))
            .replace("@FILL", "x" * 2**20 * arguments.get("megabytes", 0))
        )
        with STDOUT:
            sys.stdout.buffer.write(line.encode("latin-1"))
            sys.stdout.flush()


STDOUT = threading.Lock()


def to_stdout(message):
    with STDOUT:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main():
    with open(sys.argv[1]) as file:  # noqa: PTH123
        script = json.load(file)
    upstream, pids = Upstream(script, to_stdout), [os.getpid()]
    if script.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pids.append(subprocess.Popen([sys.executable, "-c", STUBBORN]).pid)
    upstream.log({"method": "started", "pids": pids})
    if "crash" in script:
        sys.exit(script["crash"])
    time.sleep(script.get("delay", 0))
    for line in sys.stdin:
        upstream.log((message := json.loads(line)) | {"line": line[:2000]})
        threading.Thread(target=upstream.receive, args=[message], daemon=True).start()
    time.sleep(60 if script.get("stubborn") else 0)


if __name__ == "__main__":
    main()
