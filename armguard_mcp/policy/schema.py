"""The policy file, key by key. Rules that tie several keys together are in `consistency`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, Strict, field_validator, model_validator

from armguard_mcp.policy.attachments import Attachment
from armguard_mcp.policy.fields import (
    FROM_LIST,
    ContactForce,
    Fraction,
    GraphName,
    JointTorque,
    Lifetime,
    Margin,
    Name,
    Names,
    NotNegative,
    Positive,
    Section,
    StopDeadline,
    ToolSpeed,
    Vector,
)
from armguard_mcp.policy.ros2 import Ros2
from armguard_mcp.policy.skills import Skill
from armguard_mcp.policy.zones import KeepOut, SlowZone

ToolGroup = Literal["introspect", "perception", "motion", "gripper", "control", "safety"]
ApprovalKind = Literal["execute", "switch_controllers", "reset_estop", "error_recovery", "set_collision_thresholds"]
Channel = Literal["client", "operator"]
PerMinute = Annotated[int, Field(ge=1, le=1_000_000_000)]
PayloadSide = Annotated[float, Field(gt=0, le=2)]
PayloadOffset = Annotated[float, Field(ge=-1, le=1)]
Tilt = Annotated[float, Field(gt=0, le=3.1416)]
JointTravel = Annotated[float, Field(gt=0, lt=4 * math.pi)]


class JointLimits(Section):
    """What one joint may do. No limit may be wider than the URDF's."""

    min: float = Field(description="Lowest position [rad].")
    max: float = Field(description="Highest position [rad].")
    max_velocity: Positive = Field(le=60, description="Speed at a velocity scaling of 1 [rad/s].")
    max_acceleration: Positive = Field(default=10.0, le=300, description="Acceleration at a scaling of 1 [rad/s²].")


class Robot(Section):
    """Which arm this is, and the limits of its joints."""

    name: Name = Field(description="Name of the robot, shown in prompts and status.")
    planning_group: Name = Field(description="MoveIt planning group of the arm.")
    base_frame: Name = Field(description="URDF link in which positions, zones and the workspace are given.")
    ee_frame: Name = Field(description="URDF link of the tool centre point (TCP).")
    joint_names: Names = Field(description="The arm's joints, in the order of every joint vector.")
    joint_limits: dict[Name, JointLimits] = Field(description="Limits by joint name, one entry for each joint.")
    home_joint_positions: Annotated[tuple[float, ...], FROM_LIST] = Field(
        description="Home posture, one position for each joint [rad]."
    )
    urdf: Annotated[Path, Strict(False)] | None = Field(
        default=None,
        description="URDF file, relative to the policy file. Unset: `robot_description` on ROS, else the bundled FR3.",
    )
    ignored_collision_pairs: Annotated[tuple[Annotated[tuple[Name, Name], FROM_LIST], ...], FROM_LIST] = Field(
        default=(), description="Pairs of links that are not checked against each other."
    )
    unchecked_links: Names = Field(
        default=(), description="Moving links that have no `<collision>` in the URDF, and may go unchecked."
    )
    parked_joints: dict[Name, float] = Field(
        default_factory=dict,
        description="Joints of the URDF that are not the arm's and that nothing measures, each with the position at "
        "which it is held [rad or m].",
    )
    attachments: dict[Name, Attachment] = Field(
        default_factory=dict, description="Shapes that the URDF lacks, such as a tool or a wrist camera, by name."
    )


class Tools(Section):
    """Which tools the agent sees."""

    enabled: Annotated[tuple[ToolGroup, ...], FROM_LIST] = Field(
        default=("introspect", "safety"), description="Tool groups that exist. `safety` is always added."
    )

    @property
    def actuate(self) -> bool:
        """Whether any of them commands the robot."""
        return not {"motion", "gripper", "control"}.isdisjoint(self.enabled)

    @field_validator("enabled")
    @classmethod
    def _add_safety(cls, groups: tuple[ToolGroup, ...]) -> tuple[ToolGroup, ...]:
        always: ToolGroup = "safety"
        return tuple(dict.fromkeys((*groups, always)))


class Box(Section):
    """The box that the TCP stays in."""

    min: Vector = Field(description="Lowest corner of the box that the TCP stays in, x y z in the base frame [m].")
    max: Vector = Field(description="Highest corner of the box that the TCP stays in, x y z in the base frame [m].")


