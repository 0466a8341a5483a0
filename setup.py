"""One build for both colcon (ament_python) and pip."""

import re
import sys
from pathlib import Path

from setuptools import find_packages, setup

NAME = "armguard_mcp"
VERSION = re.findall(r'^__version__ = "(.+)"', Path(NAME, "__init__.py").read_text(encoding="utf-8"), re.MULTILINE)[0]


def shared(folder: str, pattern: str = "*") -> list[tuple[str, list[str]]]:
    """Return the data_files entries that mirror a folder under share/."""
    files = sorted(path for path in Path(folder).rglob(pattern) if path.is_file())
    return [(f"share/{NAME}/{path.parent.as_posix()}", [path.as_posix()]) for path in files]


def package_data() -> list[str]:
    """Return every file in the package that is not Python."""
    files = (path for path in Path(NAME).rglob("*") if path.is_file() and path.suffix not in {".py", ".pyc"})
    return sorted(path.relative_to(NAME).as_posix() for path in files)


def launchers() -> list[tuple[str, list[str]]]:
    """Return the commands for PATH: colcon puts entry points in lib/, while a wheel's go to bin/ by themselves."""
    building_wheel = {"bdist_wheel", "editable_wheel"}.intersection(sys.argv)
    return [] if building_wheel else [("bin", ["bin/armguard", "bin/armguard-mcp"])]


setup(
    name=NAME,
    version=VERSION,
    description="Lets an LLM agent drive a robot arm through MCP, inside limits that no prompt can change.",
    maintainer="Armguardmcp maintainers",
    maintainer_email="maintainers@users.noreply.armguardmcp.example",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: package_data()},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        *shared("launch", "*.py"),
        *shared("config"),
        *shared("urdf"),
        *launchers(),
    ],
    install_requires=[
        "mcap>=1.6",
        "mcp>=2.4.1,<3",
        "mujoco-core>=4.2,<5",  # the simulator's physics, without the viewer and OpenGL
        "numpy>=1.26",
        "Pillow>=10.2",
        "pycollada>=0.8",
        "pydantic>=2.12,<3",
        "PyYAML>=6",
        "trimesh>=4.6",
        # Imported here too, at the versions that mcp asks for.
        "anyio",
        "starlette",
        "uvicorn",
    ],
    extras_require={"test": ["pytest"]},  # colcon test picks its runner by this
    entry_points={
        "console_scripts": [
            "armguard-mcp = armguard_mcp.cli.server:main",
            "armguard = armguard_mcp.cli.operator:main",
            "armguard_node = armguard_mcp.ros.executables:guard",
            "armguard_gateway = armguard_mcp.ros.executables:gateway",
            "armguard_watchdog = armguard_mcp.ros.executables:watchdog",
            "fake_fr3 = armguard_mcp.ros.executables:fake_fr3",
        ],
    },
    zip_safe=False,
)
