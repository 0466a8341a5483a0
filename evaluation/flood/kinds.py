"""The kinds of flood. Requests that share a code path are sent in turn as one kind, to keep a run short."""

from armguard_mcp.contract.tools import PLAN_URI_PREFIX, STOPS, TOOLS
from support.agent import point
from support.raw_client import MISSPELT_STOPS, call, request, spelt

_JUNK = ["x" * 1000] * 60
_TARGET = point(0.35, 0.05, 0.45)
_PLANS = {
    "plan_to_joints": {"joint_positions": [0.3, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785]},
    "plan_to_pose": {"position": _TARGET},
    "plan_cartesian_path": {"waypoints": [{"position": _TARGET}]},
    "plan_relative": {"offset": point(0, 0, 0.02)},
    "plan_touch": {"direction": point(0, 0, -1), "max_distance_m": 0.02, "force_n": 5},
    "plan_pick": {"object": "red_cube"},
    "plan_place": {"position": point(0.4, 0.1, 0.02)},
}
_ACTUATIONS = {
    "gripper_move": {"width_m": 0.05},
    "gripper_grasp": {"width_m": 0.04, "force_n": 10},
    "gripper_home": {},
    "switch_controllers": {"activate": ["fr3_arm_controller"]},
    "set_collision_thresholds": {"force_n": 20, "torque_nm": 4},
    "error_recovery": {},
    "reset_estop": {},
}
_NOT_READS = {*_PLANS, *_ACTUATIONS, *STOPS, "execute_plan", "preview_plan", "camera_snapshot"}
_READS = {name: {} for name in TOOLS if name not in _NOT_READS} | {
    "get_audit_tail": {"n": 200},
    "lookup_transform": {"target_frame": "fr3_link0", "source_frame": "fr3_hand_tcp"},
}


def _calls(table):
    return [call(tool, **arguments) for tool, arguments in table.items()]


IDLE = "idle_connections"
#: Each gives one round of lines, from the id of a fresh plan.
KINDS = {
    "reads": lambda _: _calls(_READS),
    "plans": lambda _: _calls(_PLANS),
    "pictures": lambda plan: _calls(
        {"preview_plan": {"plan_id": plan}, "camera_snapshot": {"topic": "/camera/color/image_raw"}}
    ),
    "actuations": lambda plan: _calls(_ACTUATIONS | {"execute_plan": {"plan_id": plan}}),
    "stops": lambda _: [call("stop_motion"), call("estop", reason="x" * 3000), MISSPELT_STOPS["half_an_emoji"]],
    "unknown_tools": lambda _: [call("no_such_tool", junk=_JUNK), call("plan_pick", junk=_JUNK)],
    "malformed_lines": lambda _: [
        *[b"not json\n", b'{"jsonrpc":"2.0","id":1}\n', spelt(b"[" * 5000, b"plan_pick")] * 100,
        spelt(b'"%b"' % (b"x" * (5 << 20)), b"plan_pick"),
    ],
    "resource_reads": lambda plan: [
        request("resources/read", {"uri": PLAN_URI_PREFIX + plan}),
        request("tools/list", {}),
    ],
    IDLE: lambda _: [],
}
