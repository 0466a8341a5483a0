"""How fast each link moves, and how much energy the arm has.

A point p of a body moves at T' p, where T is the body's pose. Its squared speed is p·Gp with G = T'ᵀT', and twice the
body's kinetic energy is the sum of G's entries weighted by its pseudo-inertia. So one product gives both.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armguard_mcp.model.arm import Arm
from armguard_mcp.model.geometry import Link
from armguard_mcp.model.rotations import Array
from armguard_mcp.model.urdf import Inertial, Joint

# For a URDF that gives no rotors. Industrial arms reflect about this much inertia for each N·m that a joint can give.
_ROTOR_KGM2_PER_NM = 0.02
_UNKNOWN_ROTOR_KGM2 = 1.0
_STATES_AT_ONCE = 32  # so that the squared speeds stay in the cache


class Movement(NamedTuple):
    """For each of some states: the speed of each link's fastest point, that of the TCP, and the kinetic energy."""

    link_speeds_mps: Array
    tcp_speed_mps: Array
    energy_j: Array


class MovingLinks:
    """Some links of an arm, with the fingers at any opening. `load_kg` is a mass at the TCP."""

    def __init__(self, arm: Arm, links: Sequence[Link], load_kg: float) -> None:
        hulls = [link.hull_over((0.0, arm.max_opening_m or 0.0)).outline for link in links]
        count, tcp = max(hull.points.shape[1] for hull in hulls), arm.tcp_offset[:, 3]
        points = np.array([hull.points[:, np.arange(count) % hull.points.shape[1]] for hull in hulls])
        self._squares = (points[:, :, None] * points[:, None]).reshape(len(links), 16, count)
        self._radii_m = np.array([hull.radius_m for hull in hulls])[:, None]
        self._bodies = np.array([link.body for link in links])
        self._tcp_squares = np.outer(tcp, tcp).ravel()
        inertias = np.zeros((len(arm.joint_names) + 1, 4, 4))
        for name, inertial in arm.urdf.inertials.items():
            body, offset = arm.mount(name)
            inertias[body] += offset @ _pseudo_inertia(inertial) @ offset.T
        inertias[-1] += load_kg * np.outer(tcp, tcp)
        self._inertias = inertias.reshape(-1, 16, 1)
        self._rotors_kgm2 = np.array([rotor_kgm2(arm.urdf.joints[name]) for name in arm.joint_names])

    def at(self, poses: Array, velocities_radps: Array) -> Movement:
        """From the bodies' poses as (bodies, states, 4, 4), and the joints' velocities as (states, joints)."""
        x, y = poses[1:, :, :3, 0], poses[1:, :, :3, 1] * velocities_radps.T[..., None]
        turns = y[..., None] * x[..., None, :]
        twists = np.zeros((*poses.shape[:2], 3, 4))
        twists[1:, ..., :3] = turns - turns.swapaxes(-1, -2)
        twists[1:, ..., 3:] = -twists[1:, ..., :3] @ poses[1:, :, :3, 3:]
        rates = twists.cumsum(axis=0) @ poses
        grams = (np.ascontiguousarray(rates.swapaxes(-1, -2)) @ rates).reshape(*poses.shape[:2], 16)
        own = grams[self._bodies]
        parts = [own[:, start : start + _STATES_AT_ONCE] for start in range(0, own.shape[1], _STATES_AT_ONCE)]
        speeds_mps = np.sqrt(np.abs(np.hstack([(part @ self._squares).max(axis=2) for part in parts])))
        if self._radii_m.any():
            speeds_mps += self._radii_m * np.sqrt(own[..., :11:5].sum(axis=2) / 2)
        doubled_j = (grams @ self._inertias).sum(axis=0)[:, 0] + velocities_radps**2 @ self._rotors_kgm2
        return Movement(speeds_mps.T, np.sqrt(np.abs(grams[-1] @ self._tcp_squares)), np.abs(doubled_j) / 2)


def rotor_kgm2(joint: Joint) -> float:
    """The inertia that a joint's motor adds, as the URDF gives it or else as its effort suggests."""
    guess_kgm2 = _ROTOR_KGM2_PER_NM * joint.max_effort if np.isfinite(joint.max_effort) else _UNKNOWN_ROTOR_KGM2
    return joint.reflected_inertia or guess_kgm2


def _pseudo_inertia(inertial: Inertial) -> Array:
    centre = np.append(inertial.centre_m, 1.0)
    moments: Array = inertial.mass_kg * np.outer(centre, centre)
    moments[:3, :3] += np.trace(inertial.inertia_kgm2) / 2 * np.eye(3) - inertial.inertia_kgm2
    return moments
