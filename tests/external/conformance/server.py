"""A server on the Python SDK with the tools, resources and prompts that the suite asks for. Usage: server.py PORT."""

import base64
import json
import sys

import anyio
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types import CreateMessageRequest, CreateMessageResult

PAUSE_SECONDS = 0.05
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": PNG}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": base64.b64encode(b"RIFF\4\0\0\0WAVE").decode()}


def text(value):
    return {"type": "text", "text": value}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "A note."}}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


STRING = {"type": "string"}
COLOURS = ["red", "green", "blue"]
FIXED_ANSWERS = {
    "test_simple_text": [text("Plain words.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Three kinds."), IMAGE, embedded("test://mixed-content-resource")],
    "test_error_handling": [text("It failed, as it should.")],
    "json_schema_2020_12_tool": [text("Noted.")],
}
FORMS = {
    "test_elicitation": {"username": STRING, "email": STRING},
    "test_elicitation_sep1034_defaults": {
        "name": STRING | {"default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": STRING | {"enum": COLOURS},
        "titledSingle": STRING | {"oneOf": titled(*COLOURS)},
        "legacyEnum": STRING | {"enum": COLOURS, "enumNames": [colour.title() for colour in COLOURS]},
        "untitledMulti": {"type": "array", "items": STRING | {"enum": COLOURS}},
        "titledMulti": {"type": "array", "items": {"anyOf": titled(*COLOURS)}},
    },
}
TALKATIVE = ("test_tool_with_logging", "test_tool_with_progress", "test_sampling", "test_reconnection")
SCHEMAS = {
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"type": "object", "properties": {"city": STRING}}},
        "properties": {"address": {"$ref": "#/$defs/address"}},
        "additionalProperties": False,
    }
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "A fixed note."},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
    "test://watched-resource": {"mimeType": "text/plain", "text": "A watched note."},
}
PROMPTS = {
    "test_simple_prompt": lambda given: [text("Say hello.")],
    "test_prompt_with_arguments": lambda given: [text(f"Compare {given['arg1']} with {given['arg2']}.")],
    "test_prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"]), text("Sum it up.")],
    "test_prompt_with_image": lambda given: [IMAGE, text("Describe it.")],
}


def described(name, **more):
    return {"name": name, "description": f"Serves the scenario of {name}.", **more}


def always(result):
    async def answer(context, params):
        return result

    return answer


async def call_tool(context, params):
    name, session, request_id = params.name, context.session, context.request_id
    if name in FIXED_ANSWERS:
        return {"content": FIXED_ANSWERS[name], "isError": name == "test_error_handling"}
    outcome = None
    if name in FORMS:
        outcome = await session.elicit_form("Fill this in.", {"type": "object", "properties": FORMS[name]}, request_id)
    elif name == "test_sampling":
        question = {"messages": [{"role": "user", "content": text(params.arguments["prompt"])}], "maxTokens": 100}
        related = ServerMessageMetadata(related_request_id=request_id)
        outcome = await session.send_request(
            CreateMessageRequest(params=question), CreateMessageResult, metadata=related
        )
    elif name == "test_reconnection":
        if context.close_sse_stream:
            await context.close_sse_stream()
        await anyio.sleep(PAUSE_SECONDS)
    elif name in TALKATIVE:
        for done in (0, 50, 100):
            await session.report_progress(done, 100)
            await session.send_log_message("info", f"{done}% done", related_request_id=request_id)
            await anyio.sleep(PAUSE_SECONDS)
    else:
        raise MCPError(-32602, f"Unknown tool: {name}")
    return {"content": [text(outcome.model_dump_json() if outcome else "Done.")]}


async def read_resource(context, params):
    from_template = {"mimeType": "application/json", "text": json.dumps({"id": params.uri.split("/")[-2]})}
    return {"contents": [{"uri": params.uri, **RESOURCES.get(params.uri, from_template)}]}


async def get_prompt(context, params):
    return {"messages": [{"role": "user", "content": block} for block in PROMPTS[params.name](params.arguments)]}


class Events(EventStore):
    """Lets a client take up a stream that was closed. An event's id is its place in the list."""

    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        last = int(last_event_id)
        wanted = self.events[last - 1][0]
        for number, (stream_id, message) in enumerate(self.events[last:], last + 1):
            if stream_id == wanted and message:
                await send_callback(EventMessage(message, str(number)))
        return wanted


def main():
    names = [*FIXED_ANSWERS, *FORMS, *TALKATIVE]
    tools = [described(name, inputSchema={"type": "object"} | SCHEMAS.get(name, {})) for name in names]
    template = described("by id", uriTemplate="test://template/{id}/data")
    server = Server(
        "conformance",
        version="0",
        on_list_tools=always({"tools": tools}),
        on_call_tool=call_tool,
        on_list_resources=always({"resources": [described(uri, uri=uri) for uri in RESOURCES]}),
        on_list_resource_templates=always({"resourceTemplates": [template]}),
        on_read_resource=read_resource,
        on_subscribe_resource=always({}),
        on_unsubscribe_resource=always({}),
        on_list_prompts=always({"prompts": list(map(described, PROMPTS))}),
        on_get_prompt=get_prompt,
        on_completion=always({"completion": {"values": []}}),
        on_set_logging_level=always({}),
    )
    app = server.streamable_http_app(event_store=Events(), retry_interval=100)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")


if __name__ == "__main__":
    main()
