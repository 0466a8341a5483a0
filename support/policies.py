"""Policy files made from the bundled one, and scene files."""

from pathlib import Path

import yaml

from armguard_mcp.policy import bundled_policy_path

UNLIMITED = {"rate_limits": {"global_per_minute": 1_000_000, "default_per_minute": 1_000_000}}


def patient(kind):
    """Over DDS a busy machine can hold the simulator's process up for longer than the default wrench timeout."""
    return {"force.wrench_timeout_s": 0.5} if kind == "ros" else {}


def scene_file(folder, scene):
    """Return the file of a scene that is given as a path, as a list of the file's `objects`, or as None."""
    if scene is None or isinstance(scene, Path):
        return scene
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scene.yaml").write_text(yaml.safe_dump({"objects": scene}), encoding="utf-8")
    return folder / "scene.yaml"


def write_policy(path, changes, base=None):
    """Save a policy with the values of `changes`, by dotted name, in place of the base's."""
    policy = yaml.safe_load((base or bundled_policy_path()).read_bytes())
    if urdf := policy["robot"].get("urdf"):
        policy["robot"]["urdf"] = str(base.parent / urdf)
    for name, value in changes.items():
        *parents, key = name.split(".")
        section = policy
        for parent in parents:
            section = section.setdefault(parent, {})
        section[key] = value
    path.write_text(yaml.safe_dump(policy), encoding="utf-8")
    return path
