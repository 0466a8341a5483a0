"""Times every tool in the table of tools, in a small cell with small requests and with ten times as much of each."""

import itertools
import math
import statistics

import yaml

from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.policy import bundled_policy_path
from evaluation.speed.rows import timed
from support.agent import Human, point
from support.envelopes import at, turned
from support.policies import patient
from support.stack import Stack

CALLS, ACTUATIONS = 7, 3
CAMERA = "/camera/color/image_raw"
CUBE_M = (0.45, -0.08, 0.025)
# Over ROS these need franka_msgs, which Jazzy has no release of.
NEED_FRANKA = {"gripper_home", "set_collision_thresholds", "error_recovery"}


class Session:
    """A stack and its client. `size` is 1 or 10, and scales the objects, the zones and each request."""

    def __init__(self, stack, agent, size):
        self.stack, self.agent, self.size = stack, agent, size
        self._counter = itertools.count()

    def turn(self):
        """Alternately 1 and -1."""
        return (-1) ** next(self._counter)

    async def put(self, x, y, z):
        self.stack.sim.send("place", positions_rad=at(x, y, z).tolist())
        await self.stack.sees_arm()

    async def do(self, tool, **arguments):
        report = await self.agent.execute(await self.agent.ok(tool, **arguments))
        assert report["status"] == "completed", report


