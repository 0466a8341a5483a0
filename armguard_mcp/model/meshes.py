"""The mesh files that a URDF names, read once. They travel with the URDF, so every worker has the same triangles."""

import hashlib
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.model.errors import ModelError
from armguard_mcp.model.mesh_paths import mesh_path
from armguard_mcp.model.rotations import Array
from armguard_mcp.paths import import_path

_FORMATS = ("stl", "obj", "dae")
_LARGEST_FILE_BYTES = 100_000_000
_DEADLINE_S = 120.0


class Mesh(NamedTuple):
    """Distinct vertices [m], and three indices into them for each triangle."""

    vertices: Array
    faces: NDArray[np.int32]

    @property
    def triangles(self) -> Array:
        """The corners, as (triangles, 3 corners, xyz)."""
        return self.vertices[self.faces]


_decoded: dict[tuple[str, bytes], Mesh | str] = {}
"""By format and the digest of a file's bytes: its mesh, or what is wrong with it."""


class MeshFiles:
    """Some files, which are all read when the first is needed. `folder` is the URDF's own, if it came from a file."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._meshes: dict[str, Mesh | str | None] = {}

    def add(self, filename: str) -> None:
        """Name a file that may be needed."""
        self._meshes.setdefault(filename, None)

    def load(self, filename: str) -> Mesh:
        """Return a file's mesh, in metres if it states a unit. Raises `ModelError` unless it can be read whole."""
        self.add(filename)
        if self._meshes[filename] is None:
            self._read([name for name, mesh in self._meshes.items() if mesh is None])
        if not isinstance(mesh := self._meshes[filename], Mesh):
            raise ModelError(f"mesh {filename} cannot be loaded: {mesh}")
        return mesh

    def _read(self, filenames: list[str]) -> None:
        keys, new = {}, {}
        for name in filenames:
            try:
                kind, data = _contents(mesh_path(name, self._folder))
            except (OSError, ModelError) as error:
                self._meshes[name] = str(error)
                continue
            keys[name] = key = kind, hashlib.sha256(data).digest()
            if key not in _decoded:
                new[key] = kind, data
        if new:
            _decoded.update(zip(new, _decode(list(new.values())), strict=True))
        self._meshes.update({name: _decoded[key] for name, key in keys.items()})


def load_mesh(filename: str, folder: Path | None) -> Array:
    """The triangles of one file, as (triangles, 3 corners, xyz)."""
    return MeshFiles(folder).load(filename).triangles


def _contents(path: Path) -> tuple[str, bytes]:
    if (kind := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise ModelError("it is not STL, OBJ or Collada (.dae). Export the collision mesh in one of those formats")
    if path.stat().st_size > _LARGEST_FILE_BYTES:
        raise ModelError(f"it is over {_LARGEST_FILE_BYTES // 10**6} MB. Give the link a simpler collision mesh")
    return kind, path.read_bytes()


def _decode(files: list[tuple[str, bytes]]) -> list[Mesh | str]:
    """A child does it, so that no lasting process keeps trimesh in memory, or holds its lock while it parses."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", "armguard_mcp.model.mesh_decoder"],
            input=pickle.dumps(files),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": import_path(), "OPENBLAS_NUM_THREADS": "1"},
            timeout=_DEADLINE_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ModelError(f"the meshes were not read within {_DEADLINE_S:g} s. Give the links simpler ones") from None
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ModelError(f"the mesh reader, which needs trimesh and pycollada, failed: {last_words or 'it was killed'}")
    meshes: list[Mesh | str] = pickle.loads(child.stdout)
    return meshes