class Workspace(Section):
    """Where the arm may be."""

    box: Box = Field(description="The box that the TCP stays in.")
    keep_out: Annotated[tuple[KeepOut, ...], FROM_LIST] = Field(default=(), description="Zones that no link may enter.")
    slow_zones: Annotated[tuple[SlowZone, ...], FROM_LIST] = Field(
        default=(), description="Zones that may be entered, with a lower speed cap or force limit."
    )
    floor_z_m: float | None = Field(
        default=0.0,
        description="Height that every moving link stays above, in the base frame [m]. Unset: the base plane, or the "
        "bottom of `box` if that is lower. `null`: no floor.",
    )
    margin_m: NotNegative = Field(
        default=0.01,
        description="Least distance from any link to a zone that names none, a door or another arm [m]. The arm "
        "slows before it comes that close.",
    )
    object_margin_m: Margin | None = Field(
        default=None,
        description="The same for objects, the floor and touchable zones [m]. Unset: 0.01, or `margin_m` if that is "
        "less. In format 1: `margin_m`.",
    )
    touchable: Names = Field(
        default=(), description="Solid surfaces that `plan_touch` may reach: `floor`, and zones by name."
    )
    scene_source: Literal["auto", "moveit", "none"] = Field(
        default="auto",
        description="Where the list of objects comes from. `moveit`: nothing moves without it. `auto`: MoveIt if it "
        "is found. The embedded simulator's list stands in for MoveIt's.",
    )

    @property
    def has_default_floor(self) -> bool:
        """Whether the policy left `floor_z_m` out."""
        return "floor_z_m" not in self.model_fields_set

    @property
    def floor_advice(self) -> str:
        """What to do about a floor that is in the arm's way, as part of a sentence."""
        if self.has_default_floor:
            return f"z = {self.floor_z_m:g} m is the default floor, so write a lower one, or `null` for none"
        return "lower the floor"

    @model_validator(mode="after")
    def _lower_the_default_floor_to_the_box(self) -> Self:
        if self.has_default_floor:
            object.__setattr__(self, "floor_z_m", min(0.0, self.box.min[2]))  # the section is frozen
        return self


class Motion(Section):
    """How far and how fast one plan may move the arm."""

    max_velocity_scaling: Fraction = Field(description="Cap on joint speed [fraction of `max_velocity`].")
    max_acceleration_scaling: Fraction = Field(
        description="Cap on joint acceleration [fraction of `max_acceleration`]."
    )
    default_velocity_scaling: Fraction = Field(
        default=0.1, description="Joint speed of a request that names none [fraction of `max_velocity`]."
    )
    default_acceleration_scaling: Fraction = Field(
        default=0.1, description="Joint acceleration of a request that names none [fraction of `max_acceleration`]."
    )
    max_tcp_speed_mps: ToolSpeed = Field(
        default=0.25,
        description="Cap on the measured speed of the fastest point of the arm and its load [m/s]. Plans aim lower, "
        "for overshoot.",
    )
    tracking_error_s: NotNegative = Field(
        default=0.04, le=2, description="How far the arm strays from its path, for each m/s of speed [m per m/s]."
    )
    stopping_time_s: NotNegative = Field(
        default=0.06, le=2, description="How far a stop carries the arm, for each m/s of speed [m per m/s]."
    )
    max_joint_step_rad: JointTravel = Field(description="Most travel of any one joint in a plan [rad].")
    soft_joint_step_rad: JointTravel | None = Field(
        default=None, description="Joint travel above which a plan counts as a large motion [rad]. Unset: none does."
    )
    wrist_joints: Names = Field(
        default=(),
        description="Joints to which `soft_joint_step_rad` does not apply while the hand is empty, or holds something "
        "that stays within 0.1 m of the TCP.",
    )
    soft_sweep_m: Annotated[float, Field(gt=0, le=20)] | None = Field(
        default=None,
        description="Travel of any point of the arm or its load above which a move counts as a large motion [m]. "
        "Unset: none does.",
    )
    max_cartesian_step_m: Positive = Field(description="Longest TCP path of a straight-line plan [m].")
    max_duration_s: Lifetime = Field(default=120.0, description="Longest duration of a plan [s].")
    plan_ttl_s: Lifetime = Field(default=120.0, description="Time after which an unused plan expires [s].")
    joint_limit_margin_rad: NotNegative = Field(
        default=0.05, le=1, description="A goal closer than this to a joint limit is a soft violation [rad]."
    )
    start_tolerance_rad: Positive = Field(
        default=0.01, le=0.25, description="A plan is stale once any joint is further than this from its start [rad]."
    )
    path_tolerance_rad: Positive = Field(
        default=0.1,
        le=0.5,
        description="A motion aborts if a joint strays further than this from the trajectory [rad].",
    )
    goal_tolerance_rad: Positive = Field(
        default=0.03, le=0.25, description="A motion is complete only if every joint ends this close to its goal [rad]."
    )
    stop_timeout_s: StopDeadline = Field(
        default=0.4, description="Time allowed for each stage of a stop to reach standstill [s]."
    )
    cartesian_eef_step_m: Positive = Field(
        default=0.005, le=0.1, description="Spacing of the points along a straight-line path [m]."
    )