def stack_of(kind, size):
    """Four objects and two zones for each unit of size, the added ones out of the requests' way."""
    objects = [{"name": "cube", "position": CUBE_M, "size": [0.05] * 3}]
    objects += [
        {"name": f"part_{n}", "position": [0.25 + 0.04 * (n % 13), -0.4 - 0.04 * (n // 13), 0.01], "size": [0.02] * 3}
        for n in range(4 * size - 1)
    ]
    zones = yaml.safe_load(bundled_policy_path().read_bytes())["workspace"]["keep_out"]
    zones += [{"name": f"lamp_{n}", "center": [0.04 * n, 0.5, 0.7], "radius": 0.02} for n in range(2 * size - 2)]
    scene = [each | {"position": list(each["position"])} for each in objects]
    return Stack(kind, {"workspace.keep_out": zones} | patient(kind), sim_speed=1, scene=scene)


async def _plan_cartesian_path(s):
    angles = [math.tau * step / 50 for step in range(1, 5 * s.size + 1)]
    points = [point(0.357 - 0.05 * math.cos(angle), 0.05 * math.sin(angle), 0.487) for angle in angles]
    return {"waypoints": [{"position": each} for each in points], "blend_m": 0.01}


async def _plan_touch(s):
    await s.put(0.4, 0.1, 0.12)
    return {"direction": point(0, 0, -1), "max_distance_m": 0.01 * s.size, "force_n": 5}


async def _plan_place(s):
    if not (await s.agent.ok("get_robot_state"))["gripper"]["is_grasped"]:
        await s.put(*CUBE_M[:2], 0.1)
        await s.do("plan_pick", object="cube", velocity_scaling=0.3, acceleration_scaling=0.3)
    return {"position": point(0.45, CUBE_M[1] + 0.02 * s.size, 0.025)}


def _plan_slide(s):
    return {"waypoints": [point(0.4 + 0.002 * n, 0.15, 0.0) for n in range(5 * s.size)], "force_n": 5}


async def _a_plan(s):
    plan = await s.agent.plan_by(y=0.02 * s.size * s.turn(), velocity_scaling=0.3, acceleration_scaling=0.3)
    return {"plan_id": plan["plan_id"]}


async def _request_job(s):
    await s.agent.ok("stop_motion")  # it ends the last job
    region = {"min": point(0.2, -0.3, 0.05), "max": point(0.6, 0.3, 0.6)}
    return {"region": region, "duration_s": 60, "summary": "move a cube " * s.size}


async def _gripper_grasp(s):
    if not (await s.agent.ok("get_robot_state"))["gripper"]["is_grasped"]:
        await s.put(*CUBE_M[:2], 0.035)
    await s.agent.ok("gripper_move", width_m=0.05 + 0.0025 * s.size)
    return {"width_m": 0.05, "force_n": 10}


async def _switch_controllers(s):
    pair = ["fr3_arm_controller", "joint_impedance_controller"][:: s.turn()]
    return {"deactivate": pair[:1], "activate": pair[1:]}


async def _reset_estop(s):
    for _ in range(s.size):
        await s.agent.ok("estop", reason="to be reset")
    return {}


async def _locate(s):
    await s.agent.ok("camera_snapshot", topic=CAMERA)
    return {"topic": CAMERA, "u": 160, "v": 120}


def _declared(_s):
    return {"name": "found", "position": point(0.5, 0.2, 0.02), "size": point(0.04, 0.04, 0.04)}


async def _forget_object(s):
    await s.agent.ok("declare_object", **_declared(s))
    return {"name": "found"}


ARGUMENTS = {
    "lookup_transform": lambda _: {"target_frame": "fr3_link0", "source_frame": "fr3_hand_tcp"},
    "get_audit_tail": lambda s: {"n": 20 * s.size},
    "camera_snapshot": lambda _: {"topic": CAMERA},
    "locate": _locate,
    "declare_object": _declared,
    "forget_object": _forget_object,
    "plan_to_joints": lambda s: {"joint_positions": turned(1, -0.07 * s.size).tolist()},
    "plan_to_pose": lambda s: {"position": point(0.307 + 0.02 * s.size, 0.0, 0.487 - 0.03 * s.size)},
    "plan_cartesian_path": _plan_cartesian_path,
    "plan_relative": lambda s: {"offset": point(0.02 * s.size, 0.0, -0.02 * s.size)},
    "plan_touch": _plan_touch,
    "plan_pick": lambda _: {"object": "cube"},
    "plan_place": _plan_place,
    "plan_push": lambda s: {"object": "cube", "offset": point(0.005 * s.size, 0.0, 0.0)},
    "plan_slide": _plan_slide,
    "preview_plan": _a_plan,
    "execute_plan": _a_plan,
    "request_job": _request_job,
    "gripper_move": lambda s: {"width_m": 0.06 + 0.001 * s.size * s.turn()},
    "gripper_grasp": _gripper_grasp,
    "switch_controllers": _switch_controllers,
    "set_collision_thresholds": lambda _: {"force_n": 30, "torque_nm": 8},
    "estop": lambda s: {"reason": "a test " * s.size},
    "reset_estop": _reset_estop,
}
"""For each tool that takes any: what prepares one call, and returns its arguments."""


def without_arguments():
    """The tools that cannot be timed, since nothing here says what to ask them."""
    return [name for name, tool in TOOLS.items() if tool.request.model_fields and name not in ARGUMENTS]


async def time_tools(stack, size):
    """Return each tool's median time [ms], or why there is none. Whatever actuates includes its motion."""
    results = dict.fromkeys(without_arguments(), "has no entry in ARGUMENTS")
    async with stack.connect(Human()) as agent:
        for name in TOOLS:
            if name not in results and (stack.has_franka_interfaces or name not in NEED_FRANKA):
                try:
                    results[name] = await _median_ms(Session(stack, agent, size), name)
                except AssertionError as error:
                    results[name] = f"failed: {error}"
                if "I" not in TOOLS[name].hints or name in ("estop", "declare_object"):
                    await _tidy(stack, agent)
    return results


async def _median_ms(session, name):
    times_ms = []
    for _ in range(1 + (ACTUATIONS if "D" in TOOLS[name].hints else CALLS)):  # the first may start a worker
        arguments = ARGUMENTS.get(name, lambda _: {})(session)
        arguments = arguments if isinstance(arguments, dict) else await arguments
        time_ms, result = await timed(session.agent.ok(name, **arguments))
        result = result or {}
        assert result.get("executable", True) and result.get("ok", True), result
        assert name != "execute_plan" or result["status"] == "completed", result
        times_ms.append(time_ms)
    return statistics.median(times_ms[1:])


async def _tidy(stack, agent):
    await agent.call("forget_object", name="found")
    if (await agent.ok("get_robot_state"))["gripper"]["is_grasped"]:
        await agent.ok("gripper_move", width_m=0.08)  # or the guard takes the cube to be wherever the arm is put
    await stack.restore()
