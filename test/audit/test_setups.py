"""The policy and the model, kept once for each change."""

import shutil

import numpy as np

from armguard_mcp.audit.recordings.setups import keep_setup, load_setup
from armguard_mcp.model.urdf import load_urdf
from armguard_mcp.paths import share_folder
from armguard_mcp.policy import check_against_robot, load_policy
from support.policies import write_policy

TETRAHEDRON = "v 0 0 0\nv 0.02 0 0\nv 0 0.02 0\nv 0 0 {}\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
ODD = "1e3 ü 🦾 \u200d'\""


def install(folder, *, tool_m=0.02, plate_m=0.02, changes=None):
    """A cell as xacro leaves it, with its own folder in a comment, in a plugin and in the name of each mesh."""
    folder.mkdir()
    (folder / "tool.obj").write_text(TETRAHEDRON.format(tool_m))
    (folder / "plate.obj").write_text(TETRAHEDRON.format(plate_m))
    shape = f'<geometry><mesh filename="file://{folder}/plate.obj"/></geometry>'
    more = (
        f'<!-- made from {folder} --><link name="plate"><visual>{shape}</visual><collision>{shape}</collision></link>'
        '<joint name="plate" type="fixed"><parent link="fr3_link0"/><child link="plate"/></joint>'
        f"<gazebo><parameters>{folder}/controllers.yaml</parameters></gazebo></robot>"
    )
    (folder / "arm.urdf").write_text((share_folder() / "urdf" / "fr3.urdf").read_text().replace("</robot>", more))
    attachments = {"tool": {"link": "fr3_hand", "center": [0.05, 0.0, 0.0], "mesh": "tool.obj"}}
    values = {"robot.urdf": "arm.urdf", "robot.attachments": attachments, "robot.name": ODD} | (changes or {})
    policy = load_policy(write_policy(folder / "policy.yaml", values))
    return policy, check_against_robot(policy, load_urdf(policy.robot.urdf)).urdf


def test_the_hash_is_the_same_for_two_installs_and_changes_with_any_mesh_or_value(tmp_path):
    first = keep_setup(tmp_path, *install(tmp_path / "a"))
    files = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.*")}
    assert keep_setup(tmp_path, *install(tmp_path / "elsewhere")) == first
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.*")} == files
    changes = [{"tool_m": 0.021}, {"plate_m": 0.021}, {"changes": {"force.max_contact_force_n": 24.0}}]
    others = {keep_setup(tmp_path, *install(tmp_path / str(number), **each)) for number, each in enumerate(changes)}
    assert len(others | {first}) == 4


def test_a_setup_loads_once_its_installation_is_gone(tmp_path):
    policy, urdf = install(tmp_path / "a")
    setup_hash = keep_setup(tmp_path, policy, urdf)
    shutil.rmtree(tmp_path / "a")
    kept = load_setup(tmp_path, setup_hash)
    paths = {"robot": {"urdf": True, "attachments": {"tool": {"mesh"}}}}
    assert kept.model_dump(exclude=paths) == policy.model_dump(exclude=paths) and kept.robot.name == ODD
    kept_urdf = check_against_robot(kept, load_urdf(kept.robot.urdf)).urdf
    for link in ("plate", "tool", "fr3_link3"):
        was, now = (each.meshes.load(each.filename) for each in (urdf.links[link][0], kept_urdf.links[link][0]))
        assert np.allclose(was.triangles, now.triangles, atol=1e-7)
    assert keep_setup(tmp_path, kept, kept_urdf) == setup_hash
