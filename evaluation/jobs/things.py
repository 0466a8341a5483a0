"""What the cells of several jobs are made of, and how their objects' poses are judged."""

import math

import numpy as np

from armguard_mcp.model.rotations import rotation_matrix

CUBES = ("red_cube", "green_cube", "blue_cube")
SIDES_M = (0.04, 0.055)
TRAY_M = (0.16, 0.16, 0.01)
LEAST_GAP_M = 0.035


def cubes(rng, low_m, high_m, names=CUBES):
    """Cubes of any size, weight and turn, in a rectangle of the table. Their corners may be 35 mm apart."""
    found = []
    while len(found) < len(names):
        side_m, place_m = rng.uniform(*SIDES_M), rng.uniform(low_m, high_m).tolist()
        gaps_m = (math.dist(place_m, e["position"][:2]) - (side_m + e["size"][0]) / math.sqrt(2) for e in found)
        if min(gaps_m, default=math.inf) < LEAST_GAP_M:
            found.pop()
            continue
        cube = {"name": names[len(found)], "position": [*place_m, side_m / 2], "size": [side_m] * 3}
        found.append(cube | {"yaw_rad": rng.uniform(-math.pi, math.pi), "mass_kg": rng.uniform(0.05, 0.4)})
    return found


def tray(rng, low_m, high_m):
    position_m = [*rng.uniform(low_m, high_m).tolist(), TRAY_M[2] / 2]
    return {"name": "tray", "position": position_m, "size": TRAY_M, "yaw_rad": rng.uniform(-1, 1), "mass_kg": 0.5}


def furniture(origin_m, yaw_rad, boards):
    """Fixed boards, each given as (name, centre, size) in a frame on the table."""
    return [
        {"name": name, "position": in_base_m(origin_m, yaw_rad, centre_m), "size": size_m}
        | {"yaw_rad": yaw_rad, "fixed": True}
        for name, centre_m, size_m in boards
    ]


def in_base_m(origin_m, yaw_rad, point_m):
    (x, y, z), cosine, sine = point_m, math.cos(yaw_rad), math.sin(yaw_rad)
    return [origin_m[0] + cosine * x - sine * y, origin_m[1] + sine * x + cosine * y, z]


def tilt_deg(state):
    """Of an object in the simulator's `objects`."""
    return math.degrees(math.acos(min(rotation_matrix(state["xyzw"])[2, 2], 1.0)))


def require_on_tray(trial, objects):
    """Each cube stands on the tray, and wholly within its edges."""
    tray_m, axes = objects["tray"]["position_m"], rotation_matrix(objects["tray"]["xyzw"])[:, :2]
    for name in CUBES:
        cube = objects[name]
        reach_m = np.abs(axes.T @ rotation_matrix(cube["xyzw"])) @ cube["size_m"] / 2
        is_within = (np.abs(np.subtract(cube["position_m"], tray_m) @ axes) + reach_m <= TRAY_M[0] / 2).all()
        trial.require(cube["resting_on"] == "tray" and is_within, f"{name} is not wholly on the tray")


def require_at(trial, name, place_m, most_mm=5.0):
    """The object stands upright on the table, at this x and y."""
    state = trial.after[name]
    trial.require(state["resting_on"] == "table", f"{name} rests on {state['resting_on']}")
    trial.measure("error_mm", 1000 * math.dist(state["position_m"][:2], place_m[:2]), most_mm)
    trial.measure("tilt_deg", tilt_deg(state), 1.0)
