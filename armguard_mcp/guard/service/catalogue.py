"""The enabled tools as a client sees them, with the policy's bounds in their schemas."""

from armguard_mcp.contract.schemas import Schema, input_schema, output_schema, with_bounds
from armguard_mcp.contract.tools import TOOLS, Tool
from armguard_mcp.contract.wire import Catalogue, ToolListing
from armguard_mcp.guard.manipulation.strokes import slide_forces_n
from armguard_mcp.guard.manipulation.touch import MIN_TOUCH_FORCE_N, max_touch_force_n
from armguard_mcp.guard.service.skill_tools import skill_tools
from armguard_mcp.policy import Policy


def enabled_tools(policy: Policy) -> dict[str, Tool]:
    tools = [tool for tool in (*TOOLS.values(), *skill_tools(policy)) if tool.is_in(policy.tools.enabled)]
    return {tool.name: tool for tool in tools if tool.name != "request_job" or policy.approval.max_job_s}


def catalogue(policy: Policy) -> Catalogue:
    return Catalogue(
        tools=[
            ToolListing(
                name=tool.name,
                description=tool.description,
                hints=tool.hints,
                input_schema=with_bounds(input_schema(tool), _bounds(policy, tool)),
                output_schema=output_schema(tool),
            )
            for tool in enabled_tools(policy).values()
        ]
    )


def _bounds(policy: Policy, tool: Tool) -> dict[str, Schema]:
    if tool.name in policy.skills:
        return {}
    if tool.group == "gripper" and (gripper := policy.gripper):
        return {
            "width_m": {"minimum": gripper.min_width_m, "maximum": gripper.max_width_m},
            "speed_mps": {"maximum": gripper.max_speed_mps},
            "force_n": {"maximum": gripper.max_grasp_force_n},
        }
    if tool.name == "plan_slide":
        forces_n = slide_forces_n(policy.force.max_contact_force_n)
        return {"force_n": dict(zip(("minimum", "maximum"), forces_n, strict=True))}
    if tool.name == "plan_touch":
        return {"force_n": {"minimum": MIN_TOUCH_FORCE_N, "maximum": max_touch_force_n(policy)}}
    if tool.name == "declare_object":
        return {"position": {"description": "Its centre; m, in the base frame"}}
    motion, box = policy.motion, policy.workspace.box
    most_n = policy.gripper.max_grasp_force_n if tool.name == "plan_pick" and policy.gripper else None
    limits = [policy.robot.joint_limits[name] for name in policy.robot.joint_names]
    ranges = ", ".join(f"{limit.min:g}..{limit.max:g}" for limit in limits)
    within = f"m; in the base frame within {list(box.min)} to {list(box.max)}"
    controllers = {"items": {"type": "string"} | _one_of(policy.controllers.allowlist)}
    return {
        "joint_positions": {"minItems": len(limits), "maxItems": len(limits), "description": f"rad: {ranges}"},
        "position": {"description": "m, in the base frame" if tool.name == "plan_place" else within},
        "waypoints": {"description": f"At most {motion.max_cartesian_step_m:g} m of path in all"},
        "velocity_scaling": _scaling(motion.default_velocity_scaling, motion.max_velocity_scaling),
        "acceleration_scaling": _scaling(motion.default_acceleration_scaling, motion.max_acceleration_scaling),
        "force_n": {"maximum": most_n or policy.force.reflex_caps[0]},
        "torque_nm": {"maximum": policy.force.reflex_caps[1]},
        "duration_s": {"maximum": policy.approval.max_job_s},
        "topic": _one_of(policy.perception.camera_topics),
        "activate": controllers,
        "deactivate": controllers,
    }


def _scaling(default: float, cap: float) -> Schema:
    # The cap is not the schema's maximum, since a higher value is lowered rather than refused.
    return {"maximum": 1, "description": f"Default {default:g}; lowered to {cap:g} if above"}


def _one_of(names: tuple[str, ...]) -> Schema:
    return {"enum": list(names)} if names else {}
