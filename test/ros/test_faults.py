"""A short run of the fault evaluation. It checks what happens; how fast is for the evaluations."""

import dataclasses
import random

import numpy as np
import pytest

from armguard_mcp.policy import bundled_policy_path, load_policy
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.control import control
from evaluation.faults.bench import Bench
from evaluation.faults.catalogue import FAULTS
from evaluation.faults.trial import run_trial

BY_NAME = {fault.name: fault for fault in FAULTS}


class TestInMidMotion:
    @pytest.fixture(scope="class")
    def bench(self):
        with Bench(rate_hz=250) as bench:
            yield bench

    @pytest.mark.parametrize(
        "name", ["wrapper_sigkill", "gateway_sigstop", "guard_sigstop", "joints_frozen", "cancel_ignored", "disk_full"]
    )
    def test_the_arm_stops_stays_stopped_and_works_after_the_recovery(self, bench, name):
        timing = run_trial(bench, BY_NAME[name], 1, random.Random(0))
        assert 0 < timing.told_s < timing.standstill_s

    def test_the_evaluation_misses_a_fault_that_stops_nothing(self, bench):
        unnoticed = dataclasses.replace(BY_NAME["stamp_jump"], told="anything")
        with pytest.raises(AssertionError, match="not told to stop"):
            run_trial(bench, unnoticed, 0, random.Random(0))


def test_the_simulated_arm_is_not_left_hanging_at_the_turn_of_a_swing():
    cell = Cell.for_policy(load_policy(bundled_policy_path()))
    for stop_after_s in np.linspace(0.2, 0.5, 40):
        cell.reset()
        control(cell, {"op": "foreign_goal", "positions_rad": [1.0, *cell.dynamics.positions_rad[1:]]})
        cell.advance(stop_after_s)
        cell.controller.cancel(None)
        cell.advance(1.0)
        rest_rad = list(cell.dynamics.positions_rad)
        cell.disturbed()
        cell.advance(0.2)
        assert cell.dynamics.positions_rad == pytest.approx(rest_rad, abs=1e-6)
