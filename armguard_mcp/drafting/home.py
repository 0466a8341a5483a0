"""Chooses the home posture, and finds the pairs of links whose shapes overlap there by design."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armguard_mcp.drafting.limits import JointRange
from armguard_mcp.drafting.moveit_files import Srdf
from armguard_mcp.envelope.collisions import PLANNING_PAD_M
from armguard_mcp.envelope.exemptions import are_joined, keeps_its_height
from armguard_mcp.envelope.scene import Pair
from armguard_mcp.errors import ArmguardError
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import load_links
from armguard_mcp.model.obstacles import Obstacle
from armguard_mcp.model.proximity import Budget, DistanceQuery
from armguard_mcp.model.rotations import Array, pose_matrix
from armguard_mcp.model.stretches import bare_stretches

MARGIN_M = 0.01
_DOWN = np.array([0.0, 0.0, -1.0])
_STATE_NAMES = ("ready", "home")
_LIMIT_ROOM_RAD = 0.25
_LEAST_SINGULAR_VALUE = 0.1  # with lengths in units of the arm's reach
_SEEDS, _MOST_TRIED = 400, 40
# Where the tool may be at home, in reaches out and up. A stiff wrist points down only further out, or lower.
_SPOTS = ((0.5, 0.4), (0.55, 0.4), (0.5, 0.28), (0.5, 0.17))
# Spare joints are pulled toward zero, but only once each seed has found its own branch, and not at the end.
_PULLS = (0.0,) * 15 + (0.07,) * 40 + (0.0,) * 10
_SAMPLED_POSTURES = 24
_STEPS = 10_000_000


@dataclass(frozen=True)
class Home:
    """`source` says where the posture is from, and `problem` why the arm's present one was not taken."""

    positions_rad: tuple[float, ...]
    source: str
    overlapping: tuple[tuple[str, str], ...]
    problem: str = ""


def span_m(arm: Arm) -> float:
    """Return about how far the tool can be from the second joint, which is what makers call the reach."""
    postures = np.random.default_rng(0).uniform(-np.pi, np.pi, (2000, len(arm.joint_names)))
    shoulder_m = arm.body_poses(postures)[min(2, len(arm.joint_names)), :, :3, 3]
    return max(float(np.linalg.norm(arm.tcp_pose(postures)[:, :3, 3] - shoulder_m, axis=1).max()), 0.05)


def floor_z_m(arm: Arm) -> float:
    """Return the base frame's plane or, for an arm that hangs from there, the lowest that it could reach."""
    (_, _, shoulder_m) = arm.body_poses(np.zeros(len(arm.joint_names)))[min(2, len(arm.joint_names)), :3, 3]
    return 0.0 if shoulder_m > MARGIN_M else round(float(shoulder_m) - span_m(arm), 2)


def choose_home(arm: Arm, ranges: Sequence[JointRange], srdf: Srdf, present_rad: Sequence[float] | None) -> Home:
    """Take the first that is clear of the arm's present posture, the SRDF's `ready` or `home`, and computed ones."""
    lower, upper = np.array([(each.lower_rad, each.upper_rad) for each in ranges]).T
    contacts = _Contacts(arm, srdf, lower, upper)
    problems: list[str] = []
    for candidate, source in _candidates(arm, srdf, lower, upper, present_rad):
        posture = candidate.round(3) + 0.0
        outside = np.array(arm.joint_names)[(posture < lower) | (posture > upper)]
        problem, overlapping = (f"{outside[0]} is beyond its limits", []) if len(outside) else contacts.at(posture)
        if not problem:
            why_not_present = problems[0] if problems and present_rad is not None else ""
            return Home(tuple(posture.tolist()), source, tuple(overlapping), why_not_present)
        problems.append(problem)
    raise ArmguardError(
        f"no posture was found in which the arm is clear: in the first one tried, {problems[0]}. Check the URDF's "
        "<collision> shapes, or pass --srdf with the pairs of links that may touch"
    )


def _candidates(
    arm: Arm, srdf: Srdf, lower: Array, upper: Array, present_rad: Sequence[float] | None
) -> Iterator[tuple[Array, str]]:
    if present_rad is not None:
        yield np.array(present_rad), "where the arm stood"
    reach_m = span_m(arm)
    for wanted, (name, state) in itertools.product(_STATE_NAMES, srdf.states):
        if name.lower() == wanted and state.keys() >= set(arm.joint_names):
            posture = np.array([[state[joint] for joint in arm.joint_names]])
            if np.isfinite(posture).all() and _unfitness(arm, posture, lower, upper, reach_m)[0] == 0:
                yield posture[0], f"the SRDF's `{name}`"
    for posture in _computed(arm, lower, upper, reach_m):
        yield posture, "computed"


def _pointing(arm: Arm, tcp_poses: Array) -> Array:
    """The way that the tool points: along its z, unless that is across the last joint and it stands out elsewhere."""
    offset = arm.tcp_offset
    is_along_z = abs(offset[2, 2]) > 0.9 or np.linalg.norm(offset[:3, 3]) < 0.01
    in_tcp = np.eye(3)[2] if is_along_z else offset[:3, 3] @ offset[:3, :3] / np.linalg.norm(offset[:3, 3])
    directions: Array = tcp_poses[:, :3, :3] @ in_tcp
    return directions


