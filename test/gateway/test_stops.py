"""A stop gets through, however it is spelt and whatever else the clients do."""

import asyncio
import json
import resource
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from armguard_mcp import sockets
from armguard_mcp.console.desk import Desk
from armguard_mcp.contract.wire import Result
from armguard_mcp.errors import ArmguardError
from armguard_mcp.gateway.stops import Stop
from armguard_mcp.guard.service.state_folder import FolderInUse, StateFolder
from support.agent import eventually
from support.raw_client import MISSPELT_STOPS, RawClient, call, idle_connections, request, spelt
from support.stack import EMBEDDED, Stack, armguard_mcp_command

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def running():
    with Stack(EMBEDDED, {"approval.mode": "never"}) as stack:
        psutil.Process(stack.guard.pid).rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        yield stack


@pytest.fixture
async def stack(running):
    await running.restore()
    return running


@pytest.fixture
def client(stack):
    with RawClient(stack.state_dir) as client:
        yield client


def plan(stack, client, velocity_scaling=0.01):
    goal_rad = [0.7, *stack.policy.robot.home_joint_positions[1:]]
    return client.ok("plan_to_joints", joint_positions=goal_rad, velocity_scaling=velocity_scaling)["plan_id"]


@pytest.fixture
async def moving(stack):
    """Another client's slow motion, which the test must cut short."""
    with RawClient(stack.state_dir) as mover:
        mover.send(call("execute_plan", plan_id=plan(stack, mover)))
        await stack.until_moving()
        yield
        assert (await stack.until_still())["positions_rad"][0] < 0.65 and stack.status()["estopped"]


@pytest.mark.parametrize("reads", [5, 3000])
async def test_a_stop_behind_reads_counts_though_its_client_has_left(stack, moving, reads):
    with RawClient(stack.state_dir) as client:
        client.send(b"".join(call("get_robot_state", n) for n in range(reads)) + call("estop", reason=f"{reads}"))
    await eventually(lambda: stack.audit("estop")[-1]["reason"] == f"{reads}")


@pytest.mark.parametrize("spelling", MISSPELT_STOPS)
async def test_a_misspelt_stop_stops_and_is_answered(stack, client, moving, spelling):
    assert client.ask(MISSPELT_STOPS[spelling])["result"]["structuredContent"]["estopped"]


async def test_a_stop_needs_no_handshake_id_or_newline(stack, moving):
    with sockets.connect(stack.state_dir / "gateway.sock") as connection:
        connection.sendall(b'{"method": "tools/call", "params": {"name": "estop"}}')


async def test_naming_a_stop_in_another_tools_arguments_stops_nothing(stack, client):
    assert client.ask(call("plan_pick", name="estop"))["result"]["isError"] and not stack.status()["estopped"]


async def test_a_motion_that_a_stop_has_overtaken_does_not_start(stack, client):
    reads = b"".join(call("get_robot_state", n) for n in range(100))
    client.send(reads + call("execute_plan", 100, plan_id=plan(stack, client, 0.3)) + call("stop_motion", 101))
    assert {client.read()["id"] for _ in range(102)} == set(range(102))
    assert stack.commands("goal") == []


async def test_an_oversized_line_is_refused_and_the_connection_goes_on(client):
    assert "over the limit" in client.ask(spelt(b'"%b"' % (b"x" * (5 << 20)), b"plan_pick"))["error"]["message"]
    assert not client.ok("get_safety_status")["estopped"]


async def test_a_client_that_reads_nothing_costs_little_memory_and_can_still_stop(stack, client, moving):
    server = psutil.Process(stack.guard.pid)
    before = server.memory_info().rss
    client.send(request("tools/list", {}) * 10_000 + call("estop"))
    await eventually(lambda: stack.status()["estopped"])
    assert server.memory_info().rss - before < 30e6


