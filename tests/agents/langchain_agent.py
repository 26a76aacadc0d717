"""A LangChain agent at its defaults, whose model follows a script. It prints what each tool told the model.

Each line of its input is a run: a server's URL, a key, and the calls that the model makes in turn.
"""

import asyncio
import json
import sys
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_mcp_adapters.client import MultiServerMCPClient


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> "ScriptedModel":
        return self


async def run(url: str, key: str, calls: list[dict]) -> list[str]:
    server = {"transport": "streamable_http", "url": url, "headers": {"authorization": f"Bearer {key}"}}
    tools = await MultiServerMCPClient({"server": server}).get_tools()
    turns = [AIMessage("", tool_calls=[{"id": str(number), **call}]) for number, call in enumerate(calls)]
    agent = create_agent(ScriptedModel(messages=iter([*turns, AIMessage("Done.")])), tools)
    state = await agent.ainvoke({"messages": "Go ahead."})
    return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]


for line in sys.stdin:
    print(json.dumps(asyncio.run(run(**json.loads(line)))), flush=True)
