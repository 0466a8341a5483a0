"""The guard can tell two clients of one name apart."""

import asyncio
import contextlib
import re

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

from armguard_mcp import sockets
from armguard_mcp.contract.wire import Catalogue, Result
from armguard_mcp.gateway.http import serve_http
from armguard_mcp.gateway.http_options import TOKEN_FILE, HttpOptions
from armguard_mcp.gateway.server import build_server
from armguard_mcp.gateway.streams import serve_socket
from armguard_mcp.paths import GATEWAY_SOCKET
from support.agent import LEGACY, MODERN, agent_on, eventually
from support.stack import armguard_mcp_command

pytestmark = pytest.mark.anyio


class EchoLink:
    async def describe(self):
        return Catalogue(tools=[])

    async def call(self, _tool, _arguments, caller):
        return Result(text=caller.model_dump_json())


@contextlib.asynccontextmanager
async def running(serving):
    task = asyncio.create_task(serving)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def ids_of_two_calls(server, mode):
    async with agent_on(server, mode=mode) as agent:
        return {(await agent.ok("get_robot_state", connection=name))["connection"] for name in ("one", "two")}


@pytest.mark.parametrize("mode", [LEGACY, MODERN])
async def test_each_socket_has_an_id_of_its_own(tmp_path, mode):
    link, wrapper = EchoLink(), armguard_mcp_command("connect", "--state-dir", tmp_path)
    async with running(serve_socket(build_server(link), link, tmp_path / GATEWAY_SOCKET)):
        await eventually(lambda: sockets.is_served(tmp_path / GATEWAY_SOCKET))
        (first,), (second,) = [await ids_of_two_calls(wrapper, mode) for _ in range(2)]
    assert first and second and first != second


async def test_over_http_only_a_session_has_an_id(tmp_path, caplog):
    caplog.set_level("INFO", "armguard_mcp")
    link = EchoLink()
    async with running(serve_http(build_server(link), link, HttpOptions(port=0), tmp_path)):
        url = (await eventually(lambda: re.search(r"MCP at (\S+),", caplog.text)))[1]
        headers = {"Authorization": f"Bearer {(tmp_path / TOKEN_FILE).read_text().strip()}"}
        async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
            (first,), (second,), (sessionless,) = [
                await ids_of_two_calls(streamable_http_client(url, http_client=http), mode)
                for mode in (LEGACY, LEGACY, MODERN)
            ]
    assert first and second and first != second and sessionless == ""
