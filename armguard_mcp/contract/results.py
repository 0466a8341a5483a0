"""The results of each tool."""

from typing import Any, Literal

from pydantic import Field

from armguard_mcp.contract.shapes import Clearance, Details, Number, Pose, Quaternion, Shape, Vector3, Violation

GuardState = Literal["unconfigured", "inactive", "active"]
Source = Literal["agent", "operator", "server"]


class JointState(Shape):
    names: list[str]
    positions: list[Number]
    velocities: list[Number]
    efforts: list[Number]
    stamp: Number


class Wrench(Shape):
    frame_id: str
    force: Vector3
    torque: Vector3
    stamp: Number


class GripperState(Shape):
    width_m: Number
    max_width_m: Number
    is_grasped: bool
    stamp: Number


class Action(Shape):
    ok: bool
    message: str
    data: Details = Field(default_factory=dict)


class ControllerInfo(Shape):
    name: str
    type: str
    state: str


class Controllers(Shape):
    controllers: list[ControllerInfo]
    switchable: list[str]
    dry_run: bool


class SafetyStatus(Shape):
    estopped: bool
    reason: str | None
    reason_source: Source | None
    estop_event: int | None
    estopped_at: str | None
    dry_run: bool
    force_violation_latched: bool
    last_violation: Violation | None
    last_violation_at: str | None
    executing_plan_id: str | None
    running: list[str]
    simulated: bool
    guard_state: GuardState
    problems: list[str]
    outside_envelope: list[str]
    overload: str | None
    watched: list[str]
    not_watched: list[str]
    uncommanded_motion_at: str | None
    every_motion_asks: bool
    job: str | None
    past_collisions: list[str]
    speed_override: Number
    note: str


class RobotState(Shape):
    robot: str
    backend: str
    joint_state: JointState
    ee_pose: Pose
    wrench: Wrench | None
    gripper: GripperState | None
    safety: SafetyStatus


class SafetyEnvelope(Shape):
    summary: str
    robot: str
    base_frame: str
    ee_frame: str
    joint_names: list[str]
    joint_limits: dict[str, Any]
    home_joint_positions: list[Number]
    workspace: dict[str, Any]
    motion: dict[str, Any]
    force: dict[str, Any]
    gripper: dict[str, Any] | None
    approval: dict[str, Any]
    rate_limits: dict[str, Any]
    controllers_allowlist: list[str]
    camera_topics: list[str]
    max_image_width: int
    dry_run: bool
    enabled_tool_groups: list[str]


class RosGraph(Shape):
    nodes: list[str]
    topics: list[str]
    services: list[str]
    actions: list[str]


class Box(Shape):
    position: Vector3
    orientation: Quaternion
    size: Vector3


class Object(Shape):
    name: str
    position: Vector3
    orientation: Quaternion
    size: Vector3
    declared: bool


class Objects(Shape):
    frame_id: str
    objects: list[Object]
    omitted: int
    has_scene: bool


class AuditEvents(Shape):
    events: list[dict[str, Any]]


class Picture(Shape):
    """The gateway sends `image_base64` as an image block, and the rest as text."""

    mime_type: str
    width: int
    height: int
    bytes: int
    image_base64: str


class Snapshot(Picture):
    topic: str
    frame_id: str
    stamp: Number
    downscaled: bool
    source_width: int
    source_height: int
    has_depth: bool
    depth_range_m: list[Number] | None


class Location(Shape):
    frame_id: str
    position: Vector3
    method: Literal["depth", "floor", "height"]
    object: Box | None
    camera_position: Vector3
    stamp: Number
    notes: list[str]


class Preview(Picture):
    plan_id: str
    violations: list[str]


class PlanSummary(Shape):
    plan_id: str
    kind: Literal["joints", "pose", "cartesian", "touch", "pick", "place", "push", "slide"]
    status: Literal["executable", "needs_approval", "rejected"]
    executable: bool
    duration_s: Number
    num_waypoints: int
    start_joint_positions: list[Number]
    final_joint_positions: list[Number]
    final_ee_pose: Pose
    max_joint_velocity_ratio: Number
    max_joint_acceleration_ratio: Number
    max_joint_travel_rad: Number
    tcp_path_length_m: Number
    peak_speed_mps: Number
    estimated_impact_n: Number | None
    clearance: Clearance | None
    velocity_scaling: Number
    acceleration_scaling: Number
    violations: list[Violation]
    requires_approval: bool
    expires_at: str | None
    dry_run: bool
    force_monitoring: Literal["available", "unavailable"]
    notes: list[str]


class ExecutionReport(Shape):
    plan_id: str
    status: Literal["completed", "aborted", "dry_run"]
    message: str
    executed: bool
    dry_run: bool
    approval: str
    final_joint_positions: list[Number] | None
    final_ee_pose: Pose | None
    max_observed_force_n: Number | None
    duration_s: Number
    contact: bool | None = None
    contact_pose: Pose | None = None


class MotionStatus(Shape):
    executing: bool
    plan_id: str | None
    progress: Number
    message: str
    last_result: str | None
