"""A plan as its MCP resource."""

import asyncio
import json

from armguard_mcp.envelope.certify import Certificate, Step
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.trajectory import Trajectory

ROWS_AT_ONCE = 32


async def plan_json(certificate: Certificate) -> str:
    """Give the trajectory at full precision: these very numbers go to the controller, in steps if it has any."""
    trajectory = certificate.trajectory
    fields = f'"joint_names": {json.dumps(trajectory.joint_names)}, {await _points_json(trajectory)}'
    if not certificate.has_steps:
        return f"{{{fields}}}"
    return f'{{{fields}, "steps": [{", ".join([await _step_json(step) for step in certificate.steps])}]}}'


async def _step_json(step: Step) -> str:
    if step.fingers:
        return json.dumps({"name": step.name, "kind": f"gripper_{step.fingers.kind}", "width_m": step.fingers.width_m})
    return f'{{"name": {json.dumps(step.name)}, "kind": "trajectory", {await _points_json(step.trajectory)}}}'


async def _points_json(trajectory: Trajectory) -> str:
    arrays = {
        "times": trajectory.times_s,
        "positions": trajectory.positions_rad,
        "velocities": trajectory.velocities_radps,
        "accelerations": trajectory.accelerations_radps2,
    }
    return ", ".join([f'"{name}": {await _json_in_pieces(array)}' for name, array in arrays.items()])


async def _json_in_pieces(array: Array | None) -> str:
    """One `json.dumps` of a long trajectory would hold up the loop, and the force monitor's thread with it."""
    if array is None:
        return "null"
    pieces = []
    for start in range(0, len(array), ROWS_AT_ONCE):
        pieces.append(json.dumps(array[start : start + ROWS_AT_ONCE].tolist())[1:-1])
        await asyncio.sleep(0)
    return f"[{', '.join(pieces)}]"
