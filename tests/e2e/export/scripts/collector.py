"""A collector that answers as it is told. usage: collector.py http|grpc FOLDER

Requests for logs get the words of FOLDER/answers in turn, the last one for good. Each request is decoded with
OpenTelemetry's own messages and added to FOLDER/requests.
"""

import contextlib
import gzip
import importlib
import json
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict
from google.rpc import error_details_pb2, status_pb2

protocol, folder = sys.argv[1], Path(sys.argv[2])
ADDRESS, CERTIFICATE, KEY = "11.99.0.20", Path("/run/lab/server.pem"), Path("/run/lab/server.key")
NAMES = {"logs": "logs", "traces": "trace", "metrics": "metrics"}
lock = threading.Lock()


def message(signal, kind):
    name = NAMES[signal]
    module = importlib.import_module(f"opentelemetry.proto.collector.{name}.v1.{name}_service_pb2")
    return getattr(module, f"Export{name.title()}Service{kind}")


def take(signal, body, headers):
    """Returns the answer's word, and the response to send if that is a success."""
    with lock:
        answer, *rest = (folder / "answers").read_text().split() if signal == "logs" else ["ok"]
        if rest:
            (folder / "answers").write_text(" ".join(rest))
        if answer.startswith("limit="):
            answer = "large" if len(body) > int(answer[6:]) else "ok"
        request = MessageToDict(message(signal, "Request").FromString(body))
        with open(folder / "requests", "a") as log:
            print(json.dumps(dict(signal=signal, answer=answer, time=time.time(), headers=headers, body=request)), file=log)
    if answer == "hang":
        threading.Event().wait()
    response = message(signal, "Response")()
    if answer == "partial":
        response.partial_success.rejected_log_records = 1
        response.partial_success.error_message = "one is too old"
    return answer, response.SerializeToString()


class Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(OSError):  # A run may end without waiting for its answer.
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        headers = {name.lower(): value for name, value in self.headers.items()} | {"path": self.path}
        answer, response = take(self.path.rsplit("/")[-1], body, headers)
        status = dict(down=503, throttle=429, bad=400, large=413, stranger=401).get(answer, 200)
        if status != 200:
            response = status_pb2.Status(message=f"{answer}, {headers.get('authorization')}").SerializeToString()
        self.send_response(status)
        if answer == "throttle":
            self.send_header("retry-after", "2")
        self.send_header("content-length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)

    def log_message(self, *_):
        pass


def service(signal):
    def export(body, context):
        headers = dict(context.invocation_metadata())
        answer, response = take(signal, body, headers)
        codes = dict(down="UNAVAILABLE", throttle="RESOURCE_EXHAUSTED", bad="INVALID_ARGUMENT")
        codes |= dict(large="RESOURCE_EXHAUSTED", stranger="UNAUTHENTICATED")
        if answer == "throttle":
            status = status_pb2.Status(code=8)
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=dict(seconds=2)))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        if answer in codes:
            context.abort(grpc.StatusCode[codes[answer]], f"{answer}, {headers.get('authorization')}")
        return response

    name = f"opentelemetry.proto.collector.{NAMES[signal]}.v1.{NAMES[signal].title()}Service"
    return grpc.method_handlers_generic_handler(name, {"Export": grpc.unary_unary_rpc_method_handler(export)})


for signal in NAMES:
    message(signal, "Request")
if protocol == "grpc":
    server = grpc.server(ThreadPoolExecutor(16), [service(signal) for signal in NAMES])
    port = server.add_secure_port(f"{ADDRESS}:0", grpc.ssl_server_credentials([(KEY.read_bytes(), CERTIFICATE.read_bytes())]))
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
else:
    server, context = ThreadingHTTPServer((ADDRESS, 0), Http), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, KEY)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
