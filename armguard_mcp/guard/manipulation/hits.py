"""Where the arm has hit something. That only makes plans ask, so a wrong guess costs a question."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from armguard_mcp.envelope import Envelope
from armguard_mcp.envelope.certify import Step
from armguard_mcp.guard.manipulation.stored import StoredFile
from armguard_mcp.guard.safety.ports import TorqueSample, WrenchSample
from armguard_mcp.guard.safety.sensors import torques_defect, wrench_defect
from armguard_mcp.guard.safety.snapshot import Snapshot
from armguard_mcp.guard.timestamps import utc_text
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.hulls import spread_directions
from armguard_mcp.model.objects import HIT_RADIUS_M, Hit
from armguard_mcp.model.rotations import Array

_NORMALS = spread_directions(64)
_PATH_SAMPLES = 400
# A surface leads if the cosine between its normal and its velocity is over this.
_LEADING = 0.2
_BEYOND_THE_SURFACE_M = 0.01
_LEAST_TORQUE_NM = 1.0
# A smaller change in the wrench is noise, as before a reflex that no contact caused.
_NOISE_N, _NOISE_NM = 2.0, 0.3
# Of places that explain the torques equally well, the likeliest needs little force or friction, and meets squarely.
_COST_PER_N, _SLANT_COST, _GLANCING_COST = 0.0002, 0.03, 0.05
_FRICTION_LEVER_M = 0.02


class _Stored(BaseModel):
    format: Literal[1] = 1
    hits: tuple[Hit, ...] = ()


class Hits:
    """They outlast the guard, in a file, until an operator has them forgotten."""

    def __init__(self, path: Path) -> None:
        self._file = StoredFile(path)
        self.all = self._file.read(_Stored(), "Check that the cell is clear, then delete the file").hits

    def add(self, hit: Hit) -> None:
        """A new hit at about the same place replaces the old one."""
        self._keep((*(old for old in self.all if math.dist(old.position_m, hit.position_m) > HIT_RADIUS_M / 5), hit))

    def forget(self) -> None:
        self._keep(())

    def close(self) -> None:
        self._file.close()

    def _keep(self, hits: tuple[Hit, ...]) -> None:
        self.all = hits
        self._file.write(_Stored(hits=hits))


def locate_hit(
    envelope: Envelope,
    step: Step,
    start: Snapshot,
    stopped_rad: tuple[float, ...],
    samples: tuple[WrenchSample | None, TorqueSample | None],
) -> Hit | None:
    """Find the leading surface whose push best explains the joints' torques. A push from behind is no collision."""
    arm, path = envelope.arm, step.trajectory
    positions_rad, velocities_radps, _ = path.sample(np.linspace(0.0, path.duration_s, _PATH_SAMPLES)[1:-1])
    heading = velocities_radps[np.abs(positions_rad - stopped_rad).max(axis=1).argmin()]
    torques_nm, is_at_the_hand = _torques_nm(arm, start, stopped_rad, *samples)
    if torques_nm @ heading <= 0.05 * np.linalg.norm(torques_nm) * np.linalg.norm(heading):
        return None
    poses, best, least_cost = arm.body_poses(stopped_rad), None, math.inf
    for link in envelope.links(step.conditions):
        if link.body < (len(heading) if is_at_the_hand else 1):
            continue
        pose, hull = poses[link.body], link.hull_over(step.conditions.opening_m or (0.0, arm.max_opening_m or 0.0))
        corners_m = hull.outline.points[:, (_NORMALS @ hull.outline.points[:3]).argmax(axis=1)]
        middles_m = np.insert(link.spheres[:, :3], 3, 1.0, axis=1).T
        # The corners, and points half way in, since a flat side has no corner where it is hit.
        points_m = (pose[:3] @ np.hstack([corners_m, *((corners_m + each[:, None]) / 2 for each in middles_m.T)])).T
        normals = np.tile(_NORMALS @ pose[:3, :3].T, (1 + len(link.spheres), 1))
        costs = _costs(poses[1 : link.body + 1], points_m, normals, torques_nm, heading)
        if costs.min() < least_cost:
            least_cost, normal = costs.min(), normals[costs.argmin()]
            beyond_m = (pose[:3] @ corners_m)[:, costs.argmin() % len(_NORMALS)] - points_m[costs.argmin()]
            depth_m = beyond_m @ normal + hull.outline.radius_m + _BEYOND_THE_SURFACE_M
            x, y, z = (points_m[costs.argmin()] + depth_m * normal).round(4).tolist()
            best = Hit((x, y, z), link.name, utc_text())
    return best


def _costs(joints: Array, points_m: Array, normals: Array, torques_nm: Array, heading: Array) -> Array:
    """How badly a force at each point explains the torques, given the poses of the joints that carry the points."""
    linear = np.zeros((len(points_m), len(torques_nm), 3))
    linear[:, : len(joints)] = np.cross(joints[:, :3, 2], points_m[:, None] - joints[:, :3, 3])
    # What the torques leave open of the force is taken to be along the normal.
    along_nm = (linear @ normals[..., None])[..., 0]
    normal_n = np.maximum(along_nm @ torques_nm / ((along_nm**2).sum(axis=1) + 1e-6), 0.0)
    rest_nm = torques_nm - normal_n[:, None] * along_nm
    grams = linear.swapaxes(1, 2) @ linear + _FRICTION_LEVER_M**2 * np.eye(3)
    friction_n = np.linalg.solve(grams, linear.swapaxes(1, 2) @ rest_nm[..., None])
    misfit = np.linalg.norm(rest_nm - (linear @ friction_n)[..., 0], axis=1) / np.linalg.norm(torques_nm)
    slant = np.linalg.norm(friction_n, axis=(1, 2)) / (normal_n + 1e-6)
    velocities = heading @ linear
    facing = (velocities * normals).sum(axis=1) / (np.linalg.norm(velocities, axis=1) + 1e-9)
    costs: Array = misfit + _SLANT_COST * slant + _GLANCING_COST * (1 - facing) + _COST_PER_N * normal_n
    return np.where(facing > _LEADING, costs, math.inf)


def _torques_nm(
    arm: Arm, start: Snapshot, q: tuple[float, ...], wrench: WrenchSample | None, torques: TorqueSample | None
) -> tuple[Array, bool]:
    """Return the change in the joints' torques, and whether that had to be worked out from the wrench."""
    if torques and not torques_defect(torques) and (before := start.torques.usable):
        changes_nm = np.subtract(torques.torques_nm, before.torques_nm)
        if np.abs(changes_nm).max() > _LEAST_TORQUE_NM:
            return changes_nm, False
    if wrench is None or wrench_defect(wrench) or (first := start.wrench.usable) is None:
        return np.zeros(len(q)), True
    pose = arm.frame_pose(first.frame_id, q)
    force_n = pose[:3, :3] @ np.subtract(wrench.force_n, first.force_n)
    torque_nm = pose[:3, :3] @ np.subtract(wrench.torque_nm, first.torque_nm)
    if np.linalg.norm(force_n) < _NOISE_N and np.linalg.norm(torque_nm) < _NOISE_NM:
        return np.zeros(len(q)), True
    at_tcp = np.concatenate([force_n, torque_nm + np.cross(pose[:3, 3] - arm.tcp_pose(q)[:3, 3], force_n)])
    return at_tcp @ arm.jacobian(q), True
