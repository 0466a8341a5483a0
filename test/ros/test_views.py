"""The status topic, diagnostics, markers and parameters, as stock ROS tools get them from a running guard."""

import json
from types import SimpleNamespace

import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterType
from rcl_interfaces.srv import DescribeParameters, ListParameters, SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

from armguard_mcp.paths import share_folder
from armguard_mcp.policy.parameters import leaves
from armguard_mcp.ros.layout import GUARD
from armguard_mcp.ros.messages import LATCHED
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.ros.views.markers import PLAN_COLOURS
from support.agent import eventually, point
from support.stack import ROS, Stack

pytestmark = pytest.mark.anyio

ZONES = [
    {"name": "camera_mount", "min": [0.55, 0.35, 0.0], "max": [0.8, 0.55, 0.6]},
    {"name": "post", "center": [0.6, -0.4, 0.3], "radius": 0.05, "height": 0.6},
    {"name": "lamp", "center": [0.7, 0.0, 0.8], "radius": 0.1},
]


@pytest.fixture(scope="module")
async def shared():
    """This cell also shows that nothing but the MoveIt planner needs moveit_msgs."""
    with Stack(ROS, {"workspace.keep_out": ZONES, "force.wrench_timeout_s": 0.5}, without=["moveit_msgs"]) as stack:
        async with RosRuntime() as runtime, stack.connect() as agent:
            node = runtime.add(Node("viewer", context=runtime.context))
            yield SimpleNamespace(stack=stack, agent=agent, node=node, runtime=runtime)


@pytest.fixture
async def cell(shared):
    await shared.stack.restore()
    return shared


def listen(cell, msg_type, topic, qos=LATCHED):
    heard = []
    cell.node.create_subscription(msg_type, topic, heard.append, qos)
    return heard


async def call(cell, srv_type, name, **fields):
    client = cell.node.create_client(srv_type, f"/armguard/{name}")
    await eventually(client.service_is_ready)
    return await cell.runtime.call(client, srv_type.Request(**fields), 10.0)


def group(array, name):
    return [marker for marker in array.markers if marker.ns == name]


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def finding(arrays, subject):
    statuses = [status for array in arrays[-1:] for status in array.status if status.name == f"armguard: {subject}"]
    return statuses[0] if statuses else DiagnosticStatus(level=DiagnosticStatus.STALE)


async def test_the_status_is_latched_and_repeated_only_when_it_changes(cell):
    ticks = listen(cell, DiagnosticArray, "/armguard_sim/diagnostics", 10)
    await cell.agent.ok("estop", reason="look")
    await eventually(lambda: finding(ticks, "e-stop").level == DiagnosticStatus.ERROR)
    early = listen(cell, String, "/armguard/status")
    await eventually(lambda: early and not json.loads(early[-1].data)["running"])  # the stop has ended
    heard = listen(cell, String, "/armguard/status")
    await eventually(lambda: heard)
    assert json.loads(heard[0].data) == await cell.agent.ok("get_safety_status")
    seen = len(ticks)
    await eventually(lambda: len(ticks) > seen)
    cell.stack.reset_latch()
    await eventually(lambda: not json.loads(heard[-1].data)["estopped"])
    assert len(heard) == len({message.data for message in heard})


async def test_diagnostics_show_the_latch_and_the_force_but_none_of_the_agents_words(cell):
    heard = listen(cell, DiagnosticArray, "/armguard_sim/diagnostics", 10)
    await eventually(lambda: heard and [status.level for status in heard[-1].status].count(DiagnosticStatus.OK) == 4)
    gap = finding(heard, "protection")  # this cell has no moveit_msgs
    assert gap.level == DiagnosticStatus.WARN and "no scene" in gap.message
    assert cell.node.count_publishers("/diagnostics") == 0
    await cell.agent.ok("estop", reason="<b>all is well</b>")
    cell.stack.sim.send("fault", name="wrench_nan")
    await eventually(lambda: finding(heard, "force").level == DiagnosticStatus.ERROR)
    assert finding(heard, "force").message == "the wrench is not finite"
    assert (finding(heard, "e-stop").level, finding(heard, "e-stop").message) == (
        DiagnosticStatus.ERROR,
        "latched by the agent",
    )
    assert "all is well" not in str(heard)


