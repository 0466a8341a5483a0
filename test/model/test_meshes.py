import pickle
import struct
import subprocess
import sys

import numpy as np
import pytest

from armguard_mcp.model import meshes
from armguard_mcp.model.geometry import load_pieces
from armguard_mcp.model.mesh_decoder import decode
from armguard_mcp.model.mesh_paths import mesh_path
from armguard_mcp.model.meshes import load_mesh
from armguard_mcp.model.urdf import ModelError, load_urdf
from support import CASES
from support.envelopes import ascii_stl, cube

TETRA = (CASES / "tetra.dae").read_bytes()


def binary_stl(triangles, header=b"solid made by a CAD program"):
    facets = b"".join(struct.pack("<12fH", 0, 0, 0, *triangle.ravel(), 0) for triangle in triangles)
    return header.ljust(80) + struct.pack("<I", len(triangles)) + facets


def obj(triangles):
    return "".join("".join(f"v {x} {y} {z}\n" for x, y, z in t) + "f -3/1/1 -2//1 -1 # a face\n" for t in triangles)


def named(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("binary.stl", binary_stl(cube())),
        ("padded.stl", binary_stl(cube(), "Bauteil Größe".encode("latin-1")) + bytes(2)),
        ("capitals.stl", ascii_stl(cube()).upper().replace("\n", "\r\n").encode()),
        ("two_solids.stl", (ascii_stl(cube()[:5]) + "\n" + ascii_stl(cube()[5:])).encode()),
        ("relative_indices.obj", obj(cube()).encode("utf-8-sig")),
        ("indented.obj", ("# Größe\n" + obj(cube())).replace(" ", "\t").replace("\n", "\r\n  ").encode("latin-1")),
    ],
    ids=named,
)
def test_each_way_to_save_a_mesh_gives_the_same_triangles(name, data):
    assert np.array_equal(decode(name[-3:], data).triangles, cube())


def test_an_obj_polygon_becomes_triangles():
    a, b, c = decode("obj", b"v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3 4\n").triangles.transpose(1, 0, 2)
    assert np.cross(b - a, c - a).tolist() == [[0, 0, 1], [0, 0, 1]]


def test_a_collada_link_has_the_size_that_the_files_unit_gives():
    (piece,) = load_pieces(load_urdf(CASES / "collada.urdf"), ["l0"])["l0"]
    corners_m = np.unique(piece.triangles.reshape(-1, 3), axis=0)
    assert corners_m == pytest.approx(np.array([[0, 0, 0.075], [0, 0, 0.125], [0, 0.05, 0.075], [0.05, 0, 0.075]]))


BROKEN_MATERIAL = (
    b'"#g"><bind_material><technique_common><instance_material symbol="m" target="#gone"/></technique_common>'
    b"</bind_material></instance_geometry>"
)


@pytest.mark.parametrize(
    ("old", "new", "furthest_m"),
    [
        (b"0.001", b"0.0254", [1.27] * 3),
        (b'<unit meter="0.001"/>', b"", [50] * 3),
        (b"Z_UP", b"Y_UP", [0.05] * 3),
        (b"<node>", b"<node><translate>10 0 0</translate><scale>1 2 1</scale>", [0.06, 0.1, 0.05]),
        (
            b"</node>",
            b'<node><translate>0 0 7</translate><instance_geometry url="#g"/></node></node>',
            [0.05, 0.05, 0.057],
        ),
        (b'"#g"/>', BROKEN_MATERIAL, [0.05] * 3),
    ],
    ids=["inches", "no unit", "y up", "moved", "used twice", "broken material"],
)
def test_collada_is_placed_as_moveit_places_it(old, new, furthest_m):
    vertices = decode("dae", TETRA.replace(old, new)).vertices
    assert vertices.max(axis=0) == pytest.approx(furthest_m) and vertices.min() == 0


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("empty.stl", b""),
        ("cut.stl", binary_stl(cube())[:-60]),
        ("miscounted.stl", binary_stl(cube()) + bytes(100)),
        ("cut_ascii.stl", ascii_stl(cube()).encode()[:500]),
        ("cut_in_its_second_solid.stl", (ascii_stl(cube()) + "\n" + ascii_stl(cube())[:500]).encode()),
        ("pointer.stl", b"version https://git-lfs.github.com/spec/v1\n"),
        ("nan.stl", binary_stl(cube() * np.nan)),
        ("no_faces.obj", b"v 0 0 0\n"),
        ("bad_face.obj", b"v 0 0 0\nf 1 2 3\n"),
        ("empty.dae", b"<COLLADA/>"),
        ("cut.dae", TETRA[:-40]),
        ("part_missing.dae", TETRA.replace(b"</node>", b'<instance_geometry url="#gone"/></node>')),
        ("skinned.dae", TETRA.replace(b"</node>", b'<instance_controller url="#skin"/></node>')),
    ],
    ids=named,
)
def test_a_mesh_that_cannot_be_read_whole_is_an_error(name, data):
    assert isinstance(decode(name[-3:], data), str)


