"""Runs the steps of a plan in turn, each admitted by itself, until one fails. A plain move has one step."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from armguard_mcp.envelope.certify import GRASP_TOLERANCE_M, FingerMove
from armguard_mcp.errors import ArmguardError, RobotError
from armguard_mcp.guard.manipulation.fingers import Fingers
from armguard_mcp.guard.manipulation.hits import locate_hit
from armguard_mcp.guard.manipulation.scene import SceneState
from armguard_mcp.guard.manipulation.strokes import StrokeRun
from armguard_mcp.guard.safety.actions import Move, MoveFingers
from armguard_mcp.guard.safety.activities import Activity
from armguard_mcp.guard.safety.admission import Describe
from armguard_mcp.guard.safety.brake import Halt
from armguard_mcp.guard.safety.checks import gripper_limits
from armguard_mcp.guard.safety.kernel import Kernel
from armguard_mcp.guard.safety.plans import Plan
from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.guard.safety.reasons import StopCode, StopReason
from armguard_mcp.guard.safety.watch import Permit


@dataclass
class StepRunner:
    """The activity holds its slots from the plan's first check to its end, and afterwards the reasons for a stop.

    Attributes:
        after_contact: Gives the plan again, with the steps after this number made to start where a touch has ended.
        sent: Something has gone to the robot.
        halt: How the arm was stopped, if it was.
        remark: What the last stroke measured.
        elapsed_s: How long the steps took.
    """

    kernel: Kernel
    scene: SceneState
    activity: Activity
    plan: Plan
    describe: Describe
    after_contact: Callable[[Plan, int], Awaitable[Plan]]
    number: int = 0
    sent: bool = False
    halt: Halt | None = None
    remark: str = ""
    elapsed_s: float = 0.0

    async def run(self) -> None:
        """Raises the refusal of the first step, unless a stop caused it. That of a later step becomes a reason."""
        activity, certificate, began_s = self.activity, self.plan.certificate, self.kernel.robot.now_s()
        for self.number in range(1, len(certificate.steps) + 1):
            step = self.plan.certificate.steps[self.number - 1]
            try:
                move = self._stroke if step.conditions.stroke else self._move
                await (self._grip(step.fingers) if step.fingers else move())
                if self.sent and certificate.has_steps and step.conditions.touching:
                    await self._end_touch(is_place=step.conditions.held is not None)
            except ArmguardError as error:
                if not (self.sent or (activity.committed and activity.reasons)):
                    raise
                if not activity.reasons:
                    activity.interrupt(StopReason(StopCode.STEP_FAILED, str(error)))
            if activity.reasons or self.kernel.policy.dry_run:
                break
        self.elapsed_s = self.kernel.robot.now_s() - began_s
        if self.sent and certificate.has_steps and not activity.reasons:
            with contextlib.suppress(RobotError):  # the work is done, and the next plan looks again
                await self.scene.refresh()
        if self.sent and activity.reasons:
            # Between legs nothing of ours moves the arm, but standstill is measured all the same.
            self.halt = self.halt or await self.kernel.supervisor.halt(activity)

    @property
    def cause(self) -> str:
        """Why the plan was cut short and, for a pick or a place, at which step."""
        certificate, held = self.plan.certificate, self.scene.view()[2].held
        if not certificate.has_steps:
            return self.activity.cause
        where = f"step {self.number} of {len(certificate.steps)} ({certificate.steps[self.number - 1].name})"
        return f"{where}: {self.activity.cause}" + (f"; the fingers are still closed on {held.label}" if held else "")

    async def _move(self) -> None:
        kernel, start_rad = self.kernel, self.plan.certificate.steps[self.number - 1].trajectory.positions_rad[0]
        baseline_n = self.scene.touches.series_baseline_n(kernel.mode.configured().arm.tcp_pose(start_rad)[:3, 3])
        if self.plan.certificate.has_steps:  # its touch begins in the air, and the load may not be what it was
            baseline_n = None
        move = Move(plan=self.plan, number=self.number, rested_rad=self._rested_rad(), series_baseline_n=baseline_n)
        if permit := await kernel.gate.admit(self.activity, move, self.describe):
            self.sent = True
            if move.step.trajectory.duration_s:
                self.scene.setpoint.forget()
            self.halt = await kernel.supervisor.run(permit)
            self._note_end(move, permit)

    async def _stroke(self) -> None:
        run = StrokeRun(self.kernel, self.scene, self.activity, self.plan, self.number)
        press = replace(run.action, rested_rad=self._rested_rad())
        if permit := await self.kernel.gate.admit(self.activity, press, self.describe):
            self.scene.setpoint.forget()
            try:
                self.halt = await self.kernel.supervisor.run(permit)
                self._note_end(press, permit)
            finally:
                self.remark = await run.conclude()

    async def _end_touch(self, *, is_place: bool) -> None:
        """A place goes on only if its touch has met something, and a pick only if it has not."""
        codes = [reason.code for reason in self.activity.reasons]
        if is_place and not codes:
            raise ArmguardError(
                "nothing met the load, so it was not let go. Find what it is to stand on, and ask again"
            )
        if codes == [StopCode.CONTACT] and self.halt and self.halt.standstill:
            self.activity.go_on()
            self.halt = None
            if not is_place:
                raise ArmguardError("the fingers met something on their way down. Back off straight up")
            self.plan = self.activity.plan = await self.after_contact(self.plan, self.number)

    def _rested_rad(self) -> tuple[float, ...] | None:
        start_rad = self.plan.certificate.steps[self.number - 1].trajectory.positions_rad[0].tolist()
        return self.scene.setpoint.rested_rad(start_rad, self.kernel.plans.generation)

    async def _grip(self, step: FingerMove) -> None:
        limits = gripper_limits(self.kernel.policy)
        squeeze = (step.force_n, GRASP_TOLERANCE_M, GRASP_TOLERANCE_M)
        command = GripperCommand(
            step.kind, step.width_m, limits.max_speed_mps, *(squeeze if step.kind == "grasp" else ())
        )
        action = MoveFingers(plan=self.plan, number=self.number, rested_rad=self._rested_rad(), command=command)
        result = await Fingers(self.kernel, self.scene).actuate(self.activity, action, self.describe)
        if not result.ok:
            raise ArmguardError(result.message)

    def _note_end(self, move: Move, permit: Permit) -> None:
        if self.activity.goal is None:
            return
        envelope, conditions, joints = permit.envelope, move.step.conditions, self.kernel.observer.sensors.joints()
        end_rad = joints.usable.positions_rad if joints.usable else move.step.trajectory.positions_rad[-1]
        if conditions.held and joints.usable and not self.activity.reasons:
            goal_rad = move.step.trajectory.positions_rad[-1].tolist()
            self.scene.setpoint.note(goal_rad, joints.usable.positions_rad, self.kernel.plans.generation)
        if samples := self.activity.collision:
            stopped_rad = joints.sample.positions_rad if joints.sample else tuple(end_rad)
            if hit := locate_hit(envelope, move.step, permit.snapshot, stopped_rad, samples):
                self.scene.hits.add(hit)
                self.kernel.audit.record("collision", plan_id=self.plan.plan_id, link=hit.link, position=hit.position_m)
        if conditions.touching:
            baseline_n = move.series_baseline_n or permit.snapshot.wrench.require().force_n
            in_contact = any(reason.code is StopCode.CONTACT for reason in self.activity.reasons)
            end_m = envelope.arm.tcp_pose(end_rad)[:3, 3].tolist()
            self.scene.touches.note_touch(end_m, conditions.touching, baseline_n, in_contact=in_contact)
        else:
            is_outside = bool(conditions.touched and envelope.judge_posture(end_rad, None, conditions))
            self.scene.touches.note_move(needs_way_back=is_outside)
