"""`armguard check POLICY --against STATE_DIR`: what a policy would have made of the motions that were recorded.

Each plan is judged as it ran, in the scene that it ran in. A planner that knew the policy might have found another way.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from armguard_mcp.audit.commands import harmless
from armguard_mcp.audit.recordings.catalogue import Entry, newest_first
from armguard_mcp.audit.recordings.reader import Recording
from armguard_mcp.audit.recordings.setups import load_setup
from armguard_mcp.audit.selection import Period
from armguard_mcp.contract.shapes import Violation
from armguard_mcp.envelope import Conditions, Envelope, Verdict
from armguard_mcp.envelope.certify import FingerMove, Step, combine, judge_finger_move
from armguard_mcp.envelope.verdict import first_sentence
from armguard_mcp.errors import ArmguardError
from armguard_mcp.guard.safety.approvals import asks_before_moving
from armguard_mcp.guard.safety.jobs import SPARED
from armguard_mcp.guard.service.catalogue import enabled_tools
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import Policy, check_against_robot, load_policy
from armguard_mcp.text import one_line

REFUSED, SLOWED, STOPPED, ASKED = "refused", "refused at that speed", "stopped by the force limit", "newly asked about"
UNASKED, SAME, NOT_JUDGED = "no longer asked about", "the same", "not judged"
_LISTED = 10
_SLOWER = 10.0


class Finding(NamedTuple):
    outcome: str
    why: str = ""


class Rehearsal:
    """Raises `ArmguardError` if the policy or the log cannot be read, or nothing is recorded.

    Attributes:
        urdf_file: The one given or, if the policy names none either, that of the newest recording.
    """

    def __init__(self, policy_file: Path, urdf_file: Path | None, log_path: Path, period: Period) -> None:
        self._policy, self._log_path = load_policy(policy_file), log_path
        self._entries = [each for each in newest_first(log_path) if each.is_execution and each.is_in(period)][::-1]
        if all(entry.is_dropped for entry in self._entries):  # a check of nothing would pass any policy
            when = " in that time" if period.since or period.until else ""
            raise ArmguardError(f"no recording of an execution{when} is beside {log_path}, so there is none to judge")
        self.urdf_file = urdf_file
        if not (urdf_file or self._policy.robot.urdf):
            newest = self._entries[-1]
            self.urdf_file = load_setup(newest.folder, newest.record["setup_hash"]).robot.urdf

    def report(self) -> int:
        """Print the findings. Return 1 if the policy would have hindered a motion, or one is unreadable; else 0."""
        urdf = load_urdf(self._policy.robot.urdf or self.urdf_file or share_folder() / "urdf" / "fr3.urdf")
        envelope = Envelope(self._policy, check_against_robot(self._policy, urdf))
        kept = [entry for entry in self._entries if not entry.is_dropped]
        rows: dict[str, list[str]] = defaultdict(list)
        for entry in kept:
            try:
                outcome, why = _judge(envelope, entry)
            except ArmguardError as error:
                outcome, why = NOT_JUDGED, str(error)
            what = " ".join(str(entry.record[name]) for name in ("plan_id", "goal") if name in entry.record)
            row = f"  {entry.started_at[:19]}Z {one_line(what or entry.record['tool'], 90)}"
            rows[outcome].append(harmless(row) + (why and f"\n      {harmless(one_line(why, 300))}"))
        counts = Counter({outcome: len(each) for outcome, each in rows.items()})
        told = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        print()
        print(harmless(f"Against the {len(kept)} execution(s) recorded beside {self._log_path}: {told or 'none'}."))
        if dropped := len(self._entries) - len(kept):
            print(f"{dropped} more were dropped by the guard, to keep under its cap.")
        for outcome in (REFUSED, SLOWED, STOPPED, ASKED, UNASKED, NOT_JUDGED):
            if found := rows[outcome]:
                latest = f", the last {_LISTED} of {len(found)} (--until gives earlier ones)" * (len(found) > _LISTED)
                print(f"{outcome.capitalize()}{latest}:", *found[-_LISTED:], sep="\n")
        return int(any(rows[outcome] for outcome in (REFUSED, SLOWED, STOPPED, ASKED, NOT_JUDGED)))


def _judge(envelope: Envelope, entry: Entry) -> Finding:
    policy = envelope.policy
    recording = Recording.read(entry.path(), measurements=False)
    facts, steps = recording.facts, recording.steps
    if not recording.scenes:
        return Finding(NOT_JUDGED, "its recording ends before its scene")
    if tuple(facts["joint_names"]) != policy.robot.joint_names:
        return Finding(NOT_JUDGED, "it was made with an arm of other joints")
    if facts["tool"] not in (tools := enabled_tools(policy)):
        return Finding(REFUSED, f"{facts['tool']} is not among the policy's tools")
    if why := next(_beyond_the_gripper(policy, facts, steps), None):
        return Finding(REFUSED, why)
    violations: Sequence[Violation] = ()
    around, skill = recording.scenes[0].around, policy.skills.get(facts["tool"])
    if steps:
        steps, verdict = _rejudged(envelope, steps, facts)
        violations = verdict.violations
    elif "command" in facts and facts["opening_m"] is not None:
        violations = _finger_violations(envelope, facts, around)
    if hard := [found for found in violations if found.severity == "hard"]:
        slowed = steps and not _rejudged(envelope, _slowed(steps, policy), facts)[1].rejected
        return Finding(SLOWED if slowed else REFUSED, _words(hard))
    limits_n = [
        envelope.force_limit_n(step.trajectory.positions_rad[0], step.conditions)
        if step.fingers
        else step.verdict.force_limit_n
        for step in steps
    ] or [skill.max_force_n if skill else envelope.force_limit_n(facts["start_rad"], around)]
    if why := _over_the_limit(entry, [limit_n or policy.force.max_contact_force_n for limit_n in limits_n]):
        return Finding(STOPPED, why)
    asks = asks_before_moving(policy.approval, violations, is_plan=bool(steps))
    is_covered = "request_job" in tools and policy.approval.mode != "always"
    is_covered &= {found.code for found in violations} <= SPARED
    if asks and (not facts["policy_asks"] or (facts["job_region_m"] and not is_covered)):
        return Finding(ASKED, _words(violations) or "approval.mode is always")
    return Finding(UNASKED if facts["policy_asks"] and not asks else SAME)


def _rejudged(envelope: Envelope, steps: Sequence[Step], facts: dict[str, Any]) -> tuple[list[Step], Verdict]:
    judged, opening_m = [], facts["opening_m"] or 0.0
    for step in steps:
        if step.fingers:
            here_rad = step.trajectory.positions_rad[0]
            verdict = judge_finger_move(envelope, here_rad, opening_m, step.fingers, step.conditions)
            opening_m = step.fingers.width_m
        else:
            verdict = envelope.judge(step.trajectory, step.conditions)
        judged.append(replace(step, verdict=verdict))
    return judged, combine(envelope, judged)[1] if facts["has_steps"] else judged[0].verdict


def _over_the_limit(entry: Entry, limits_n: list[float]) -> str | None:
    """Say where the measured force passed its step's new limit, unless it passed the old one anyway."""
    if (entry.record.get("peak_force_n") or np.inf) <= min(limits_n):
        return None
    recording = Recording.read(entry.path())
    scenes, (times_s, wrenches) = recording.scenes, recording.wrenches
    running = np.searchsorted([scene.time_s for scene in scenes[1:]], times_s, "right")
    forces_n = np.nan_to_num(np.linalg.norm(wrenches[:, :3], axis=1), posinf=0.0) * (times_s >= 0)
    old_n, new_n = np.array([(scene.max_force_n, limits_n[scene.step - 1]) for scene in scenes])[running].T
    if (forces_n > old_n).any() or not (forces_n > new_n).any():
        return None
    worst = (forces_n - new_n).argmax()
    return f"the force reached {forces_n[worst]:.1f} N at {times_s[worst]:.2f} s, over the limit of {new_n[worst]:g} N"


