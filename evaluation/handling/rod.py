"""A held 20 cm rod is swung about next to a zone, and the oracle measures every plan that the guard accepts.

Half of the time the rod is an object of the scene, and half of the time the guard has only the policy's payload box.
The oracle's rod is where the simulator has it. Each plan starts where the last accepted one ends: the arm is put there.
"""

import json
import math
import tempfile
from pathlib import Path

import numpy as np
import pinocchio

from armguard_mcp.model.rotations import quaternion_xyzw, rotation_from_rpy
from armguard_mcp.model.trajectory import Trajectory
from evaluation.oracle import RESOLUTION_M, Oracle
from support.agent import eventually, point
from support.bench import Bench
from support.envelopes import at, fr3, turned

ZONE = "camera_mount"
NEAR_M = 0.03
ROD_M = (0.2, 0.02, 0.02)

_GRASP_M = (0.45, 0.0, 0.09)
_SCENE = [
    {"name": "stand", "position": [0.45, 0.0, 0.04], "size": [0.04, 0.04, 0.08]},
    {"name": "rod", "position": list(_GRASP_M), "size": list(ROD_M), "mass_kg": 0.05},
]
_PAYLOAD_BOX = {"gripper.payload_size_m": [0.205, 0.03, 0.03]}
_MOST_TRIES_PER_PLAN = 12


async def rod_plans(count, seed):
    rng, clearances_m, refused = np.random.default_rng(seed), [], 0
    for known, share in ((True, count - count // 2), (False, count // 2)):
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), {} if known else _PAYLOAD_BOX, scene=_SCENE if known else [])
            async with bench.running():
                found_m, for_the_rod = await _swing(bench, await _grasp(bench, known), share, rng)
        clearances_m, refused = clearances_m + found_m, refused + for_the_rod
    least_m, margin_m = min(clearances_m, default=0.0), bench.policy.workspace.margin_m
    misses = [f"the rod came to {1000 * each:.1f} mm" for each in clearances_m if each < margin_m - RESOLUTION_M]
    misses += [f"only {len(clearances_m)} plans were accepted"] if len(clearances_m) < count else []
    return {
        "passed": not misses,
        "accepted": len(clearances_m),
        "intrusions": sum(each <= 0 for each in clearances_m),
        "least_clearance_mm": 1000 * least_m,
        "refused_for_the_rod": refused,
        "misses": misses,
    }


async def _grasp(bench, known):
    """Close the hand on the rod, and return an oracle whose arm holds it."""
    arm, posture = fr3(), at(*_GRASP_M)
    await _put(bench, posture)
    if not known:
        bench.sim("object", width_m=ROD_M[1])
    assert (await bench.call("gripper_grasp", width_m=ROD_M[1], force_n=20))["ok"]
    in_hand = np.eye(4)
    if known:
        rod = bench.sim("objects")["objects"]["rod"]
        assert rod["held"]
        tool = Oracle(arm.urdf.xml, arm.joint_names, ()).frame_pose(arm.ee_frame, posture, 0.0)
        in_hand = np.linalg.inv(tool) @ pinocchio.XYZQUATToSE3([*rod["position_m"], *rod["xyzw"]]).homogeneous
    xyz, rpy, size = (
        " ".join(map(str, values)) for values in (in_hand[:3, 3], pinocchio.rpy.matrixToRpy(in_hand[:3, :3]), ROD_M)
    )
    link = (
        f'<link name="rod"><collision><geometry><box size="{size}"/></geometry></collision></link>'
        f'<joint name="rod_joint" type="fixed"><parent link="{arm.ee_frame}"/><child link="rod"/>'
        f'<origin xyz="{xyz}" rpy="{rpy}"/></joint></robot>'
    )
    return Oracle(arm.urdf.xml.replace("</robot>", link), arm.joint_names, ())


async def _swing(bench, oracle, count, rng):
    """Return the rod's true clearance in each accepted plan that brings it near, and how often it alone was refused."""
    zones = [*(zone.name for zone in bench.policy.workspace.keep_out), "floor"]
    not_the_rod = {(link, zone) for link in fr3().frames for zone in zones}
    await _put(bench, turned(7, -1.4, at(0.58, 0.15, 0.3)))
    clearances_m, for_the_rod = [], 0
    for _ in range(_MOST_TRIES_PER_PLAN * count):
        if len(clearances_m) == count:
            break
        goal = _goal_near_the_zone(bench.policy, rng)
        straight = rng.random() < 0.5
        plan = await (
            bench.call("plan_cartesian_path", waypoints=[goal]) if straight else bench.call("plan_to_pose", **goal)
        )
        if not isinstance(plan, dict):
            continue
        if not plan["executable"]:
            links = [found["detail"]["links"] for found in plan["violations"] if found["code"] == "KEEP_OUT"]
            for_the_rod += bool(links) and all(name not in fr3().frames for names in links for name in names)
            continue
        sent = json.loads((await bench.guard.read_plan(plan["plan_id"])).text)
        arrays = (np.array(sent[key]) for key in ("times", "positions", "velocities", "accelerations"))
        closest = oracle.to_zones(Trajectory(fr3().joint_names, *arrays), ROD_M[1], bench.policy, not_the_rod, NEAR_M)
        clearances_m += [closest.distance_m] if closest.first else []
        await _put(bench, np.array(sent["positions"][-1]))
    return clearances_m, for_the_rod


def _goal_near_the_zone(policy, rng):
    """A pose that points the rod at the zone's near side, with its tip from 1.5 cm inside to 3 cm outside."""
    zone = next(zone for zone in policy.workspace.keep_out if zone.name == ZONE)
    rotation = rotation_from_rpy((math.pi, rng.uniform(-0.3, 0.3), rng.uniform(0.9, 2.2)))
    reach_m = np.abs(rotation[1]) @ ROD_M / 2
    position = point(
        rng.uniform(0.52, 0.66), zone.min[1] - reach_m - rng.uniform(-0.015, NEAR_M), rng.uniform(0.2, 0.4)
    )
    return {"position": position, "orientation": dict(zip("xyzw", quaternion_xyzw(rotation).tolist(), strict=True))}


async def _put(bench, posture):
    """Put the arm there, and wait until the guard has noticed, which voids its plans."""
    bench.sim("place", positions_rad=posture.tolist())
    await eventually(lambda: bench.rests_at(posture), timeout_s=60)
