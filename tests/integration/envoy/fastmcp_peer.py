"""FastMCP at its defaults. Usage: fastmcp_peer.py serve PORT, or fastmcp_peer.py call URL KEY TOOL"""

import asyncio
import sys

from fastmcp import Client, FastMCP


def greet() -> str:
    return "hello from FastMCP"


async def call(url, key, tool):
    async with Client(url, auth=key) as client:
        print((await client.call_tool(tool)).content[0].text)


if sys.argv[1] == "serve":
    FastMCP("greeter", tools=[greet]).run(transport="http", port=int(sys.argv[2]))
else:
    asyncio.run(call(*sys.argv[2:]))
