"""What is drawn is what the envelope checks, and it is drawn where it is."""

import numpy as np
import pytest

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import pose_matrix
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.model.urdf import load_urdf, parse_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.picture import Figure, Solid, draw_cell
from armguard_mcp.picture.canvas import PAPER, Canvas
from armguard_mcp.picture.drawing import OBJECT, PATH, PEOPLE, SLOW
from armguard_mcp.picture.raster import in_front, rasterise
from armguard_mcp.picture.solids import normals_of, simplified, unit_sphere
from armguard_mcp.policy import Zone, bundled_policy_path, check_against_robot, load_policy
from support.envelopes import attached, fr3_with

POLICY = load_policy(bundled_policy_path())
HOME_RAD = np.array(POLICY.robot.home_joint_positions)
QUARTER_TURN_ABOUT_Y = (0.0, 0.5**0.5, 0.0, 0.5**0.5)
LIMITS = '<limit lower="0" upper="0.2" velocity="1" effort="1"/>'
ODD_ARM = f"""<robot name="odd"><link name="base"/>
<link name="boom"><collision><origin xyz="0.5 0 0"/><geometry><sphere radius="0.1"/></geometry></collision></link>
<link name="probe"><collision><geometry><box size="0.02 0.02 0.02"/></geometry></collision></link>
<joint name="turn" type="continuous"><parent link="base"/><child link="boom"/><axis xyz="0 0 1"/>{LIMITS}</joint>
<joint name="slide" type="prismatic"><parent link="boom"/><child link="probe"/><axis xyz="0 0 1"/>{LIMITS}</joint>
</robot>"""


@pytest.fixture(scope="module")
def figure():
    return Figure(check_against_robot(POLICY, load_urdf(share_folder() / "urdf" / "fr3.urdf")))


def bounds(points):
    points = points.reshape(-1, 3)
    return np.array([points.min(axis=0), points.max(axis=0)])


def count(image, colour):
    return (np.abs(np.asarray(image, dtype=int) - colour).max(axis=2) < 12).sum()


def test_each_part_spans_the_hull_that_the_envelope_checks(figure):
    for part in figure.parts:
        assert bounds(part.triangles) == pytest.approx(bounds(part.link.hull.points[:3].T), abs=1e-6)


@pytest.mark.parametrize(("opening_m", "gap_m"), [(0.0, 0.0), (0.03, 0.03), (None, 0.08)])
def test_the_fingers_are_drawn_as_far_apart_as_they_are(figure, opening_m, gap_m):
    pieces = figure.sketches_at(HOME_RAD, opening_m)
    sides_m = np.concatenate([piece[..., 1].ravel() for part, piece in pieces if "finger" in part.link.name])
    assert 2 * np.abs(sides_m).min() == pytest.approx(gap_m, abs=1e-3)


@pytest.mark.parametrize(("positions", "centre_m"), [({}, (1.3, 0, 0)), ({"door_joint": np.pi / 2}, (1, 0.3, 0))])
def test_a_door_is_drawn_where_its_joint_puts_it(positions, centre_m):
    door = attached(
        "door", "fr3_link0", '<box size="0.6 0.02 1"/>', "1 0 0", "continuous", '<axis xyz="0 0 1"/>', "0.3 0 0"
    )
    part, piece = Figure(fr3_with(door)).sketches_at(HOME_RAD, None, positions)[-1]
    assert part.link.name == "door" and bounds(piece).mean(axis=0) == pytest.approx(centre_m)


def test_a_sphere_has_a_surface_and_a_loose_link_fills_its_whole_stroke():
    odd = Figure(Arm(parse_urdf(ODD_ARM), ["turn"], "base", "boom"))
    (ball, ball_piece), (probe, probe_piece) = odd.sketches_at([np.pi / 2])
    assert np.linalg.norm(ball_piece - (0, 0.5, 0), axis=2) == pytest.approx(0.1)
    assert bounds(probe_piece)[:, 2] == pytest.approx([-0.01, 0.21], abs=1e-3)
    assert probe.swept and not ball.swept


@pytest.mark.parametrize(
    ("form", "half_extent_m"),
    [
        ({"size": (0.2, 0.4, 0.6)}, (0.3, 0.2, 0.1)),
        ({"radius": 0.1, "height": 0.6}, (0.3, 0.1, 0.1)),
        ({"radius": 0.1}, (0.1, 0.1, 0.1)),
    ],
)
def test_a_turned_zone_of_each_shape_is_drawn_where_it_is(form, half_extent_m):
    centre_m = np.array([1.0, 2.0, 3.0])
    solid = Solid.of_zone(Zone(name="zone", center=(1.0, 2.0, 3.0), orientation=QUARTER_TURN_ABOUT_Y, **form))
    for points in (solid.triangles(), solid.outline()):
        assert bounds(points) == pytest.approx(np.array([centre_m - half_extent_m, centre_m + half_extent_m]))
    for direction in np.eye(3):
        assert solid.nearest(centre_m + direction) == pytest.approx(centre_m + direction * half_extent_m)


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_solid_hides_the_farther_whichever_is_drawn_first(order):
    low = Solid("low", pose_matrix((0, 0, 0)), (1.0, 1.0, 0.1)).triangles()
    high = Solid("high", pose_matrix((0.5, 0.5, 0.2)), (0.3, 0.3, 0.05)).triangles()
    canvas = Canvas((260, 260), low.reshape(-1, 3), (0, 0, 1), (0, 1, 0), flat=True)
    for triangles, colour in [(low, (255, 0, 0)), (high, (0, 0, 255))][::order]:
        canvas.fill(triangles, colour)
    image = canvas.image()
    assert [np.argmax(image.getpixel(at)) for at in ((180, 80), (80, 80), (180, 180))] == [2, 0, 0]
    assert image.getpixel((5, 5)) == PAPER


