import json
import math

import pytest

from armguard_mcp.contract.arguments import parse_arguments
from armguard_mcp.contract.tools import TOOLS
from armguard_mcp.errors import InvalidRequest
from armguard_mcp.guard.service.catalogue import catalogue, enabled_tools
from armguard_mcp.policy import load_policy
from support.policies import write_policy

HERE = {"x": 0.4, "y": 0, "z": 0.5}
DOWN = {"x": 1, "y": 0, "z": 0, "w": 0}
SKILL = {
    "description": "Press.",
    "action": "press",
    "type": "my_msgs/action/Press",
    "arguments": {
        "depth_m": {"field": "depth", "min": 0.0, "max": 0.02},
        "times": {"field": "times", "type": "integer", "min": 1.0, "max": 3.0},
        "gently": {"field": "gently", "type": "boolean"},
        "slot": {"field": "slot", "type": "choice", "choices": ["1", "null"]},
    },
    "region": {"min": [0.3, -0.1, 0.1], "max": [0.5, 0.1, 0.5]},
    "max_force_n": 10.0,
    "timeout_s": 5.0,
}


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return load_policy(write_policy(tmp_path_factory.mktemp("policy") / "skill.yaml", {"skills": {"press": SKILL}}))


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("plan_to_pose", {"position": HERE | {"x": math.nan}}, "position.x: Input should be a finite number"),
        ("plan_to_pose", {"position": HERE, "velocity_scaling": math.inf}, "velocity_scaling"),
        ("plan_to_pose", {"position": HERE, "velocity_scaling": 0}, "greater than 0"),
        ("plan_to_pose", {"position": HERE, "orientation": DOWN | {"w": 1}}, "unit length, not 1.414"),
        ("plan_relative", {"offset": HERE, "rotation": {"x": 0, "y": 0, "z": 0.17}}, "this lacks w. They are not ang"),
        ("plan_to_pose", {"position": HERE, "orientation": DOWN | {"y": None}}, "this lacks y."),
        ("plan_to_pose", {"position": HERE, "orientation": {}}, "Leave the argument out to keep the orientation."),
        ("plan_cartesian_path", {"waypoints": [{"position": HERE, "orientation": {"w": 1}}]}, "lacks x, y, z."),
        ("plan_to_pose", {"position": HERE, "velocity_scaling": "0"}, "greater than 0"),
        ("plan_to_pose", {"position": HERE, "velocity_scale": None}, 'Did you mean "velocity_scaling"?'),
        *(
            ("plan_to_pose", {"position": HERE | {"x": text}}, "position.x: Input should be a ")
            for text in ("0,4", "0.4 m", "NaN", "inf", "1e999", "1_0", "010", "0x1", "\u0664", "true", "", "null", None)
        ),
        ("get_audit_tail", {"n": 2.5}, "n: Input should be a valid integer"),
        ("get_audit_tail", {"n": True}, "n: Input should be a valid integer"),
        ("plan_pick", {"object": ""}, "object: String should have at least 1"),
        ("plan_to_pose", {"position": HERE, "orientation": DOWN | {"qw": 1}}, '"orientation.qw" is not an argument'),
        ("plan_to_pose", {"position": "0.4, 0, 0.5"}, "position: Input should be an object"),
        ("plan_to_pose", {"position": HERE, "frame_id": "\ud800"}, "invalid arguments"),
        ("plan_cartesian_path", {"waypoints": [{"positon": HERE}]}, 'Did you mean "position"?'),
        ("plan_to_joints", {"joint_positions": [True] * 7}, "joint_positions.0"),
        ("plan_to_joints", {"joint_positions": [10**400] * 7}, "joint_positions.0"),
        ("gripper_home", {"a\nb": 1}, '"a b" is not an argument'),
        ("get_audit_tail", {"n": 201}, "less than or equal to 200"),
        ("get_robot_state", [], "must be a JSON object"),
    ],
)
def test_a_bad_argument_is_refused_with_what_to_change(tool, arguments, said):
    with pytest.raises(InvalidRequest) as refusal:
        parse_arguments(TOOLS[tool], arguments)
    assert said in str(refusal.value) and str(refusal.value).isprintable()


