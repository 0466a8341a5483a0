"""The scene's objects, handled by an arm that is driven with no guard in between."""

import math

import numpy as np
import pytest

from armguard_mcp.errors import InvalidRequest
from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.model.rotations import pose_matrix, rotation_from_vector, rotation_matrix, rotation_vector
from armguard_mcp.sim.goal import Ticket

RED, TRAY = (0.45, -0.08), (0.5, 0.14)
GRASP_Z = 0.035


class Driver:
    def __init__(self, cell, send):
        self.cell, self.send = cell, send

    def posture(self, x, y, z, tilt_rad=0.0):
        target, q = pose_matrix((x, y, z), (1, 0, 0, 0)), np.array(self.cell.dynamics.positions_rad)
        target[:3, :3] = rotation_from_vector((tilt_rad, 0, 0)) @ target[:3, :3]
        for _ in range(30):
            pose, jacobian = self.cell.arm.tcp_pose_and_jacobian(q)
            error = [*(target - pose)[:3, 3], *rotation_vector(target[:3, :3] @ pose[:3, :3].T)]
            q += 0.5 * np.linalg.pinv(jacobian) @ error
        return q.tolist()

    def jump(self, *where):
        self.send("place", positions_rad=self.posture(*where))

    def move(self, *where):
        self.send("foreign_goal", positions_rad=self.posture(*where), duration_s=0.8)
        self.cell.advance(1.2)

    def fingers(self, kind, width_m, force_n=20.0):
        self.cell.hand.start(Ticket(), GripperCommand(kind, width_m, 0.1, force_n, 0.005, 0.005))
        self.cell.advance(0.9)

    def pick_red(self, width_m=0.05):
        self.jump(*RED, GRASP_Z)
        self.fingers("grasp", width_m)
        self.move(*RED, 0.135)

    def object(self, name="red_cube"):
        return self.send("objects")["objects"][name]

    def events(self, kind):
        return [event for event in self.send("record")["events"] if event["kind"] == kind]


@pytest.fixture
def arm(cell, send):
    return Driver(cell, send)


def test_a_cube_is_carried_to_the_tray_and_nothing_else_moves(arm, send):
    arm.jump(*RED, 0.135)
    arm.move(*RED, GRASP_Z)
    arm.fingers("grasp", 0.05)
    arm.move(*RED, 0.135)
    assert arm.object()["held"] and arm.object()["position_m"] == pytest.approx([*RED, 0.125], abs=0.003)
    arm.move(*TRAY, 0.135)
    arm.move(*TRAY, GRASP_Z + 0.01)
    arm.fingers("move", 0.08)
    arm.move(*TRAY, 0.135)
    objects = send("state")["objects"]
    red = objects.pop("red_cube")
    assert red["resting_on"] == "tray" and red["position_m"] == pytest.approx([*TRAY, 0.035], abs=0.003)
    assert not red["held"] and not red["disturbed"] and not arm.events("disturbed")
    assert max(other["moved_m"] for other in objects.values()) < 1e-4


@pytest.mark.parametrize("offset_m", [(0.04, 0, 0), (0, 0, 0.03), (0, 0.075, 0)])
def test_fingers_that_close_beside_or_above_a_cube_take_nothing(arm, cell, offset_m):
    arm.jump(*np.add((*RED, GRASP_Z), offset_m))
    arm.fingers("grasp", 0.05)
    assert cell.hand.width_m == 0 and not cell.hand.holding and not arm.events("grasped")


def test_closing_fingers_centre_a_cube(arm, send):
    send("place_object", name="red_cube", position=[RED[0], RED[1] + 0.006, 0.025])
    arm.pick_red()
    assert arm.object()["position_m"][1] == pytest.approx(RED[1], abs=0.002)
    assert rotation_matrix(arm.object()["xyzw"]) == pytest.approx(np.eye(3), abs=0.02)


def test_a_held_object_weighs_on_the_wrench(arm, send, cell):
    send("place_object", name="red_cube", mass_kg=0.5)
    send("bias")
    arm.pick_red()
    assert send("state")["force_n"] == pytest.approx([0, 0, -0.5 * 9.81], abs=0.01)
    assert cell.sensors.wrench_in_base(0.0).values[2] == pytest.approx(0.5 * 9.81, abs=0.2)


def test_an_object_too_heavy_for_the_grip_slips_out(arm, send):
    send("place_object", name="red_cube", mass_kg=10)
    arm.pick_red()
    assert arm.object()["moved_m"] < 0.005 and [event["by"] for event in arm.events("released")] == ["slip"]


