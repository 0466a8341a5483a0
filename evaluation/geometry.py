"""Judge the envelope's accepted and refused plans with an independent oracle, and time the check.

Most plans are found by bisecting on the envelope's verdict, so they graze a zone, the floor or the arm itself.
pinocchio measures them, with a spline of its own, on Franka's meshes in $ARMGUARD_FR3_MESHES. Without those it uses the
bundled model, which proves the checker but not the model.
"""

import argparse
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.urdf import load_urdf, parse_urdf
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import PlanRequest, PoseGoal
from armguard_mcp.policy import Policy, bundled_policy_path, load_policy
from evaluation.geometry_cases import COLLISION_CODES, Case, cases
from evaluation.geometry_fit import measure_fit
from evaluation.geometry_scaling import growth, measure_costs
from evaluation.geometry_vendor import bundled_urdf, vendor_disabled_pairs, vendor_folder, vendor_urdf
from evaluation.oracle import Oracle

NO_MESHES = "The vendor meshes are absent: this run proves the checker, but not the bundled model."

_EXEMPT = {(f"fr3_link{index}", "robot_base_column") for index in range(3)}
_ROUNDING_M = 1e-6
_LOOK_BEYOND_M = 0.03
# The envelope also checks the line from the palm to the TCP, so the oracle gets a needle there.
_NEEDLE = '<collision><origin xyz="0 0 -0.019"/><geometry><box size="1e-5 1e-5 0.038"/></geometry></collision>'


@dataclass
class Tally:
    """The oracle's findings on one model. A refusal is needless if the motion clears the margin by `allowance_m`."""

    allowance_m: float
    accepted: Counter[str] = field(default_factory=Counter)
    refused: int = 0
    least_accepted_m: float = _LOOK_BEYOND_M
    least_accepted_self_m: float = _LOOK_BEYOND_M
    most_refused_m: float = 0.0
    most_refused_self_m: float = 0.0
    misses: list[str] = field(default_factory=list)

    def add(self, case: Case, oracle: Oracle) -> None:
        """Put one case to the oracle."""
        if not case.verdict.rejected:
            self._add_accepted(case, oracle)
        elif codes := COLLISION_CODES & {violation.code for violation in case.verdict.violations}:
            self._add_refused(case, oracle, codes)

    def _add_accepted(self, case: Case, oracle: Oracle) -> None:
        self.accepted[case.family] += 1
        margin_m, claimed = case.policy.workspace.margin_m, case.verdict.clearance
        claimed_m = claimed.distance_m if claimed else 0.0
        zones = oracle.to_zones(case.trajectory, case.opening_m, case.policy, _EXEMPT, max(claimed_m, margin_m) + 0.001)
        links = oracle.between_links(case.trajectory, case.opening_m, 0.001)
        if zones.first:
            self.least_accepted_m = min(self.least_accepted_m, zones.distance_m)
        if links.first:
            self.least_accepted_self_m = min(self.least_accepted_self_m, links.distance_m)
        if zones.distance_m < margin_m:
            self._miss(case, f"intrusion: {zones}")
        if zones.distance_m < claimed_m - _ROUNDING_M:
            self._miss(case, f"clearance overstated: {claimed}, but {zones}")
        if links.distance_m <= 0:
            self._miss(case, f"self-collision: {links}")

    def _add_refused(self, case: Case, oracle: Oracle, codes: set[str]) -> None:
        self.refused += 1
        bound_m = case.policy.workspace.margin_m + self.allowance_m
        openings_m = sorted(set(case.conditions.opening_m or np.linspace(0.0, 0.08, 9)), reverse=True)
        if "CHECK_BUDGET" in codes:
            self._miss(case, "the work budget ran out")
        if codes & {"KEEP_OUT", "FLOOR"}:
            least_m = bound_m
            for opening_m in openings_m:
                if least_m >= case.policy.workspace.margin_m:
                    least_m = oracle.to_zones(case.trajectory, opening_m, case.policy, _EXEMPT, least_m).distance_m
            self.most_refused_m = max(self.most_refused_m, least_m)
            if least_m >= bound_m:
                self._miss(case, f"needless refusal: {case.verdict.violations[0].message}")
        if "SELF_COLLISION" in codes:
            # Links keep no margin from each other, but each of the two may be fitted with some to spare.
            self_bound_m = max(self.allowance_m, 2 * self.allowance_m - 0.001)
            # The vendor's SRDF never checks link2 against link6, but the two can meet.
            details = [each.detail for each in case.verdict.violations if each.code == "SELF_COLLISION"]
            named = [frozenset((detail["link"], detail["other_link"])) for detail in details]
            least_m = min(
                oracle.between_links(case.trajectory, width, self_bound_m, named).distance_m for width in openings_m
            )
            self.most_refused_self_m = max(self.most_refused_self_m, least_m)
            if least_m >= self_bound_m:
                self._miss(case, f"needless refusal: {case.verdict.violations[0].message}")

    def _miss(self, case: Case, what: str) -> None:
        self.misses.append(f"{case.family}, case {self.accepted.total() + self.refused}: {what}")


