"""Arms with hinged grippers: one with two plain jaws, and one with the four-bar fingers of a Robotiq 2F-85."""

import re

from support import CASES
from support.policies import write_policy

JAWS = CASES / "hinged_gripper.yaml"


def _link(name, centre, size):
    shape = f'<collision><origin xyz="{centre}"/><geometry><box size="{size}"/></geometry></collision>'
    return f'<link name="{name}">{shape}</link>'


def _hinge(child, parent, at, gain):
    mimic = "" if child == "left_knuckle" else f'<mimic joint="left_knuckle_joint" multiplier="{gain}"/>'
    return (
        f'<joint name="{child}_joint" type="revolute"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{at}"/><axis xyz="0 -1 0"/>{mimic}'
        f'<limit lower="{min(0, 0.8 * gain)}" upper="{max(0, 0.8 * gain)}" velocity="0.5" effort="50"/></joint>'
    )


def four_bar_urdf():
    """The pads stay parallel, are 85 mm apart at 0 rad, and meet near 0.8. The TCP is at the flange, as on a Gen3."""
    arm = re.sub(r".*jaw_.*\n", "", (CASES / "hinged_gripper.urdf").read_text(encoding="utf-8"))
    parts = [
        _link("palm", "0 0 0.035", "0.075 0.06 0.07"),
        '<joint name="mount" type="fixed"><parent link="tcp"/><child link="palm"/></joint>',
    ]
    for side, sign in (("left", 1), ("right", -1)):
        parts += [
            _link(f"{side}_knuckle", f"{sign * 0.02} 0 0.02", "0.04 0.02 0.045"),
            _hinge(f"{side}_knuckle", "palm", f"{sign * 0.0306} 0 0.055", sign),
            _link(f"{side}_strut", f"{sign * 0.02} 0 0.02", "0.01 0.03 0.04"),
            _hinge(f"{side}_strut", "palm", f"{sign * 0.0127} 0 0.061", sign),
            _link(f"{side}_pad", f"{sign * -0.0215} 0 0.03", "0.007 0.022 0.042"),
            _hinge(f"{side}_pad", f"{side}_knuckle", f"{sign * 0.0369} 0 0.0434", -sign),
        ]
    return arm.replace("</robot>", "".join(parts) + "</robot>")


def policy_for(folder, urdf_xml=None, changes=None):
    """Save the jaws' policy with another URDF, by default the four-bar gripper's, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "robot.urdf").write_text(urdf_xml or four_bar_urdf(), encoding="utf-8")
    own = {"robot.urdf": str(folder / "robot.urdf"), "robot.home_joint_positions": [0, 0.3, 1.4, 0, 1.4416, 0]}
    return write_policy(folder / "hinged.yaml", own | (changes or {}), JAWS)
