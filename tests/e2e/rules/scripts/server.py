"""`server.py DIRECTORY` serves every protocol on origin.example.test, and prints its port.

It notes what it runs in DIRECTORY/ran, and serves the git repositories in DIRECTORY.
"""

import asyncio, contextlib, json, os, socket, sys

import graphql, uvicorn
from mcp.server.fastmcp import FastMCP
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute

ADDRESS, DIRECTORY = "11.99.0.20", sys.argv[1]
SCHEMA = graphql.build_schema("type Query { viewer: String, secrets: String } type Mutation { star: String, wipe: String }")


def ran(what):
    with open(f"{DIRECTORY}/ran", "a") as file:
        print(what, file=file)
    return what


def execute(request):
    root = {name: lambda info: ran(info.field_name) for name in ["viewer", "secrets", "star", "wipe"]}
    query = request.get("query") or "{ viewer }"
    return graphql.graphql_sync(SCHEMA, query, root, operation_name=request.get("operationName")).formatted


async def over_http(request):
    body = await request.json() if request.method == "POST" else dict(request.query_params)
    return JSONResponse([execute(each) for each in body] if isinstance(body, list) else execute(body))


async def over_socket(peer):
    await peer.accept()
    async for message in peer.iter_json():
        if message["type"] == "connection_init":
            await peer.send_json({"type": "connection_ack"})
        else:
            await peer.send_json({"type": "next", "id": message["id"], "payload": execute(message["payload"])})


async def echo(peer):
    await peer.accept()
    await peer.send_text("hello")
    while (message := await peer.receive())["type"] == "websocket.receive":
        await peer.send_text(ran(f"got {len(message.get('text') or message['bytes'])}"))


async def rpc(request):
    call = await request.json()
    if call["method"] != "watch":
        return JSONResponse({"jsonrpc": "2.0", "id": call["id"], "result": ran(call["method"])})

    async def ticks():
        while True:
            yield "tick\n"
            await asyncio.sleep(0.05)

    return StreamingResponse(ticks())


async def git(request):
    variables = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in request.headers.items()}
    variables |= dict(
        PATH=os.environ["PATH"], GIT_PROJECT_ROOT=DIRECTORY, GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="agent",
        REQUEST_METHOD=request.method, PATH_INFO=request.url.path, QUERY_STRING=request.url.query,
        CONTENT_TYPE=request.headers.get("content-type", ""),
    )
    backend = await asyncio.create_subprocess_exec("git", "http-backend", env=variables, stdin=-1, stdout=-1)
    head, _, body = (await backend.communicate(await request.body()))[0].partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(body, int(headers.pop("Status", "200")[:3]), headers)


def tools(as_json):
    server = FastMCP(host=ADDRESS, json_response=as_json, log_level="ERROR")

    @server.tool()
    def read_file(path: str) -> str:
        return ran(f"read {path}")

    @server.tool()
    def search(words: str) -> str:
        return ran("search")

    @server.tool()
    def send_email(to: str) -> str:
        return ran("email")

    return server


SERVERS = {"/events": tools(False), "/json": tools(True)}


@contextlib.asynccontextmanager
async def lifespan(_):
    async with SERVERS["/events"].session_manager.run(), SERVERS["/json"].session_manager.run():
        print(listener.getsockname()[1], flush=True)
        yield


routes = [Mount(path, server.streamable_http_app()) for path, server in SERVERS.items()] + [
    Route("/graphql", over_http, methods=["GET", "POST"]),
    WebSocketRoute("/graphql", over_socket),
    WebSocketRoute("/echo/{_}", echo),
    Route("/rpc", rpc, methods=["POST"]),
    Route("/org/{_:path}", git, methods=["GET", "POST"]),
]
listener = socket.create_server((ADDRESS, 0))
tls = dict(ssl_certfile="/run/lab/server.pem", ssl_keyfile="/run/lab/server.key")
uvicorn.Server(uvicorn.Config(Starlette(routes=routes, lifespan=lifespan), log_level="critical", **tls)).run([listener])
