"""The building blocks of the policy schema: a strict section and the types of its leaves."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict


class Section(BaseModel):
    """A frozen mapping that takes no unknown key, no coerced value and no number that is not finite."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)


def _name(text: str) -> str:
    visible = text.replace("\u200c", "").replace("\u200d", "")  # Persian and Indic spelling needs these joiners.
    if not visible or text != text.strip() or not visible.isprintable():
        raise ValueError(f"must be a name on one line, with no invisible character or outer space, not {text!a}")
    return text


def _ros_name(pattern: str, example: str) -> AfterValidator:
    """Refuse here, with a line number, a name that rclpy would refuse with a traceback."""
    whole = re.compile(pattern.replace("WORD", "[A-Za-z_][A-Za-z0-9_]*"))

    def check(text: str) -> str:
        if not whole.fullmatch(text):
            raise ValueError(f"{text!a} is not a valid ROS name. Use letters, digits and underscores, as in {example}")
        return text

    return AfterValidator(check)


# YAML gives lists and a frozen model keeps tuples. This relaxes the container alone: its items stay strict.
FROM_LIST = Strict(False)

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
# Upper bounds leave room for the largest and fastest arms and for a slow host, yet still protect. They also catch a
# value in the next smaller unit, such as milliseconds.
ContactForce = Annotated[float, Field(gt=0, le=500)]  # ISO/TS 15066 allows no part of a body more than 440 N
JointTorque = Annotated[float, Field(gt=0, le=1000)]
ToolSpeed = Annotated[float, Field(gt=0, le=5)]
StopDeadline = Annotated[float, Field(gt=0, le=2)]  # a failing arm runs on for this long
Lifetime = Annotated[float, Field(gt=0, le=3600)]
Margin = Annotated[float, Field(ge=0, le=2)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Text = Annotated[str, Field(max_length=200)]
Name = Annotated[Text, AfterValidator(_name)]
NodeName = Annotated[Text, _ros_name("WORD", "armguard")]
Namespace = Annotated[Text, _ros_name("/?(WORD(/WORD)*)?", "/cell/left")]
GraphName = Annotated[Text, _ros_name("(~?/)?WORD(/WORD)*", "left/joint_states")]
Names = Annotated[tuple[Name, ...], FROM_LIST]
Vector = Annotated[tuple[float, float, float], FROM_LIST]
