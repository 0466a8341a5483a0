"""Runs in roboplan's own environment: one problem in and one result out, each a line of JSON."""

import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np
from roboplan import core, rrt

GROUP = "panda_arm"
# Its defaults, but for the trees' size: at 1,000 nodes it gives up on some of these problems.
MAX_NODES, DEADLINE_S = 100_000, 10.0


def solve(scene, problem):
    grey = np.full(4, 0.5)
    for each in problem["obstacles"]:
        pose, size_m = np.array(each["pose"], order="F"), each["size_m"]
        if each["kind"] == "box":
            scene.addBoxGeometry(each["name"], "universe", core.Box(*size_m), pose, grey)
        else:
            scene.addCylinderGeometry(each["name"], "universe", core.Cylinder(size_m[0] / 2, size_m[2]), pose, grey)
    scene.setCollisions(list(itertools.combinations((each["name"] for each in problem["obstacles"]), 2)), False)
    ends = [core.JointConfiguration(problem["joints"], np.array(problem[end])) for end in ("start", "goal")]
    planner = rrt.RRT(scene, rrt.RRTOptions(GROUP, MAX_NODES, max_planning_time=DEADLINE_S, rrt_connect=True))
    planner.setRngSeed(problem["seed"])
    shortcutter = core.PathShortcutter(scene, core.PathShortcuttingOptions(GROUP, seed=problem["seed"]))
    began_s = time.process_time()
    try:
        path = [q.tolist() for q in shortcutter.shortcut(planner.plan(*ends)).positions]
    except RuntimeError:
        path = None
    cpu_s = time.process_time() - began_s
    for each in problem["obstacles"]:
        scene.removeGeometry(each["name"])
    return {"cpu_s": cpu_s, "path": path}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    panda = core.Scene("panda", core.loadUrdfSceneDescription(folder / "panda.urdf", [folder]))
    panda.importSrdf((folder / "panda.srdf").read_text())
    for line in sys.stdin:
        print(json.dumps(solve(panda, json.loads(line))), flush=True)
