"""Wires the kernel's parts together. Each owns its own state, and none of them imports this."""

from collections.abc import Callable

from armguard_mcp.audit import AuditLog
from armguard_mcp.guard.safety.activities import Activities
from armguard_mcp.guard.safety.admission import Gate
from armguard_mcp.guard.safety.approvals import Approvals
from armguard_mcp.guard.safety.course import JudgeRemainder
from armguard_mcp.guard.safety.jobs import Jobs
from armguard_mcp.guard.safety.observer import Observer
from armguard_mcp.guard.safety.plans import PlanStore
from armguard_mcp.guard.safety.stops import Stops
from armguard_mcp.guard.safety.supervisor import Supervisor
from armguard_mcp.guard.tasks import Tasks
from armguard_mcp.policy import Policy


class Kernel:
    """`clock` times plans and prompts. Sensors and stops are timed by the robot's, which stamps the samples."""

    def __init__(
        self,
        policy: Policy,
        observer: Observer,
        audit: AuditLog,
        judge_remainder: JudgeRemainder,
        clock: Callable[[], float],
    ) -> None:
        self.policy, self.observer, self.audit = policy, observer, audit
        self.robot, self.mode, self.latch = observer.robot, observer.mode, observer.mode.latch
        self.tasks = tasks = Tasks()
        self.plans = plans = PlanStore(policy.motion.plan_ttl_s, clock)
        self.activities = activities = Activities(self.robot, self.latch, observer.watchdog)
        self.jobs = jobs = Jobs(policy, activities, audit, clock)
        self.approvals = approvals = Approvals(policy, self.latch, audit, jobs, activities.interrupt_unapproved)
        self.stops = stops = Stops(policy, observer, activities, plans, approvals, self.latch, audit, tasks)
        self.supervisor = Supervisor(observer, activities, plans, approvals, stops, audit, tasks, judge_remainder)
        self.gate = Gate(observer, activities, plans, approvals, stops, self.supervisor, self.latch, audit)
