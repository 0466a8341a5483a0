"""The physics of robots that the simulator knows only from a URDF."""

import subprocess
import sys

import numpy as np
import pytest
import trimesh

from armguard_mcp.guard.safety.ports import GripperCommand
from armguard_mcp.policy import load_policy
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.control import control
from armguard_mcp.sim.goal import Ticket
from support import CASES


def cell_of(case, urdf=None):
    cell = Cell.for_policy(load_policy(CASES / f"{case}.yaml", overrides={"robot.urdf": str(urdf)} if urdf else {}))
    for name in list(cell.things.by_name):
        control(cell, {"op": "remove_object", "name": name})
    return cell, lambda op, **fields: control(cell, {"op": op, **fields})


def turn(cell, joint, by_rad):
    positions_rad = list(cell.dynamics.positions_rad)
    positions_rad[joint] += by_rad
    control(cell, {"op": "foreign_goal", "positions_rad": positions_rad})
    cell.settle(5)
    return positions_rad


@pytest.mark.parametrize("case", ["five_joints", "endless", "collada", "cell_door", "hinged_gripper"])
def test_an_arm_with_no_masses_reaches_its_goal_and_rests(case):
    cell, _ = cell_of(case)
    goal_rad = turn(cell, 1, -0.3)
    assert cell.idle and not cell.manager.reflex and cell.dynamics.positions_rad == pytest.approx(goal_rad, abs=1e-4)


def test_hinged_jaws_that_mimic_each_other_lift_an_object_by_friction():
    cell, send = cell_of("hinged_gripper")
    x, y, z, _ = cell.arm.tcp_pose(cell.dynamics.positions_rad) @ [*cell.arm.gripper.centre_m(0.06), 1]
    send("place_object", name="stand", position=[x, y, z - 0.06], size=[0.04, 0.04, 0.06], fixed=True)
    send("place_object", name="block", position=[x, y, z - 0.01], size=[0.06, 0.06, 0.04])
    cell.hand.start(Ticket(), GripperCommand("move", 0.0, 0.05, 20.0))
    cell.settle(5)
    assert cell.hand.holding and cell.hand.width_m == pytest.approx(0.06, abs=0.004)
    turn(cell, 1, -0.2)
    block = send("objects")["objects"]["block"]
    assert cell.idle and block["held"] and block["position_m"][2] > z + 0.04


def test_a_door_blocks_the_arm_where_its_joint_has_put_it():
    cell, send = cell_of("cell_door")
    send("move_joint", name="hinge", position=0.0)
    send("place", positions_rad=[0.3, 0.9, 0.8, 0, 1.44, 0])
    turn(cell, 0, 0.9)
    assert not cell.record.peaks_by_others_n
    send("place", positions_rad=[0.3, 0.9, 0.8, 0, 1.44, 0])
    send("move_joint", name="hinge", position=1.57)
    turn(cell, 0, 0.9)
    assert [event["name"] for event in cell.record.events if event["kind"] == "touched"] == ["door"]


def test_a_hollow_mesh_round_the_arm_is_hollow(tmp_path):
    trimesh.creation.annulus(0.7, 0.72, 1.0, sections=48).export(tmp_path / "fence.stl")
    fence = '<link name="fence"><collision><geometry><mesh filename="fence.stl"/></geometry></collision></link>'
    fence += '<joint name="fenced" type="fixed"><parent link="l0"/><child link="fence"/><origin xyz="0 0 0.5"/></joint>'
    (tmp_path / "arm.urdf").write_text((CASES / "endless.urdf").read_text().replace("</robot>", f"{fence}</robot>"))
    cell, send = cell_of("endless", tmp_path / "arm.urdf")
    turn(cell, 0, 1.0)
    assert not cell.record.peaks_by_others_n
    send("place", positions_rad=[0, 1.2, 0, 0, 0.5, 0])
    assert np.hypot(*send("state")["tcp_position_m"][:2]) > 0.72 and send("state")["touching"] == ["fence"]


def test_commands_that_do_not_simulate_do_not_load_mujoco():
    modules = "cli.server", "cli.operator", "guard.service.assembly", "guard.service.images", "sim.scene"
    code = f"import sys, {', '.join(f'armguard_mcp.{name}' for name in modules)}; sys.exit('mujoco' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
