"""The ways to take an object from above, and what blocks them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope import Verdict
from armguard_mcp.envelope.cell import FLOOR
from armguard_mcp.errors import Refused
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.gripper import PAD_M, Gripper
from armguard_mcp.model.objects import SceneObject
from armguard_mcp.model.payload import corners_m, object_label, span_m
from armguard_mcp.model.rotations import Array, rotation_matrix
from armguard_mcp.policy import Policy
from armguard_mcp.policy.margins import object_margin_m

ROOMS_M = (0.024, 0.008)
"""By how much the open fingers are wider than the object: as a rule, and where that does not fit."""
IN_THE_WAY = ("OBJECT_COLLISION", "KEEP_OUT", "FLOOR", "WORKSPACE")

_GRASP_DEPTH_M = 0.02
_LEAST_DEPTH_M = 0.004
_DEPTH_STEP_M = 0.006
_LEAST_ROOM_M = 0.004
_SAG_M = 0.003  # so that an arm that sags at the grasp is still within its bounds
_OFF_CENTRE_M = 0.002
_DOWN = np.array([0.0, 0.0, -1.0])


class Grasp(NamedTuple):
    """One way to take an object.

    Attributes:
        side: Which pair of the object's sides the fingers meet.
        pose: The TCP's pose.
        width_m: The object's width between those sides.
        open_m: The opening with which the fingers come down.
        depth_m: How far the middle of the pads is below the object's top.
    """

    side: int
    pose: Array
    width_m: float
    open_m: float
    depth_m: float


def grasps_from_above(
    policy: Policy, arm: Arm, tcp_pose: Array, thing: SceneObject, least_open_m: float
) -> list[Grasp]:
    """Best first: the deepest, with the most room, across the sides that are the lesser turn away."""
    gripper, limits = arm.gripper, policy.gripper
    if gripper is None or limits is None or (tips := gripper.fingertips) is None:
        why = f" ({arm.why_no_gripper})" if arm.why_no_gripper else ""
        raise Refused(f"a pick needs two opposed fingers in the URDF{why}. Use plan_to_pose and gripper_grasp")
    if abs(gripper.middle_m @ tips.across) > _OFF_CENTRE_M or abs(tips.across @ tips.along) > 0.01:
        raise Refused("a pick needs the TCP to lie midway between the fingers. Use plan_to_pose and gripper_grasp")
    top_m, widest_m = float(corners_m(thing)[:, 2].max()), min(limits.max_width_m, gripper.widest_m)
    takes_m = max(limits.min_width_m, gripper.shut_m), widest_m - _LEAST_ROOM_M
    in_tcp = np.array([tips.across, tips.along, np.cross(tips.across, tips.along)])
    now, widths_m, ranked = tcp_pose[:3, :3] @ tips.across, [], {}
    normals = sorted(rotation_matrix(thing.xyzw).T, key=lambda normal: abs(normal[2]))[:2]
    for side, normal in enumerate(sorted(normals, key=lambda normal: -abs(normal @ now))):
        across = np.array([normal[0], normal[1], 0.0]) * math.copysign(1 / math.hypot(*normal[:2]), normal @ now)
        turn = np.eye(4)
        turn[:3, :3] = np.array([across, _DOWN, np.cross(across, _DOWN)]).T @ in_tcp
        widths_m.append(width_m := float(np.ptp(span_m(arm, turn, thing))))
        if not takes_m[0] <= width_m <= takes_m[1]:
            continue
        openings_m = dict.fromkeys(max(min(width_m + room_m, widest_m), least_open_m) for room_m in ROOMS_M)
        for level, height_m in enumerate(_heights_m(policy, gripper, width_m, thing.position_m[2], top_m)):
            pose = turn.copy()
            pose[:3, 3] = (*thing.position_m[:2], height_m) - turn[:3, :3] @ gripper.centre_m(width_m)
            for tightness, open_m in enumerate(openings_m):
                ranked[level, tightness, side] = Grasp(side, pose, width_m, open_m, top_m - height_m)
    if not ranked:
        raise Refused(
            f"{object_label(thing.name)} is {widths_m[0]:.3f} by {widths_m[1]:.3f} m across, and the fingers take "
            f"{takes_m[0]:.3g} to {takes_m[1]:.3g} m"
        )
    return [ranked[key] for key in sorted(ranked)]


def what_blocks(attempts: Sequence[tuple[Grasp, Verdict]]) -> str:
    """A note on some rejected grasps, which names all that was in their way."""
    counts = Counter(
        name
        for _, verdict in attempts
        for name in dict.fromkeys(_blocker(found) for found in verdict.violations if found.code in IN_THE_WAY)
    )
    depths_mm = sorted({round(1000 * grasp.depth_m) for grasp, _ in attempts})
    depths = f"{depths_mm[0]} to {depths_mm[-1]}" if depths_mm[1:] else depths_mm[0]
    blockers = ", ".join(
        name if count == len(attempts) else f"{name} ({count} of {len(attempts)})"
        for name, count in counts.most_common()
    )
    note = f"a pick comes from above, and every grasp that was tried, {depths} mm deep, is blocked by: {blockers}"
    if any(found.code == "OBJECT_COLLISION" for _, verdict in attempts for found in verdict.violations):
        return f"{note}. First move what is in the way, or reach in with plan_to_pose and gripper_grasp"
    return note


def _heights_m(policy: Policy, gripper: Gripper, width_m: float, centre_m: float, top_m: float) -> list[float]:
    """Heights for the middle of the pads, from the lowest that the policy's bounds allow up to the object's top."""
    assert gripper.fingertips
    workspace, along = policy.workspace, gripper.fingertips.along
    below_tcp_m = float(gripper.centre_m(width_m) @ along)
    lowest_m = max(centre_m, top_m - _GRASP_DEPTH_M, workspace.box.min[2] + _SAG_M - below_tcp_m)
    if workspace.floor_z_m is not None:
        # Hinged fingers reach further as they close, and a grasp that finds nothing closes all the way.
        further_m = float((gripper.fingertips.ends_m @ along).max()) - PAD_M - below_tcp_m
        lowest_m = max(lowest_m, workspace.floor_z_m + object_margin_m(policy) + PAD_M + further_m + _SAG_M)
    highest_m = top_m - _LEAST_DEPTH_M
    if lowest_m >= highest_m:
        return [highest_m]
    heights_m: list[float] = np.linspace(
        lowest_m, highest_m, 1 + math.ceil((highest_m - lowest_m) / _DEPTH_STEP_M)
    ).tolist()
    return heights_m


def _blocker(found: Violation) -> str:
    zone = str(found.detail.get("zone"))
    names = {
        "OBJECT_COLLISION": zone,
        "KEEP_OUT": f"zone {zone}",
        "FLOOR": f"the {FLOOR}",
        "WORKSPACE": "workspace.box",
    }
    return names[found.code]
