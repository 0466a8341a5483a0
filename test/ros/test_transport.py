"""Our processes use no shared memory, stay within the user's discovery range, and still get large images."""

import json
import os
import shutil
import subprocess
import sys
import threading
from array import array
from pathlib import Path

import pytest
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import Image

from armguard_mcp.paths import import_path
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.ros.transport import PROFILE, RANGE
from support.agent import eventually
from support.dds import listens_on, multicast_port, uses_shared_memory
from support.stack import ROS, Stack

pytestmark = pytest.mark.skipif("fastrtps" not in get_rmw_implementation_identifier(), reason="not Fast DDS")

LOOPBACK, ANYWHERE = "127.0.0.1", "0.0.0.0"
SOCKET_ROOM_BYTES = int(Path("/proc/sys/net/core/rmem_max").read_text())
NODE = """
import json, os, rclpy
from armguard_mcp.ros.transport import avoid_shared_memory
from support.dds import listens_on, uses_shared_memory
{setup}
rclpy.init()
node = rclpy.create_node("alone")
{check}
print(json.dumps([uses_shared_memory(os.getpid()), sorted(listens_on(os.getpid()))]))
"""


def start_node(setup="avoid_shared_memory()", prefix=(), check="", cwd=None, **environment):
    """Return whether a node used shared memory, the addresses that it listened on, and whether it heard multicast."""
    code = NODE.format(setup=setup, check=check)
    paths = {"PYTHONPATH": import_path()}
    env = {name: value for name, value in (os.environ | paths | environment).items() if value is not None}
    command = [*prefix, sys.executable, "-c", code]
    ran = subprocess.run(command, check=False, capture_output=True, env=env, cwd=cwd, timeout=60)
    assert ran.returncode == 0, ran.stderr.decode()
    shared, sockets = json.loads(ran.stdout.splitlines()[-1])
    return shared, {host for host, _ in sockets}, multicast_port() in {port for _, port in sockets}


@pytest.fixture
def own_network(ros_domain):
    """A command prefix that runs a program where loopback is the only interface."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False, capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    return prefix


@pytest.mark.usefixtures("ros_domain")
def test_ros_itself_adds_shared_memory_for_localhost():
    assert start_node("pass", FASTDDS_BUILTIN_TRANSPORTS="UDPv4")[0]


@pytest.mark.parametrize(
    ("environment", "address", "multicast"),
    [
        ({RANGE: "LOCALHOST"}, LOOPBACK, False),
        ({RANGE: "SUBNET", "ROS_LOCALHOST_ONLY": "1", "ROS_STATIC_PEERS": "127.0.0.2"}, LOOPBACK, False),
        ({RANGE: "LOCALHOST", "ROS_STATIC_PEERS": "127.0.0.2"}, ANYWHERE, False),
        ({RANGE: "SUBNET"}, ANYWHERE, True),
        ({RANGE: None}, ANYWHERE, True),
    ],
)
def test_a_node_uses_udp_alone_within_the_users_range(own_network, environment, address, multicast):
    assert start_node(prefix=own_network, **environment) == (False, {address}, multicast)


def test_a_static_peer_is_looked_for(own_network):
    listen = (
        "import socket; peer = socket.socket(type=socket.SOCK_DGRAM); peer.settimeout(10); "
        f"peer.bind(('127.0.0.2', {multicast_port() + 72})); avoid_shared_memory()"
    )
    start_node(listen, own_network, "assert peer.recv(4) == b'RTPS'", ROS_STATIC_PEERS="localhost;127.0.0.2")


@pytest.mark.parametrize("discovery_range", ["LOCALHOST", "SUBNET"])
def test_a_newcomer_that_missed_a_node_soon_hears_of_it_again(own_network, discovery_range):
    """At Fast DDS's own pace, with five at the start and then one in 3 s, these announcements would take 30 s."""
    listen = (
        "import signal, socket; peer = socket.socket(type=socket.SOCK_DGRAM); "
        f"peer.bind(('127.0.0.2', {multicast_port() + 16})); avoid_shared_memory()"
    )
    hear = "signal.alarm(15); assert all(peer.recv(4) == b'RTPS' for _ in range(15))"
    start_node(listen, own_network, hear, ROS_STATIC_PEERS="127.0.0.2", **{RANGE: discovery_range})


def test_a_profile_that_does_not_load_never_opens_localhost_to_the_subnet(own_network):
    with pytest.raises(AssertionError, match="failed to create participant"):
        start_node(f"avoid_shared_memory(); os.environ[{PROFILE!r}] = '/absent'", own_network)


def test_the_users_own_profile_stands_and_so_does_the_range(own_network, tmp_path):
    profile = tmp_path / "DEFAULT_FASTRTPS_PROFILES.xml"
    profile.write_text('<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"/>')
    assert start_node(prefix=own_network, **{PROFILE: str(profile)}) == (True, {ANYWHERE}, False)
    assert start_node(prefix=own_network, cwd=tmp_path) == (True, {ANYWHERE}, False)


class TestTheCell:
    @pytest.fixture(scope="class")
    def stack(self):
        with Stack(ROS, {"perception.camera_topics": ["/camera/color/image_raw"]}) as stack:
            yield stack

    def test_every_process_is_on_loopback_with_no_shared_memory(self, stack):
        for name, process in stack.processes.items():
            assert not uses_shared_memory(process.pid), name
            assert {host for host, _ in listens_on(process.pid)} == {LOOPBACK}, name

    @pytest.mark.anyio
    @pytest.mark.parametrize("reliability", [ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT])
    async def test_a_full_hd_image_arrives_from_a_camera_with_default_transports(self, stack, reliability):
        if reliability == ReliabilityPolicy.BEST_EFFORT and SOCKET_ROOM_BYTES < 4194304:
            pytest.skip("net.core.rmem_max leaves a socket no room for an image that is never sent again")
        stack.sim.send("fault", name="camera_silent")
        image = Image(width=1920, height=1080, step=5760, encoding="rgb8", data=array("B", bytes(5760 * 1080)))
        ended = threading.Event()
        async with RosRuntime() as runtime, stack.connect() as agent:
            node = runtime.add(Node("camera", context=runtime.context))
            qos = QoSProfile(depth=5, reliability=reliability)
            publisher = node.create_publisher(Image, "/armguard_sim/camera/color/image_raw", qos)

            def stream():
                while not ended.wait(1 / 15):
                    publisher.publish(image)

            await eventually(lambda: node.count_services("/armguard/session"))
            camera = threading.Thread(target=stream)
            camera.start()
            try:
                result = await agent.call("camera_snapshot", topic="/camera/color/image_raw")
            finally:
                ended.set()
                camera.join()
        assert not result.is_error, result.content[0].text
        snapshot = json.loads(result.content[1].text)
        assert snapshot["downscaled"] and snapshot["width"] * 9 == snapshot["height"] * 16
