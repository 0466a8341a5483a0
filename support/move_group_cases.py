"""Tests that must pass both with fake_fr3's stand-in for move_group and with a real one, under `planner: moveit`.

The module that imports them provides `cell`: an empty scene, with its `stack`, an `agent` and the `moveit` client.
"""

import asyncio

import pytest

from support.agent import eventually, point, text_of
from support.envelopes import at
from support.meshes import room
from support.move_group import box, boxes, mesh, plane

CUBE_M, CUBE_SIZE_M = (0.45, -0.12, 0.025), [0.05, 0.05, 0.05]


async def _put_arm(cell, *position_m):
    cell.stack.sim.send("place", positions_rad=at(*position_m).tolist())
    await cell.stack.sees_arm()


async def _put_cube(cell):
    cell.stack.sim.send("place_object", name="cube", size=CUBE_SIZE_M, position=list(CUBE_M))
    if not cell.moveit.is_fake:
        await cell.moveit.add(box("cube", CUBE_M, CUBE_SIZE_M))


async def _run(cell, tool, /, **arguments):
    plan = await cell.agent.ok(tool, **arguments)
    assert plan["executable"], plan
    assert (await cell.agent.execute(plan))["status"] == "completed"
    return plan


async def _line_to(cell, *position_m):
    return await cell.agent.ok("plan_cartesian_path", waypoints=[{"position": point(*position_m)}])


def _cube(cell):
    return cell.stack.sim.send("objects")["objects"]["cube"]


def _complaints(plan):
    assert plan["status"] == "rejected", plan
    return " ".join(violation["message"] for violation in plan["violations"])


async def test_a_cube_that_was_set_down_is_known_there_until_the_scene_says_otherwise(cell):
    await _put_cube(cell)
    await _put_arm(cell, 0.45, -0.12, 0.12)
    await _run(cell, "plan_pick", object="cube")
    await _run(cell, "plan_place", position=point(0.45, -0.01, 0.025))
    assert (await cell.moveit.objects())["cube"].pose.position.y == pytest.approx(CUBE_M[1])
    (listed,) = (await cell.agent.ok("list_objects"))["objects"]
    assert list(listed["position"].values()) == pytest.approx(_cube(cell)["position_m"], abs=0.003)
    assert '"cube"' in _complaints(await _line_to(cell, 0.45, 0.03, 0.03))
    assert (await _line_to(cell, 0.45, -0.12, 0.12))["executable"] and not _cube(cell)["disturbed"]

    cell.stack.sim.send("place_object", name="cube", size=CUBE_SIZE_M, position=[0.6, -0.2, 0.025])
    await cell.moveit.add(box("cube", (0.6, -0.2, 0.025), CUBE_SIZE_M))
    (listed,) = (await cell.agent.ok("list_objects"))["objects"]
    assert list(listed["position"].values()) == pytest.approx([0.6, -0.2, 0.025])


async def test_a_plane_is_an_obstacle(cell):
    await cell.moveit.add(plane("fence", 0, 1, 0, 0.25))
    assert '"fence"' in _complaints(await _line_to(cell, 0.307, -0.2, 0.487))
    assert (await _line_to(cell, 0.307, -0.05, 0.487))["executable"]


async def test_an_attached_rod_is_kept_from_a_crate_and_a_plan_made_without_it_is_stale(cell):
    await cell.moveit.add(box("crate", (0.307, 0.0, 0.1), [0.1, 0.1, 0.2]))
    bare = await _line_to(cell, 0.307, 0.0, 0.4)
    await cell.moveit.attach(box("rod", (0.0, 0.0, 0.228), [0.01, 0.01, 0.25]))
    assert 'the attached object "rod" has come' in await cell.agent.refused(bare)
    assert 'the attached object "rod" reaches into object "crate"' in _complaints(await _line_to(cell, 0.307, 0.0, 0.4))
    assert cell.stack.commands() == []
    await _run(cell, "plan_cartesian_path", waypoints=[{"position": point(0.307, 0.0, 0.47)}])


