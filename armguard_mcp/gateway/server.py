"""The MCP server: tools and the plan resource, all answered by a `GuardLink`."""

import contextlib
import json
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.shared.exceptions import MCPError

from armguard_mcp import __version__
from armguard_mcp.contract.instructions import INSTRUCTIONS
from armguard_mcp.contract.tools import PLAN_URI_PREFIX
from armguard_mcp.contract.wire import Failure, GuardLink, Result, ToolListing
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.conversation import Conversation
from armguard_mcp.gateway.handshake import NAME

#: Key, in an HTTP request's ASGI scope, of a cancel scope that ends with the request.
WHILE_CONNECTED = "armguard.while_connected"

Context = ServerRequestContext[Any, Any]


def build_server(link: GuardLink) -> Server[Any]:
    async def list_tools(_context: Context, _params: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult(tools=[_as_tool(tool) for tool in (await link.describe()).tools])
        except ArmguardError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        reply: Result | Failure | types.InputRequiredResult = Failure(error="the connection was closed")
        with context.request.scope[WHILE_CONNECTED] if context.request else contextlib.nullcontext():
            reply = await Conversation(link, context, params).run()
        return reply if isinstance(reply, types.InputRequiredResult) else _as_result(params.name, reply)

    async def list_resources(_context: Context, _params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[])

    async def list_prompts(_context: Context, _params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[])

    async def list_templates(_context: Context, _params: object) -> types.ListResourceTemplatesResult:
        plan = types.ResourceTemplate(
            name="plan",
            uri_template=PLAN_URI_PREFIX + "{plan_id}",
            description="A plan's trajectory, exactly as it was checked and would be sent.",
            mime_type="application/json",
        )
        return types.ListResourceTemplatesResult(resource_templates=[plan])

    async def read_resource(_context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        uri = str(params.uri)
        if not uri.startswith(PLAN_URI_PREFIX):
            raise MCPError(types.INVALID_PARAMS, f"unknown resource: the only ones are {PLAN_URI_PREFIX}{{plan_id}}")
        try:
            reply = await link.read_plan(uri.removeprefix(PLAN_URI_PREFIX)[:64])
        except ArmguardError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        if isinstance(reply, Failure):
            raise MCPError(types.INVALID_PARAMS, reply.error)
        contents = types.TextResourceContents(uri=uri, mime_type="application/json", text=reply.text)
        return types.ReadResourceResult(contents=[contents])

    server: Server[Any] = Server(
        NAME,
        version=__version__,
        instructions=INSTRUCTIONS,
        get_tool_input_schema=lambda _name: None,  # no argument travels in a header, and a stop must not list tools
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
    )
    # The guard expires prompts. The seal must outlast them, or a late "no" would never reach it.
    # This replaces the SDK's tracing, which nothing here exports.
    server.middleware = [RequestStateBoundary(RequestStateSecurity.ephemeral(ttl=86400), default_audience=NAME)]
    return server


def _as_tool(tool: ToolListing) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=tool.output_schema,
        annotations=types.ToolAnnotations(
            read_only_hint="R" in tool.hints,
            destructive_hint="D" in tool.hints,
            idempotent_hint="I" in tool.hints,
            open_world_hint="O" in tool.hints,
        ),
    )


def _as_result(tool: str, reply: Result | Failure) -> types.CallToolResult:
    if isinstance(reply, Failure):
        prefix = "" if reply.error.startswith("Unknown tool: ") else f"Error executing tool {tool[:80]}: "
        return types.CallToolResult(content=[types.TextContent(text=prefix + reply.error)], is_error=True)
    value = json.loads(reply.text)
    if image := value.pop("image_base64", None):
        picture = types.ImageContent(data=image, mime_type=value["mime_type"])
        return types.CallToolResult(content=[picture, types.TextContent(text=json.dumps(value))])
    return types.CallToolResult(content=[types.TextContent(text=reply.text)], structured_content=value)