def test_the_rasteriser_agrees_with_testing_every_pixel_against_every_triangle():
    screen = np.random.default_rng(0).uniform((-60, -60, 1), (260, 210, 2), (60, 3, 3))
    screen[0, :, 1], screen[1, 1, 1] = 7.0, screen[1, 0, 1]  # no height at all, and a level edge
    pixels = np.dstack((*np.meshgrid(np.arange(200), np.arange(150)), np.ones((150, 200))))
    expected = np.zeros((60, 150, 200))
    for index, corners in enumerate(screen[1:], 1):
        weights = pixels @ np.linalg.inv(np.column_stack((corners[:, :2], np.ones(3))))
        expected[index] = (weights @ corners[:, 2]) * (weights >= 0).all(axis=2)
    raster = rasterise(screen, (200, 150))
    assert np.allclose(raster.nearness, expected.max(axis=0)[raster.window], atol=1e-6)
    assert (raster.numbers == ((expected.argmax(axis=0) + 1) * expected.any(axis=0))[raster.window]).all()
    assert not rasterise(screen + np.array([1000, 0, 0]), (200, 150)).keys.size


def test_clipping_keeps_exactly_what_is_in_front():
    triangles = np.random.default_rng(0).normal(size=(200, 3, 3))
    (near, of_near), (far, of_far) = in_front(triangles, 0.2), in_front(-triangles, -0.2)
    whole, *parts = (np.linalg.norm(normals_of(each), axis=1) for each in (triangles, near, far))
    assert near[..., 2].min() == pytest.approx(0.2)
    assert np.bincount(of_near, parts[0], 200) + np.bincount(of_far, parts[1], 200) == pytest.approx(whole)


def test_a_simplified_surface_is_small_and_keeps_its_shape():
    sketch = simplified(unit_sphere(), 300)
    assert 100 < len(sketch) <= 300 and np.linalg.norm(sketch, axis=2) == pytest.approx(1, abs=0.04)
    assert np.linalg.norm(normals_of(sketch), axis=1).sum() / 2 == pytest.approx(4 * np.pi, rel=0.1)


def test_a_trajectory_and_boxes_are_drawn_only_when_given(figure):
    swing = Trajectory(figure.arm.joint_names, np.array([0.0, 1]), np.array([HOME_RAD, HOME_RAD + np.eye(7)[0]]))
    box = Solid("cube", pose_matrix((0.5, -0.3, 0.05)), (0.05, 0.05, 0.05))
    plain = draw_cell(POLICY, figure, HOME_RAD, size_px=(640, 480))
    full = draw_cell(POLICY, figure, HOME_RAD, trajectory=swing, boxes=[box], size_px=(640, 480))
    without_legend = (0, 0, 640, 440)
    for colour in (PATH, OBJECT):
        assert count(plain.crop(without_legend), colour) < 10 < 50 < count(full.crop(without_legend), colour)


def test_people_zones_and_slow_zones_have_colours_of_their_own(figure):
    zones = {
        "workspace.keep_out": [{"name": "aisle", "min": [0, -0.9, 0], "max": [0.8, -0.7, 1], "people": True}],
        "workspace.slow_zones": [{"name": "shelf", "min": [0.4, 0, 0], "max": [0.7, 0.3, 0.3], "max_speed_mps": 0.1}],
    }
    policies = POLICY, load_policy(bundled_policy_path(), overrides=zones)
    plain, full = (draw_cell(each, figure, HOME_RAD, size_px=(640, 480)).crop((0, 0, 640, 440)) for each in policies)
    for colour in (PEOPLE, SLOW):
        assert count(plain, colour) < 10 < 50 < count(full, colour)


def test_a_null_move_and_a_wall_far_larger_than_the_arm_can_be_drawn(figure):
    still = Trajectory(figure.arm.joint_names, np.zeros(1), HOME_RAD[None])
    wall = Solid("wall", pose_matrix((-0.6, 0, 0)), (0.05, 50.0, 50.0))
    assert count(draw_cell(POLICY, figure, HOME_RAD, trajectory=still, boxes=[wall], size_px=(640, 480)), PATH) > 50