@pytest.mark.parametrize(
    "walls",
    [
        boxes("walls", ((0.3, -0.3, 0.5), [1.0, 0.02, 1.0]), ((0.3, 0.9, 0.5), [1.0, 0.02, 1.0])),
        mesh("walls", room((-1.0, -0.29, -0.1), (1.2, 1.0, 1.6), cuts=8)),
    ],
    ids=["two boxes", "a closed mesh"],
)
async def test_the_arm_moves_between_the_walls_of_one_object_and_not_into_them(cell, walls):
    await cell.moveit.add(walls)
    assert '"walls"' in _complaints(await _line_to(cell, 0.307, -0.22, 0.487))
    await _run(cell, "plan_to_pose", position=point(0.33, -0.08, 0.46))
    assert cell.stack.sim.send("state")["tcp_position_m"] == pytest.approx([0.33, -0.08, 0.46], abs=0.005)


async def test_a_plan_that_starts_in_contact_is_ours_only_that_far_and_never_meets_the_octomap(cell):
    await _put_cube(cell)
    await _put_arm(cell, *CUBE_M[:2], 0.03)
    await cell.agent.ok("gripper_grasp", width_m=0.05, force_n=20)
    await cell.moveit.occupy((0.46, -0.1, 0.5))
    lift = [{"position": point(*CUBE_M[:2], 0.2)}]
    assert 'touches "<octomap>"' in await cell.agent.error("plan_cartesian_path", waypoints=lift)
    assert 'touches "<octomap>"' in await cell.agent.error("plan_to_pose", position=lift[0]["position"])

    await cell.moveit.occupy((0.9, -0.9, 0.3))
    plan = await _run(cell, "plan_to_pose", position=lift[0]["position"])
    notes = " ".join(plan["notes"])
    assert "the way out of contact is the built-in planner's" in notes and "the rest is MoveIt's" in notes
    assert "only MoveIt checks its octomap" in notes
    assert _cube(cell)["held"] and _cube(cell)["position_m"][2] == pytest.approx(0.195, abs=0.005)
    await _run(cell, "plan_place", position=point(*CUBE_M))


async def _start_turn(cell):
    """A turn that takes some 6 s of the clock on the wall."""
    plan = await cell.agent.plan_joint(6, 0.6, velocity_scaling=0.02 / cell.stack.sim_speed)
    call = cell.agent.start("execute_plan", plan_id=plan["plan_id"])
    await cell.stack.until_moving()
    return call


async def test_a_move_group_that_plans_for_someone_else_neither_stops_a_motion_nor_refuses_the_next(cell):
    following = await cell.agent.plan_joint(6, 0.0)
    busy = await cell.moveit.keep_busy(3.0)
    await asyncio.sleep(0.5)  # nothing shows that it has begun
    assert (await cell.agent.execute(following))["status"] == "completed"
    await busy
    await cell.moveit.spoil("")
    call = await _start_turn(cell)
    await (await cell.moveit.keep_busy(3.5))
    assert not call.done(), text_of(call.result())
    await cell.agent.ok("stop_motion")
    assert "scene" not in text_of(await call)


async def test_a_change_that_waits_behind_another_clients_plan_stops_the_motion(cell):
    call = await _start_turn(cell)
    busy = await cell.moveit.keep_busy(5.0)

    def announce():
        cell.moveit.changes.publish(box("far", (2.0, 2.0, 0.5), [0.1] * 3))
        return call.done()

    await asyncio.sleep(0.5)
    await eventually(announce)
    assert "the scene has not answered" in text_of(call.result()) and cell.stack.commands("cancel")
    await busy

    async def has_caught_up():
        return "last" in await cell.moveit.objects()

    if not cell.moveit.is_fake:  # a change that is still queued there would reach the next test's scene
        cell.moveit.changes.publish(box("last", (2.0, -2.0, 0.5), [0.1] * 3))
        await eventually(has_caught_up)
