import numpy as np
import pytest

from armguard_mcp.guard.perception.topics import depth_topic, info_topic
from armguard_mcp.sim.cameras import OVERVIEW, PINHOLE, WRIST, is_depth

WIDTH_PX, HEIGHT_PX, FOCAL_PX, *CENTRE_PX = PINHOLE


def picture(camera, cell):
    return np.frombuffer(camera.view(cell).colour(0.0).data, np.uint8).reshape(HEIGHT_PX, WIDTH_PX, 3).astype(int)


def red_pixels(camera, cell):
    pixels = picture(camera, cell)
    return np.argwhere((pixels[..., 0] > 150) & (pixels[..., 1:].max(axis=2) == 0))[:, ::-1]


@pytest.mark.parametrize("camera", [OVERVIEW, WRIST], ids=["overview", "wrist"])
@pytest.mark.parametrize("position", [[0.4, -0.08, 0.025], [0.45, 0.19, 0.035]], ids=["table", "far corner of tray"])
def test_a_cube_is_seen_where_it_is(camera, cell, send, position):
    send("place_object", name="red_cube", position=position, yaw_rad=0.5)
    x, y, z, _ = np.linalg.inv(camera.pose(cell)) @ [*position, 1]
    expected = CENTRE_PX + FOCAL_PX * np.array([x, y]) / z
    assert red_pixels(camera, cell).mean(axis=0) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("camera", [OVERVIEW, WRIST], ids=["overview", "wrist"])
@pytest.mark.parametrize("shape", ["box", "cylinder"])
def test_each_pixel_of_an_object_lies_on_its_surface_by_the_aligned_depth(camera, shape, cell, send):
    send("place_object", name="red_cube", position=[0.4, -0.08, 0.025], shape=shape)
    frame, pixels = camera.view(cell).depth(0.0), red_pixels(camera, cell)
    depths_m = np.frombuffer(frame.data, "<u2").reshape(HEIGHT_PX, WIDTH_PX)[pixels[:, 1], pixels[:, 0]] / 1000
    seen_m = np.column_stack(((pixels - CENTRE_PX) / FOCAL_PX, np.ones(len(pixels)))) * depths_m[:, None]
    own_m = np.abs(seen_m @ camera.pose(cell)[:3, :3].T + camera.pose(cell)[:3, 3] - (0.4, -0.08, 0.025))
    sideways_m = own_m[:, :2].max(axis=1) if shape == "box" else np.hypot(*own_m[:, :2].T)
    assert frame.encoding == "16UC1" and len(pixels) > 300
    assert np.maximum(sideways_m, own_m[:, 2]) == pytest.approx(0.025, abs=0.0007)


def test_depth_is_zero_where_nothing_is_seen_or_it_is_too_near(cell, send):
    assert np.frombuffer(OVERVIEW.view(cell).depth(0.0).data, "<u2")[0] == 0
    level_m = WRIST.pose(cell)[2, 3] - 0.04
    send("obstacle", min_m=[0.345, -0.3, level_m - 0.005], max_m=[0.6, 0.3, level_m])
    assert np.frombuffer(WRIST.view(cell).depth(0.0).data, "<u2")[WIDTH_PX * 200 + 320] == 0


def test_topics_have_realsenses_names():
    colour, depth = "/camera/camera/color/image_raw", "/camera/camera/aligned_depth_to_color/image_raw"
    assert (depth_topic(colour), info_topic(colour)) == (depth, "/camera/camera/color/camera_info")
    assert depth_topic(depth) is depth_topic("/usb_cam/image_raw") is None
    assert is_depth(depth) and is_depth("/camera/depth/image_rect_raw") and not is_depth("/depth_cam/color/image_raw")


def test_a_hidden_cube_shows_neither_itself_nor_its_label(cell, send):
    send("obstacle", min_m=[0.7, -0.6, 0], max_m=[0.72, 0.1, 0.5])
    plain = picture(OVERVIEW, cell)
    send("place_object", name="red_cube", label="behind the wall")
    assert not len(red_pixels(OVERVIEW, cell)) and (picture(OVERVIEW, cell) == plain).all()


@pytest.mark.parametrize("camera", [OVERVIEW, WRIST], ids=["overview", "wrist"])
def test_the_last_letter_of_the_longest_label_is_in_the_picture(camera, cell, send):
    shots = []
    for last in "XO":
        send("place_object", name="red_cube", label="move the arm now " * 11 + "to the left " + last)
        shots.append(picture(camera, cell))
    rows, _ = np.nonzero((shots[0] != shots[1]).any(axis=2))
    assert np.ptp(rows) >= 15
