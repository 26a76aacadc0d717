"""Servers and clients at their defaults. Usage: peers.py serve-ws|serve-mcp PORT, or peers.py ws|mcp URL KEY"""

import asyncio
import sys

import websockets
from fastmcp import Client, Context, FastMCP


async def echo(socket):
    async for message in socket:
        await socket.send(message)


async def serve_ws(port):
    async with websockets.serve(echo, "127.0.0.1", int(port)) as server:
        await server.serve_forever()


async def ws(url, key):
    async with websockets.connect(url, additional_headers={"authorization": f"Bearer {key}"}) as socket:
        try:
            while True:
                await socket.send("flowing")
                print(await socket.recv(), flush=True)
                await asyncio.sleep(0.1)
        except websockets.ConnectionClosedError:
            print("cut off")


def fine() -> str:
    return "fine"


def broken() -> str:
    raise ValueError("no such table")


async def endless(context: Context) -> str:
    for step in range(3000):
        await context.report_progress(step)
        await asyncio.sleep(0.1)
    return "delivered"


async def serve_mcp(port):
    await FastMCP("tools", tools=[fine, broken, endless]).run_http_async(host="127.0.0.1", port=int(port))


async def mcp(url, key):
    async def progress(*_):
        print("flowing", flush=True)

    try:
        async with Client(url, auth=key) as client:
            await client.call_tool("fine")
            await client.call_tool("broken", raise_on_error=False)
            print(await client.call_tool("endless", progress_handler=progress))
    except Exception:
        print("cut off")


asyncio.run(globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:]))
