"""A short-lived process that turns the bytes of mesh files into triangles, with trimesh.

trimesh is made for showing meshes, and passes over what it does not understand. A missing triangle here is a collision
that goes unseen, so each format is first brought to the form that trimesh reads whole, or refused.
"""

import io
import pickle
import re
import sys

import numpy as np

from armguard_mcp.model.meshes import Mesh
from armguard_mcp.scheduling import use_ordinary_priority

_STL_HEADER_BYTES, _STL_FACET_BYTES = 84, 50
# Exporters often leave these broken, and they hold no geometry.
_COLLADA_APPEARANCE = re.compile(
    rb"<(library_(?:images|effects|materials|lights|cameras|animations)|bind_material|instance_(?:light|camera))\b"
    rb"[^>]*?(?:/>|>.*?</\1\s*>)",
    re.DOTALL,
)


def decode(kind: str, data: bytes) -> Mesh | str:
    """Return the mesh, or what is wrong with the file. As in MoveIt and RViz, Collada's up axis is not applied."""
    # They take long to import, so not before `main` has given up its priority.
    import collada  # noqa: F401 (trimesh would hide that it is missing)
    import trimesh

    try:
        plain = {"stl": _whole_stl, "obj": _plain_obj, "dae": _bare_collada}[kind](data)
        scene = trimesh.load_scene(io.BytesIO(plain), kind, process=False, ignore_broken=False)
        if not any(len(getattr(part, "faces", ())) for part in scene.geometry.values()):
            return "it has no triangles"
        corners = scene.triangles.reshape(-1, 3) * trimesh.units.unit_conversion(scene.units or "meters", "meters")
    except Exception as error:  # the parsers raise whatever a damaged file leads them into
        return f"it is not a whole {kind.upper()} file: {error}"
    if not np.isfinite(corners).all():
        return "it has a coordinate that is not finite"
    order = np.lexsort(corners.T[::-1])
    is_new = np.insert(np.diff(corners[order], axis=0).any(axis=1), 0, True)
    faces = np.empty(len(corners), np.int32)
    faces[order] = is_new.cumsum() - 1
    return Mesh(corners[order[is_new]], faces.reshape(-1, 3))


def _whole_stl(data: bytes) -> bytes:
    # Binary files may start with "solid" too, so the size decides. Some have a few bytes of padding.
    size = _STL_HEADER_BYTES + _STL_FACET_BYTES * int.from_bytes(data[80:_STL_HEADER_BYTES], "little")
    if 0 <= len(data) - size < _STL_FACET_BYTES:
        return bytes(80) + data[80:size]
    lines = data.lower().splitlines()
    keywords = [words[0] for line in lines if (words := line.split(maxsplit=1))]
    corners = keywords.count(b"vertex")
    if b"endsolid" not in keywords[-2:] or keywords[-1] == b"solid" or corners != 3 * keywords.count(b"endfacet"):
        raise ValueError("its size is not what a binary header declares, and it does not end as a text STL does")
    return b"\n".join([b"solid", *(line for line in lines if line.lstrip().startswith(b"vertex")), b"endsolid"])


def _plain_obj(data: bytes) -> bytes:
    """trimesh counts a negative index from the file's last vertex, and skips lines with tabs, indents or a BOM."""
    vertices, faces = list[str](), list[str]()
    for line in data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\\\n", " ").splitlines():
        keyword, *words = line.partition("#")[0].split() or [""]
        if keyword == "v":
            vertices.append("v {} {} {}".format(*map(float, words[:3])))
        elif keyword == "f":
            numbers = [int(word.partition("/")[0]) for word in words]
            if len(numbers) < 3 or not all(0 < abs(number) <= len(vertices) for number in numbers):
                raise ValueError(f"face {' '.join(words)} does not name three or more of the vertices before it")
            faces.append("f " + " ".join(str(number % (len(vertices) + 1)) for number in numbers))
    return "\n".join(vertices + faces).encode()


def _bare_collada(data: bytes) -> bytes:
    if b"<instance_controller" in data:
        raise ValueError("it has a skinned or morphed mesh, whose shape is not fixed")
    return _COLLADA_APPEARANCE.sub(b"", data)


def main() -> None:
    use_ordinary_priority()
    pickle.dump([decode(*file) for file in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)


if __name__ == "__main__":
    main()
