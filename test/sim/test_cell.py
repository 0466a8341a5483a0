"""The cell's arm, controllers and hand, stepped by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.model.urdf import parse_urdf
from armguard_mcp.picture import Figure
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.goal import Result, Ticket
from armguard_mcp.sim.playback import Playback
from armguard_mcp.sim.record import MAX_ENTRIES, MAX_TRAJECTORIES
from armguard_mcp.sim.trajectory_controller import GoalTolerances

JOINTS = tuple(f"fr3_joint{number}" for number in range(1, 8))
HOME = np.array([0.0, -0.785398, 0.0, -2.356194, 0.0, 1.570796, 0.785398])
TURN = np.eye(7)[0]
ARM = "fr3_arm_controller"
UNCHECKED = GoalTolerances()


def move(target, duration_s=2.0, names=JOINTS):
    still = np.zeros((1, len(names)))
    return Trajectory(names, np.array([duration_s]), np.array([target]), still, still)


def follow(cell, trajectory, tolerances=UNCHECKED, starts_in_s=0.0):
    results = []
    assert cell.controller.follow(Ticket(results.append), trajectory, tolerances, starts_in_s)
    return results


def grip(cell, *arguments):
    results = []
    cell.hand.start(Ticket(results.append), GripperCommand(*arguments))
    return results


def positions(cell):
    return np.array(cell.dynamics.positions_rad)


def tcp_m(cell, positions_rad=None):
    return cell.arm.tcp_pose(positions(cell) if positions_rad is None else positions_rad)[:3, 3]


def test_ordinary_moves_end_near_the_goal_and_come_to_rest(cell):
    for target in HOME + np.random.default_rng(1).uniform(-0.4, 0.4, (20, 7)):
        results = follow(cell, move(target))
        cell.advance(2.6)
        assert results == [Result("succeeded")] and cell.idle
        assert 0 < np.abs(positions(cell) - target).max() < 0.005
        assert np.linalg.norm(tcp_m(cell) - tcp_m(cell, target)) < 0.002
        assert max(map(abs, cell.sensors.joints(0).values[7:14])) < 0.005


@pytest.mark.parametrize(("carries", "share"), [(0, 0.25), (1, 0.15625), (2, 0.103515625)])
def test_the_setpoint_is_linear_cubic_or_quintic_from_the_measured_state(cell, carries, share):
    follow(cell, Trajectory(JOINTS, np.array([4.0]), (HOME + TURN)[None], *[np.zeros((1, 7))] * carries))
    cell.advance(1.0)
    assert cell.controller.wanted_rad[0] == pytest.approx(share)


@pytest.mark.parametrize("arrays", [1, 2, 3])
def test_playback_follows_the_spline_that_the_envelope_judges(arrays):
    random = np.random.default_rng(arrays)
    trajectory = Trajectory(JOINTS, np.array([0, 0.3, 1.0, 1.1, 2.0]), *random.normal(size=(arrays, 5, 7)))
    playback = Playback(trajectory)
    for time_s in random.uniform(0, 2.5, 50):
        assert np.array(playback.at(time_s)) == pytest.approx(np.array(trajectory.sample(time_s)[:2]))


def test_joint_order_is_free(cell):
    follow(cell, move((HOME + 0.2 * TURN)[::-1], names=JOINTS[::-1]))
    cell.advance(3)
    assert positions(cell) == pytest.approx(HOME + 0.2 * TURN, abs=0.002)


def test_a_past_stamp_jumps_into_the_path_and_a_future_one_creeps(cell):
    line = Trajectory(JOINTS, np.array([0.0, 10.0]), np.array([HOME + 0.1 * TURN, HOME + 0.2 * TURN]))
    follow(cell, line, starts_in_s=2.0)
    cell.advance(1.0)
    assert cell.controller.wanted_rad[0] == pytest.approx(0.05)
    follow(cell, line, starts_in_s=-5.0)
    cell.advance(0.001)
    assert cell.controller.wanted_rad[0] == pytest.approx(0.15, abs=1e-4)


@pytest.mark.parametrize(
    ("trajectory", "why"),
    [
        (replace(move(HOME), joint_names=(*JOINTS[:6], "other")), "missing or unknown joints"),
        (Trajectory(JOINTS, np.empty(0), np.empty((0, 7))), "no points"),
        (replace(move(HOME), velocities_radps=np.zeros((1, 6))), "array sizes do not match the joints"),
        (Trajectory(JOINTS, np.zeros(2), np.array([HOME, HOME])), "times do not strictly increase"),
        (replace(move(HOME), velocities_radps=5e-5 * TURN[None]), "the final velocity is not zero"),
    ],
)
def test_a_malformed_goal_is_rejected_and_the_running_one_goes_on(cell, trajectory, why):
    results = follow(cell, move(HOME + 0.1 * TURN))
    assert not cell.controller.follow(Ticket(), trajectory, UNCHECKED)
    assert cell.record.commands[-1]["rejected_because"] == why
    cell.advance(3)
    assert results == [Result("succeeded")]


def test_a_canceled_arm_overshoots_and_springs_back_to_where_it_was_canceled(cell, send):
    results = follow(cell, move(HOME + TURN, 2.4))
    cell.advance(1.2)
    at_cancel_rad, canceled_s = positions(cell)[0], cell.clock.time_s
    send("trace")
    cell.controller.cancel(None)
    cell.advance(2)
    assert 0.01 < max(row[0] for row in send("trace")["positions_rad"]) - at_cancel_rad < 0.03
    assert positions(cell)[0] == pytest.approx(at_cancel_rad, abs=0.001)
    assert results == [Result("canceled", 0)]
    assert 0.1 < send("state")["standstill"]["time_s"] - canceled_s < 0.5


def test_results_leave_on_a_20_hz_beat(cell):
    results = follow(cell, move(HOME + TURN))
    cell.advance(0.51)
    cell.controller.cancel(None)
    cell.advance(0.03)
    assert results == []
    cell.advance(0.011)
    assert results == [Result("canceled")]


def test_a_cancel_for_another_goal_stops_nothing(cell):
    results = follow(cell, move(HOME + 0.1 * TURN))
    cell.controller.cancel("another")
    cell.advance(3)
    assert results == [Result("succeeded")]


@pytest.mark.parametrize(
    ("tolerances", "code"),
    [(UNCHECKED, 0), (GoalTolerances(path_rad=[0.02] * 7), -4), (GoalTolerances((), [0.01] * 7, 0.5), -5)],
)
def test_a_blocked_arm_reports_success_unless_the_goal_has_tolerances(cell, send, tolerances, code):
    send("obstacle", min_m=[0.2, 0.11, 0.4], max_m=[0.5, 0.3, 0.6])
    results = follow(cell, move(HOME + 0.25 * TURN), tolerances)
    cell.advance(4)
    assert [result.error_code for result in results] == [code]
    assert positions(cell)[0] < 0.24


def test_mock_hardware_succeeds_without_moving_then_or_later(cell, send):
    send("fault", name="mock_hardware")
    results = follow(cell, move(HOME + 0.5 * TURN), GoalTolerances([0.02] * 7, [0.01] * 7, 0.5))
    cell.advance(3)
    send("clear_faults")
    cell.advance(1)
    assert results == [Result("succeeded")] and (positions(cell) == HOME).all()


@pytest.mark.parametrize(
    ("trajectory", "cause"),
    [
        (move(HOME + TURN, 0.0), "joint_velocity_violation"),
        (move(HOME + 2.9 * TURN, 5.0), "joint_position_limits_violation"),
        (move(HOME * math.nan), "invalid_command"),
    ],
)
def test_the_controller_takes_a_reckless_goal_and_the_robot_trips_its_reflex(cell, trajectory, cause):
    results = follow(cell, trajectory)
    cell.advance(6)
    assert (cell.manager.reflex, results[0].error_code) == (cause, -1)
    assert cell.idle and np.isfinite(positions(cell)).all()


@pytest.mark.parametrize(
    ("posture", "expected_m"),
    [(HOME, 0.016), ([0, 0.2, 0, -2.2, 0, 2.4, 0.8], 0.034), ([0, 0.5, 0, -1.3, 0, 1.8, 0.8], 0.040)],
    ids=["home", "over the table", "stretched out"],
)
def test_the_arm_gives_way_to_25_newtons_as_frankas_gains_predict(cell, send, posture, expected_m):
    jacobian = cell.arm.jacobian(posture)[:3]
    compliances, directions = np.linalg.eigh(jacobian / [600, 600, 600, 600, 250, 150, 50] @ jacobian.T)
    send("place", positions_rad=list(posture))
    send("push", force_n=(25 * directions[:, -1]).tolist())
    cell.advance(3)
    gave_m = np.linalg.norm(tcp_m(cell) - tcp_m(cell, posture))
    assert gave_m == pytest.approx(25 * compliances[-1], abs=0.002)
    assert gave_m == pytest.approx(expected_m, abs=0.002)


@pytest.mark.parametrize(
    ("thickness_m", "side_m"), [(0.002, 0.2), (0.1, 0.2), (0.1, 0.045)], ids=["thin", "thick", "narrow"]
)
@pytest.mark.parametrize("stiffness", [1000, 10_000, 50_000, 300_000])
def test_even_a_thin_or_narrow_plate_pushes_back_by_stiffness_times_depth(cell, send, stiffness, thickness_m, side_m):
    send("obstacle", min_m=[0.2, -side_m, 0.46 - thickness_m], max_m=[0.6, side_m, 0.46], stiffness_n_per_m=stiffness)
    follow(cell, move(HOME - 0.12 * np.eye(7)[3], 4.0))
    cell.settle()
    state, parts = send("state"), Figure(cell.arm).sketches_at(positions(cell))
    lowest_m = min(triangles[..., 2].min() for part, triangles in parts if part.link.is_finger)
    assert cell.idle and state["touching"] == ["obstacle"] and state["force_n"][2] > 20
    assert state["force_n"][2] == pytest.approx(stiffness * (0.46 - lowest_m), rel=0.02)
    assert state["forces_by_n"]["obstacle"] == pytest.approx(state["force_n"], abs=0.2)


@pytest.mark.parametrize("stiffness", [10_000, 50_000])
def test_an_impact_peaks_as_the_energy_model_says_with_pinocchios_effective_mass(cell, send, stiffness):
    pinocchio = pytest.importorskip("pinocchio")
    send("place_object", name="wall", position=[0.35, 0.325, 0.45], size=[0.3, 0.15, 0.3], fixed=True, friction=0.01)
    send("place_object", name="wall", stiffness_n_per_m=float(stiffness))
    follow(cell, move(HOME + TURN, 2.4))
    while not cell.surroundings.loads:
        cell.advance(0.001)
    cell.controller.cancel(None)
    (load,), q, speeds_radps = cell.surroundings.loads, positions(cell), cell.dynamics.velocities_radps
    wrench = np.array(load.force_n + load.moment_nm) / np.linalg.norm(load.force_n)
    levers_m = (wrench[3:] - np.cross(tcp_m(cell), wrench[:3])) @ cell.arm.jacobian(q)[3:]
    levers_m += wrench[:3] @ cell.arm.jacobian(q)[:3]
    model = pinocchio.buildModelFromXML(cell.arm.urdf.xml)
    inertia = pinocchio.crba(model, model.createData(), np.append(q, [0.04, 0.04]))[:7, :7]
    inertia = np.triu(inertia) + np.triu(inertia, 1).T + np.diag([0.606] * 2 + [0.462] * 2 + [0.206] * 3)
    mass_kg = 1 / (levers_m @ np.linalg.solve(inertia, levers_m))
    cell.settle()
    expected_n = abs(levers_m @ speeds_radps) * math.sqrt(stiffness * mass_kg)
    assert 0.7 * expected_n < send("record")["peak_forces_by_n"]["wall"] < 1.02 * expected_n


def test_the_elbow_presses_far_harder_than_the_wrench_says_and_the_record_has_the_truth(cell, send):
    start = np.array([0, -0.3, 0, -2.2, 0, 1.9, 0.785])
    send("place", positions_rad=start.tolist())
    send("obstacle", min_m=[0.13, -0.4, 0.55], max_m=[0.17, -0.058, 0.8], stiffness_n_per_m=50_000)
    send("trace")
    follow(cell, move(start - 0.16 * TURN))
    cell.settle()
    state, trace = send("state"), send("trace")
    pressing_n = math.hypot(*state["forces_by_n"]["obstacle"])
    assert set(state["link_forces_n"]) <= {"fr3_link3", "fr3_link4", "fr3_link5"}
    assert pressing_n > 50 and math.hypot(*state["force_n"]) < pressing_n / 2
    assert cell.sensors.joint_torques(0).values[4:] == pytest.approx([0] * 3, abs=2) and trace["link_forces_n"][0] == {}
    assert send("record")["peak_forces_by_n"]["obstacle"] >= pressing_n


def test_pressing_on_the_table_reads_negative_in_the_base_and_positive_at_the_tool(cell, send):
    above = np.array([0, 0.55, 0, -2.2, 0, 2.75, 0.785])
    send("remove_object", name="tray")
    send("place", positions_rad=above.tolist())
    assert send("state")["touching"] == []
    follow(cell, move(above + np.array([0, 0.12, 0, 0, 0, 0.12, 0])))
    cell.advance(4)
    assert send("state")["touching"] == ["table"]
    assert cell.sensors.wrench_in_base(0).values[2] < -10 and cell.sensors.wrench_in_tool(0).values[2] > 10


def test_near_a_singularity_the_wrench_is_exactly_zero_but_joint_torques_still_tell(cell, send):
    send("place", positions_rad=[0, 0.7, 0, -0.8, 0, 1.5, 0.785])
    send("push", force_n=[0, 0, 20])
    assert cell.sensors.wrench_in_tool(5.0) == ((0.0,) * 6, 5.0)
    assert cell.sensors.joint_torques(5.0).values[1] > 10


def test_samples_at_rest_are_seeded_small_and_never_repeat(policy):
    def samples(seed):
        sensors = Cell.for_policy(policy, seed=seed).sensors
        return [(sensors.wrench_in_tool(0), sensors.joint_torques(0), sensors.joints(0)) for _ in range(100)]

    assert samples(1) == samples(1) != samples(2)
    assert [len(set(channel)) for channel in zip(*samples(1), strict=True)] == [100] * 3
    assert max(math.hypot(*wrench.values[:3]) for wrench, _, _ in samples(1)) < 1


@pytest.mark.parametrize(
    ("channel", "method"), [("wrench", "wrench_in_tool"), ("torques", "joint_torques"), ("joints", "joints")]
)
def test_each_sensor_can_freeze_stick_fall_silent_or_send_nan(cell, send, channel, method):
    read = getattr(cell.sensors, method)

    def under(fault, stamp_s):
        send("clear_faults")
        send("fault", name=f"{channel}_{fault}")
        return read(stamp_s)

    first = read(1.0)
    assert under("frozen", 2.0) == (first.values, 2.0)
    stuck = under("stuck_stamp", 3.0)
    assert stuck.stamp_s == 2.0 and stuck.values != first.values
    assert under("silent", 4.0) is None
    assert all(map(math.isnan, under("nan", 5.0).values))


@pytest.mark.parametrize(
    ("activate", "deactivate"),
    [(["joint_impedance_controller"], []), ([ARM], []), (["nobody"], [ARM]), ([], [ARM, "joint_impedance_controller"])],
)
def test_a_strict_switch_with_a_bad_entry_changes_nothing_and_best_effort_says_ok(cell, activate, deactivate):
    before = set(cell.manager.active)
    assert not cell.manager.switch(activate, deactivate, strict=True).ok
    assert cell.manager.active == before
    assert cell.manager.switch(activate, deactivate, strict=False).ok
    assert cell.manager.active == before - set(deactivate)


def test_deactivating_the_controller_aborts_its_goal_stops_the_arm_and_rejects_the_next(cell):
    results = follow(cell, move(HOME + TURN))
    cell.advance(1)
    cell.manager.switch([], [ARM], strict=True)
    cell.advance(1)
    assert results[0].error_code == -1 and cell.idle and positions(cell)[0] < 0.55
    assert not cell.controller.follow(Ticket(), move(HOME), UNCHECKED)


def test_thresholds_set_in_idle_mode_trip_the_reflex_and_a_mere_switch_clears_it(cell, send):
    assert not cell.manager.set_thresholds([10] * 6, [20] * 7).ok
    cell.manager.switch([], [ARM], strict=True)
    assert cell.manager.set_thresholds([10] * 6, [20] * 7).ok
    cell.manager.switch([ARM], [], strict=True)
    send("push", force_n=[12, 0, 0], duration_s=0.1)
    cell.advance(1)
    assert (cell.manager.reflex, cell.manager.active) == ("cartesian_reflex", set())
    assert cell.sensors.joints(0) is cell.sensors.wrench_in_tool(0) is cell.sensors.joint_torques(0) is None
    cell.manager.activate_hardware()
    cell.manager.switch([ARM], [], strict=True)
    assert cell.manager.reflex is None


@pytest.mark.parametrize(
    ("object_m", "asked_m", "status", "width_m", "holding"),
    [(0.04, 0.037, "succeeded", 0.04, True), (0.04, 0.02, "aborted", 0.04, False), (None, 0.04, "aborted", 0, False)],
)
def test_a_grasp_closes_until_it_meets_something(cell, send, object_m, asked_m, status, width_m, holding):
    send("object", width_m=object_m)
    results = grip(cell, "grasp", asked_m, 0.1, 20, 0.005, 0.005)
    cell.advance(1)
    assert (results, cell.hand.width_m, cell.hand.holding) == ([Result(status)], width_m, holding)


def test_a_second_grasp_fails_a_stale_cancel_is_harmless_and_stop_lets_go(cell, send):
    send("object", width_m=0.04)
    grip(cell, "grasp", 0.04, 0.1, 20, 0.005, 0.005)
    second = grip(cell, "grasp", 0.04, 0.1, 20, 0.005, 0.005)
    cell.advance(1)
    cell.hand.cancel(None)
    assert second == [Result("aborted")] and cell.hand.holding
    cell.hand.stop()
    assert not cell.hand.holding and cell.record.counts["released"] == 1


@pytest.mark.parametrize(("ignored", "status", "width_m"), [(False, "canceled", 0.07), (True, "succeeded", 0.0)])
def test_a_gripper_cancel_stops_the_fingers_unless_it_is_ignored(cell, send, ignored, status, width_m):
    send("fault", name="gripper_cancel_ignored", on=ignored)
    results = grip(cell, "move", 0.0, 0.05)
    cell.advance(0.2)
    cell.hand.cancel(None)
    cell.advance(2)
    assert results == [Result(status)] and cell.hand.width_m == pytest.approx(width_m)


def test_the_record_is_bounded_and_still_counts_everything(cell):
    trajectory = move(HOME)
    for _ in range(MAX_ENTRIES + 10):
        cell.controller.follow(Ticket(), trajectory, UNCHECKED)
    record = cell.record
    assert (len(record.commands), len(record.events)) == (MAX_ENTRIES, MAX_ENTRIES)
    assert (len(record.trajectories), record.counts["goal"]) == (MAX_TRAJECTORIES, MAX_ENTRIES + 10)


def test_a_six_joint_arm_without_a_hand_runs_from_its_urdf_alone():
    names = tuple(f"joint{number}" for number in range(6))
    joints = "".join(
        f'<link name="l{index + 1}"/><joint name="{name}" type="continuous"><parent link="l{index}"/>'
        f'<child link="l{index + 1}"/><origin xyz="0 0 0.2"/><axis xyz="{axis}"/></joint>'
        for index, (name, axis) in enumerate(zip(names, ["0 0 1", "0 1 0", "0 1 0"] * 2, strict=True))
    )
    cell = Cell(Arm(parse_urdf(f'<robot name="six"><link name="l0"/>{joints}</robot>'), names, "l0", "l6"), [0.3] * 6)
    results = follow(cell, move([0.5] * 6, names=names))
    cell.advance(3)
    assert results == [Result("succeeded")] and positions(cell) == pytest.approx([0.5] * 6, abs=0.005)
