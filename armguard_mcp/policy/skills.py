"""The `skills` section: ROS actions that become tools."""

from typing import Annotated, Literal

from pydantic import Field

from armguard_mcp.policy.fields import (
    FROM_LIST,
    ContactForce,
    GraphName,
    Lifetime,
    Name,
    Names,
    Section,
    ToolSpeed,
    Vector,
)

Value = bool | int | float | str


class SkillArgument(Section):
    """One field of the action's goal. One with a single possible value is fixed, and is not offered to the agent."""

    field: Name = Field(description="Field of the action's goal, dotted if it is nested.")
    type: Literal["number", "integer", "boolean", "choice"] = Field(default="number", description="What it takes.")
    min: float | None = Field(default=None, description="Lowest value of a number or an integer [the field's unit].")
    max: float | None = Field(default=None, description="Highest value of a number or an integer [the field's unit].")
    choices: Names = Field(default=(), description="The words that a choice takes.")
    description: str = Field(default="", max_length=200, description="What the agent is told about it.")

    @property
    def least(self) -> Value:
        if self.type in ("boolean", "choice"):
            return self.choices[0] if self.choices else False
        return int(self.min or 0) if self.type == "integer" else self.min or 0.0

    @property
    def is_fixed(self) -> bool:
        return len(self.choices) == 1 or (self.min is not None and self.min == self.max)


class SkillRegion(Section):
    """The box that the TCP starts and stays in while a skill runs."""

    min: Vector = Field(description="Lowest corner of the box that the TCP stays in, x y z in the base frame [m].")
    max: Vector = Field(description="Highest corner of the box that the TCP stays in, x y z in the base frame [m].")


class Skill(Section):
    """A ROS action that moves the arm along a path that is not known beforehand."""

    description: Name = Field(description="What the skill does, for the agent and for the human who approves it.")
    action: GraphName = Field(description="Name of the action.")
    type: Name = Field(description="Type of the action, such as `my_msgs/action/Insert`.")
    arguments: dict[Name, SkillArgument] = Field(default_factory=dict, description="The goal's fields, by argument.")
    requires: Annotated[tuple[Literal["holding", "empty_hand"], ...], FROM_LIST] = Field(
        default=(), description="What must be so before it starts."
    )
    region: SkillRegion
    max_force_n: ContactForce = Field(description="External force that cancels it and latches the e-stop [N].")
    max_speed_mps: ToolSpeed = Field(
        default=0.05, description="TCP speed that cancels it and latches the e-stop [m/s]."
    )
    timeout_s: Lifetime = Field(description="Time after which it is cancelled and the e-stop latches [s].")
