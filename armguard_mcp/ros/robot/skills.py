"""The actions of the policy's skills."""

import importlib
from collections.abc import Mapping
from functools import reduce
from typing import Any

from rclpy.node import Node

from armguard_mcp.guard.safety.ports import Goal
from armguard_mcp.policy import Policy, PolicyError, Problem
from armguard_mcp.policy.skills import Value
from armguard_mcp.ros.names import goal_service, resolve
from armguard_mcp.ros.robot.actions import Action
from armguard_mcp.ros.runtime import RosRuntime
from armguard_mcp.text import quoted


class Skills:
    """Raises `PolicyError` for a type that is not installed, or an argument that its goal cannot take."""

    def __init__(self, runtime: RosRuntime, node: Node, policy: Policy, namespace: str) -> None:
        self._node = node
        self._types: dict[str, Any] = {}
        problems = []
        for name, skill in policy.skills.items():
            module, _, kind = skill.type.replace("/", ".").rpartition(".")
            try:
                self._types[name] = action_type = getattr(importlib.import_module(module), kind)
            except (ImportError, AttributeError):
                problems.append(Problem(f"skills.{name}.type", "is not installed. Source the workspace that has it"))
                continue
            for key, argument in skill.arguments.items():
                try:
                    _goal(action_type, {argument.field: argument.least})
                except (AttributeError, TypeError, AssertionError):
                    reason = f"{skill.type} has no goal field {quoted(argument.field)} that takes a {argument.type}"
                    problems.append(Problem(f"skills.{name}.arguments.{key}.field", reason))
        if problems:
            raise PolicyError(problems)
        self._actions = {
            name: Action(runtime, node, self._types[name], resolve(namespace, skill.action), _failure)
            for name, skill in policy.skills.items()
        }

    def problem(self, name: str) -> str | None:
        action = self._actions[name]
        if (servers := self._node.count_services(goal_service(action.name))) > 1:
            return f"{servers} servers offer {action.name}, and each would run the goal"
        return None if action.ready() else f"no server for the action {action.name}"

    def start(self, name: str, fields: Mapping[str, Value]) -> Goal:
        return self._actions[name].start(_goal(self._types[name], fields))


def _goal(action_type: Any, fields: Mapping[str, Value]) -> Any:
    goal = action_type.Goal()
    for dotted, value in fields.items():
        *parents, key = dotted.split(".")
        message = reduce(getattr, parents, goal)
        if type(getattr(message, key)) is not type(value):  # rclpy would abort the process when it sends this
            raise TypeError(dotted)
        setattr(message, key, value)
    return goal


def _failure(result: Any) -> str | None:
    """Many actions succeed, and say in their result that they failed."""
    return None if getattr(result, "success", True) else str(getattr(result, "message", ""))
