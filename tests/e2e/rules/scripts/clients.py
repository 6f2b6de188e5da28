"""`clients.py CASE` runs one case in a box, against the server at $URL."""

import asyncio, http.client, json, os, sys, urllib.request

from websockets import ConnectionClosed
from websockets.asyncio.client import connect

URL = os.environ["URL"]
WSS = URL.replace("https", "wss")


async def closes(peer, words):
    try:
        raise AssertionError(await peer.recv())
    except ConnectionClosed as closed:
        assert closed.rcvd.code == 1008 and words in closed.rcvd.reason, closed


async def greeted(path):
    peer = await connect(f"{WSS}/echo/{path}")
    assert await peer.recv() == "hello"
    return peer


async def mcp():
    from mcp import ClientSession, McpError
    from mcp.client.streamable_http import streamable_http_client

    for manner in ["events", "json"]:
        async with streamable_http_client(f"{URL}/{manner}/mcp") as streams, ClientSession(*streams[:2]) as session:
            await session.initialize()
            assert [tool.name for tool in (await session.list_tools()).tools] == ["read_file", "search"]
            for tool, arguments, words in [
                ("send_email", {"to": "hunter2"}, "denies tools/call send_*"),
                ("read_file", {"path": "/etc/hunter2"}, "with certain path"),
                ("read_file", {"path": "/work/../etc/hunter2"}, "with certain path"),
                ("search", {"words": "hunter2" * 10_000}, "mcp.max_body_bytes"),
            ]:
                try:
                    raise AssertionError(await session.call_tool(tool, arguments))
                except McpError as error:
                    assert words in str(error), error
            assert (await session.call_tool("read_file", {"path": "/work/a.txt"})).content[0].text == "read /work/a.txt"


async def text():
    peer = await greeted("open")
    for message, length in [("hunter2", 7), (["a" * 100_000, "b"], 100_001), (b"\0\1", 2)]:
        await peer.send(message)
        assert await peer.recv() == f"got {length}"
    await (await peer.ping())
    await peer.close()
    for path, words in [("quiet", "is read-only"), ("admin", "denies WEBSOCKET_TEXT")]:
        for message in ["hunter2", b"hunter2"]:
            peer = await greeted(path)
            await peer.send(message)
            await closes(peer, words)
    peer = await greeted("open")
    peer.transport.write(b"\x80\x81\0\0\0\0x")  # The end of a message that never began.
    await closes(peer, "frames")


async def graphql():
    peer = await connect(f"{WSS}/graphql")

    async def ask(*parts):
        await peer.send(parts)
        return json.loads(await peer.recv())

    def subscribe(query):
        return json.dumps({"type": "subscribe", "id": "7", "payload": {"query": query}})

    assert await ask('{"type": "connection_init"}') == {"type": "connection_ack"}
    wipe = subscribe("mutation { wipe }")
    denial = await ask(wipe[:-9], wipe[-9:])
    assert (denial["type"], denial["id"]) == ("error", "7") and "mutation {wipe}" in denial["payload"][0]["message"]
    viewer = subscribe("{ viewer }")
    assert (await ask(viewer[:9], viewer[9:]))["payload"] == {"data": {"viewer": "viewer"}}
    await peer.send(wipe.encode())
    await closes(peer, "binary")


async def revoked():
    peer = await connect(f"{WSS}/graphql")
    await peer.send(json.dumps({"type": "subscribe", "id": "1", "payload": {"query": "subscription { news }"}}))
    assert json.loads(await peer.recv())["type"] == "next"
    print("ready")
    await peer.wait_closed()


async def budget():
    peer = await greeted("open")
    await peer.send(b"x" * 600)
    assert await peer.recv() == "got 600"
    await peer.send(b"x" * 600)
    await closes(peer, "over budget")


async def reload():
    """Waits on stdin for each of two new policies."""
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "watch"}).encode()
    stream, peer = urllib.request.urlopen(f"{URL}/rpc", call), await greeted("open")
    for _ in range(2):
        await peer.send("a")
        assert await peer.recv() == "got 1" and stream.readline() == b"tick\n"
        input("ready\n")
    await peer.send("a")
    await closes(peer, "is read-only")
    try:
        raise AssertionError(stream.read())
    except (OSError, http.client.IncompleteRead):
        pass


asyncio.run(asyncio.wait_for(globals()[sys.argv[1]](), 100))