def _slowed(steps: Sequence[Step], policy: Policy) -> list[Step]:
    """The same paths, as much slower as the policy's longest duration lets them be."""
    whole_s = sum(step.trajectory.duration_s for step in steps)
    factor = min(_SLOWER, 0.99 * policy.motion.max_duration_s / (whole_s or 1.0))

    def stretched(path: Trajectory) -> Trajectory:
        rates = enumerate((path.velocities_radps, path.accelerations_radps2), 1)
        slower = (None if rate is None else rate / factor**order for order, rate in rates)
        return Trajectory(path.joint_names, path.times_s * factor, path.positions_rad, *slower)

    return [replace(step, trajectory=stretched(step.trajectory)) for step in steps] if factor > 1 else list(steps)


def _beyond_the_gripper(policy: Policy, facts: dict[str, Any], steps: Sequence[Step]) -> Iterator[str]:
    """A step takes its speed and force from the policy, so only its width can be out of range."""
    commands = [{"width_m": step.fingers.width_m} for step in steps if step.fingers]
    commands += [facts["command"]] if facts.get("command", {}).get("kind") in ("move", "grasp") else []
    for command in commands:
        if (limits := policy.gripper) is None or "gripper" not in policy.tools.enabled:
            yield "the policy does not enable the gripper"
            return
        for name, lowest, highest in (
            ("width_m", limits.min_width_m, limits.max_width_m),
            ("speed_mps", 0.0, limits.max_speed_mps),
            ("force_n", 0.0, limits.max_grasp_force_n),
        ):
            if not lowest <= command.get(name, lowest) <= highest:
                yield f"{name} {command[name]:g} is outside the policy's range of {lowest:g} to {highest:g}"


def _finger_violations(envelope: Envelope, facts: dict[str, Any], around: Conditions) -> Sequence[Violation]:
    command, opening_m = facts["command"], facts["opening_m"]
    is_homing = command["kind"] == "home"
    width_m = envelope.arm.max_opening_m or 0.0 if is_homing else command["width_m"]
    move = FingerMove("", "move" if command["kind"] == "move" else "grasp", width_m)
    found = judge_finger_move(envelope, np.array(facts["start_rad"]), opening_m, move, around).violations
    # A plan's step always lets go of what is held. A command alone may only squeeze again.
    return found if is_homing or width_m > opening_m else [each for each in found if each.severity == "hard"]


def _words(violations: Sequence[Violation]) -> str:
    first = {found.code: found for found in reversed(violations)}
    return " ".join(f"{code}: {first_sentence(found.message)}" for code, found in reversed(first.items()))
