"""The policy's skills as tools, each with a strict request of its own."""

from typing import Any, Literal

from pydantic import Field, create_model

from armguard_mcp.contract.results import Action
from armguard_mcp.contract.shapes import Shape
from armguard_mcp.contract.tools import Tool
from armguard_mcp.policy import Policy
from armguard_mcp.policy.skills import Skill, SkillArgument, Value


def skill_tools(policy: Policy) -> list[Tool]:
    return [
        Tool(
            name,
            "motion",
            "DO",
            _request(name, skill),
            Action,
            f"MOVES THE ARM, and always asks a human. {skill.description}",
        )
        for name, skill in policy.skills.items()
    ]


def goal_fields(skill: Skill, request: Shape) -> dict[str, Value]:
    given = request.model_dump(by_alias=True)
    return {argument.field: given.get(name, argument.least) for name, argument in skill.arguments.items()}


def _request(name: str, skill: Skill) -> type[Shape]:
    # Aliases, since an argument's name may be one that pydantic keeps for itself.
    offered = [(key, argument) for key, argument in skill.arguments.items() if not argument.is_fixed]
    fields: dict[str, Any] = {f"argument_{n}": _field(key, argument) for n, (key, argument) in enumerate(offered)}
    return create_model(name, __base__=Shape, **fields)


def _field(name: str, argument: SkillArgument) -> tuple[object, object]:
    kinds = {"number": float, "integer": int, "boolean": bool}
    kind = kinds.get(argument.type) or Literal[argument.choices]
    return kind, Field(alias=name, ge=argument.min, le=argument.max, description=argument.description or None)
