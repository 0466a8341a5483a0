"""`request_job`: one question in place of one for each large motion."""

from armguard_mcp.contract import requests
from armguard_mcp.contract.results import Action
from armguard_mcp.errors import InvalidRequest, Refused
from armguard_mcp.guard.calls import Call
from armguard_mcp.guard.safety.approvals import Need
from armguard_mcp.guard.safety.jobs import ApprovedJob, owner_of
from armguard_mcp.guard.service.context import Context
from armguard_mcp.guard.tools import prompts
from armguard_mcp.text import one_line, quoted, suggestion


async def request_job(context: Context, call: Call, request: requests.RequestJob) -> Action:
    kernel, policy, region_m = context.kernel, context.policy, (request.region.min.xyz, request.region.max.xyz)
    kernel.mode.require_ready()
    ends_s = kernel.jobs.clock() + request.duration_s
    runs = {each.name: each.count for each in request.skills}
    if len(runs) < len(request.skills):
        raise InvalidRequest("invalid arguments: skills names one skill twice")
    job = ApprovedJob(owner_of(call), region_m, one_line(request.summary), runs, ends_s)
    _require_possible(context, job, request.duration_s)
    if policy.dry_run:
        call.outcome = "dry_run"
        return Action(ok=True, message="dry run: this job could be asked for, and nobody was asked")
    kernel.approvals.obtain(call, prompts.job(policy, job, request.duration_s), Need.HUMAN)
    kernel.jobs.begin(job, approval=call.record["approval"])
    message = f"approved for {request.duration_s:g} s. Plans that keep the tool point in the region do not ask for size"
    if policy.approval.mode == "always":
        message = f"approved for {request.duration_s:g} s, but only for its skills: this policy asks for every plan"
    elif kernel.approvals.every_motion_asks:
        message += ", once a human has approved one motion by itself: an earlier one was declined or not answered"
    elif not job.holds(tcp_m := context.arm.tcp_pose(context.joints().positions_rad)[:3, 3].tolist(), tcp_m):
        message += f". The tool is outside it now, at {prompts.numbers(tcp_m)}, so the way in is not covered"
    return Action(ok=True, message=message)


def _require_possible(context: Context, job: ApprovedJob, duration_s: float) -> None:
    policy, box, (low_m, high_m) = context.policy, context.policy.workspace.box, job.region_m
    if duration_s > policy.approval.max_job_s:
        raise Refused(f"duration_s {duration_s:g} is over approval.max_job_s. Ask for {policy.approval.max_job_s:g} s")
    if any(low_m[axis] >= box.max[axis] or high_m[axis] <= box.min[axis] for axis in range(3)):
        raise Refused(f"the region lies outside the workspace box, {list(box.min)} to {list(box.max)} m")
    if job.runs_left and context.scene.hits.all:
        raise Refused("a skill's path is unknown, so none runs unasked until an operator clears the past collisions")
    for name in job.runs_left:
        if name not in policy.skills:
            advice = suggestion(name, policy.skills) if policy.skills else "The policy has none"
            raise Refused(f"{quoted(name)} is not a skill. {advice}")
        if not job.holds((own := policy.skills[name].region).min, own.max):
            raise Refused(f"{name} may move from {list(own.min)} to {list(own.max)} m. The region must hold all that")
