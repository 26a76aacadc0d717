"""The official Python client, in a new session for each line of its input, where it gives that line's `answer`."""

import asyncio
import json
import sys

from mcp import Client
from mcp.client.oauth import BearerAuth
from mcp_types import ElicitResult


async def run(call: dict) -> dict:
    async def answer(*_question: object) -> ElicitResult:
        return ElicitResult(action="accept", content={"value": call["answer"]})

    auth, mode = BearerAuth(call["key"]), call.get("mode", "auto")
    async with Client(call["url"], auth=auth, mode=mode, elicitation_callback=answer) as client:
        result = await client.call_tool(call["name"], {}, meta=call.get("meta"))
        return {"isError": result.is_error, "text": result.content[0].text}


for line in sys.stdin:
    print(json.dumps(asyncio.run(run(json.loads(line)))), flush=True)