def judge_model(model: str, folder: Path | None, plans: int, seed: int, per_cell: int = 10) -> Tally:
    """Have the envelope, on the "vendor" or "bundled" model, accept so many plans, and the oracle judge them all."""
    robot = load_policy(bundled_policy_path()).robot
    bundled = load_urdf(bundled_urdf())
    truth = parse_urdf(vendor_urdf(folder)) if folder else bundled
    neighbours = {frozenset((f"fr3_link{i}", f"fr3_link{i + 1}")) for i in range(7)}
    xml = re.sub(r'(<link name="fr3_hand_tcp") ?/>', rf"\1>{_NEEDLE}</link>", truth.xml)
    oracle = Oracle(xml, robot.joint_names, vendor_disabled_pairs(folder) if folder else neighbours)
    checked = truth if model == "vendor" else bundled
    tally = Tally(allowance_m=0.001 if checked is truth else 0.011)
    arm = Arm(checked, robot.joint_names, robot.base_frame, robot.ee_frame)
    for case in cases(arm, np.random.default_rng(seed), per_cell):
        if tally.accepted.total() == plans:
            break
        tally.add(case, oracle)
    return tally


def refused_home_moves(policy: Policy, arm: Arm, moves: int, rng: np.random.Generator) -> int:
    """How many of some chained moves, to targets within 12 cm of home, get any violation."""
    pipeline, q = Pipeline(policy, arm), policy.robot.home_joint_positions
    home_m, refused = arm.tcp_pose(q)[:3, 3], 0
    for _ in range(moves):
        step = rng.normal(size=3)
        target_m = home_m + step * 0.12 * rng.random() ** (1 / 3) / np.linalg.norm(step)
        plan = pipeline.plan(PlanRequest(q, PoseGoal(tuple(target_m)), 0.1, 0.1))
        refused += bool(plan.verdict.violations)
        q = q if plan.verdict.rejected else tuple(plan.trajectory.positions_rad[-1])
    return refused


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/eval geometry", description=__doc__)
    parser.add_argument("--plans", type=int, default=2000, help="accepted plans for each model")
    parser.add_argument("--moves", type=int, default=1000, help="chained moves near home")
    parser.add_argument("--model", choices=("vendor", "bundled"), help="check only this model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(argv)
    folder, policy = vendor_folder(), load_policy(bundled_policy_path())
    if options.model == "vendor" and not folder:
        parser.error("the vendor meshes are absent: set ARMGUARD_FR3_MESHES to their folder")

    report: dict[str, object] = {"oracle": "pinocchio on the vendor meshes" if folder else NO_MESHES}
    misses: list[str] = []
    for model in [options.model] if options.model else ["vendor", "bundled"] if folder else ["bundled"]:
        urdf = parse_urdf(vendor_urdf(folder)) if folder and model == "vendor" else load_urdf(bundled_urdf())
        arm = Arm(urdf, policy.robot.joint_names, policy.robot.base_frame, policy.robot.ee_frame)
        tally = judge_model(model, folder, options.plans, options.seed)
        refused = refused_home_moves(policy, arm, options.moves, np.random.default_rng(options.seed))
        costs_ms = measure_costs(policy, arm, np.random.default_rng(options.seed))
        report[model] = vars(tally) | {
            "accepted": dict(tally.accepted),
            "home_moves_passed": f"{options.moves - refused} of {options.moves}",
            "cpu_ms": costs_ms,
            "cost_of_ten_times": growth(costs_ms),
        }
        misses += [f"{model}: {miss}" for miss in tally.misses]
        misses += [f"{model}: {refused} home moves were not executable"] if refused else []
        misses += [f"{model}: ten times the {what} cost {x} times" for what, x in growth(costs_ms).items() if x > 10]
        if folder and model == "bundled":
            fits = measure_fit(folder)
            report["fit"] = {fit.link: {"uncovered_m2": fit.uncovered_m2, "spare_m": fit.spare_m} for fit in fits}
            misses += [f"the bundled model does not fit: {fit}" for fit in fits if not fit.ok]
    report["misses"] = misses
    print(json.dumps(report, indent=2) if options.json else _as_text(report))
    return 1 if misses else 0


def _as_text(report: dict[str, object], indent: str = "") -> str:
    lines = []
    for key, value in report.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}:", _as_text(value, indent + "  ")]
        elif isinstance(value, list):
            lines += [f"{indent}{key}: {len(value)}", *(f"{indent}  {item}" for item in value)]
        else:
            lines.append(f"{indent}{key}: {round(value, 5) if isinstance(value, float) else value}")
    return "\n".join(lines)
