"""An agent with the Python SDK, which learns where to export from its environment alone."""

import socket

from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

# As a collector of the workload's own would.
own = [socket.create_server(("", port)) for port in (4317, 4318)]

resource = Resource.create({"service.name": "python-agent", "agent_box.box": "another"})
traces, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
metrics = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())], resource)

with traces.get_tracer("tool").start_as_current_span("python-span"):
    logs.get_logger("agent-box.decisions").emit(body="python-log", attributes={"agent_box.verdict": "allowed"})
    metrics.get_meter("tool").create_histogram("python-metric").record(3)
