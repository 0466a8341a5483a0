"""The cell under a real Fast DDS discovery server, which tells a plain client only of the topics that it uses."""

import contextlib
import socket
import sys

import pytest
from rclpy.utilities import get_rmw_implementation_identifier

from armguard_mcp.ros.transport import PROFILE, RANGE
from support.agent import eventually
from support.policies import patient
from support.processes import Process
from support.stack import ROS, Stack

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif("fastrtps" not in get_rmw_implementation_identifier(), reason="not Fast DDS"),
]

CAMERA = "/camera/color/image_raw"
# The prefix is the one that ROS_DISCOVERY_SERVER implies for its first address.
SERVER = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<transport_descriptors><transport_descriptor>
  <transport_id>loopback</transport_id><type>UDPv4</type>
  <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
</transport_descriptor></transport_descriptors>
<participant profile_name="server" is_default_profile="true"><rtps>
  <prefix>44.53.00.5f.45.50.52.4f.53.49.4d.41</prefix>
  <userTransports><transport_id>loopback</transport_id></userTransports>
  <useBuiltinTransports>false</useBuiltinTransports>
  <builtin>
    <discovery_config><discoveryProtocol>SERVER</discoveryProtocol></discovery_config>
    <metatrafficUnicastLocatorList><locator><udpv4>
      <address>127.0.0.1</address><port>{port}</port>
    </udpv4></locator></metatrafficUnicastLocatorList>
  </builtin>
</rtps></participant></profiles>"""
SERVE = "import rclpy, signal; rclpy.init(); node = rclpy.create_node('server'); print('serving'); signal.pause()"


class ServedStack(Stack):
    """Its processes find each other through the server alone."""

    def __init__(self, environment):
        super().__init__(ROS, patient(ROS) | {"perception.camera_topics": [CAMERA], "ros2.camera_timeout_s": 10})
        self._more = environment

    def revive(self):
        with socket.socket(type=socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        (profile := self.folder / "server.xml").write_text(SERVER.format(port=port))
        own = {PROFILE: str(profile), RANGE: "SYSTEM_DEFAULT", "FASTDDS_BUILTIN_TRANSPORTS": "NONE"}
        self.processes["server"] = Process([sys.executable, "-c", SERVE], self.folder / "server.log", own)
        self.processes["server"].wait_for_log("serving")
        self.environment |= {"ROS_DISCOVERY_SERVER": f"127.0.0.1:{port}"} | self._more
        super().revive()


@contextlib.asynccontextmanager
async def served(**environment):
    with ServedStack(environment) as stack:
        async with stack.connect() as agent:
            yield stack, agent


async def listed_topics(agent):
    return (await agent.ok("list_ros_graph"))["topics"]


async def test_a_plain_client_finds_the_camera_and_the_scene_that_it_has_not_been_told_of():
    async with served(ROS_SUPER_CLIENT="FALSE") as (_, agent):
        assert f"/armguard_sim{CAMERA}" not in await listed_topics(agent)
        result = await agent.call("camera_snapshot", topic=CAMERA)
        assert not result.is_error, result.content[0].text
        assert result.content[0].type == "image"
        assert "red_cube" in {each["name"] for each in (await agent.ok("list_objects"))["objects"]}


async def test_by_default_the_whole_graph_is_seen_and_the_arm_moves():
    async with served() as (stack, agent):

        async def sees_camera():
            return f"/armguard_sim{CAMERA}" in await listed_topics(agent)

        await eventually(sees_camera)
        await agent.execute(await agent.plan_joint(0, 0.1))
        assert stack.sim.send("state")["positions_rad"][0] == pytest.approx(0.1, abs=0.005)