def _unfitness(arm: Arm, postures: Array, lower: Array, upper: Array, reach_m: float) -> Array:
    """How far each posture falls short of one to work from: tool down, and far from limits and singularities."""
    poses, jacobians = arm.tcp_pose_and_jacobian(postures)
    scaled = jacobians / np.array([reach_m] * 3 + [1.0] * 3)[:, None]
    shortfalls = (
        1 - np.linalg.svd(scaled, compute_uv=False)[:, -1] / _LEAST_SINGULAR_VALUE,
        1 - np.minimum(postures - lower, upper - postures).min(axis=1) / _LIMIT_ROOM_RAD,
        0.9 - _pointing(arm, poses) @ _DOWN,
    )
    total: Array = np.maximum(shortfalls, 0.0).sum(axis=0)
    return total


def _computed(arm: Arm, lower: Array, upper: Array, reach_m: float) -> Array:
    """Postures with the tool pointing down in front of the base, the best first: elbow up, and joints near zero."""
    count, floor_m = len(arm.joint_names), floor_z_m(arm)
    room = np.minimum((upper - lower) / 4, 1.05 * _LIMIT_ROOM_RAD)
    low, high = lower + room, upper - room
    rest = np.clip(0.0, low, high)
    foot_m = arm.body_origins[0, :3, 3]
    out_m, up_m = reach_m * np.resize(_SPOTS, (_SEEDS, 2)).T
    height_m = np.maximum(floor_m + up_m, foot_m[2] - 0.5 * reach_m)
    target_m = np.column_stack((foot_m[0] + out_m, np.full(_SEEDS, foot_m[1]), height_m))
    q = np.clip(rest + np.random.default_rng(0).uniform(-2.5, 2.5, (_SEEDS, count)), low, high)
    for pull in _PULLS:  # damped least squares
        poses, jacobians = arm.tcp_pose_and_jacobian(q)
        pointing = _pointing(arm, poses)
        errors = np.hstack(((target_m - poses[:, :3, 3]) / reach_m, _DOWN - pointing))
        turning = np.cross(jacobians[:, 3:], pointing[:, :, None], axis=1)
        slopes = np.concatenate((jacobians[:, :3] / reach_m, turning), axis=1)
        gradient = np.einsum("kij,ki->kj", slopes, errors) + pull**2 * (rest - q)
        curvature = slopes.transpose(0, 2, 1) @ slopes + (pull**2 + 0.01) * np.eye(count)
        q = np.clip(q + np.linalg.solve(curvature, gradient[..., None])[..., 0].clip(-0.4, 0.4), low, high)
    heights = arm.body_poses(q)[1:, :, 2, 3] / reach_m
    cost = 100 * (_unfitness(arm, q, lower, upper, reach_m) + np.linalg.norm(errors, axis=1))
    ranked: Array = q[
        np.argsort(cost - 10 * (heights.mean(axis=0) + heights.max(axis=0)) + 0.3 * np.abs(q - rest).sum(axis=1))
    ]
    distinct = np.sort(np.unique(ranked.round(1), axis=0, return_index=True)[1])
    return ranked[distinct[:_MOST_TRIED]]


class _Contacts:
    """What touches at a posture. The shapes are built once, where an `Envelope` for each posture would take seconds."""

    def __init__(self, arm: Arm, srdf: Srdf, lower: Array, upper: Array) -> None:
        self._arm, self._srdf = arm, srdf
        shaped, _ = load_links(arm)
        links = sorted([*shaped, *bare_stretches(arm, shaped)], key=lambda link: link.body)
        half_m = 4 * max(arm.reach_m, 1.0)
        floor = Obstacle("the floor", pose_matrix((0.0, 0.0, floor_z_m(arm) - half_m)), (half_m, half_m, half_m))
        self._to_floor = [Pair(link, floor) for link in links if not keeps_its_height(arm, link.name)]
        self._pairs = [
            Pair(outer, inner)
            for inner, outer in itertools.combinations(links, 2)
            if inner.body != outer.body and not are_joined(arm, inner, outer, links)
        ]
        low = np.minimum(np.maximum(lower, -np.pi), upper)
        self._samples = np.random.default_rng(0).uniform(
            low, np.minimum(upper, low + 2 * np.pi), (_SAMPLED_POSTURES, len(low))
        )

    def at(self, posture: Array) -> tuple[str, list[tuple[str, str]]]:
        """Return what is wrong with a posture, if anything, and the pairs that touch there and may."""
        for pair in self._to_floor:
            if self._is_within(pair, posture, MARGIN_M + PLANNING_PAD_M):
                return f"{pair.link.name} is within {1000 * MARGIN_M:g} mm of the floor", []
        overlapping = []
        for pair in (pair for pair in self._pairs if self._is_within(pair, posture, PLANNING_PAD_M)):
            names = pair.other.name, pair.link.name
            always = (self._is_within(pair, sample, PLANNING_PAD_M) for sample in self._samples)
            if frozenset(names) not in self._srdf.unchecked and not all(always):
                return f"{names[0]} touches {names[1]}", []
            overlapping.append(names)
        return "", list(dict.fromkeys(overlapping))

    def _is_within(self, pair: Pair, posture: Array, distance_m: float) -> bool:
        query, opening_m = DistanceQuery(distance_m, distance_m, any_breach=True), (0.0, self._arm.max_opening_m or 0.0)
        return pair.approach(self._arm.body_poses(posture[None]), opening_m, query, Budget(_STEPS)) is not None
