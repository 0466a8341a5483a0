"""Who is asked, for what, and whose answer counts."""

import asyncio

import pytest

from armguard_mcp.contract.wire import Answer, Caller, Challenge
from armguard_mcp.errors import ArmguardError

pytestmark = pytest.mark.anyio

SMALL_RAD, LARGE_RAD = 0.05, 0.85


def with_policy(**changes):
    return pytest.mark.parametrize("bench", [{f"approval.{key}": value for key, value in changes.items()}], True)


async def asked(bench):
    """Name the kinds of action that ask. Each is then dismissed."""
    calls = {
        "small": ("execute_plan", {"plan_id": (await bench.plan(0.0))["plan_id"]}),
        "large": ("execute_plan", {"plan_id": (await bench.plan(LARGE_RAD))["plan_id"]}),
        "thresholds": ("set_collision_thresholds", {"force_n": 20, "torque_nm": 4}),
        "recovery": ("error_recovery", {}),
        "switch": ("switch_controllers", {"deactivate": ["fr3_arm_controller"]}),
        "": ("estop", {}),
        "reset": ("reset_estop", {}),
    }
    kinds = []
    for kind, (tool, arguments) in calls.items():
        if kind == "recovery":
            bench.sim("reflex")
        if isinstance(await bench.call(tool, forms=True, **arguments), Challenge):
            kinds.append(kind)
        if kind == "recovery":
            bench.sim("reset")
    return kinds


@pytest.mark.parametrize(
    ("bench", "kinds"),
    [
        ({"approval.mode": "always"}, ["small", "large", "thresholds", "recovery", "switch", "reset"]),
        ({"approval.mode": "outside_envelope"}, ["large", "thresholds", "recovery", "switch", "reset"]),
        ({"approval.mode": "never"}, ["reset"]),
        ({"approval.require_for": ["error_recovery"]}, ["recovery", "reset"]),
        ({"dry_run": True}, ["thresholds", "recovery", "switch", "reset"]),
    ],
    indirect=["bench"],
)
async def test_the_mode_and_the_listed_kinds_decide_what_asks(bench, kinds):
    assert await asked(bench) == kinds


@with_policy(on_client_without_elicitation="allow")
async def test_allowing_clients_without_forms_does_not_override_a_humans_no(bench):
    report = await bench.call("execute_plan", plan_id=(await bench.plan(LARGE_RAD))["plan_id"])
    assert report["approval"] == "no_elicitation_client"
    await bench.answered("execute_plan", "declined", plan_id=(await bench.plan(-LARGE_RAD))["plan_id"])
    assert "denied" in await bench.error("execute_plan", plan_id=(await bench.plan(SMALL_RAD))["plan_id"])
    assert len(bench.received()) == 1


async def test_a_no_sticks_until_a_yes_but_a_dismissal_does_not(bench):
    for decision, then in (("cancelled", "executable"), ("declined", "needs_approval"), ("approved", "executable")):
        await bench.answered("execute_plan", decision, plan_id=(await bench.plan(LARGE_RAD))["plan_id"])
        assert (await bench.plan(SMALL_RAD))["status"] == then


async def test_a_no_that_comes_after_the_prompt_expired_still_sticks(bench):
    plan_id = (await bench.plan(LARGE_RAD))["plan_id"]
    challenge = await bench.call("execute_plan", forms=True, plan_id=plan_id)
    bench.now_s += 500
    late = Answer(challenge_id=challenge.challenge_id, decision="declined")
    await bench.error("execute_plan", answer=late, plan_id=plan_id)
    assert (await bench.plan(SMALL_RAD))["status"] == "needs_approval"


async def test_an_approval_fits_only_the_arguments_that_were_shown(bench):
    challenge = await bench.call("set_collision_thresholds", forms=True, force_n=10, torque_nm=2)
    yes = Answer(challenge_id=challenge.challenge_id, decision="approved")
    assert "denied" in await bench.error("set_collision_thresholds", answer=yes, force_n=25, torque_nm=2)
    assert bench.received() == []


@pytest.mark.parametrize("bench", [{"force.require_wrench": False}], indirect=True)
async def test_a_policy_that_needs_no_wrench_says_so_in_every_summary_and_prompt(bench):
    bench.sim("fault", name="wrench_nan")
    await bench.call("stop_motion")
    plan = await bench.plan(LARGE_RAD)
    assert plan["force_monitoring"] == "unavailable" and "require_wrench is false" in " ".join(plan["notes"])
    assert "force is NOT monitored" in (await bench.call("execute_plan", forms=True, plan_id=plan["plan_id"])).prompt
    assert (await bench.answered("execute_plan", "approved", plan_id=plan["plan_id"]))["status"] == "completed"


