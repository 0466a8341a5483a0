"""Finds the file that a URDF's mesh name stands for. MCP clients strip the environment, so that is only one clue."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from armguard_mcp.model.errors import ModelError
from armguard_mcp.paths import share_folder

_DISTRIBUTION = Path("/opt/ros/jazzy")


def mesh_path(filename: str, folder: Path | None) -> Path:
    """Return where a mesh should be. `folder` is the URDF's own, if it came from a file."""
    if filename.startswith("package://"):
        package, _, rest = filename.removeprefix("package://").partition("/")
        return _package_folder(package, folder) / rest
    path = Path(filename.removeprefix("file://"))
    if path.is_absolute():
        return path
    if folder is None:
        raise ModelError("it has a relative path, but the URDF is not a file: use package:// or file://")
    return folder / path


def _package_folder(package: str, folder: Path | None) -> Path:
    if package == "armguard_mcp":
        return share_folder()
    if found := next(filter(os.path.isdir, _candidates(package, folder)), None):
        return found
    beside = f", or link the package's folder as {folder / package}" if folder else ""
    raise ModelError(
        f"package {package!r} is not under AMENT_PREFIX_PATH, in a workspace around the URDF, or in {_DISTRIBUTION}. "
        "Source the workspace that has it. An MCP client does not pass that on, so there set AMENT_PREFIX_PATH in the "
        f'server\'s "env" to what `ros2 pkg prefix {package}` prints{beside}'
    )


def _candidates(package: str, folder: Path | None) -> Iterator[Path]:
    """As ROS would have it with everything sourced: the environment, the URDF's workspace, ours, the distribution."""
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        yield Path(prefix, "share", package)
    for parent in (folder, *folder.parents) if folder else ():
        if _package_name(parent) == package:  # a clone is often named for its repository
            yield parent
        yield from _installed(parent, package)
        yield parent / package
        yield from _installed(parent / "install", package)
    for parent in Path(__file__).resolve().parents:
        if (parent / "local_setup.sh").is_file():
            yield from _installed(parent, package)
    yield from (Path(prefix, "share", package) for prefix in (sys.prefix, _DISTRIBUTION))


def _installed(install: Path, package: str) -> tuple[Path, Path]:
    """colcon's two layouts: isolated, and merged."""
    return install / package / "share" / package, install / "share" / package


def _package_name(folder: Path) -> str | None:
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return None
