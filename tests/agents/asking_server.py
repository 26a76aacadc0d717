"""A FastMCP server at its defaults, with a tool that asks its client a question and one that has two versions."""

from fastmcp import Context, FastMCP
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult

server = FastMCP("db")
SCOPE = {"type": "object", "properties": {"value": {"type": "string"}}, "required": ["value"]}


@server.tool
async def purge(ctx: Context) -> str:
    """Asks as 2025-11-25 does, in the middle of the call."""
    answer = await ctx.elicit("Which tenants?", response_type=str)
    return f"Purged {getattr(answer, 'data', 'nothing')}."


@server.tool
def purge_in_rounds(ctx: Context) -> str | InputRequiredResult:
    """Asks as 2026-07-28 does, by having the call repeated."""
    if ctx.input_responses is None:
        question = ElicitRequest(params=ElicitRequestFormParams(message="Which tenants?", requested_schema=SCOPE))
        return InputRequiredResult(input_requests={"scope": question}, request_state="asked")
    return f"Purged {ctx.input_responses['scope'].content['value']}."


@server.tool(name="delete", version="1")
def hard_delete() -> str:
    return "Gone for good."


@server.tool(name="delete", version="2")
def soft_delete() -> str:
    return "Moved to the bin."


server.run("http", port=0, show_banner=False)