async def operator_is_asked(bench, plan, *, forms=False):
    challenge = await bench.call("execute_plan", forms=forms, plan_id=plan["plan_id"])
    assert challenge.ask_operator and challenge.wait_s <= 45
    return challenge.challenge_id


def after_waiting(challenge_id, waited_s=1.0):
    return Answer(challenge_id=challenge_id, decision="none", waited_s=waited_s)


async def test_an_unanswered_request_says_so_and_can_be_approved_later(bench):
    with bench.kernel.approvals.operator_attached():
        plan = await bench.plan(LARGE_RAD)
        assert "will be denied" not in " ".join(plan["notes"])
        challenge_id = await operator_is_asked(bench, plan)
        waited = await bench.error("execute_plan", answer=after_waiting(challenge_id, 44), plan_id=plan["plan_id"])
        assert waited.startswith("pending") and bench.received() == []
        bench.kernel.approvals.answer_as_operator(challenge_id, approve=True, operator="tester")
    assert (await bench.call("execute_plan", plan_id=plan["plan_id"]))["approval"] == "human"
    assert len(bench.received()) == 1


async def test_an_approval_too_late_for_the_clients_minute_waits_for_the_next_call(bench):
    with bench.kernel.approvals.operator_attached():
        plan = await bench.plan(LARGE_RAD, velocity_scaling=0.015)
        assert plan["duration_s"] > 20
        challenge_id = await operator_is_asked(bench, plan)
        bench.kernel.approvals.answer_as_operator(challenge_id, approve=True, operator="tester")
        late = await bench.error("execute_plan", answer=after_waiting(challenge_id, 40), plan_id=plan["plan_id"])
    assert late.startswith("approved, call again") and bench.received() == []
    assert (await bench.call("execute_plan", plan_id=plan["plan_id"]))["status"] == "completed"


async def test_the_first_answer_from_either_channel_counts(bench):
    approvals = bench.kernel.approvals
    with approvals.operator_attached():
        plan = await bench.plan(LARGE_RAD)
        challenge_id = await operator_is_asked(bench, plan, forms=True)
        approvals.answer_as_operator(challenge_id, approve=False, operator="tester")
        yes = Answer(challenge_id=challenge_id, decision="approved")
        assert "a human declined" in await bench.error("execute_plan", answer=yes, plan_id=plan["plan_id"])

        plan = await bench.plan(LARGE_RAD)
        challenge_id = await operator_is_asked(bench, plan, forms=True)
        no = Answer(challenge_id=challenge_id, decision="declined")
        await bench.error("execute_plan", answer=no, plan_id=plan["plan_id"])
        with pytest.raises(ArmguardError, match="no longer open"):
            approvals.answer_as_operator(challenge_id, approve=True, operator="tester")
    assert bench.received() == []


@with_policy(channels=["operator"])
async def test_a_cell_can_distrust_the_clients_forms(bench):
    denial = await bench.error("execute_plan", forms=True, plan_id=(await bench.plan(LARGE_RAD))["plan_id"])
    assert "does not trust the client's forms" in denial and "armguard console" in denial
    with bench.kernel.approvals.operator_attached():
        plan = await bench.plan(LARGE_RAD)
        forged = Answer(challenge_id=await operator_is_asked(bench, plan, forms=True), decision="approved")
        assert (await bench.error("execute_plan", answer=forged, plan_id=plan["plan_id"])).startswith("pending")
    assert bench.received() == []


async def test_nothing_that_the_agent_can_read_names_the_operators_channel(bench):
    with bench.kernel.approvals.operator_attached():
        challenge_id = await operator_is_asked(bench, await bench.plan(LARGE_RAD))
        tools = ("get_safety_status", "get_motion_status", "get_audit_tail", "get_safety_envelope", "list_ros_graph")
        seen = str([await bench.call(tool) for tool in tools])
    assert challenge_id not in seen and str(bench.folder) not in seen


async def test_cancelling_a_call_withdraws_its_prompt(bench):
    caller, plan = Caller(can_elicit=True), await bench.plan(LARGE_RAD)
    challenge = await bench.guard.call("execute_plan", {"plan_id": plan["plan_id"]}, caller)
    still_open = asyncio.ensure_future(bench.guard.is_open(challenge.challenge_id))
    await bench.guard.abandon(caller.call_id)
    assert not await still_open and bench.kernel.approvals.open_prompts() == []
