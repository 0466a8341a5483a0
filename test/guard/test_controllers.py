"""Which controllers count as commanding the arm, and who may start one that something else stopped."""

import pytest

from armguard_mcp.contract.wire import Challenge
from armguard_mcp.guard.controllers import LoadedController, classify
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import load_policy
from armguard_mcp.sim.controller_manager import ControllerManager
from support.bench import Bench

pytestmark = pytest.mark.anyio

UR5E = share_folder() / "config" / "ur5e.yaml"
ARM, OTHER, FREEDRIVE = "scaled_joint_trajectory_controller", "joint_trajectory_controller", "freedrive_mode_controller"
UNATTENDED = {
    "approval.mode": "never",
    "approval.on_client_without_elicitation": "allow",
    "controllers.allowlist": [ARM, OTHER, FREEDRIVE, "gravity_update_controller"],
}


def commanding(*loaded, passive=()):
    policy = load_policy(UR5E, overrides={"controllers.passive": list(passive)})
    return [each.name for each in classify(policy, loaded) if each.commanding]


def controller(name, *commands, reads=()):
    return LoadedController(name, "any/Controller", "active", commands, reads)


@pytest.mark.parametrize(
    ("interfaces", "counts"),
    [
        ([], False),
        (["elbow_joint/velocity"], True),
        (["gpio/standard_digital_output_cmd_0", "payload/mass", "zero_ftsensor/zero_ftsensor_cmd"], False),
        (["left_gravity/x", "left_friction_model/viscous_0"], False),
        (["knuckle_joint/position", "knuckle_joint/set_gripper_max_effort"], False),
        (["second_arm_joint/effort"], False),
        (["reactivate_gripper/reactivate_gripper_cmd", "reset_fault/command"], False),
        (["gpio/tool_voltage_cmd", "elbow_joint/position"], True),
        (["freedrive_mode/enable"], True),
        (["force_mode/wrench_x"], True),
        (["trajectory_passthrough/setpoint_positions_0"], True),
        (["0/cartesian_pose_command"], True),
        (["tcp/twist.linear.x"], True),
        (["never_heard_of/it"], True),
    ],
)
def test_only_what_is_known_to_leave_the_arm_alone_does_not_count(interfaces, counts):
    broadcaster = controller("states", reads=["elbow_joint/position", "second_arm_joint/position"])
    assert commanding(broadcaster, controller("it", *interfaces)) == (["it"] if counts else [])


def test_the_policy_can_vouch_for_unknown_interfaces_but_not_for_the_arms_joints():
    loaded = controller("vacuum", "suction/on"), controller("liar", "elbow_joint/position")
    assert commanding(*loaded) == ["vacuum", "liar"]
    assert commanding(*loaded, passive=["vacuum", "liar"]) == ["liar"]


def test_a_chain_counts_by_where_it_ends():
    arm = controller("a", "b/elbow_joint/position"), controller("b", "c/x"), controller("c", "elbow_joint/effort")
    hand = controller("d", "e/knuckle_joint/position"), controller("e", "knuckle_joint/position")
    assert commanding(*arm, *hand, passive=["a"]) == ["a", "b", "c"]


def test_a_controller_that_is_not_configured_yet_counts_unless_it_is_a_broadcaster():
    loaded = [LoadedController(kind, kind, "unconfigured") for kind in ("x/Controller", "x/PoseBroadcaster")]
    assert commanding(*loaded) == ["x/Controller"]


@pytest.fixture
async def ur(tmp_path):
    async with Bench(tmp_path, UNATTENDED, base_policy=UR5E, scene=[]).running() as bench:
        yield bench


def states(bench):
    return bench.sim("state")["controllers"]


async def test_the_urs_settings_controllers_are_no_conflict_and_its_freedrive_is_one(ur):
    assert states(ur)["io_and_status_controller"] == states(ur)["friction_model_controller"] == "active"
    assert f"conflicting controllers: {FREEDRIVE}, {ARM}." in await ur.error("switch_controllers", activate=[FREEDRIVE])
    await ur.call("switch_controllers", deactivate=[ARM])
    await ur.call("switch_controllers", activate=[FREEDRIVE])
    assert states(ur)[FREEDRIVE] == "active" and ur.kernel.activities.activated == {FREEDRIVE}
    await ur.call("switch_controllers", activate=[ARM], deactivate=[FREEDRIVE])
    assert (await ur.call("execute_plan", plan_id=(await ur.plan(0.05))["plan_id"]))["status"] == "completed"


async def test_a_trajectory_controller_in_a_chain_is_one_commander_with_what_it_drives(ur, monkeypatch):
    plain = ControllerManager.loaded

    def chained(manager, joints):
        others = [each for each in plain(manager, joints) if each.name != ARM]
        head = LoadedController(ARM, "x/Trajectories", manager.state_of(ARM), [f"pid/{j}/position" for j in joints])
        return [*others, head, controller("pid", *(f"{joint}/effort" for joint in joints))]

    monkeypatch.setattr(ControllerManager, "loaded", chained)
    await ur.call("switch_controllers", deactivate=[ARM])
    assert "conflicting controllers" in await ur.error("switch_controllers", activate=[OTHER])
    await ur.call("switch_controllers", activate=[ARM])
    assert states(ur)[ARM] == "active"


@pytest.mark.parametrize("name", [ARM, OTHER])
@pytest.mark.parametrize("agent_deactivated_it_first", [False, True])
async def test_only_a_human_starts_a_controller_after_the_urs_program_stopped(ur, name, agent_deactivated_it_first):
    if agent_deactivated_it_first:
        await ur.call("switch_controllers", deactivate=[ARM])
    ur.sim("program", running=False)
    await ur.call("switch_controllers", deactivate=["gravity_update_controller"])  # which must not wipe the slate
    sent = len(ur.received())
    assert "no human can be reached" in await ur.error("switch_controllers", activate=[name])
    challenge = await ur.call("switch_controllers", forms=True, activate=[name])
    assert isinstance(challenge, Challenge) and "that its program is playing" in challenge.prompt
    assert len(ur.received()) == sent
    await ur.answered("switch_controllers", "approved", activate=[name])
    assert states(ur)[name] == "active"


async def test_an_earlier_switch_of_the_agents_does_not_cover_a_later_halt(ur):
    await ur.call("switch_controllers", deactivate=[ARM])
    await ur.call("switch_controllers", activate=[ARM])
    ur.sim("foreign_switch", deactivate=[ARM])  # as for hand guiding
    assert "no human can be reached" in await ur.error("switch_controllers", activate=[ARM])
    assert states(ur)[ARM] == "inactive"


async def test_the_arm_moves_again_once_the_urs_program_plays(ur):
    ur.sim("program", running=False)
    assert f"{ARM} is inactive" in await ur.error("execute_plan", plan_id=(await ur.plan(0.05))["plan_id"])
    ur.sim("program", running=True)
    assert (await ur.call("execute_plan", plan_id=(await ur.plan(0.05))["plan_id"]))["status"] == "completed"
