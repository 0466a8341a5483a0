"""One link meets one unlisted obstacle. Every force here is the simulator's truth, not what the guard measured."""

import math
from dataclasses import dataclass

import numpy as np

from armguard_mcp.contract.wire import Failure
from armguard_mcp.envelope import Conditions
from armguard_mcp.model.trajectory import Trajectory
from evaluation.motions import moving_links, obstacle_ahead
from support.actuations import approved
from support.skipping import on_a_skipping_bench

_ROOM = {"workspace.keep_out": [], "workspace.box.min": [-0.9, -0.9, 0.03], "workspace.box.max": [0.9, 0.9, 1.1]}
_TRIES_PER_STRIKE = 150
_GRAZE_N = 5.0
_QUIET_NM = 0.5


@dataclass(frozen=True)
class Strike:
    """
    Attributes:
        lasting_n: Once the arm has come to rest.
        estimate_n: The plan's own, under a policy that gives the obstacle's stiffness.
        remembered_off_m: From the place that the guard remembers to the obstacle.
    """

    link: str
    stiffness_n_per_m: float
    limit_n: float
    peak_n: float
    lasting_n: float
    estimate_n: float
    completed: bool
    latched: bool
    in_a_blind_spot: bool
    remembered_off_m: float | None
    torques_nm: tuple[float, ...]


def strike_each_link(stiffness_n_per_m: float, count: int, seed: int) -> list[Strike]:
    """Every other motion is at full speed. The rest are slow and end just past the contact, so they may complete."""

    async def work(bench):
        rng, strikes = np.random.default_rng([seed, round(stiffness_n_per_m)]), []
        for link in list(moving_links(bench.robot.cell.arm))[1:]:  # the first only turns on the spot
            own = []
            for _ in range(_TRIES_PER_STRIKE * count):
                if len(own) < count and (found := await _try(bench, link, stiffness_n_per_m, rng, slow=len(own) % 2)):
                    own.append(found)
            assert len(own) == count, f"{link} could be made to strike only {len(own)} times"
            strikes += own
        return strikes

    return on_a_skipping_bench(_ROOM | {"force.contact_stiffness_n_per_m": stiffness_n_per_m}, work)


async def _try(bench, link, stiffness_n_per_m, rng, *, slow):
    arm, envelope = bench.robot.cell.arm, bench.kernel.mode.envelope
    start_rad, body = rng.normal(bench.policy.robot.home_joint_positions, 0.45), moving_links(arm)[link][0]
    step_rad = rng.normal(0, 0.25, 7) * (rng.random(7) < 0.5)
    step_rad[rng.integers(min(body, 4))] = rng.choice([-1, 1]) * rng.uniform(0.3, 0.7)
    if not envelope.clear_segment(start_rad, start_rad + step_rad, Conditions()):
        return None
    straight = Trajectory(arm.joint_names, np.array([0.0, 1.0]), np.array([start_rad, start_rad + step_rad]))
    share = rng.uniform(0.4, 0.7)
    if (corners := obstacle_ahead(bench, straight, link, share)) is None:
        return None
    # A slow one goes on until the joint that turns most is up to 0.08 rad further.
    end_share = min(1.0, share + rng.uniform(0.01, 0.08) / np.abs(step_rad).max()) if slow else 1.0
    await bench.start_over(start_rad)
    scaling, goal_rad = 0.05 if slow else 1.0, (start_rad + end_share * step_rad).tolist()
    plan = await bench.call(
        "plan_to_joints", joint_positions=goal_rad, velocity_scaling=scaling, acceleration_scaling=1
    )
    if isinstance(plan, Failure) or not plan["executable"]:
        return None
    bench.sim("obstacle", **corners, stiffness_n_per_m=stiffness_n_per_m)
    await bench.settle()
    bench.sim("trace")
    result = await approved(bench, "execute_plan", plan_id=plan["plan_id"])
    await bench.settle(1.0)
    return _measured(bench, link, plan, result, corners)


def _measured(bench, link, plan, result, corners):
    trace, force = bench.sim("trace", on=False), bench.policy.force
    sizes_n = [math.hypot(*forces_n.get("obstacle", (0, 0, 0))) for forces_n in trace["forces_by_n"]]
    on_links_n = trace["link_forces_n"][int(np.argmax(sizes_n))]
    if max(sizes_n) < _GRAZE_N or max(on_links_n, key=lambda name: math.hypot(*on_links_n[name])) != link:
        return None
    torques_nm, hits = np.array(bench.robot.cell.surroundings.torques_nm), bench.kernel.observer.snapshot().around.hits
    linear = bench.robot.cell.arm.jacobian(trace["positions_rad"][-1])[:3]
    has_short_levers = np.abs(torques_nm).max() < sizes_n[-1] * force.joint_torque_noise_nm / force.max_contact_force_n
    seems_on_the_hand = np.abs(torques_nm - np.linalg.pinv(linear) @ linear @ torques_nm).max() <= _QUIET_NM
    is_behind_the_hand = moving_links(bench.robot.cell.arm)[link][0] < len(torques_nm)
    place_m = hits[-1].position_m if hits else None
    return Strike(
        link=link,
        stiffness_n_per_m=force.contact_stiffness_n_per_m,
        limit_n=force.max_contact_force_n,
        peak_n=round(max(sizes_n), 1),
        lasting_n=round(sizes_n[-1], 1),
        estimate_n=plan["estimated_impact_n"],
        completed=not isinstance(result, Failure) and result["status"] == "completed",
        latched=bench.kernel.latch.engaged,
        in_a_blind_spot=bool(is_behind_the_hand and (has_short_levers or seems_on_the_hand)),
        remembered_off_m=place_m and round(math.dist(place_m, np.clip(place_m, *corners.values())), 3),
        torques_nm=tuple(torques_nm.round(1).tolist()),
    )
