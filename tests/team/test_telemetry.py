"""Traces, metrics and JSON logs."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.remote import Loopback
from support.team import Team

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


class Collector(Loopback):
    received = b""

    def handle(self, request):
        self.received += request.body
        request.reply(200)


def test_a_call_is_traced_and_counted_without_its_arguments_or_its_result(rig, monkeypatch):
    depot, collector = rig.server("depot"), Collector(rig)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin)
    origin = (team := Team(rig)).serve("--json-logs")
    ann, call = team.host("ann"), {"tool_ref": "depot.echo", "arguments": {"diagnosis": "measles"}}

    ann.result(
        "tools/call", {"name": "call_tool", "arguments": call, "_meta": {"traceparent": f"00-{TRACE}-{PARENT}-01"}}
    )
    metrics = ann.client.get(f"{origin}/metrics").text
    rig.serving.terminate()
    rig.serving.wait(20)

    exported = ExportTraceServiceRequest.FromString(collector.received).resource_spans
    spans = {span.name: span for each in exported for scope in each.scope_spans for span in scope.spans}
    served, sent = spans["tools/call call_tool"], spans["tools/call depot.echo"]
    assert (served.trace_id.hex(), served.parent_span_id.hex(), sent.parent_span_id) == (TRACE, PARENT, served.span_id)
    assert depot.received("tools/call")[0]["params"]["_meta"]["traceparent"] == f"00-{TRACE}-{sent.span_id.hex()}-01"
    assert 'mcp_client_operation_duration_seconds_count{error_type="",gen_ai_tool_name="depot.echo"' in metrics
    assert "mcp_server_operation_duration_seconds_bucket" in metrics
    assert b"measles" not in collector.received + metrics.encode()
    assert json.loads(rig.serving_log.read_text().splitlines()[0]).keys() == {"time", "level", "message"}
