"""Pixels to places, against boxes that are ray-cast here, with none of the simulator's code."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from armguard_mcp.contract.requests import Locate
from armguard_mcp.errors import Refused, RobotError
from armguard_mcp.guard.perception import optics
from armguard_mcp.guard.perception.locating import locate
from armguard_mcp.guard.perception.shots import Shot
from armguard_mcp.guard.perception.topics import info_topic, is_rectified
from armguard_mcp.guard.safety.ports import Calibration, CameraFrame

ARM = SimpleNamespace(base_frame="base")
CUBE = ((0.5, 0.0, 0.025), 0.4, (0.05, 0.05, 0.05))
K = (600.0, 0.0, 322.5, 0.0, 605.0, 236.0, 0.0, 0.0, 1.0)
PLAIN = Calibration(640, 480, K, (*K[:3], 0.0, *K[3:6], 0.0, *K[6:], 0.0))
BARREL = replace(PLAIN, d=(-0.28, 0.07, 0.002, -0.001, 0.01))


class Scene:
    """A floor and some boxes, each a centre, a yaw and a size, seen by a camera that looks at `at_m`."""

    def __init__(self, boxes, eye_m=(0.9, -0.3, 0.5), at_m=(0.5, 0, 0), lens=PLAIN, noise_m=0.0, shown_px=(320, 240)):
        ahead = np.subtract(at_m, eye_m)
        right = np.cross(ahead, (0, 0, 1))
        axes = np.column_stack((right, np.cross(ahead, right), ahead))
        self.pose, self.lens, self.shown_px = np.eye(4), lens, shown_px
        self.pose[:3] = np.column_stack((axes / np.linalg.norm(axes, axis=0), eye_m))
        pixels, size_px = np.stack(np.meshgrid(range(lens.width), range(lens.height)), -1), (lens.width, lens.height)
        rays = optics.rays(lens, size_px, pixels, is_rectified=False) @ self.pose[:3, :3].T
        layers = [np.where(rays[..., 2] < 0, -eye_m[2] / rays[..., 2], np.inf)]
        for centre_m, yaw_rad, size_m in boxes:
            c, s = math.cos(yaw_rad), math.sin(yaw_rad)
            turn = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
            start_m, ways = np.subtract(eye_m, centre_m) @ turn, rays @ turn
            ends = [(sign * np.divide(size_m, 2) - start_m) / ways for sign in (-1, 1)]
            enters, leaves = np.minimum(*ends).max(axis=2), np.maximum(*ends).min(axis=2)
            layers.append(np.where(enters < leaves, enters, np.inf))
        self.seen, self.depths_m = np.argmin(layers, axis=0), np.min(layers, axis=0)
        self.depths_m += np.random.default_rng(0).normal(0, noise_m, self.seen.shape)

    def shot(self, **changes):
        height, width = self.seen.shape
        data = (1000 * np.where(self.depths_m < 10, self.depths_m, 0)).round().astype("<u2").tobytes()
        depth = CameraFrame("16UC1", width, height, 2 * width, data, 1.0, "eye")
        return replace(
            Shot("/c/image_raw", 1.0, "eye", (width, height), self.shown_px, self.lens, depth, ()), **changes
        )

    def locate(self, shot=None, floor_z_m=0.0, **arguments):
        return locate(ARM, shot or self.shot(), self.pose, Locate(topic="/c/image_raw", **arguments), floor_z_m)

    def round(self, number, room_px=2):
        """The middle of a box's pixels as they are shown, and the bounds of them."""
        pixels = (np.argwhere(self.seen == number)[:, ::-1] + 0.5) * self.shown_px[0] / self.lens.width - 0.5
        (u, v), low, high = np.median(pixels, axis=0), pixels.min(axis=0) - room_px, pixels.max(axis=0) + room_px
        return {"u": u, "v": v, "box": [*low, *high]}

    def pixel_of(self, point_m):
        x, y, z, _ = np.linalg.inv(self.pose) @ (*point_m, 1)
        u, v = (np.reshape(K, (3, 3)) @ (x / z, y / z, 1) + 0.5)[:2] * self.shown_px[0] / 640 - 0.5
        return {"u": u, "v": v}


