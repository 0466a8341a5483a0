"""What a push and a slide are refused for before anything moves."""

from dataclasses import replace

import pytest

from armguard_mcp.contract.wire import Failure
from armguard_mcp.envelope.strokes import ProposedStroke
from armguard_mcp.planning import strokes
from armguard_mcp.planning.caps import stretched
from armguard_mcp.policy import bundled_policy_path
from support.agent import point
from support.bench import Bench

pytestmark = pytest.mark.anyio

BOX = {"name": "box", "position": [0.5, 0, 0.025], "size": [0.06, 0.06, 0.05]}
WIPE = {"waypoints": [point(0.4, 0, 0), point(0.5, 0, 0)], "force_n": 5}


def thing(name, position, size, **fields):
    return {"name": name, "position": position, "size": size, **fields}


def zone(low, high):
    return {"workspace.keep_out": [{"name": "zone", "min": low, "max": high}]}


async def planned(folder, tool, scene, changes=None, **arguments):
    """Return the codes and the text of what stands against a plan."""
    async with Bench(folder, changes, scene=scene).running() as bench:
        plan = await bench.call(tool, **arguments)
        assert bench.received() == []
    if isinstance(plan, Failure):
        return plan.error
    return " ".join(f"{each['code']}: {each['message']}" for each in plan["violations"] if each["severity"] == "hard")


IN_ZONE, IN_OBJECT = (f"{code}: Step 4 (push): the pushed" for code in ("KEEP_OUT", "OBJECT_COLLISION"))
PUSHES = {
    "free": ([BOX], {}, ""),
    "away from a neighbour": ([BOX, thing("wall", [0.555, -0.035, 0.002], [0.06, 0.01, 0.004])], {}, ""),
    "on a block": ([thing("block", [0.5, 0.03, 0.02], [0.2, 0.2, 0.04]), BOX | {"position": [0.5, 0, 0.065]}], {}, ""),
    "up to a zone that only its overrun nears": (
        [BOX],
        zone([0.4, 0.1, 0], [0.6, 0.2, 0.02]),
        IN_ZONE,
    ),
    "past a zone into which it could veer": (
        [BOX],
        zone([0.545, 0.06, 0], [0.6, 0.2, 0.005]),
        IN_ZONE,
    ),
    "into a card": (
        [BOX, thing("card", [0.5, 0.08, 0.001], [0.05, 0.05, 0.002])],
        {},
        IN_OBJECT,
    ),
    "into what it touches": ([BOX, thing("next", [0.5, 0.05, 0.01], [0.04, 0.04, 0.02])], {}, "OBJECT_COLLISION"),
    "off a block": (
        [thing("block", [0.5, 0, 0.02], [0.2, 0.16, 0.04]), BOX | {"position": [0.5, 0, 0.065]}],
        {},
        "edge",
    ),
    "out of the box": ([BOX], {"workspace.box": {"min": [0.15, -0.5, 0.03], "max": [0.8, 0.07, 0.9]}}, "OFF_SUPPORT"),
    "on nothing known": ([BOX], {"workspace.floor_z_m": None, "workspace.touchable": []}, "Nothing known carries"),
    "under a load": ([BOX, thing("cup", [0.5, 0.02, 0.06], [0.02] * 3)], {}, 'object "cup" stands on it'),
    "that would tip": ([thing("box", [0.5, 0, 0.06], [0.06, 0.02, 0.12])], {}, "could tip"),
    "that would roll": (
        [BOX | {"shape": "cylinder", "pitch_rad": 1.5708, "position": [0.5, 0, 0.03]}],
        {},
        "could roll",
    ),
}


@pytest.mark.parametrize("case", PUSHES)
async def test_a_push_is_judged_for_all_the_room_that_its_object_may_take(tmp_path, case):
    scene, changes, why = PUSHES[case]
    said = await planned(tmp_path, "plan_push", scene, changes, object="box", offset=point(0, 0.05, 0))
    assert why in said and bool(said) == bool(why), said


async def test_a_declared_size_does_not_bring_a_push_nearer_to_a_zone(tmp_path):
    async with Bench(tmp_path, zone([0.4, 0.115, 0], [0.6, 0.2, 0.02]), scene=[BOX]).running() as bench:
        assert (await bench.call("plan_push", object="box", offset=point(0, 0.05, 0)))["executable"]
        bench.sim("remove_object", name="box")
        await bench.call("declare_object", name="box", position=point(*BOX["position"]), size=point(*BOX["size"]))
        plan = await bench.call("plan_push", object="box", offset=point(0, 0.05, 0))
        assert "KEEP_OUT" in [each["code"] for each in plan["violations"]]


