"""One fault in one motion, judged by the simulated robot's own record."""

import contextlib
import json
import re
import time
from dataclasses import dataclass

from armguard_mcp.audit import verify
from armguard_mcp.paths import AUDIT_FILE
from evaluation.faults.bench import SWEEP_RAD, wait_until

# Longer than any deadline in the guard, so a harmless fault has had its chance to cause a stop.
HARMLESS_FOR_S = 0.55
STILL_FOR_S = 0.15
UNDER_WAY_RADPS = 0.4
# A fault that comes with the goal stops the arm before it has gathered that speed.
STARTED_RADPS = 0.05


@dataclass(frozen=True)
class Timing:
    """Seconds from the fault or, where that is harmless, from the push that follows it."""

    told_s: float
    standstill_s: float


def run_trial(bench, fault, run, generator):
    """Return how quick the stop was. Any other miss is an `AssertionError`."""
    with contextlib.ExitStack() as lasting:
        lasting.enter_context(fault.setting(bench, run))
        sim, plan = bench.sim, bench.plan_sweep()
        since, logged = sim.send("state")["next"], (bench.state_dir / AUDIT_FILE).stat().st_size
        if fault.before_goal:
            lasting.enter_context(fault.cause(bench, run))
        call = bench.client.start("execute_plan", plan_id=plan["plan_id"])
        least_radps = STARTED_RADPS if fault.before_goal else UNDER_WAY_RADPS
        wait_until(lambda: call.done() or sim.send("state")["velocities_radps"][0] > least_radps, "the motion")
        assert not call.done(), f"the motion ended before the fault: {call.result()['text']}"
        (goal,) = bench.commands("goal", since=since)
        if fault.before_goal:
            from_s = goal["monotonic_s"]
        else:
            time.sleep(generator.uniform(0, 0.1))  # any phase of the beats and leases
            from_s = time.monotonic()
            lasting.enter_context(fault.cause(bench, run))
        if fault.told is None:
            from_s = _push_after_a_while(bench, goal)
        still = _until_still(sim)
        stops = _cancels(bench, goal)
        assert stops and stops[0]["monotonic_s"] > from_s, "the arm was not told to stop, or was before the fault"
        assert still["positions_rad"][0] < SWEEP_RAD - 0.1, "the motion ran to its end"

    _check_log(bench, logged, plan, fault)
    steps = bench.recover(reflex=still["reflex"] is not None)
    assert tuple(steps) == fault.recovery, f"the recovery took {steps}"
    assert bench.client.call("execute_plan", plan_id=plan["plan_id"])["failed"], "the plan ran a second time"
    time.sleep(STILL_FOR_S)
    now = sim.send("state")
    assert now["standstill"] == still["standstill"] and not now["goal_id"], "the arm resumed by itself"
    _check_it_moves_again(bench, now["positions_rad"])
    return Timing(stops[0]["monotonic_s"] - from_s, still["standstill"]["monotonic_s"] - from_s)


def _cancels(bench, goal):
    return [
        each for each in bench.commands("cancel", since=goal["index"]) if each["goal_id"] in (None, goal["goal_id"])
    ]


def _push_after_a_while(bench, goal):
    time.sleep(HARMLESS_FOR_S)
    assert not _cancels(bench, goal), f"a harmless fault stopped the arm: {bench.audit()[-2:]}"
    pushed_s = time.monotonic()
    bench.sim.send("spike")
    return pushed_s


def _until_still(sim):
    """A swinging arm stands still for an instant at each turn, so a standstill has to last."""

    def lasting():
        state = sim.send("state")
        at_rest = state["standstill"] and not state["goal_id"]
        return state if at_rest and state["time_s"] - state["standstill"]["time_s"] > STILL_FOR_S else None

    return wait_until(lasting, "standstill")


def _check_log(bench, offset, plan, fault):
    log, told = bench.state_dir / AUDIT_FILE, fault.told or "FORCE_LIMIT"

    def account():
        with log.open("rb") as file:
            file.seek(offset)
            records = [json.loads(line) for line in file.read().split(b"\n")[:-1]]
        ours = [record["event"] for record in records if record.get("plan_id") == plan["plan_id"]]
        reasons = [record.get("reason") or record.get("result") or "" for record in records]
        ended = "execution_end" in ours or fault.kills_guard
        return "execution_start" in ours and ended and any(re.search(told, reason) for reason in reasons)

    wait_until(account, f"the audit log to tell of {told!r}", 5.0)
    report = verify(log)
    assert report.ok and not report.lost_records, f"the audit log does not verify: {report}"


def _check_it_moves_again(bench, positions_rad):
    goal_rad = [positions_rad[0] + 0.03, *positions_rad[1:]]
    result = bench.client.ok("execute_plan", plan_id=bench.plan_to(goal_rad)["plan_id"])
    assert result["status"] == "completed", result["message"]
    assert abs(bench.sim.send("state")["positions_rad"][0] - goal_rad[0]) < 0.005, "the arm did not move again"