@pytest.mark.parametrize(("name", "why"), [("cut.STL", "not a whole STL"), ("part.step", "not STL, OBJ or Collada")])
def test_the_error_names_the_file_and_the_cause(tmp_path, name, why):
    (tmp_path / name).write_bytes(binary_stl(cube())[:-60])
    with pytest.raises(ModelError, match=f"{name}.*{why}"):
        load_mesh(f"file://{tmp_path / name}", None)


def test_a_worker_gets_the_meshes_that_the_guard_read_whatever_becomes_of_the_files(tmp_path, monkeypatch):
    for name in ("collada.urdf", "tetra.dae"):
        (tmp_path / name).write_bytes((CASES / name).read_bytes())
    urdf = load_urdf(tmp_path / "collada.urdf")
    (first,) = load_pieces(urdf, ["l0"])["l0"]
    (tmp_path / "tetra.dae").unlink()
    monkeypatch.setattr(meshes, "_decoded", {})
    (second,) = load_pieces(pickle.loads(pickle.dumps(urdf)), ["l0"])["l0"]
    assert np.array_equal(first.triangles, second.triangles)


def test_the_process_that_asks_for_a_mesh_does_not_keep_the_library():
    load = f"from armguard_mcp.model.meshes import load_mesh; load_mesh({str(CASES / 'tetra.dae')!r}, None)"
    subprocess.run([sys.executable, "-c", f"{load}; import sys; assert 'trimesh' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("package", "urdf"),
    [
        ("arm_description", "arm_description/urdf"),
        ("src/arm_description", "src/cell/urdf"),
        ("src/Arm_ROS2_Description", "src/Arm_ROS2_Description/urdf"),
        ("install/arm_description/share/arm_description", "install/cell/share/cell/urdf"),
        ("install/arm_description/share/arm_description", "src/cell/urdf"),
        ("install/share/arm_description", "policies"),
    ],
)
def test_a_package_is_found_around_the_urdf_with_no_environment(tmp_path, monkeypatch, package, urdf):
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    (tmp_path / package).mkdir(parents=True)
    (tmp_path / package / "package.xml").write_text("<package><name>arm_description</name></package>")
    assert mesh_path("package://arm_description/part.stl", tmp_path / urdf) == tmp_path / package / "part.stl"


def test_the_environment_comes_first_and_without_it_the_error_gives_the_fix(tmp_path, monkeypatch):
    sourced, uri = tmp_path / "ws" / "share" / "arm_description", "package://arm_description/part.stl"
    sourced.mkdir(parents=True)
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    with pytest.raises(ModelError, match=r'AMENT_PREFIX_PATH in the server.s "env".*ros2 pkg prefix arm_description'):
        load_mesh(uri, tmp_path)
    (tmp_path / "arm_description").mkdir()
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path / 'other'}:{tmp_path / 'ws'}")
    assert mesh_path(uri, tmp_path) == sourced / "part.stl"


def test_a_relative_path_needs_a_urdf_file():
    with pytest.raises(ModelError, match="relative path"):
        load_mesh("part.stl", None)
