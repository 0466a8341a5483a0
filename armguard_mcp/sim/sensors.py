"""What the driver reports: the truth with noise and bias, the blind spot near singularities, and injected faults."""

import itertools
import math
from collections.abc import Iterator, Sequence
from operator import add, sub
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.rotations import Array
from armguard_mcp.sim.controller_manager import ControllerManager
from armguard_mcp.sim.driver import JOINT_BROADCASTER, Driver
from armguard_mcp.sim.dynamics import Dynamics
from armguard_mcp.sim.faults import Faults
from armguard_mcp.sim.record import Record
from armguard_mcp.sim.surroundings import Surroundings

BLANK_BELOW_SINGULAR_VALUE = 0.08
_BLANK = (0.0,) * 6
_WRENCH_NOISE = (0.15, 0.15, 0.15, 0.02, 0.02, 0.02)
_WRENCH_BIAS = (0.4, 0.4, 0.4, 0.05, 0.05, 0.05)
_TORQUE_NOISE_NM = 0.05
_VELOCITY_NOISE_RADPS = 0.0005
_NOISE_ROWS = 509


class Reading(NamedTuple):
    values: tuple[float, ...]
    stamp_s: float


class _Channel:
    """One topic's faults."""

    def __init__(self, name: str, faults: Faults) -> None:
        self._faults = faults
        self._silent, self._nan, self._frozen, self._stuck = (
            f"{name}_{fault}" for fault in ("silent", "nan", "frozen", "stuck_stamp")
        )
        self._last: Reading | None = None

    def send(self, values: tuple[float, ...], stamp_s: float) -> Reading | None:
        if self._faults:
            if self._silent in self._faults:
                return None
            if self._nan in self._faults:
                return Reading((math.nan,) * len(values), stamp_s)
            if self._last and self._frozen in self._faults:
                values = self._last.values
            if self._last and self._stuck in self._faults:
                stamp_s = self._last.stamp_s
        self._last = Reading(values, stamp_s)
        return self._last


class Sensors:
    """Each method returns one new sample, or None while its topic is silent.

    Positive is the robot pushing on its surroundings, unless the driver gives its wrench the other sign.
    """

    def __init__(
        self,
        arm: Arm,
        driver: Driver,
        dynamics: Dynamics,
        surroundings: Surroundings,
        manager: ControllerManager,
        record: Record,
        faults: Faults,
        seed: int,
    ) -> None:
        self._driver = driver
        self._mount = arm.mount(next((link for link in arm.frames if link == driver.wrench_link), arm.ee_frame))
        self._dynamics = dynamics
        self._surroundings = surroundings
        self._manager = manager
        self._record = record
        self._faults = faults
        count = len(dynamics.positions_rad)
        random = np.random.default_rng(seed)

        def noise(amplitudes: Sequence[float]) -> Iterator[list[float]]:
            return itertools.cycle((random.uniform(-1, 1, (_NOISE_ROWS, len(amplitudes))) * amplitudes).tolist())

        self._wrench_noise = noise(_WRENCH_NOISE)
        self._torque_noise = noise([_TORQUE_NOISE_NM] * count)
        self._joint_noise = noise([0.0] * count + [_VELOCITY_NOISE_RADPS] * count + [_TORQUE_NOISE_NM] * count)
        self._joints, self._torques = _Channel("joints", faults), _Channel("torques", faults)
        self._tool_wrench, self._base_wrench = _Channel("wrench", faults), _Channel("wrench", faults)
        self._over_limit = False
        self.wrench_samples = 0
        self.bias: Array = random.uniform(-1, 1, 6) * _WRENCH_BIAS
        """Added to the wrench, in base axes, with positive as the robot pushing."""
        self.stamp_offset_s = 0.0
        self.limit_n, self.limit_nm = math.inf, math.inf
        """The first wrench sample past either is recorded."""
        self._jacobian: Array | None = None
        self.refresh()

    def refresh(self) -> None:
        """Follow a change of the load, the pose or the bias."""
        if (jacobian := self._surroundings.jacobian) is not self._jacobian:
            self._jacobian = jacobian
            self.smallest_singular_value = math.sqrt(max(np.linalg.eigvalsh(jacobian @ jacobian.T)[0], 0.0))
            self._axes = self._surroundings.body_poses[self._mount.body, :3, :3] @ self._mount.offset[:3, :3]
        estimate = self._driver.wrench_sign * (self.bias - self._surroundings.wrench)
        self._in_base: list[float] = estimate.tolist()
        self.in_tool: list[float] = (estimate.reshape(2, 3) @ self._axes).ravel().tolist()

    def joints(self, stamp_s: float) -> Reading | None:
        """Positions, then velocities, then efforts."""
        if JOINT_BROADCASTER not in self._manager.active:
            return None
        state = self._dynamics
        truth = state.positions_rad + state.velocities_radps + state.efforts_nm
        return self._joints.send(tuple(map(add, truth, next(self._joint_noise))), stamp_s + self.stamp_offset_s)

    def joint_torques(self, stamp_s: float) -> Reading | None:
        if not self._driver.joint_torques_topic or self._driver.wrench_broadcaster not in self._manager.active:
            return None
        values = tuple(map(sub, next(self._torque_noise), self._surroundings.torques_nm))
        return self._torques.send(values, stamp_s + self.stamp_offset_s)

    def wrench_in_tool(self, stamp_s: float) -> Reading | None:
        """Force, then torque."""
        return self._wrench(self._tool_wrench, self.in_tool, stamp_s)

    def wrench_in_base(self, stamp_s: float) -> Reading | None:
        return self._wrench(self._base_wrench, self._in_base, stamp_s)

    def _wrench(self, channel: _Channel, estimate: list[float], stamp_s: float) -> Reading | None:
        if not self._driver.wrench_topic or self._driver.wrench_broadcaster not in self._manager.active:
            return None
        blind = self._driver.is_franka and self.smallest_singular_value < BLANK_BELOW_SINGULAR_VALUE
        blank = blind or "wrench_blank" in self._faults
        values = _BLANK if blank else tuple(map(add, estimate, next(self._wrench_noise)))
        reading = channel.send(values, stamp_s + self.stamp_offset_s)
        if reading is not None:
            self.wrench_samples += 1
            self._watch_limit(math.hypot(*reading.values[:3]), math.hypot(*reading.values[3:]))
        return reading

    def _watch_limit(self, force_n: float, torque_nm: float) -> None:
        share = max(force_n / self.limit_n, torque_nm / self.limit_nm)
        if share > 1 and not self._over_limit:
            self._over_limit = True
            self._record.event("over_limit", force_n=force_n, torque_nm=torque_nm)
        elif share < 0.9:
            self._over_limit = False
