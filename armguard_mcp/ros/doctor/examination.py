"""Listens to the cell for a moment, then runs every check."""

import asyncio
from collections.abc import Iterator

from geometry_msgs.msg import WrenchStamped
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.controllers import classify
from armguard_mcp.model.urdf import ModelError
from armguard_mcp.policy import Policy
from armguard_mcp.ros.beats import REPORT_TOPIC, OtherGuards, Report, hear
from armguard_mcp.ros.doctor import cell, streams
from armguard_mcp.ros.doctor.endpoints import Endpoint, check_endpoints, needed_endpoints
from armguard_mcp.ros.doctor.findings import Finding, failed, render_json, render_text
from armguard_mcp.ros.doctor.streams import Stream
from armguard_mcp.ros.messages import LATCHED
from armguard_mcp.ros.names import controller_of, resolve
from armguard_mcp.ros.robot.cameras import camera_exposure
from armguard_mcp.ros.robot.controllers import ControllerManager
from armguard_mcp.ros.robot.scene import Scene
from armguard_mcp.ros.robot.transforms import Transforms
from armguard_mcp.ros.runtime import RosRuntime, eventually

# Once one of the robot's nodes is discovered, the rest follow within this time: Fast DDS announces every 3 s.
SETTLE_S = 4.0
_STREAM_TYPES = {
    "joint states": JointState,
    "fingers": JointState,
    "other joints": JointState,
    "joint torques": JointState,
    "wrench": WrenchStamped,
}


def run(policy: Policy, *, namespace: str, as_json: bool) -> int:
    """Examine the robot in `namespace` and print the findings. Return 1 if any is a failure, else 0."""
    findings = asyncio.run(examine(policy, namespace=namespace))
    print(render_json(findings) if as_json else render_text(findings))
    return int(failed(findings))


async def examine(policy: Policy, *, namespace: str) -> list[Finding]:
    """Return the findings, those of one subject together."""
    async with RosRuntime(domain_id=policy.ros2.domain_id) as runtime:
        node = Node(
            "armguard_doctor",
            context=runtime.context,
            start_parameter_services=False,
            parameter_overrides=[Parameter("use_sim_time", value=policy.ros2.use_sim_time)],
        )
        try:
            findings = await _Examination(runtime, runtime.add(node), policy, namespace).findings()
        except RobotError as error:
            findings = [Finding("failure", "names", error.why, "Correct the namespace, or that name in the policy.")]
    subjects = [finding.subject for finding in findings]
    return sorted(findings, key=lambda finding: subjects.index(finding.subject))