def errors(location, truth):
    """In position [mm], yaw [degrees] and the worst side [mm]."""
    (centre_m, yaw_rad, size_m), found = truth, location.object
    turn_rad = 2 * math.atan2(found.orientation.z, found.orientation.w) - yaw_rad
    x, y, z = found.size.xyz
    sides_m = (y, x, z) if round(turn_rad / (math.pi / 2)) % 2 else (x, y, z)
    off_deg = abs(math.degrees(math.remainder(turn_rad, math.pi / 2)))
    return 1000 * math.dist(found.position.xyz, centre_m), off_deg, 1000 * np.abs(np.subtract(sides_m, size_m)).max()


@pytest.mark.parametrize("shown_px", [(640, 480), (320, 240), (100, 75)])
def test_a_pixel_gives_the_same_place_however_the_snapshot_was_scaled(shown_px):
    scene = Scene([CUBE], shown_px=shown_px)
    for point_m in ((0.5, 0.0, 0.05), (0.6, 0.15, 0.0)):
        found = scene.locate(**scene.pixel_of(point_m))
        assert found.method == "depth" and math.dist(found.position.xyz, point_m) < 0.0015


@pytest.mark.parametrize(("lens", "noise_m"), [(PLAIN, 0.0), (BARREL, 0.0), (PLAIN, 0.002)])
def test_a_box_of_pixels_gives_the_pose_and_size_of_the_thing(lens, noise_m):
    brick = ((0.42, -0.2, 0.02), -1.0, (0.09, 0.04, 0.04))
    scene = Scene([CUBE, brick], lens=lens, noise_m=noise_m)
    for number, truth in enumerate((CUBE, brick), start=1):
        found = scene.locate(**scene.round(number))
        assert found.notes == [] and np.less(errors(found, truth), (1.5, 2, 3)).all(), errors(found, truth)


def test_smeared_edges_and_pinholes_do_not_make_a_thing_larger():
    scene = Scene([CUBE], eye_m=(0.7, -0.1, 0.7), noise_m=0.001)
    scene.depths_m = np.mean([np.roll(scene.depths_m, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)], axis=0)
    scene.depths_m[np.random.default_rng(1).random(scene.seen.shape) < 0.05] = 0
    assert np.less(errors(scene.locate(**scene.round(1) | {"box": [0, 0, 319, 239]}), CUBE), (2.5, 2, 4)).all()


def test_a_thing_is_told_from_its_support_and_its_neighbour():
    tray, beside = ((0.5, 0.03, 0.005), 0, (0.2, 0.14, 0.01)), ((0.47, 0.07, 0.035), 0, (0.05, 0.05, 0.05))
    cube = ((0.5, 0.0, 0.035), *CUBE[1:])
    scene = Scene([cube, tray, beside])
    assert np.less(errors(scene.locate(**scene.round(1, room_px=6)), cube), (1.5, 2, 3)).all()


def test_a_camera_that_is_calibrated_two_degrees_off_still_finds_the_size():
    scene, (c, s) = Scene([CUBE]), (math.cos(0.035), math.sin(0.035))
    scene.pose[:3, :3] = np.array([[c, 0, s], [0, 1, 0], [-s, 0, c]]) @ scene.pose[:3, :3]
    assert errors(scene.locate(**scene.round(1, room_px=40)), CUBE)[2] < 3


def test_what_makes_a_measurement_doubtful_is_said():
    hidden = Scene([CUBE, ((0.62, -0.06, 0.1), 0, (0.02, 0.03, 0.2))])
    assert "hides part of the thing" in " ".join(hidden.locate(**hidden.round(1)).notes)
    bar = Scene([((0.5, 0, 0.02), 0.9, (0.3, 0.04, 0.04))])
    u, v = bar.pixel_of((0.5, 0, 0.04)).values()
    assert "runs out of the box" in " ".join(bar.locate(u=u, v=v, box=[u - 20, v - 20, u + 20, v + 20]).notes)
    low = Scene([CUBE], eye_m=(0.8, -0.1, 0.045))
    assert "far side is unknown" in " ".join(low.locate(**low.round(1)).notes)
    bare = bar.locate(u=30, v=200, box=[10, 180, 50, 220])
    assert bare.object is None and "nothing at that pixel stands above" in bare.notes[0]


