"""The arm's joints: the law that drives each, and their true state."""

from collections.abc import Sequence
from typing import NamedTuple

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.movement import rotor_kgm2

_UNLIMITED_NM = 1e9
_FASTEST_SWING_S = 0.004  # for each radian of phase. A lighter rotor would make the servo unstable at MuJoCo's step


class Servo(NamedTuple):
    """Effort is stiffness times the position's error plus damping times the velocity's. Gravity is compensated."""

    stiffness_nm_per_rad: float
    damping_nms_per_rad: float
    friction_nm: float
    viscosity_nms_per_rad: float = 0.21
    rotor_kgm2: float = 0.0
    max_effort_nm: float = _UNLIMITED_NM


# The gains are those of franka_ros2's fr3_arm_controller, and the friction is that of MuJoCo Menagerie's FR3.
_ARM = Servo(600.0, 30.0, 1.137)
_WRIST = (Servo(250.0, 10.0, 0.763), Servo(150.0, 10.0, 0.44), Servo(50.0, 5.0, 0.248))
# A position servo, which gives way by a fraction of a millimetre. These are plausible, not identified.
_STIFF_ARM = Servo(30_000.0, 600.0, 0.4)
_STIFF_WRIST = (Servo(5_000.0, 100.0, 0.1),) * 3


def servos_of(arm: Arm, *, stiff: bool) -> list[Servo]:
    """An arm with another number of joints gets the same wrist, and the heavy joints before it."""
    count = len(arm.joint_names)
    heavy, wrist = (_STIFF_ARM, _STIFF_WRIST) if stiff else (_ARM, _WRIST)
    usual = (*[heavy] * count, *wrist)[-count:]
    servos = []
    for servo, name in zip(usual, arm.joint_names, strict=True):
        joint = arm.urdf.joints[name]
        rotor = max(rotor_kgm2(joint), servo.stiffness_nm_per_rad * _FASTEST_SWING_S**2)
        effort_nm = _UNLIMITED_NM if stiff else min(joint.max_effort, _UNLIMITED_NM)
        servos.append(servo._replace(rotor_kgm2=rotor, max_effort_nm=effort_nm))
    return servos


class Dynamics:
    """True joint state, which `Physics` keeps up to date. Plain lists beat numpy at seven elements."""

    def __init__(self, positions_rad: Sequence[float]) -> None:
        self.positions_rad = list(positions_rad)
        self.velocities_radps = [0.0] * len(positions_rad)
        self.efforts_nm = [0.0] * len(positions_rad)

    def coast(self, duration_s: float) -> None:
        """Carry the positions on to a time between two steps of the physics."""
        moves = zip(self.positions_rad, self.velocities_radps, strict=True)
        self.positions_rad = [angle + speed * duration_s for angle, speed in moves]
