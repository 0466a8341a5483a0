"""What the tracking and contact evaluations share: planned paths, true speeds, and unlisted obstacles in the way."""

import json
from functools import cache

import numpy as np

from armguard_mcp.envelope import Conditions
from armguard_mcp.model.geometry import load_links
from armguard_mcp.model.objects import NO_TURN, SceneObject
from armguard_mcp.model.trajectory import Trajectory

OPENING_M = 0.08
_OBSTACLE_M = 0.08
_AXES = np.vstack((np.eye(3), -np.eye(3)))


@cache
def moving_links(arm):
    """Each link's body, and its corners with the fingers open."""
    links = [link for link in load_links(arm)[0] if link.body]
    return {link.name: (link.body, link.hull_over((OPENING_M, OPENING_M)).points) for link in links}


async def planned_path(bench, plan):
    sent = json.loads((await bench.guard.read_plan(plan["plan_id"])).text)
    arrays = (np.array(sent[key]) for key in ("times", "positions", "velocities", "accelerations"))
    return Trajectory(tuple(sent["joint_names"]), *arrays)


def top_speed_mps(arm, trace):
    """The fastest that any corner of any link really moved, from one step of the simulator's trace to the next."""
    times_s, poses = np.array(trace["times_s"]), arm.body_poses(np.array(trace["positions_rad"]))
    spans_s, top_mps = np.diff(times_s), 0.0
    for body, points in moving_links(arm).values():
        steps_m = np.linalg.norm(np.diff(poses[body, :, :3], axis=0) @ points, axis=1).max(axis=1)
        top_mps = max(top_mps, (steps_m[spans_s > 5e-4] / spans_s[spans_s > 5e-4]).max(initial=0.0))
    return float(top_mps)


def obstacle_ahead(bench, path, link, time_s):
    """The corners of a cube that this link meets face on at this time, and that nothing meets much earlier, or None."""
    arm = bench.robot.cell.arm
    body, points = moving_links(arm)[link]
    now_m, next_m = arm.body_poses(path.sample(np.array([time_s, time_s + 1e-3]))[0])[body, :, :3] @ points
    foremost = (_AXES @ now_m).argmax(axis=1)
    closing_m = ((next_m - now_m)[:, foremost].T * _AXES).sum(axis=1)
    if closing_m.max() < 1e-5:
        return None
    centre_m = now_m[:, foremost[closing_m.argmax()]] + _AXES[closing_m.argmax()] * _OBSTACLE_M / 2
    cube = SceneObject("obstacle", tuple(centre_m.tolist()), NO_TURN, (_OBSTACLE_M,) * 3)
    around, envelope = Conditions(opening_m=(OPENING_M, OPENING_M), objects=(cube,)), bench.kernel.mode.envelope
    earlier_s = time_s - 0.015 / (1000 * closing_m.max())
    if earlier_s < 0 or not envelope.clear_postures(path.sample(np.linspace(0, earlier_s, 8))[0], around).all():
        return None
    return {"min_m": (centre_m - _OBSTACLE_M / 2).tolist(), "max_m": (centre_m + _OBSTACLE_M / 2).tolist()}
