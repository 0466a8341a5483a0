"""The programs that ours is compared with. Each runs as a black box, from an environment of its own."""

import subprocess
import sys
from pathlib import Path

import yaml

from support.policies import UNLIMITED, write_policy

CHECKOUT = Path(__file__).parents[2]
RELEASE_01, ROBOPLAN = "armguard-mcp==0.1.1", "roboplan==0.7.0"
QUIET = ["--log-level", "ERROR"]
# 0.1 refuses any key that it does not know.
KEYS_OF_01 = {
    "robot": "name planning_group base_frame ee_frame joint_names joint_limits home_joint_positions",
    "tools": "enabled",
    "workspace": "box keep_out",
    "motion": "max_velocity_scaling max_acceleration_scaling default_velocity_scaling default_acceleration_scaling "
    "max_joint_step_rad soft_joint_step_rad max_cartesian_step_m",
    "force": "max_contact_force_n max_contact_torque_nm",
    "gripper": "min_width_m max_width_m max_grasp_force_n max_speed_mps",
    "rate_limits": "global_per_minute default_per_minute",
}


def installed(requirement):
    """Return the `bin` folder of an environment that has this package."""
    venv = CHECKOUT / ".cache" / requirement.replace("==", "-")
    if not (done := venv / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin" / "pip", "install", "--quiet", requirement], check=True, stdout=sys.stderr)
        done.touch()
    return venv / "bin"


def command_of_01(folder):
    """0.1 with the bundled policy's limits, and an audit log."""
    ours = yaml.safe_load(write_policy(path := folder / "0.1.yaml", UNLIMITED).read_bytes())
    policy = {section: {key: ours[section][key] for key in keys.split()} for section, keys in KEYS_OF_01.items()}
    path.write_text(yaml.safe_dump({"version": 1, **policy}))
    flags = ["--policy", path, "--audit-log", folder / "0.1.jsonl", *QUIET]
    return [str(word) for word in (installed(RELEASE_01) / "armguard-mcp", *flags)]


def checked_out(commit, folder):
    """Return a folder with this project as it was at an earlier commit."""
    (tree := folder / commit).mkdir()
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", commit], check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    return tree
