"""MotionBenchMaker's Panda problems, planned in turn by the built-in planner and by roboplan's RRT-Connect.

The problems are by Chamzas et al., as `resources/panda` of github.com/KavrakiLab/vamp has them. Our time includes the
timing of the path and the envelope's proof of the whole motion. roboplan only samples a path, which it does not time.
"""

import json
import re
import subprocess
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml

from armguard_mcp.envelope import Conditions, Envelope
from armguard_mcp.model.arm import Arm
from armguard_mcp.model.objects import NO_TURN, SceneObject, Shape
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.planning.pipeline import Pipeline
from armguard_mcp.planning.requests import JointGoal, PlanRequest
from armguard_mcp.policy import load_policy

JOINTS = [f"panda_joint{number}" for number in range(1, 8)]
HOME_RAD = [0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785]
LAST_NUMBER = 50


@dataclass(frozen=True)
class Problem:
    kind: str
    number: int
    start_rad: tuple[float, ...]
    goal_rad: tuple[float, ...]
    objects: tuple[SceneObject, ...]

    @property
    def request(self):
        return PlanRequest(self.start_rad, JointGoal(self.goal_rad), 0.3, 0.3, around=Conditions(objects=self.objects))


def problems(folder, numbers):
    files = {}
    with tarfile.open(folder / "problems.tar.bz2") as archive:
        for member in archive:
            found = re.fullmatch(r"problems/(\w+)_panda/(request|scene)(\d+)\.yaml", member.name)
            if found and int(found[3]) in numbers:
                document = yaml.load(archive.extractfile(member), yaml.CSafeLoader)
                files.setdefault((found[1], int(found[3])), {})[found[2]] = document
    return [_problem(*key, **files[key]) for key in sorted(files)]


def _problem(kind, number, request, scene):
    state, (goal,) = request["start_state"]["joint_state"], request["goal_constraints"]
    start = dict(zip(state["name"], state["position"], strict=True))
    end = {each["joint_name"]: each["position"] for each in goal["joint_constraints"]}
    objects = []
    for each in scene["world"]["collision_objects"]:
        (primitive,), (pose,) = each["primitives"], each["primitive_poses"]
        size_m = tuple(primitive["dimensions"])
        if primitive["type"] == "cylinder":  # a height and a radius
            size_m = (2 * size_m[1], 2 * size_m[1], size_m[0])
        shape = Shape(primitive["type"], (0.0, 0.0, 0.0), NO_TURN, size_m)
        objects.append(SceneObject(each["id"], tuple(pose["position"]), tuple(pose["orientation"]), size_m, (shape,)))
    return Problem(kind, number, *(tuple(float(q[name]) for name in JOINTS) for q in (start, end)), tuple(objects))


def panda(folder, scratch):
    """The arm, under a policy that forbids only what the benchmark does: collisions and the URDF's limits.

    Its speeds are those of the bundled policy.
    """
    arm = Arm(urdf := load_urdf(folder / "panda.urdf"), JOINTS, "panda_link0", "panda_hand")
    ignored = ElementTree.parse(folder / "panda.srdf").iter("disable_collisions")
    limits = {name: urdf.joints[name] for name in JOINTS}
    policy = {
        "version": 2,
        "robot": {
            "name": "panda",
            "urdf": str(folder / "panda.urdf"),
            "planning_group": "panda_arm",
            "base_frame": arm.base_frame,
            "ee_frame": arm.ee_frame,
            "joint_names": JOINTS,
            "joint_limits": {
                name: {"min": joint.lower, "max": joint.upper, "max_velocity": joint.max_velocity}
                for name, joint in limits.items()
            },
            "home_joint_positions": HOME_RAD,
            "ignored_collision_pairs": [[pair.get("link1"), pair.get("link2")] for pair in ignored],
        },
        "tools": {"enabled": ["motion"]},
        "workspace": {"box": {"min": [-1.5] * 3, "max": [1.5] * 3}, "floor_z_m": None, "margin_m": 0.0},
        "motion": {
            "max_velocity_scaling": 0.3,
            "max_acceleration_scaling": 0.3,
            "max_joint_step_rad": 12.5,
            "max_cartesian_step_m": 1.0,
            "joint_limit_margin_rad": 0.0,
        },
        "force": {"max_contact_force_n": 25.0, "max_contact_torque_nm": 5.0, "min_singular_value": 0.0},
    }
    (scratch / "panda.yaml").write_text(yaml.safe_dump(policy))
    return load_policy(scratch / "panda.yaml"), arm


def ours(pipeline, judge, problem):
    """It is solved only if a separate envelope accepts a trajectory from the start to the goal."""
    request, began_s = problem.request, time.process_time()
    trajectory = pipeline.plan(request).trajectory
    cpu_s = time.process_time() - began_s
    arrives = np.array_equal(trajectory.positions_rad[[0, -1]], [problem.start_rad, problem.goal_rad])
    if not arrives or judge.judge(trajectory, request.around).rejected:
        return {"cpu_s": cpu_s, "path": None}
    return {"cpu_s": cpu_s, "path": trajectory.sample(np.linspace(0.0, trajectory.duration_s, 500))[0]}


def theirs(peer, problem, seed):
    obstacles = [
        {"name": each.name, "kind": shape.kind, "size_m": shape.size_m, "pose": pose.tolist()}
        for each in problem.objects
        for shape, pose in each.parts()
    ]
    ends = {"start": problem.start_rad, "goal": problem.goal_rad}
    print(json.dumps({"joints": JOINTS, "obstacles": obstacles, "seed": seed, **ends}), file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def summary(results):
    times_ms = [1000 * each["cpu_s"] for each in results]
    paths = [each["path"] for each in results if each["path"] is not None]
    lengths_rad = [np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in paths]
    return {
        "solved": len(paths),
        "median_ms": float(np.median(times_ms)),
        "p95_ms": float(np.percentile(times_ms, 95)),
        "max_ms": max(times_ms),
        "median_length_rad": float(np.median(lengths_rad)),
    }


def compare(folder, peer_python, scratch, numbers, seed):
    """Return a summary for each planner, of all problems and of each kind."""
    policy, arm = panda(folder, scratch)
    pipeline, judge, chosen = Pipeline(policy, arm), Envelope(policy, arm), problems(folder, numbers)
    command = [peer_python, "-I", Path(__file__).with_name("roboplan_peer.py"), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        results = [
            (each.kind, ours(pipeline, judge, each), theirs(peer, each, 1000 * seed + each.number)) for each in chosen
        ]
    summaries = {}
    for kind in ("all", *dict.fromkeys(each.kind for each in chosen)):
        _, own, other = zip(*(row for row in results if kind in ("all", row[0])), strict=True)
        summaries[kind] = {"problems": len(own), "ours": summary(own), "roboplan": summary(other)}
    return summaries