@pytest.mark.parametrize(
    ("tool", "sent", "meant"),
    [
        ("get_audit_tail", {"n": 2.0}, {"n": 2}),
        ("get_audit_tail", {"n": "2.0"}, {"n": 2}),
        ("get_audit_tail", {"n": None}, {"n": 20}),
        ("plan_pick", {"object": 7, "velocity_scaling": " .25"}, {"object": "7", "velocity_scaling": 0.25}),
        ("plan_pick", {"object": "null"}, {"object": "null"}),
        ("plan_to_joints", {"joint_positions": '["-1e-1", "+2", 3]'}, {"joint_positions": [-0.1, 2, 3]}),
        ("switch_controllers", {"activate": '["a"]', "deactivate": ""}, {"activate": ["a"], "deactivate": []}),
        ("gripper_grasp", {"width_m": "0", "force_n": "9", "epsilon_inner_m": "null"}, {"force_n": 9, "width_m": 0}),
        ("estop", {"reason": "null"}, {"reason": None}),
        (
            "plan_to_pose",
            {"position": json.dumps(HERE), "orientation": json.dumps(DOWN), "frame_id": "[1]"},
            {"position": HERE, "orientation": DOWN, "frame_id": "[1]"},
        ),
        *(
            (
                "plan_cartesian_path",
                {"waypoints": [json.dumps({"position": HERE | {"x": "0.4"}, "orientation": unset})], "frame_id": unset},
                {"waypoints": [{"position": HERE, "orientation": None}], "frame_id": None},
            )
            for unset in (None, "null", "")
        ),
        (
            "press",
            {"depth_m": "0.01", "times": 2.0, "gently": "false", "slot": 1},
            {"depth_m": 0.01, "times": 2, "gently": False, "slot": "1"},
        ),
    ],
)
def test_what_has_one_meaning_is_read_as_meant(policy, tool, sent, meant):
    read = parse_arguments(enabled_tools(policy)[tool], sent).model_dump(by_alias=True)
    assert {name: read[name] for name in meant} == meant


@pytest.mark.parametrize("change", [{"gently": "yes"}, {"gently": 1}, {"depth_m": "0.03"}, {"times": None}])
def test_a_skill_keeps_its_bounds_and_its_required_arguments(policy, change):
    arguments = {"depth_m": 0.01, "times": 2, "gently": True, "slot": "null"}
    assert parse_arguments(enabled_tools(policy)["press"], arguments)
    with pytest.raises(InvalidRequest, match=next(iter(change))):
        parse_arguments(enabled_tools(policy)["press"], arguments | change)


def test_every_schema_has_a_type_for_each_property_and_only_keywords_that_all_models_take(policy):
    def nodes(schema):
        yield schema
        for nested in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
            yield from nodes(nested)

    keywords = {"type", "description", "default", "enum", "properties", "required", "additionalProperties", "items"}
    keywords |= {"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"}
    tools = {tool.name: tool for tool in catalogue(policy).tools}
    assert "press" in tools
    for tool in tools.values():
        assert all(node.keys() <= keywords and isinstance(node["type"], str) for node in nodes(tool.input_schema))
        assert all(node.keys() <= keywords and node["type"] for node in nodes(tool.output_schema or {"type": "none"}))
    assert 0 < tools["plan_to_pose"].input_schema["properties"]["velocity_scaling"]["minimum"] < 1e-5


@pytest.mark.parametrize("arguments", [None, "now", [1], {"reason": math.nan}, {"force": True}])
def test_a_stop_takes_any_input(arguments):
    for name in ("stop_motion", "estop"):
        assert isinstance(parse_arguments(TOOLS[name], arguments), TOOLS[name].request)
