"""MCP over HTTP, from the real program."""

import asyncio
import contextlib
import datetime
import re
import resource
import ssl

import httpx2
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.client.streamable_http import streamable_http_client

from armguard_mcp.console.desk import Desk
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.http_options import HttpOptions
from armguard_mcp.tokens import load_or_create_token
from support import processes
from support.agent import LEGACY, MODERN, Human, agent_on, eventually
from support.raw_client import MISSPELT_STOPS, idle_connections
from support.sim_client import SimClient

pytestmark = pytest.mark.anyio

ESTOP = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "estop"}}


@contextlib.contextmanager
def served(folder, *flags):
    flags = ["--transport", "http", "--port", "0", "--state-dir", folder, "--sim-speed", "20", *flags]
    with processes.start("armguard-mcp", *flags, folder=folder) as server:
        server.wait_for_log("MCP at ", 60)
        server.url = re.search(r"MCP at (\S+),", server.log)[1]
        server.folder, server.token = folder, (folder / "http-token").read_text().strip()
        yield server
        assert server.end() == 0


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("http")) as server:
        yield server


@contextlib.asynccontextmanager
async def agent_at(url, token, mode=MODERN, **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, **options) as http,
        agent_on(streamable_http_client(url, http_client=http), Human(), mode) as agent,
    ):
        yield agent


@pytest.mark.parametrize(("mode", "by_rad"), [(LEGACY, 0.85), (MODERN, -0.85)])
async def test_a_client_with_the_token_gets_a_move_approved(server, mode, by_rad):
    sim = SimClient(server.folder / "sim.sock")
    start_rad = sim.send("state")["positions_rad"][0]
    async with agent_at(server.url, server.token, mode) as agent:
        assert (await agent.execute(await agent.plan_joint(0, by_rad)))["approval"] == "human"
    assert sim.send("state")["positions_rad"][0] == pytest.approx(start_rad + by_rad, abs=0.01)
    assert server.token not in server.log + (server.folder / "audit.jsonl").read_text()
    assert (server.folder / "http-token").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("headers", "query", "status"),
    [
        ({}, "", 401),
        ({"Authorization": "Bearer " + "x" * 43}, "", 401),
        ({"Authorization": "Bearer {token}x"}, "", 401),
        ({}, "?access_token={token}", 401),
        ({"Authorization": "Bearer {token}", "Origin": "http://elsewhere.example"}, "", 403),
        ({"Authorization": "Bearer {token}", "Host": "elsewhere.example"}, "", 421),
    ],
)
def test_a_request_without_the_token_or_from_elsewhere_reaches_no_tool(server, headers, query, status):
    headers = {name: value.format(token=server.token) for name, value in headers.items()}
    headers["Accept"] = "application/json, text/event-stream"
    response = httpx2.post(server.url + query.format(token=server.token), json=ESTOP, headers=headers, trust_env=False)
    assert response.status_code == status
    assert '"event":"estop"' not in (server.folder / "audit.jsonl").read_text()


async def test_tls_serves_a_client_that_trusts_the_certificate(tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem = serialization.Encoding.PEM
    (tmp_path / "cert.pem").write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    flags = ["--host", "localhost", "--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"]
    with served(tmp_path, *flags) as server:
        assert server.url.startswith("https://localhost:")
        trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        async with agent_at(server.url, server.token, verify=trust) as agent:
            assert not (await agent.ok("get_safety_status"))["estopped"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "robot.example"])
@pytest.mark.parametrize("given", [{}, {"allowed_hosts": ("robot.example",)}, {"tls_cert": "c", "tls_key": "k"}])
def test_beyond_loopback_both_tls_and_listed_hosts_are_required(host, given):
    with pytest.raises(ArmguardError, match="Beyond loopback"):
        HttpOptions(host, **given)
    assert not HttpOptions(host, 8765, "c", "k", ("robot.example",)).on_loopback


def test_a_token_is_kept_between_runs_unless_others_could_read_it(tmp_path):
    path = tmp_path / "token"
    assert load_or_create_token(path) == load_or_create_token(path) != load_or_create_token(tmp_path / "other")
    path.chmod(0o644)
    with pytest.raises(ArmguardError, match="open to others"):
        load_or_create_token(path)


@pytest.mark.parametrize("spelling", MISSPELT_STOPS)
def test_a_misspelt_stop_outside_any_session_stops(server, spelling):
    desk = Desk(server.folder)
    before = desk.ask("estop")["safety"]["estop_event"]
    headers = {"Authorization": f"Bearer {server.token}"}
    httpx2.post(server.url, content=MISSPELT_STOPS[spelling], headers=headers, trust_env=False)
    asyncio.run(eventually(lambda: desk.ask("status")["safety"]["estop_event"] == before + 1))


async def test_idle_connections_without_the_token_keep_out_no_stop(server):
    psutil.Process(server.pid).rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with idle_connections(("127.0.0.1", httpx2.URL(server.url).port), 1100):
        assert Desk(server.folder).ask("estop")["safety"]["estopped"]
        async with agent_at(server.url, server.token) as agent:
            assert (await agent.ok("estop"))["estopped"]