@pytest.mark.parametrize("name", ["gateway.sock", "operator.sock"])
async def test_idle_connections_keep_out_no_stop_and_drop_no_client(stack, client, name):
    with idle_connections(stack.state_dir / name, 1100), RawClient(stack.state_dir) as newcomer:
        assert stack.desk.ask("estop")["safety"]["estopped"]
        assert newcomer.ok("estop")["estopped"] and client.ok("get_safety_status")["estopped"]


async def test_no_progress_comes_just_before_the_result(stack, client):
    params = {"name": "execute_plan", "arguments": {"plan_id": plan(stack, client, 0.3)}, "_meta": {"progressToken": 7}}
    client.send(request("tools/call", params))
    progress = [message["params"]["progress"] for message in _until_result(client)]
    assert progress and max(progress) < 1


def _until_result(client):
    while "id" not in (message := client.read()):
        yield message


async def test_pictures_have_a_worker_of_their_own_from_the_first_one_on(stack, client):
    assert stack.workers().keys() == {"planner", "certifier"}
    preview = call("preview_plan", 2, plan_id=plan(stack, client, 0.3))
    assert client.ask(preview)["result"]["content"][0]["type"] == "image"
    stack.workers()["painter"].suspend()
    client.send(preview)
    assert plan(stack, client, 0.3)
    stack.workers()["painter"].resume()
    assert client.read()["result"]["content"][0]["type"] == "image"


async def test_deleting_the_state_folder_stops_the_arm_and_the_guard_can_be_reached_again(stack):
    with RawClient(stack.state_dir) as mover:
        mover.send(call("execute_plan", plan_id=plan(stack, mover)))
        await stack.until_moving()
        stack.state_dir.rename(gone := stack.folder / "gone")
        stack.sim = type(stack.sim)(gone / "sim.sock")  # the simulator's own socket stays where it was moved
        assert (await stack.until_still())["positions_rad"][0] < 0.65
    await eventually(lambda: stack.desk.is_served() and sockets.is_served(stack.state_dir / "gateway.sock"))
    assert "was deleted" in stack.desk.ask("estop")["safety"]["reason"]
    assert json.loads((stack.state_dir / "latch.json").read_text())["reasons"]
    with pytest.raises(FolderInUse):
        StateFolder(stack.state_dir)
    shutil.move(gone / "sim.sock", stack.state_dir)
    stack.sim = type(stack.sim)(stack.state_dir / "sim.sock")


def test_a_frozen_guard_with_a_full_backlog_counts_as_running_and_holds_up_no_caller(tmp_path):
    with sockets.listening(tmp_path / "operator.sock") as frozen:
        frozen.listen(0)
        with sockets.connect(tmp_path / "operator.sock"):
            assert Desk(tmp_path).is_served()
            with pytest.raises(ArmguardError, match="may be frozen"):
                Desk(tmp_path).ask("estop")


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_standard_error_that_nobody_reads_holds_up_no_stop(tmp_path, kind):
    command, (unread, theirs) = armguard_mcp_command("--state-dir", tmp_path), socket.socketpair()
    theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    pipes |= {"stderr": theirs} if kind == "socket" else {}
    with unread, theirs, subprocess.Popen([command.command, *command.args], start_new_session=True, **pipes) as server:
        try:
            asyncio.run(eventually(Desk(tmp_path).is_served, 60))
            for _ in range(140):
                assert Desk(tmp_path).ask("estop", reason="x" * 500)["safety"]["estopped"]
            server.stdin.close()
            assert server.wait(20) == 0
        finally:
            server.kill()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="a task cannot start at once")
async def test_a_stop_is_sent_before_anything_that_is_queued_on_the_loop():
    order = []

    class Link:
        async def call(self, tool, _arguments, _caller):
            order.append(tool)
            return Result(text="{}")

    asyncio.get_running_loop().call_soon(order.append, "another client's reply")
    await Stop("estop", {}).make(Link(), "tester")
    await eventually(lambda: len(order) == 2)
    assert order == ["estop", "another client's reply"]
