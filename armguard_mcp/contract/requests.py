"""The arguments of each tool. Bounds that depend on the policy are added to the schemas by the guard."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from armguard_mcp.contract.shapes import Position, Quaternion, Region, Shape, Size, Vector3

MAX_WAYPOINTS = 50

Name = Annotated[str, Field(min_length=1, max_length=200)]
Positive = Annotated[float, Field(gt=0)]
Frame = Annotated[Name | None, Field(description="Frame of the target; default: the base frame")]
Speed = Annotated[Positive | None, Field(description="Default: the policy's maximum")]
Epsilon = Annotated[float, Field(ge=0, le=0.05)]


class NoArguments(Shape):
    pass


class LookupTransform(Shape):
    target_frame: Name
    source_frame: Name


class AuditTail(Shape):
    n: int = Field(20, ge=1, le=200)


class CameraSnapshot(Shape):
    topic: Name


class Locate(CameraSnapshot):
    u: float = Field(ge=0, description="Column in the snapshot as sent, from the left")
    v: float = Field(ge=0, description="Row, from the top")
    box: list[Annotated[float, Field(ge=-1e5, le=1e5)]] | None = Field(
        None, min_length=4, max_length=4, description="[left, top, right, bottom] round the whole thing at u, v"
    )
    height_m: float | None = Field(
        None, ge=-100, le=100, description="Ignore depth, and take the point to be at this z"
    )
    stamp: float | None = Field(None, description="Of the snapshot; default: the topic's last")

    @model_validator(mode="after")
    def _box_holds_the_pixel(self) -> Self:
        if self.box and not (self.box[0] <= self.u <= self.box[2] and self.box[1] <= self.v <= self.box[3]):
            raise ValueError("box is [left, top, right, bottom], and u, v must lie in it")
        return self


class ForgetObject(Shape):
    name: Name


class DeclareObject(ForgetObject):
    position: Position
    size: Size = Field(description="Full edge lengths")
    orientation: Quaternion | None = None
    shape: Literal["box", "cylinder"] = Field("box", description="A cylinder stands along its z")


class Scaled(Shape):
    velocity_scaling: Positive | None = None
    acceleration_scaling: Positive | None = None


class PlanToJoints(Scaled):
    joint_positions: list[Annotated[float, Field(ge=-1000, le=1000)]] = Field(max_length=64)


class Waypoint(Shape):
    position: Position
    orientation: Quaternion | None = Field(None, description="Default: unchanged")


class PlanToPose(Scaled, Waypoint):
    frame_id: Frame = None


class PlanCartesianPath(Scaled):
    waypoints: list[Waypoint] = Field(min_length=1, max_length=MAX_WAYPOINTS)
    blend_m: float = Field(0.0, ge=0, le=1, description="Round each corner from this far before it; 0 stops at each")
    frame_id: Frame = None


class PlanRelative(Scaled):
    offset: Position
    rotation: Quaternion | None = Field(None, description="A turn about the tool point, in the same axes")
    frame_id: Name | None = Field(None, description="Frame whose axes are meant; default: the base frame")


class PlanTouch(Shape):
    direction: Vector3 = Field(description="In base axes")
    max_distance_m: float = Field(ge=0.001, le=10)
    force_n: Positive


class PlanPick(Scaled):
    object: Name
    force_n: Positive | None = Field(None, description="Of the grasp; default: half the maximum")
    approach: Vector3 | None = Field(None, description="Direction the fingers point in, base axes; default: any")


class PlanPlace(Scaled):
    position: Position | None = None
    on: Name | None = Field(None, description='An object, or "floor". Then only x and y of position count')
    orientation: Quaternion | None = Field(None, description="The object's, as in list_objects")
    by_touch: bool | None = Field(None, description="Let go only at a contact; default: if the height is uncertain")

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if self.position is None and self.on is None:
            raise ValueError("give position, on, or both")
        return self


class PlanPush(Shape):
    object: Name
    offset: Position = Field(description="m, in base axes; z is 0")


class PlanSlide(Shape):
    waypoints: list[Position] = Field(min_length=2, max_length=MAX_WAYPOINTS)
    force_n: Positive


class ExecutePlan(Shape):
    plan_id: Name


class SkillRuns(Shape):
    name: Name
    count: int = Field(ge=1, le=100)


class RequestJob(Shape):
    region: Region = Field(description="The box that the tool point stays in, from where it starts; base frame")
    duration_s: Positive
    summary: str = Field(min_length=1, max_length=200, description="What you will do, for the human")
    skills: list[SkillRuns] = Field([], max_length=16)


class GripperMove(Shape):
    width_m: float
    speed_mps: Speed = None


class GripperGrasp(GripperMove):
    force_n: Positive
    epsilon_inner_m: Epsilon = 0.005
    epsilon_outer_m: Epsilon = 0.005


class SwitchControllers(Shape):
    activate: list[Name] = Field([], max_length=16)
    deactivate: list[Name] = Field([], max_length=16)


class SetCollisionThresholds(Shape):
    force_n: Positive
    torque_nm: Positive


class Estop(Shape):
    reason: Annotated[Any, WithJsonSchema({"type": "string"})] = Field(None, description="Why, in one line")