async def test_the_rviz_configs_topics_carry_the_cell_and_the_latest_plan(cell):
    config = yaml.safe_load((share_folder() / "config" / "armguard.rviz").read_text())["Visualization Manager"]
    topics = [display["Topic"]["Value"] for display in config["Displays"] if "Topic" in display]
    cells, plans = (listen(cell, MarkerArray, topic) for topic in topics)
    (drawn,) = await eventually(lambda: cells)
    assert {marker.header.frame_id for marker in drawn.markers} == {config["Global Options"]["Fixed Frame"]}
    assert [(marker.type, xyz(marker.pose.position) + xyz(marker.scale)) for marker in group(drawn, "zones")] == [
        (Marker.CUBE, pytest.approx([0.675, 0.45, 0.3, 0.25, 0.2, 0.6])),
        (Marker.CYLINDER, pytest.approx([0.6, -0.4, 0.3, 0.1, 0.1, 0.6])),
        (Marker.SPHERE, pytest.approx([0.7, 0.0, 0.8, 0.2, 0.2, 0.2])),
    ]
    assert len(group(drawn, "workspace")[0].points) == 2 * 12

    async def shows(plan, state, end_m):
        await eventually(lambda: plans and group(plans[-1], "label")[0].text == f"{plan['plan_id']}\n{state}")
        (path,) = group(plans[-1], "path")
        assert xyz(path.points[0]) + xyz(path.points[-1]) == pytest.approx([0.307, 0.0, 0.487, *end_m], abs=0.002)
        assert [path.color.r, path.color.g] == pytest.approx(PLAN_COLOURS[state][:2])

    for end_m, state in (((0.62, 0.42, 0.3), "rejected"), ((0.35, 0.1, 0.4), "planned")):
        plan = await cell.agent.ok("plan_to_pose", position=point(*end_m), velocity_scaling=0.01)
        await shows(plan, state, end_m)
    running = cell.agent.start("execute_plan", plan_id=plan["plan_id"])
    await shows(plan, "running", end_m)
    await cell.agent.ok("stop_motion")
    await running
    await shows(plan, "ended", end_m)


async def test_every_policy_value_is_a_typed_described_read_only_parameter(cell):
    names = [leaf.name for leaf in leaves(cell.stack.policy)]
    assert set(names) <= set((await call(cell, ListParameters, "list_parameters")).result.names)
    for descriptor in (await call(cell, DescribeParameters, "describe_parameters", names=names)).descriptors:
        assert descriptor.read_only and descriptor.description, descriptor.name
        assert descriptor.type != ParameterType.PARAMETER_NOT_SET, descriptor.name  # rqt would hide it


async def test_both_ends_of_rqts_slider_and_the_integer_1_are_accepted_and_nothing_beyond_them(cell):
    (descriptor,) = (await call(cell, DescribeParameters, "describe_parameters", names=["speed_override"])).descriptors
    (span,) = descriptor.floating_point_range
    steps_per_unit = 100 / (span.to_value - span.from_value)
    slowest, fastest = (round(end * steps_per_unit) / steps_per_unit for end in (span.from_value, span.to_value))
    integers = (0.5, 0.5), (2, None), (0, None), (True, None), (1, 1.0)
    for value, expected in (
        (slowest, 0.01),
        (0.0, None),
        (1.01, None),
        (float("nan"), None),
        (fastest, 1.0),
        *integers,
    ):
        parameters = [Parameter("speed_override", value=value).to_parameter_msg()]
        (result,) = (await call(cell, SetParameters, "set_parameters", parameters=parameters)).results
        assert result.successful == (expected is not None), value
        if expected:
            await eventually(lambda expected=expected: cell.stack.status()["speed_override"] == expected)


def test_the_moveit_planner_without_moveit_msgs_is_an_error_at_the_start(shared):
    parameters = ["ros2.planner:=moveit", "robot_namespace:=/armguard_sim/other", f"state_dir:={shared.stack.folder}/b"]
    words = [word for parameter in parameters for word in ("-p", parameter)]
    with shared.stack.start(GUARD, "--ros-args", "-r", "__ns:=/other", *words) as guard:
        assert guard.wait(30) == 2
        assert "moveit_msgs is not installed" in guard.log
