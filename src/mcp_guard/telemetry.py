"""Traces and metrics, by OpenTelemetry's conventions for MCP. They hold no arguments and no results.

Nothing is measured until `serve` calls `start`, and that needs the extra `team`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from mcp_guard.core.model import Json
from mcp_guard.core.version import VERSION

_BUCKETS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
_LABELS = ("mcp.method.name", "gen_ai.tool.name", "error.type")
_MOST_SERIES = 2000
"""Hosts choose the names of methods and tools, so past this many a new name is counted as `_OTHER`."""


class Telemetry:
    def __init__(self, gauges: Mapping[str, Callable[[], int]]) -> None:
        from prometheus_client import Gauge, Histogram

        labels = [name.replace(".", "_") for name in _LABELS]
        self._durations = {
            side: cache(Histogram(f"mcp_{side}_operation_duration_seconds", meaning, labels, buckets=_BUCKETS).labels)
            for side, meaning in (("server", "Requests answered."), ("client", "Calls sent to servers."))
        }
        for name, read in gauges.items():
            Gauge(f"mcp_guard_{name}", f"The {name} of this replica now.").set_function(read)
        self._series: set[tuple[str, str | None]] = set()
        self._traces: Any = None
        if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", "mcp-guard"), "service.version": VERSION}
            self._traces = TracerProvider(resource=Resource.create(service))
            self._traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))

    async def measure(
        self, side: str, method: str, tool: str | None, meta: Json, work: Callable[[], Awaitable[Json]]
    ) -> Json:
        """One request that we answer ("server") or send ("client"). `meta` carries the trace context, in or out."""
        if len(self._series) < _MOST_SERIES:
            self._series.add((method, tool))
        method, tool = (method, tool) if (method, tool) in self._series else ("_OTHER", None)
        attributes = {"mcp.method.name": method[:100]} | ({"gen_ai.tool.name": tool[:200]} if tool else {})
        began = time.perf_counter()
        try:
            if self._traces is None:
                return await _classified(work, attributes)
            return await self._traced(side, f"{method} {tool or ''}".strip()[:300], attributes, meta, work)
        finally:
            self._durations[side](*[attributes.get(name, "") for name in _LABELS]).observe(time.perf_counter() - began)

    def exposition(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest()

    def close(self) -> None:
        if self._traces:
            self._traces.shutdown()

    async def _traced(
        self, side: str, name: str, attributes: dict[str, str], meta: Json, work: Callable[[], Awaitable[Json]]
    ) -> Json:
        from opentelemetry import trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        propagator, is_server = TraceContextTextMapPropagator(), side == "server"
        given = {key: value for key, value in meta.items() if isinstance(value, str)}
        with self._traces.get_tracer("mcp-guard").start_as_current_span(
            name,
            propagator.extract(given) if is_server else None,
            trace.SpanKind.SERVER if is_server else trace.SpanKind.CLIENT,
            record_exception=False,  # its message may quote a result
            set_status_on_exception=False,
        ) as span:
            if not is_server:
                propagator.inject(meta)
            try:
                return await _classified(work, attributes)
            finally:
                span.set_attributes(attributes)
                if "error.type" in attributes:
                    span.set_status(trace.StatusCode.ERROR)


current: Telemetry | None = None


def start(gauges: Mapping[str, Callable[[], int]]) -> Telemetry | None:
    global current
    if find_spec("prometheus_client"):
        current = Telemetry(gauges)
    return current


async def _classified(work: Callable[[], Awaitable[Json]], attributes: dict[str, str]) -> Json:
    try:
        result = await work()
    except BaseException as error:
        code = getattr(error, "code", None)
        attributes["error.type"] = (
            str(code) if isinstance(code, int) and -32768 <= code <= -32000 else type(error).__name__
        )
        raise
    if result.get("isError"):
        attributes["error.type"] = "tool_error"
    return result
