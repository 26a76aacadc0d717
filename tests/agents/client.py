"""The official Python client. It takes a call on each line of its input, and prints a line of JSON for each.

It signs its user in, unless it has a KEY.
"""

import asyncio
import json
import os
import sys

from mcp import Client, MCPError
from mcp.client.oauth import BearerAuth, BrowserAuth


async def open_url(url: str) -> None:
    print(json.dumps({"open": url}), flush=True)


async def answer(client: Client, call: dict) -> dict:
    try:
        if "uri" in call:
            return {"isError": False, "text": (await client.read_resource(call["uri"])).contents[0].text}
        result = await client.call_tool(call["name"], call["arguments"])
        return {"isError": result.is_error, "text": getattr(result.content[0], "text", "")}
    except MCPError as error:
        return {"isError": True, "text": str(error)}


async def main(url: str) -> None:
    auth = BearerAuth(os.environ["KEY"]) if "KEY" in os.environ else BrowserAuth("test", open_url=open_url)
    async with Client(url, auth=auth) as client:
        tools = sorted(tool.name for tool in (await client.list_tools()).tools)
        print(json.dumps({"version": client.protocol_version, "tools": tools}), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await answer(client, json.loads(line))), flush=True)


asyncio.run(main(sys.argv[1]))
