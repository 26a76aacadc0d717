"""Stands in for an agent. Usage: agent.py URL TOOL [ARGUMENTS], with its key in KEY."""

import asyncio
import json
import os
import sys

from mcp import Client
from mcp.client.oauth import BearerAuth


async def main(url: str, tool: str, arguments: str = "{}") -> None:
    async with Client(url, auth=BearerAuth(os.environ["KEY"])) as client:
        result = await client.call_tool(tool, json.loads(arguments))
        print("error:" if result.is_error else "ok:", result.content[0].text)


asyncio.run(main(*sys.argv[1:]))
