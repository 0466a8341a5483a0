"""What a client gets from `armguard-mcp` before the guard is active."""

import contextlib
import json
import os
import subprocess

import pytest
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from armguard_mcp import sockets
from armguard_mcp.gateway.handshake import early_reply
from armguard_mcp.paths import GATEWAY_SOCKET, SIM_SOCKET, share_folder
from support.policies import write_policy
from support.raw_client import HELLO, RawClient, call, request
from support.sim_client import SimClient
from support.stack import armguard_mcp_command

META = "io.modelcontextprotocol/"
OPENINGS = [
    *(request("initialize", HELLO | {"protocolVersion": version}) for version in HANDSHAKE_PROTOCOL_VERSIONS),
    *(
        request("server/discover", {"_meta": {f"{META}protocolVersion": version, f"{META}clientCapabilities": {}}}, "a")
        for version in MODERN_PROTOCOL_VERSIONS
    ),
]
TETRAHEDRON = "v 0 0 0\nv .01 0 0\nv 0 .01 0\nv 0 0 .01\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
# Holds up every opening of the file until the gate is there, as a slow disk would.
HOLD = """\
import os, sys, time
def hold(event, arguments):
    while event == "open" and {name!r} in str(arguments[0]) and not os.path.exists({gate!r}):
        time.sleep(0.01)
sys.addaudithook(hold)
"""


@contextlib.contextmanager
def held_server(folder, held_file, *flags):
    """Yield the process, and a function that lets it read the files whose path has `held_file` in it."""
    command, gate = armguard_mcp_command("--state-dir", folder / "state", *flags), folder / "gate"
    code = HOLD.format(name=held_file, gate=str(gate)) + command.args[1]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([command.command, "-c", code, *command.args[2:]], bufsize=0, **pipes) as server:
        try:
            yield server, gate.touch
        finally:
            server.kill()


def ask(server, line):
    server.stdin.write(line)
    return json.loads(server.stdout.readline())


@pytest.mark.parametrize("backend", ["fake", "ros2"])
def test_initialize_is_answered_before_the_libraries_load_and_a_bad_policy_still_exits_with_2(tmp_path, backend):
    policy = write_policy(tmp_path / "cell.yaml", {"force.max_contact_force_n": "high"})
    flags = "--policy", policy, "--backend", backend
    with held_server(tmp_path, f"{os.sep}pydantic{os.sep}", *flags) as (server, release):
        assert ask(server, OPENINGS[0])["result"]["serverInfo"]["name"] == "armguard-mcp"
        release()
        assert server.wait(60) == 2 and b"force.max_contact_force_n" in server.stderr.read()


def test_while_the_meshes_load_tools_are_listed_and_a_stop_overtakes_the_calls_that_wait(tmp_path):
    (tmp_path / "slow.obj").write_text(TETRAHEDRON)
    mesh = '<collision><geometry><mesh filename="slow.obj"/></geometry></collision><collision'
    urdf = (share_folder() / "urdf" / "fr3.urdf").read_text(encoding="utf-8").replace("<collision", mesh, 1)
    (tmp_path / "arm.urdf").write_text(urdf, encoding="utf-8")
    policy, state = write_policy(tmp_path / "cell.yaml", {"robot.urdf": "arm.urdf"}), tmp_path / "state"
    with held_server(tmp_path, "slow.obj", "--policy", policy) as (server, release):
        assert "result" in ask(server, request("initialize", HELLO))
        listing = ask(server, request("tools/list", {}, 2))
        assert listing["id"] == 2 and listing["result"]["tools"]

        for opening in OPENINGS:
            with sockets.connect(state / GATEWAY_SOCKET, 30) as connection, connection.makefile("rb") as replies:
                connection.sendall(opening)
                assert json.loads(replies.readline()) == json.loads(early_reply(opening))

        server.stdin.write(call("gripper_move", 3, width_m=0.02) + call("get_safety_status", 4))
        assert ask(server, request("ping", {}, 5))["id"] == 5
        with RawClient(state) as second:
            second.ok("stop_motion")
        release()
        results = {reply["id"]: reply["result"] for reply in (json.loads(server.stdout.readline()) for _ in range(2))}
        assert results[4]["structuredContent"]["guard_state"] == "active"
        assert "cancelled" in results[3]["content"][0]["text"]
        assert not [
            each for each in SimClient(state / SIM_SOCKET).send("record")["commands"] if each["kind"] == "gripper"
        ]


@pytest.mark.parametrize(
    "line",
    [
        call("estop"),
        b"initialize\n",
        b"[" * 50_000,
        request("initialize", HELLO | {"protocolVersion": "2099-01-01"}),
        request("initialize", HELLO | {"clientInfo": {"name": "\ud83d", "version": "1"}}),
        request("initialize", {"protocolVersion": "2025-11-25"}),
        request("initialize", HELLO, None),
        request("server/discover", {}),
    ],
    ids=range(8),
)
def test_any_other_opening_is_left_to_the_sdk(line):
    assert early_reply(line) is None
