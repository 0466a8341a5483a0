"""A setup: the effective policy, the URDF and its collision meshes, as files that need nothing outside their folder.

Each file is named for its SHA-256, and names the others so. The policy's hash therefore covers them all, and no path
of an installation enters it.
"""

import hashlib
import json
import os
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import numpy as np

from armguard_mcp.audit.recordings.files import checked_setup
from armguard_mcp.model.errors import ModelError
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.urdf import Collision, Urdf
from armguard_mcp.policy import Policy, load_policy

_STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def keep_setup(folder: Path, policy: Policy, urdf: Urdf) -> str:
    """Write those files of a setup that the folder lacks, and return its hash. `urdf` has the policy's attachments."""

    def keep(data: bytes, suffix: str) -> str:
        path = folder / f"{hashlib.sha256(data).hexdigest()}{suffix}"
        if not path.exists():
            _write_whole(path, data)
        return path.name

    def keep_mesh(collision: Collision) -> str:
        assert collision.meshes
        try:
            return keep(_stl(collision.meshes.load(collision.filename).triangles), ".stl")
        except ModelError:  # the guard has started, so it did not need this one
            return PurePosixPath(collision.filename).name

    robot = _without_installation(urdf.xml)
    for link in robot.findall("link"):
        collisions = [each for each in urdf.links[link.attrib["name"]] if each.shape == "mesh"]
        for element, collision in zip(link.findall("collision/geometry/mesh"), collisions, strict=True):
            element.set("filename", keep_mesh(collision))
    values = policy.model_dump(mode="json")
    values["robot"]["urdf"] = keep(ElementTree.tostring(robot, "unicode").encode(), ".urdf")
    for name, attachment in values["robot"]["attachments"].items():
        attachment["mesh"] = attachment["mesh"] and keep_mesh(*urdf.links[name])
    return keep(_as_policy_file(values), ".json").removesuffix(".json")


def load_setup(folder: Path, setup_hash: str) -> Policy:
    """Return a setup's policy, whose `robot.urdf` is the kept one. Raises `AuditError` unless its files are sound."""
    policy_file, *_ = checked_setup(folder, setup_hash)
    return load_policy(policy_file)


def _without_installation(xml: str) -> ElementTree.Element:
    """Keep links, joints and materials. xacro puts paths and addresses into comments, plugins and visual meshes."""
    robot = ElementTree.fromstring(xml.lstrip())
    robot[:] = [element for element in robot if element.tag in ("link", "joint", "material")]
    for element in robot.iterfind(".//*[@filename]"):
        if not element.attrib["filename"].startswith("package://"):
            element.set("filename", PurePosixPath(element.attrib["filename"]).name)
    ElementTree.indent(robot)
    return robot


def _as_policy_file(values: object) -> bytes:
    """JSON is YAML, if it escapes the characters that YAML forbids, and none as a pair of surrogates."""
    text = json.dumps(values, indent=1, sort_keys=True, ensure_ascii=False)
    escapes = {ord(char): f"\\U{ord(char):08x}" for char in set(text) - {"\n"} if not char.isprintable()}
    return f"{text.translate(escapes)}\n".encode()


def _stl(triangles: Array) -> bytes:
    facets = np.zeros(len(triangles), _STL_FACET)
    facets["corners"] = triangles
    return bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes()


def _write_whole(path: Path, data: bytes) -> None:
    draft = path.with_name("setup.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
