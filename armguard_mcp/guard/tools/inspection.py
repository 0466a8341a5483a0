"""Tools that only read. They work while the e-stop is latched."""

import math

from armguard_mcp.contract import requests, results
from armguard_mcp.contract.shapes import Pose, Quaternion, Vector3
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.manipulation.fingers import gripper_state
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools.frames import as_pose, pose_in_base, tcp_pose
from armguard_mcp.guard.tools.status import safety_status
from armguard_mcp.model.rotations import inverse_pose
from armguard_mcp.policy.margins import object_margin_m, zone_margin_m

MAX_LISTED_OBJECTS = 64


async def get_robot_state(context: Context, _call: Call, _request: requests.NoArguments) -> results.RobotState:
    context.kernel.mode.configured()
    joints, wrench = context.joints(), context.kernel.observer.sensors.wrench().usable
    return results.RobotState(
        robot=context.policy.robot.name,
        backend=context.kernel.robot.backend,
        joint_state=results.JointState(
            names=list(context.policy.robot.joint_names),
            positions=list(joints.positions_rad),
            velocities=list(joints.velocities_radps),
            efforts=list(joints.efforts_nm),
            stamp=joints.stamp_s,
        ),
        ee_pose=tcp_pose(context, joints.positions_rad),
        wrench=results.Wrench(
            frame_id=wrench.frame_id,
            force=Vector3.of(wrench.force_n),
            torque=Vector3.of(wrench.torque_nm),
            stamp=wrench.stamp_s,
        )
        if wrench
        else None,
        gripper=gripper_state(context.policy, context.scene.hand.view()),
        safety=safety_status(context.kernel),
    )


async def get_safety_envelope(context: Context, _call: Call, _request: requests.NoArguments) -> results.SafetyEnvelope:
    policy, robot = context.policy, context.policy.robot
    box, motion, sections = policy.workspace.box, policy.motion, policy.model_dump(mode="json")
    sections["workspace"]["object_margin_m"] = object_margin_m(policy)
    zones = ", ".join(f"{zone.name} by {zone_margin_m(policy, zone):g} m" for zone in policy.workspace.keep_out)
    return results.SafetyEnvelope(
        summary=(
            f"The tool point stays within {list(box.min)} to {list(box.max)} m of {robot.base_frame}, and every link "
            f"stays clear of the keep-out zones ({zones or 'none'}), and slows near them. "
            f"One plan moves a joint at most {motion.max_joint_step_rad:g} rad, "
            f"or in straight lines at most {motion.max_cartesian_step_m:g} m. "
            f"Contact above {policy.force.max_contact_force_n:g} N or {policy.force.max_contact_torque_nm:g} N·m "
            f"latches the e-stop. Approval mode: {policy.approval.mode}."
        ),
        robot=robot.name,
        base_frame=robot.base_frame,
        ee_frame=robot.ee_frame,
        joint_names=list(robot.joint_names),
        joint_limits=sections["robot"]["joint_limits"],
        home_joint_positions=list(robot.home_joint_positions),
        controllers_allowlist=list(policy.controllers.allowlist),
        camera_topics=list(policy.perception.camera_topics),
        max_image_width=policy.perception.max_image_width,
        dry_run=policy.dry_run,
        enabled_tool_groups=list(policy.tools.enabled),
        **{name: sections[name] for name in ("workspace", "motion", "force", "gripper", "approval", "rate_limits")},
    )


async def lookup_transform(context: Context, _call: Call, request: requests.LookupTransform) -> Pose:
    target, source = (
        await pose_in_base(context, request.target_frame),
        await pose_in_base(context, request.source_frame),
    )
    return as_pose(request.target_frame, inverse_pose(target) @ source)


async def list_objects(context: Context, _call: Call, _request: requests.NoArguments) -> results.Objects:
    """Of a crowded scene, those nearest to the robot's base are listed."""
    context.kernel.mode.configured()
    await context.scene.read()
    found = context.scene.whereabouts()
    nearest = sorted(found, key=lambda each: math.hypot(*each.position_m))[:MAX_LISTED_OBJECTS]
    listed = [
        results.Object(
            name=each.name,
            position=Vector3.of(each.position_m),
            orientation=Quaternion(**dict(zip("xyzw", each.xyzw, strict=True))),
            size=Vector3.of(each.size_m),
            declared=each.is_declared,
        )
        for each in sorted(nearest, key=lambda each: each.name)
    ]
    return results.Objects(
        frame_id=context.policy.robot.base_frame,
        objects=listed,
        omitted=len(found) - len(listed),
        has_scene=context.scene.age_s is not None,
    )


async def list_ros_graph(context: Context, _call: Call, _request: requests.NoArguments) -> results.RosGraph:
    graph = context.kernel.robot.graph()
    return results.RosGraph(nodes=graph.nodes, topics=graph.topics, services=graph.services, actions=graph.actions)


async def get_audit_tail(context: Context, _call: Call, request: requests.AuditTail) -> results.AuditEvents:
    return results.AuditEvents(events=context.kernel.audit.tail(request.n))