class _Examination:
    def __init__(self, runtime: RosRuntime, node: Node, policy: Policy, namespace: str) -> None:
        self._runtime = runtime
        self._node = node
        self._policy = policy
        self._namespace = namespace
        self._endpoints = needed_endpoints(policy, namespace)
        self._action = resolve(namespace, policy.ros2.trajectory_action)
        self._manager = ControllerManager(runtime, node, policy.ros2, namespace)
        self._guards = OtherGuards(node, namespace, self._action)
        self._reports: list[Report] = []
        hear(node, resolve(namespace, REPORT_TOPIC), Report, self._reports.append)
        self._descriptions: list[String] = []
        transforms = Transforms(runtime, node, policy.ros2, namespace)
        self._scene = Scene(runtime, node, policy, namespace, self._description, transforms)

    async def findings(self) -> list[Finding]:
        node, policy = self._node, self._policy
        if await eventually(lambda: any(each.count(node) for each in self._endpoints), policy.ros2.startup_timeout_s):
            await eventually(lambda: all(each.count(node) for each in self._endpoints), SETTLE_S)
        # Only what has the right type is subscribed to.
        usable = [
            endpoint
            for endpoint, finding in check_endpoints(node, self._endpoints)
            if endpoint.count(node) and (finding.level != "failure" or endpoint.count(node) > 1)
        ]
        heard = await self._listen(usable)
        findings = [finding for _, finding in check_endpoints(node, self._endpoints)]
        for endpoint in usable:
            if endpoint in heard:
                findings += self._check_stream(endpoint, heard[endpoint])
            elif endpoint.subject == "URDF":
                findings += cell.check_description_qos(node, endpoint.name)
        findings += await asyncio.gather(*(self._check_camera(each) for each in usable if each.subject == "camera"))

        wrenches = next((stream.messages for stream in heard.values() if stream.subject == "wrench"), [])
        joint_streams = (each for each in heard.values() if each.subject in ("joint states", "fingers", "other joints"))
        await eventually(lambda: self._reports or not self._guards.alive(), SETTLE_S)
        findings += cell.check_guards(self._guards.alive(), bool(self._reports))
        wrench_frame = policy.ros2.wrench_frame or (wrenches[-1].header.frame_id if wrenches else None)
        findings += cell.check_urdf(policy, self._description(), wrench_frame, streams.measured_joints(joint_streams))
        findings.append(await self._check_scene())
        findings += await self._check_controllers() if self._manager.ready() else []
        return [*findings, *cell.check_packages(policy, self._namespace)]

    def _description(self) -> str | None:
        return self._descriptions[-1].data if self._descriptions else None

    async def _listen(self, endpoints: list[Endpoint]) -> dict[Endpoint, Stream]:
        heard: dict[Endpoint, Stream] = {}
        for each in endpoints:
            if each.subject in _STREAM_TYPES:
                heard[each] = Stream(self._node, each.subject, _STREAM_TYPES[each.subject], each.name)
            elif each.subject == "URDF":
                self._node.create_subscription(String, each.name, self._descriptions.append, LATCHED)
        await streams.listen(heard.values())
        return heard

    def _check_stream(self, endpoint: Endpoint, stream: Stream) -> Iterator[Finding]:
        policy, ros2, vital = self._policy, self._policy.ros2, endpoint.absent == "failure"
        if endpoint.subject in ("joint states", "fingers", "other joints"):
            yield from streams.check_timing(
                stream, ros2.joint_state_max_age_s, "ros2.joint_state_max_age_s", vital=vital
            )
        else:
            yield from streams.check_timing(
                stream, policy.force.wrench_timeout_s, "force.wrench_timeout_s", vital=vital
            )
        if endpoint.subject == "joint states":
            yield from streams.check_joint_source(self._node, stream)
            yield from streams.check_joints(stream, policy)
            yield from streams.check_clock(stream)
        elif endpoint.subject == "wrench":
            yield from streams.check_wrench(stream, policy, vital=vital)
        elif endpoint.subject == "joint torques":
            yield from streams.check_torques(stream, policy, vital=vital)

    async def _check_camera(self, endpoint: Endpoint) -> Finding:
        try:
            timeout_s = self._policy.ros2.camera_timeout_s
            frame, *extras = await camera_exposure(self._runtime, self._node, endpoint.name, timeout_s)
        except RobotError as error:
            return Finding("warning", "camera", error.why, "Check the camera's driver, or raise ros2.camera_timeout_s.")
        lacks = "".join(f"; for locate, {each}" for each in extras if isinstance(each, str))
        return Finding("ok", "camera", f"{endpoint.name} gave a frame in {frame.encoding}{lacks}")

    async def _check_scene(self) -> Finding:
        fix = "Start move_group, correct ros2.get_scene_service, or write `workspace.scene_source: none`."
        moves = "motion" in self._policy.tools.enabled
        try:
            listing = await self._scene.listing()
        except (RobotError, ModelError) as error:
            return Finding("failure" if moves else "warning", "scene", str(error), fix)
        if listing:
            return Finding("ok", "scene", f"it lists {len(listing.objects)} object(s)")
        if moves and self._policy.workspace.scene_source == "auto":
            return Finding("warning", "scene", "none was found, so the guard knows of no object in the cell", fix)
        return Finding("ok", "scene", "none is used")

    async def _check_controllers(self) -> list[Finding]:
        try:
            controllers = classify(self._policy, await self._manager.loaded())
        except RobotError as error:
            fix = "Restart the driver, and check that both sides have the same controller_manager_msgs."
            return [Finding("failure", "controllers", error.why, fix)]
        return list(cell.check_controllers(self._policy, controllers, controller_of(self._action)))