class Force(Section):
    """How hard the arm may press."""

    max_contact_force_n: ContactForce = Field(
        description="External force that stops the arm and latches the e-stop [N]."
    )
    max_contact_torque_nm: Positive = Field(
        le=100, description="External torque that stops the arm and latches the e-stop [N·m]."
    )
    max_joint_torques_nm: Annotated[tuple[JointTorque, ...], FROM_LIST] | None = Field(
        default=None,
        description="External torque at each joint that stops the arm [N·m]. Unset: derived from the contact limits.",
    )
    joint_torque_noise_nm: Positive = Field(
        default=2.5,
        le=20,
        description="External joint torque that the robot may report in free motion. Contact on a link behind the "
        "hand goes unseen below it [N·m].",
    )
    give_m_per_n: NotNegative = Field(
        default=0.0022, le=0.02, description="How far a lasting push moves the arm, at its softest [m/N]."
    )
    contact_stiffness_n_per_m: float = Field(
        default=50_000.0, ge=1000, le=10_000_000, description="Stiffness that the estimate of an impact assumes [N/m]."
    )
    max_impact_n: Annotated[float, Field(gt=0, le=2000)] | None = Field(
        default=None, description="Cap on a plan's estimated peak force in a collision. Plans slow down to meet it [N]."
    )
    max_reflex_force_n: ContactForce | None = Field(
        default=None,
        description="Highest force that `set_collision_thresholds` may give the robot's own reflex [N]. Put it above "
        "`max_contact_force_n`, so that the guard stops first. Unset: that limit.",
    )
    max_reflex_torque_nm: Annotated[float, Field(gt=0, le=100)] | None = Field(
        default=None, description="The same for torque [N·m]. Unset: `max_contact_torque_nm`."
    )
    require_wrench: bool = Field(
        default=True, description="Refuse to start without a wrench, and to move without a fresh one."
    )
    wrench_timeout_s: StopDeadline = Field(
        default=0.1, description="Age at which a wrench counts as lost, which aborts the motion [s]."
    )
    min_singular_value: NotNegative = Field(
        default=0.08,
        le=1,
        description="Smallest singular value of the TCP Jacobian at which the wrench is still trusted [no unit].",
    )

    @property
    def reflex_caps(self) -> tuple[float, float]:
        """The highest thresholds that the robot's own reflex may be given [N, N·m]."""
        return (
            self.max_reflex_force_n or self.max_contact_force_n,
            self.max_reflex_torque_nm or self.max_contact_torque_nm,
        )


class Gripper(Section):
    """What the gripper may do. Needed if the `gripper` group is enabled."""

    min_width_m: NotNegative = Field(default=0.0, description="Narrowest opening that may be commanded [m].")
    max_width_m: Positive = Field(description="Widest opening that may be commanded [m].")
    max_grasp_force_n: Positive = Field(le=4000, description="Greatest grasp force [N].")
    max_speed_mps: Positive = Field(le=2, description="Greatest opening or closing speed [m/s].")
    joint: Name | None = Field(default=None, description="The joint that drives the fingers. Unset: found in the URDF.")
    joint_positions: Annotated[tuple[float, ...], FROM_LIST] = Field(
        default=(), description="Two or more positions of that joint [rad or m]. Empty: the URDF's shapes give widths."
    )
    joint_widths_m: Annotated[tuple[NotNegative, ...], FROM_LIST] = Field(
        default=(), description="The measured opening at each of `joint_positions` [m]."
    )
    payload_size_m: Annotated[tuple[PayloadSide, PayloadSide, PayloadSide], FROM_LIST] = Field(
        default=(0.1, 0.1, 0.1),
        description="Sides of the box that stands for a held thing of unknown shape, along the TCP's x y z [m].",
    )
    payload_center_m: Annotated[tuple[PayloadOffset, PayloadOffset, PayloadOffset], FROM_LIST] = Field(
        default=(0.0, 0.0, 0.0),
        description="Centre of that box, x y z in the TCP's frame [m]. Unset: between the finger pads.",
    )
    soft_tilt_rad: Tilt = Field(
        default=0.35,
        description="Tilting a held load further than this from how it was picked asks for approval [rad].",
    )
    max_tilt_rad: Tilt | None = Field(default=None, description="Tilting it further than this is refused [rad].")


