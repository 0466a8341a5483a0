import pytest

from armguard_mcp.cli.server import main
from armguard_mcp.sim.cell import Cell
from armguard_mcp.sim.robot import SimRobot
from armguard_mcp.sim.scene import SceneError, load_scene
from support import CASES

CUBE = "objects:\n  - name: cube\n    position: [0.5, 0, 0.025]\n    size: [0.05, 0.05, 0.05]\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "scene.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "scene.yaml"

    return save


def test_a_scene_that_rviz_exported_is_named_as_such():
    with pytest.raises(SceneError, match=r"(?s)\(1 error.*exported from MoveIt or RViz"):
        load_scene(CASES / "moveit_export.scene")


def test_the_bundled_scene_has_three_cubes_and_a_tray_on_the_table(send):
    objects = send("objects")["objects"]
    assert list(objects) == ["red_cube", "green_cube", "blue_cube", "tray"]
    for found in objects.values():
        x_m, half_m = found["position_m"][0], found["size_m"][0] / 2
        assert found["resting_on"] == "table" and 0.42 - 1e-9 <= x_m - half_m < x_m + half_m <= 0.6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_key_of_format_1_is_read_as_windows_saves_it(saved, encoding):
    text = f"version: 1\n{CUBE}    yaw_rad: 5e-1\n    mass_kg: 2\n    colour: '#ff8800'\n    label: Würfel\n"
    (entry,) = load_scene(saved(text.replace("\n", "\r\n"), encoding)).objects
    assert entry.model_dump(exclude_unset=True) == {
        "name": "cube",
        "position": (0.5, 0, 0.025),
        "size": (0.05, 0.05, 0.05),
        "yaw_rad": 0.5,
        "mass_kg": 2,
        "colour": "#ff8800",
        "label": "Würfel",
    }


def test_an_object_given_in_the_air_starts_on_what_is_below(saved, policy):
    cell = Cell.for_policy(policy, scene=saved(CUBE.replace("0.025]", "0.3]")))
    assert cell.things.objects()[0].position_m == pytest.approx((0.5, 0, 0.025))
    assert not cell.record.counts["dropped"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CUBE + "    color: red\n", r'objects.0.color: unknown key. Did you mean "colour"\? \(line 5\)'),
        (CUBE + "    colour: reed\n", r'Did you mean "red"\? \(line 5\)'),
        (CUBE + "    colour: #ff8800\n", r"objects.0.colour: .*\(line 5\)"),
        (CUBE + "    mass_kg: 0,1\n", r"Write decimals with a point.*\(line 5\)"),
        (CUBE + "    yaw_rad: 45\n", r"The unit is the radian \(line 5\)"),
        (CUBE + "    name: other\n", r"duplicate key, first given on line 2"),
        (CUBE.replace("[0.05,", "[50,"), r"The unit is the metre \(line 4\)"),
        (CUBE.replace("0.025", "0"), r"z is at least 0.025 \(line 3\)"),
        (CUBE + CUBE[9:], r'already a "cube".*\(line 5\)'),
        (CUBE + CUBE[9:].replace("cube", "twin"), r'overlaps "cube".*\(line 6\)'),
        (CUBE.replace("[0.05,", "[0.1,") + "    shape: cylinder\n", r"\[diameter, diameter, length\].*\(line 2\)"),
        (CUBE + "    shape: cylindre\n", r"objects.0.shape: .*cylinder.*\(line 5\)"),
        (CUBE + "    stiffness_n_per_m: 50\n", r"The unit is N/m \(line 5\)"),
        ("version: 2\n" + CUBE, "reads format 1, not 2"),
        ("", "objects: is missing"),
    ],
)
def test_a_slip_is_refused_with_its_line(saved, text, message):
    with pytest.raises(SceneError, match=message):
        load_scene(saved(text))


def test_furniture_stays_in_the_air_may_overlap_and_carries_what_is_put_on_it(saved, policy):
    text = """objects:
      - {name: board, position: [0.6, 0, 0.2], size: [0.2, 0.4, 0.02], fixed: true, roll_rad: 0.02}
      - {name: post, position: [0.6, 0.15, 0.1], size: [0.03, 0.03, 0.21], fixed: true, shape: cylinder, listed: false}
      - {name: can, position: [0.6, 0, 0.4], size: [0.06, 0.06, 0.1], shape: cylinder}
      - {name: beside, position: [0.645, 0.045, 0.4], size: [0.06, 0.06, 0.1], shape: cylinder}
    """
    cell = Cell.for_policy(policy, scene=saved(text))
    cell.settle()
    states, listed = cell.things.states(), {each.name: each for each in cell.listed_objects()}
    assert cell.idle and states["board"]["position_m"] == [0.6, 0, 0.2]
    assert states["can"]["resting_on"] == "board" and states["can"]["position_m"][2] == pytest.approx(0.26, abs=2e-4)
    assert list(listed) == ["board", "can", "beside"] and listed["can"].shapes[0].kind == "cylinder"


@pytest.mark.anyio
async def test_a_scene_that_is_not_listed_gives_the_guard_no_list(saved, policy):
    cell = Cell.for_policy(policy, scene=saved("listed: false\n" + CUBE))
    assert await SimRobot(policy, cell=cell).scene() is None and list(cell.things.states()) == ["cube"]


def test_the_bin_and_shelf_of_format_1_stand_still(policy):
    cell = Cell.for_policy(policy, scene=CASES / "bin_shelf_peg_scene.yaml")
    cell.settle(2)
    assert cell.idle and not any(each["moved_m"] for each in cell.things.states().values())


def test_a_scene_for_a_real_robot_is_refused(saved, capsys):
    assert main(["--backend", "ros2", "--policy", "any.yaml", "--scene", str(saved(CUBE))]) == 2
    assert "--scene is for the simulator" in capsys.readouterr().err