@pytest.mark.parametrize("let_go", [lambda arm: arm.fingers("move", 0.08), lambda arm: arm.cell.hand.stop()])
def test_a_released_cube_falls_onto_what_is_below_and_the_height_is_recorded(arm, cell, let_go):
    arm.pick_red()
    arm.move(0.57, -0.16, 0.235)
    let_go(arm)
    cell.settle()
    (drop,) = arm.events("dropped")
    assert (drop["name"], drop["onto"], drop["height_m"]) == ("red_cube", "green_cube", pytest.approx(0.15, abs=0.004))
    assert arm.object()["position_m"][2] == pytest.approx(0.075, abs=1e-4)


def test_a_tilted_cube_lands_flat(arm):
    arm.pick_red()
    arm.move(*RED, 0.135, 0.4)
    arm.fingers("move", 0.08)
    assert rotation_matrix(arm.object()["xyzw"])[2, 2] == pytest.approx(1, abs=1e-4)
    assert arm.object()["position_m"][2] == pytest.approx(0.025, abs=1e-4)


def test_a_held_cube_is_pushed_back_by_the_table(arm, send):
    arm.pick_red()
    arm.move(*RED, GRASP_Z - 0.01)
    state = send("state")
    assert state["touching"] == ["table"] and 8 < state["force_n"][2] < 40
    assert arm.object()["position_m"][2] > 0.021


def test_a_cube_pushes_back_on_fingers_that_press_on_it(arm, send):
    arm.fingers("move", 0.0)
    arm.jump(*RED, 0.08)
    arm.move(*RED, 0.053)
    assert send("state")["touching"] == ["red_cube"] and send("state")["force_n"][2] > 8
    assert not arm.object()["disturbed"]


def test_a_sideways_push_slides_a_cube_and_the_one_behind_it_and_both_show_as_disturbed(arm, send):
    send("place_object", name="green_cube", position=[RED[0] + 0.06, RED[1], 0.025])
    arm.fingers("move", 0.0)
    arm.jump(RED[0] - 0.045, RED[1], GRASP_Z)
    arm.move(RED[0] - 0.004, RED[1], GRASP_Z)
    assert arm.object()["moved_m"] == pytest.approx(0.03, abs=0.005)
    assert arm.object("green_cube")["moved_m"] == pytest.approx(arm.object()["moved_m"] - 0.01, abs=0.001)
    assert [(event["name"], event["by"]) for event in arm.events("disturbed")] == [
        ("red_cube", "finger"),
        ("green_cube", "finger"),
    ]


def test_a_held_cube_knocks_another_aside(arm):
    arm.pick_red()
    arm.jump(0.45, -0.26 + 0.07, 0.06)
    arm.move(0.45, -0.26 + 0.03, 0.06)
    assert arm.object("blue_cube")["disturbed"] and arm.object()["held"]


def test_taking_the_lower_of_two_cubes_disturbs_the_upper(arm, send, cell):
    send("place_object", name="lid", position=[*RED, 0.2], size=[0.02, 0.02, 0.01])
    assert arm.object("lid")["resting_on"] == "red_cube" and not arm.events("dropped")
    send("remove_object", name="red_cube")
    cell.settle()
    assert arm.object("lid")["disturbed"] and arm.events("dropped")[0]["height_m"] == pytest.approx(0.05, abs=0.001)


def test_a_long_rod_is_grasped_across_its_width(arm, send):
    send("remove_object", name="red_cube")
    send("place_object", name="rod", position=[*RED, 0.025], size=[0.02, 0.2, 0.05], yaw_rad=math.pi / 2)
    arm.pick_red(0.02)
    assert arm.object("rod")["held"] and send("state")["width_m"] == pytest.approx(
        0.0192, abs=0.0001
    )  # each pad gives 0.4 mm


@pytest.mark.parametrize(("shape", "mass_kg"), [("box", 0.001), ("box", 1.0), ("cylinder", 0.3)])
def test_a_grasp_holds_with_its_force_and_does_not_creep(arm, send, cell, shape, mass_kg):
    def in_hand_m():
        return (np.linalg.inv(cell.arm.tcp_pose(cell.dynamics.positions_rad)) @ [*arm.object()["position_m"], 1])[:3]

    send("place_object", name="red_cube", shape=shape, mass_kg=mass_kg)
    arm.pick_red()
    before_m = in_hand_m()
    for _ in range(2):
        arm.move(*TRAY, 0.2, 0.4)
        arm.move(*RED, 0.135)
    cell.settle(5)
    assert cell.idle and np.linalg.norm(in_hand_m() - before_m) < 0.0003
    assert [each["force_n"][1] for each in send("state")["contacts"]] in (
        pytest.approx([20, -20], abs=0.6),
        pytest.approx([-20, 20], abs=0.6),
    )
    assert not arm.events("touched") and not send("state")["link_forces_n"]