class Controllers(Section):
    """Which controllers the agent may switch."""

    allowlist: Names = Field(default=(), description="Controllers that may be activated or deactivated.")
    passive: Names = Field(
        default=(),
        description="Controllers that cannot move the arm, though the guard does not know their command interfaces. "
        "One that claims a joint of the arm counts all the same.",
    )


class Perception(Section):
    """Which cameras the agent may look through."""

    camera_topics: Annotated[tuple[GraphName, ...], FROM_LIST] = Field(
        default=(), description="Image topics that `camera_snapshot` may read."
    )
    max_image_width: int = Field(default=640, ge=16, le=4096, description="Wider images are scaled down to this [px].")


class RateLimits(Section):
    """Calls a minute, shared by all clients. Stop, e-stop and safety status are never limited."""

    global_per_minute: PerMinute = Field(default=120, description="Calls of all tools together [1/min].")
    default_per_minute: PerMinute = Field(default=60, description="Calls of a tool not named in `per_tool` [1/min].")
    per_tool: dict[Name, PerMinute] = Field(default_factory=dict, description="Calls of one tool, by name [1/min].")


class Approval(Section):
    """When a human is asked, and how."""

    mode: Literal["always", "outside_envelope", "never"] = Field(
        default="outside_envelope",
        description="`always` asks for every plan, `outside_envelope` for soft violations and the other kinds in "
        "`require_for`, and `never` only for `reset_estop`.",
    )
    on_client_without_elicitation: Literal["deny", "allow"] = Field(
        default="deny", description="The answer when no human can be reached. `allow` never covers `reset_estop`."
    )
    require_for: Annotated[tuple[ApprovalKind, ...], FROM_LIST] = Field(
        default=get_args(ApprovalKind), description="Kinds of action that can ask. `reset_estop` is always added."
    )
    timeout_s: Lifetime = Field(default=120.0, description="Time after which an unanswered prompt expires [s].")
    near_people_m: Margin = Field(
        default=0.05, description="A plan that comes this close to the margin of a `people` zone asks [m]."
    )
    max_job_s: NotNegative = Field(
        default=600.0, le=3600, description="Longest job that `request_job` may ask for [s]. 0 removes that tool."
    )
    channels: Annotated[tuple[Channel, ...], FROM_LIST] = Field(
        default=get_args(Channel),
        description="Who may answer: the MCP `client`'s forms, and the `operator`'s console and commands.",
    )

    @field_validator("require_for")
    @classmethod
    def _add_reset(cls, kinds: tuple[ApprovalKind, ...]) -> tuple[ApprovalKind, ...]:
        always: ApprovalKind = "reset_estop"
        return tuple(dict.fromkeys((*kinds, always)))


class Recording(Section):
    """What is kept of each execution, beside the audit log."""

    enabled: bool = Field(
        default=True, description="Keep the plan, scene, joints and wrench of each execution, as MCAP."
    )
    pictures: bool = Field(
        default=True, description="Also keep the camera pictures and previews that the agent was given."
    )
    max_disk_mb: int = Field(
        default=1000,
        ge=1,
        le=10_000_000,
        description="Disk space for recordings [MB]. Past it the oldest are dropped. Audit records never are.",
    )


class Policy(Section):
    """Everything that the agent is allowed. Get one from `load_policy`, which also checks keys against each other."""

    version: int = Field(
        default=1,
        description="The file's format, 1 or 2. Format 1 is [converted](upgrading.md#retired-keys) to 2 on loading.",
    )
    dry_run: bool = Field(default=False, description="Validate every request, but actuate nothing.")
    robot: Robot
    tools: Tools = Tools()
    workspace: Workspace
    motion: Motion
    force: Force
    gripper: Gripper | None = None
    controllers: Controllers = Controllers()
    perception: Perception = Perception()
    skills: dict[Name, Skill] = Field(default_factory=dict, description="ROS actions that become tools, by name.")
    rate_limits: RateLimits = RateLimits()
    approval: Approval = Approval()
    recording: Recording = Recording()
    ros2: Ros2 = Ros2()
