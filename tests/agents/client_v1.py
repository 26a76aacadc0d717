"""The first line of the official Python client, which LangChain needs. It is driven as client.py is, with a KEY."""

import asyncio
import json
import os
import sys

from mcp import ClientSession, McpError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client


async def answer(session: ClientSession, call: dict) -> dict:
    try:
        if "uri" in call:
            return {"isError": False, "text": (await session.read_resource(call["uri"])).contents[0].text}
        result = await session.call_tool(call["name"], call["arguments"])
        return {"isError": result.isError, "text": getattr(result.content[0], "text", "")}
    except McpError as error:
        return {"isError": True, "text": str(error)}


async def main(url: str) -> None:
    http = create_mcp_http_client({"authorization": f"Bearer {os.environ['KEY']}"})
    async with streamable_http_client(url, http_client=http) as (read, write, _), ClientSession(read, write) as session:
        version = (await session.initialize()).protocolVersion
        tools = sorted(tool.name for tool in (await session.list_tools()).tools)
        print(json.dumps({"version": version, "tools": tools}), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await answer(session, json.loads(line))), flush=True)


asyncio.run(main(sys.argv[1]))