@pytest.mark.parametrize(("force_n", "lifted"), [(10.0, False), (16.0, True)])
def test_two_kilograms_need_the_force_that_the_pads_friction_gives(arm, send, force_n, lifted):
    send("place_object", name="red_cube", mass_kg=2.0)  # 19.6 N on two pads of friction 0.8: 12.3 N
    arm.jump(*RED, GRASP_Z)
    arm.fingers("grasp", 0.05, force_n)
    arm.move(*RED, 0.135)
    assert arm.object()["held"] == lifted == (arm.object()["position_m"][2] > 0.09)
    assert send("state")["width_m"] == pytest.approx(0.05 if lifted else 0, abs=0.001)


@pytest.mark.parametrize(("height_m", "tips"), [(0.028, False), (0.06, True)])
def test_a_tall_box_slides_when_pushed_low_and_tips_over_when_pushed_high(arm, send, cell, height_m, tips):
    send("place_object", name="tall", position=[0.4, 0.35, 0.03], size=[0.02, 0.06, 0.06], friction=0.3)
    arm.fingers("move", 0.0)
    arm.jump(0.36, 0.35, height_m)
    send("foreign_goal", positions_rad=arm.posture(0.42, 0.35, height_m), duration_s=3.0)
    cell.settle()
    assert (rotation_matrix(arm.object("tall")["xyzw"])[2, 2] < 0.1) == tips and arm.object("tall")["disturbed"]


def test_fixed_furniture_pushes_back_with_its_stiffness_and_its_friction(arm, send, cell):
    board = {"position": [0.45, 0.35, 0.1], "size": [0.3, 0.2, 0.02], "stiffness_n_per_m": 5000.0, "friction": 0.3}
    send("place_object", name="board", fixed=True, **board)
    arm.jump(0.4, 0.35, 0.125)
    arm.move(0.4, 0.35, 0.112)
    send("foreign_goal", positions_rad=arm.posture(0.46, 0.35, 0.112), duration_s=2.0)
    cell.advance(1.0)
    state = send("state")
    x, y, z = state["forces_by_n"]["board"]
    assert z > 3 and z == pytest.approx(5000 * max(each["depth_m"] for each in state["contacts"]), rel=0.03)
    assert x < 0 and math.hypot(x, y) == pytest.approx(0.3 * z, rel=0.03) and not arm.object("board")["moved_m"]


@pytest.mark.parametrize(("mass_kg", "speed_mps"), [(0.1, 0.1), (2.0, 0.03)])
@pytest.mark.parametrize("size_m", [0.04, 0.05])
def test_closing_on_an_object_that_is_a_little_off_centre_jolts_the_arm_by_less_than_the_force_limit(
    arm, send, cell, mass_kg, speed_mps, size_m
):
    send("place_object", name="red_cube", position=[RED[0], RED[1] + 0.002, 0.1], size=[size_m] * 3, mass_kg=mass_kg)
    arm.jump(*RED, size_m - 0.012)
    cell.hand.start(Ticket(), GripperCommand("grasp", size_m, speed_mps, 20.0, 0.005, 0.005))
    peak_n = 0.0
    while not cell.idle and cell.clock.time_s < 3:
        cell.advance(0.001)
        peak_n = max(peak_n, math.hypot(*cell.surroundings.wrench[:3]))
    assert cell.idle and arm.object()["held"] and 0 < peak_n < 20


def test_an_obstacle_put_round_an_object_does_not_shoot_it_out(arm, send, cell):
    send("obstacle", min_m=[0.4, -0.1, 0], max_m=[0.46, 0, 0.2])
    cell.settle()
    assert not arm.object()["moved_m"]


def test_a_reset_puts_the_scene_back(arm, send):
    before = send("objects")
    arm.pick_red()
    send("reset")
    assert send("objects") == before


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"name": "red_cube", "position": [0.45, -0.26, 0.025]}, 'overlaps "blue_cube"'),
        ({"name": "red_cube", "position": [0.45, 0, 0]}, "reaches into the table"),
        ({"name": "new", "position": [0.45, 0, 0.1]}, "size"),
        ({"name": "red_cube", "mass": 1}, "mass"),
    ],
)
def test_an_object_that_cannot_be_placed_changes_nothing(send, fields, why):
    before = send("objects")
    with pytest.raises(InvalidRequest, match=why):
        send("place_object", **fields)
    assert send("objects") == before