async def test_a_push_aslant_is_made_of_two_square_ones(tmp_path):
    async with Bench(tmp_path, scene=[BOX]).running() as bench:
        plan = await bench.call("plan_push", object="box", offset=point(0.03, 0.04, 0))
        assert plan["executable"] and plan["notes"][0].count("push") == 2


@pytest.mark.parametrize(
    ("offset", "why"), [((0, 0.05, 0.01), "offset.z"), ((0, 0, 0), "0.005 to 0.3"), ((0.4, 0, 0), "0.005 to 0.3")]
)
async def test_an_offset_that_is_no_push_is_refused(tmp_path, offset, why):
    assert why in await planned(tmp_path, "plan_push", [BOX], object="box", offset=point(*offset))


SLIDES = {
    "free": ({}, {}, ""),
    "with repeated waypoints": ({}, {"waypoints": [each for each in WIPE["waypoints"] for _ in "ab"]}, ""),
    "with waypoints that dither at the end": (
        {},
        {"waypoints": [*WIPE["waypoints"], *(point(0.5, y, 0) for y in (0.00015, 0.00007, 0))]},
        "",
    ),
    "too hard for a slow zone": (
        {"workspace.slow_zones": [{"name": "soft", "min": [0.3, -0.1, -0.1], "max": [0.6, 0.1, 0], "max_force_n": 8}]},
        {},
        "Use 2 to 4",
    ),
    "over a zone that only the band's bottom nears": (zone([0.44, -0.1, -0.1], [0.46, 0.1, -0.02]), {}, "KEEP_OUT"),
    "on what may not be touched": ({"workspace.touchable": []}, {}, "workspace.touchable"),
    "in the air": ({}, {"waypoints": [point(0.4, 0, 0.3), point(0.5, 0, 0.3)]}, "flat side"),
    "on the spot": ({}, {"waypoints": [point(0.4, 0, 0), point(0.4, 0, 0.01)]}, "plan_touch"),
    "too hard": ({}, {"force_n": 13}, "Use 2 to 12.5"),
    "out of the box's side": ({}, {"waypoints": [point(0.3, -0.45, 0), point(0.3, -0.56, 0)]}, "WORKSPACE"),
    "in a slow zone": (
        {
            "workspace.slow_zones": [
                {"name": "slow", "min": [0.3, -0.1, -0.1], "max": [0.6, 0.1, 0], "max_speed_mps": 0.015}
            ]
        },
        {},
        "",
    ),
    "on a wall": (
        zone([0.62, -0.3, 0], [0.7, 0.3, 0.6]) | {"workspace.touchable": ["zone"]},
        {"waypoints": [point(0.62, 0, 0.3), point(0.62, 0.05, 0.35)]},
        "KEEP_OUT",  # the hand points down, so the wrist is ahead of it
    ),
}


@pytest.mark.parametrize("case", SLIDES)
async def test_a_slide_is_judged_at_every_depth(tmp_path, case):
    changes, arguments, why = SLIDES[case]
    said = await planned(tmp_path, "plan_slide", [], changes, **WIPE | arguments)
    assert why in said and bool(said) == bool(why), said


async def test_the_bundled_ur5e_is_too_stiff(tmp_path):
    async with Bench(tmp_path, base_policy=bundled_policy_path().with_name("ur5e.yaml")).running() as bench:
        assert "too stiff" in await bench.error("plan_slide", **WIPE)


LIES = {
    "elsewhere": (lambda slide: replace(slide, waypoints_m=((0.4, 0.02, 0), (0.5, 0.0, 0))), None),
    "too fast": (None, lambda part: replace(part, top=stretched(part.top, 0.7), bottom=stretched(part.bottom, 0.7))),
    "with no depth": (None, lambda part: replace(part, bottom=part.top)),
    "with other times": (None, lambda part: replace(part, bottom=stretched(part.bottom, 2))),
    "with no stroke": (None, lambda part: None),
}


@pytest.mark.parametrize("lie", LIES)
async def test_a_planner_gets_no_other_stroke_past_the_certifier(tmp_path, monkeypatch, lie):
    honest, (other_task, other_part) = strokes.plan_slide, LIES[lie]

    def lying(pipeline, request, slide):
        answer = honest(pipeline, request, other_task(slide) if other_task else slide)
        way_in, part, _ = answer.parts
        assert isinstance(part, ProposedStroke)
        return replace(answer, parts=tuple(filter(None, (way_in, other_part(part) if other_part else part))))

    monkeypatch.setattr(strokes, "plan_slide", lying)
    assert "the planner's" in await planned(tmp_path, "plan_slide", [], **WIPE)
