"""A server on the official Python SDK, which speaks both eras. With `http` it prints its URL."""

import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult
from pydantic import Field

server = MCPServer("shop", log_level="ERROR")


@server.tool()
async def stock(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
) -> str:
    await ctx.report_progress(1, 2)
    return f"7 in {region}"


@server.tool()
def refund(order: int, ctx: Context) -> str | InputRequiredResult:
    if ctx.input_responses:
        return f"refunded {order}"
    form = {"type": "object", "properties": {}}
    ask = ElicitRequest(params=ElicitRequestFormParams(message="Sure?", requested_schema=form))
    return InputRequiredResult(input_requests={"sure": ask}, request_state="asked")


@server.tool()
def close_shop() -> str:
    return "closed"


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