def test_a_pixel_on_an_edge_gives_one_of_the_two_surfaces_and_says_so():
    scene = Scene([CUBE], shown_px=(640, 480))
    row, column = np.argwhere(scene.seen == 1)[0]
    found = scene.locate(u=column, v=row)
    assert min(abs(found.position.z), abs(found.position.z - 0.05)) < 0.002 and "at an edge" in found.notes[0]


def test_without_depth_the_ray_meets_the_floor_or_a_height_and_the_result_says_so():
    scene = Scene([CUBE])
    top, good = scene.pixel_of((0.5, 0, 0.05)), scene.shot()
    unaligned = scene.shot(depth=replace(good.depth, frame_id="another"))
    scene.depths_m[scene.seen == 1] = 0
    for shot, why in ((scene.shot(depth="no camera"), "no camera"), (unaligned, "another frame"), (None, "no depth")):
        found = scene.locate(shot, **top, box=[0, 0, 319, 239])
        assert (found.method, found.object, found.position.z) == ("floor", None, pytest.approx(0))
        assert why in found.notes[0] and "NOT measured" in found.notes[0]
    found = scene.locate(good, **top, height_m=0.05)
    assert found.method == "height" and found.position.xyz == pytest.approx((0.5, 0, 0.05), abs=1e-6)
    with pytest.raises(Refused, match="Give height_m"):
        scene.locate(floor_z_m=None, **top)
    with pytest.raises(Refused, match="does not meet z = 2 m"):
        scene.locate(**top, height_m=2)


@pytest.mark.parametrize(
    ("model", "d", "pixel"),
    [  # where OpenCV's projectPoints, and its fisheye one, see (0.45, -0.3, 1)
        ("plumb_bob", (-0.28, 0.07, 0.002, -0.001, 0.01), (571.3291, 68.9675)),
        ("rational_polynomial", (0.5, -2.6, 0.003, -0.002, 1.5, 0.38, -2.4, 1.4), (597.0575, 51.7313)),
        ("equidistant", (-0.01, 0.04, -0.04, 0.007), (569.8563, 69.7216)),
        ("equidistant", (0.0, 0.0, 0.0, 0.0), (570.0072, 69.6202)),
    ],
)
def test_each_distortion_model_agrees_with_opencv(model, d, pixel):
    lens = replace(PLAIN, distortion_model=model, d=d)
    assert optics.rays(lens, (640, 480), np.array(pixel), is_rectified=False) == pytest.approx(
        (0.45, -0.3, 1), abs=1e-5
    )


def test_binning_a_region_and_rectification_are_as_camera_info_defines_them():
    binned = replace(PLAIN, binning=(2, 2), roi=(100, 60, 400, 300))
    assert optics.rays(binned, (200, 150), np.array([111, 87.75]), is_rectified=False) == pytest.approx((0, 0, 1))
    rectified = replace(BARREL, p=(500.0, 0, 300.0, 0, 0, 500.0, 200.0, 0, 0, 0, 1, 0))
    assert optics.rays(rectified, (640, 480), np.array([550, 100]), is_rectified=True) == pytest.approx((0.5, -0.2, 1))
    topics = ("/c/image_rect_color/compressed", "/c/depth/image_rect_raw", "/rect/image_raw", "/c/direct")
    assert list(map(is_rectified, topics)) == [True, True, False, False] and info_topic(topics[0]) == "/c/camera_info"


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"k": (0.0,) * 9}, "not calibrated"),
        ({"d": (math.nan,)}, "not calibrated"),
        ({"width": 1280, "height": 720}, "for images of 1280x720"),
        ({"distortion_model": "fov", "d": (0.9,)}, 'distortion model "fov"'),
        ({"p": (600.0, 0, 320, -30.0, *[0] * 8)}, "stereo pair"),
        ({"d": (-3.0, 0, 0, 0, 0)}, "does not hold that far"),
    ],
)
def test_a_calibration_that_cannot_be_used_is_refused(changes, why):
    shot = Shot("/c/image_raw", 1.0, "eye", (640, 480), (640, 480), replace(PLAIN, **changes), "none", ())
    with pytest.raises((RobotError, Refused), match=why):
        locate(ARM, shot, np.eye(4), Locate(topic=shot.topic, u=630, v=470), 1.0)
