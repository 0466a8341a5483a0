"""A newcomer's first steps: the tutorial as it is typed, and the demo after each way to install.

pip really builds and installs the package, with no index. The dependencies are borrowed from the tests' own Python.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def clone(tmp_path):
    """A copy of the tree, so that pip builds nothing in the real one."""
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "install", "log", "test")
    return shutil.copytree(ROOT, tmp_path / "clone", symlinks=True, ignore=unwanted)


def lend_dependencies(venv):
    """Put our libraries on a future environment's path, but for the package itself, and pip: it must get its own."""
    folders = [Path(folder) for folder in sys.path if Path(folder).name in {"site-packages", "dist-packages"}]
    libraries = {each.name: each for folder in reversed(folders) for each in folder.glob("*")}
    borrowed, site = venv.parent / "borrowed", Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
    borrowed.mkdir()
    for name, library in libraries.items():
        if not re.match(r"pip\b|armguard_mcp", name):
            (borrowed / name).symlink_to(library)
    site.mkdir(parents=True)
    (site / "borrowed.pth").write_text(str(borrowed))


def shell(script, clone, typed=""):
    """Run a script in the clone, as a user whose home is beside it, and return what it printed."""
    commands = clone.parent / "bin"  # not our own, whose pip would install into the tests' Python
    commands.mkdir()
    (commands / "python3").symlink_to(Path(sys.executable).resolve())
    environment = {
        "HOME": str(clone.parent),
        "PATH": os.pathsep.join([str(commands), os.defpath]),
        "PIP_REQUIRE_VIRTUALENV": "1",
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_IGNORE_INSTALLED": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one inverted
    }
    command = ["bash", "-ec", script]
    done = subprocess.run(command, cwd=clone, env=environment, input=typed, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_tutorials_commands_print_what_it_shows(clone):
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    typed, shown = ("".join(re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)) for kind in ("sh", "text"))
    lend_dependencies(clone.parent / "armguard-tutorial")
    printed = shell(typed, clone, typed="yes\n")
    assert shown and [line for line in shown.splitlines() if line not in printed] == []
    assert (clone.parent / "cell.png").read_bytes().startswith(b"\x89PNG")


INSTALLS = {
    "wheel": "pip wheel . --wheel-dir ~/wheels; pip install ~/wheels/armguard_mcp-*.whl",
    "git URL": "git init -q; git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm tree; "
    'pip install "git+file://$PWD"',
}


@pytest.mark.parametrize("install", INSTALLS.values(), ids=INSTALLS)
def test_an_install_runs_the_demos_session_with_no_source_left(clone, install):
    lend_dependencies(clone.parent / "venv")
    script = f"""
        python3 -m venv ~/venv; . ~/venv/bin/activate
        {install}
        mv examples ~; cd; rm -r clone
        python examples/session.py ~/venv/bin/armguard-mcp --scene examples/unlisted_scene.yaml --sim-speed 20
    """
    assert "red_cube is on the tray" in shell(script, clone)
