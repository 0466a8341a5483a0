"""From pixels to rays, by a camera's calibration."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from armguard_mcp.errors import RobotError
from armguard_mcp.guard.safety.ports import Calibration
from armguard_mcp.model.rotations import Array
from armguard_mcp.text import quoted

_Points = NDArray[np.complex128]  # of the plane z = 1, as x + iy

_STEPS = 20
_TOLERANCE = 1e-6
_NUDGE = 1e-7


def rays(calibration: Calibration, size_px: tuple[int, int], pixels: Array, *, is_rectified: bool) -> Array:
    """For pixels (..., 2) of an image as published, the points (..., 3) of the optical frame that they see at z = 1.

    Pixel centres have whole coordinates. A pixel for which the lens's model has no answer gives NaN.
    """
    matrix = np.reshape(calibration.p, (3, 4))[:, :3] if is_rectified else np.reshape(calibration.k, (3, 3))
    if not (np.isfinite([*matrix.flat, *calibration.d]).all() and matrix[0, 0] > 0 and matrix[1, 1] > 0):
        raise RobotError("the camera is not calibrated: its camera_info has no focal length")
    if calibration.p[3] or calibration.p[7]:
        raise RobotError("this is the second camera of a stereo pair, which is not at its frame. Use the first")
    left, top, width, height = calibration.roi
    binning = np.maximum(calibration.binning, 1)
    if (
        expected := ((width or calibration.width) // binning[0], (height or calibration.height) // binning[1])
    ) != size_px:
        raise RobotError("camera_info is for images of {}x{}, and this one is {}x{}".format(*expected, *size_px))
    on_sensor = (pixels + 0.5) * binning - 0.5 + (left, top)
    y = (on_sensor[..., 1] - matrix[1, 2]) / matrix[1, 1]
    seen = (on_sensor[..., 0] - matrix[0, 2] - matrix[0, 1] * y) / matrix[0, 0] + 1j * y
    ideal = seen if is_rectified else _undistorted(seen, calibration.distortion_model, calibration.d)
    return np.stack((ideal.real, ideal.imag, np.ones(ideal.shape)), axis=-1)


def _undistorted(seen: _Points, model: str, d: tuple[float, ...]) -> _Points:
    if model == "equidistant" and len(d) >= 4:
        angles = _inverse(lambda each: each * _radial(each, d[:4]), seen)
        off_axis_rad = np.maximum(np.abs(angles), 1e-12)
        return np.asarray(np.where(off_axis_rad < np.pi / 2, angles * np.tan(off_axis_rad) / off_axis_rad, np.nan))
    if not any(d):
        return seen
    if model not in ("plumb_bob", "rational_polynomial") or any(d[8:]):
        raise RobotError(
            f"camera_info has the distortion model {quoted(model, 40)} with {len(d)} coefficients, not plumb_bob, "
            "rational_polynomial or equidistant. Use a rectified topic"
        )
    k1, k2, p1, p2, k3, k4, k5, k6 = (*d, *[0.0] * 8)[:8]

    def distorted(ideal: _Points) -> _Points:
        radial = ideal * _radial(ideal, (k1, k2, k3)) / _radial(ideal, (k4, k5, k6))
        bent: _Points = radial + 2 * np.abs(ideal) ** 2 * complex(p2, p1) + ideal**2 * complex(p2, -p1)
        return bent

    return _inverse(distorted, seen)


def _radial(points: _Points, factors: tuple[float, ...]) -> _Points:
    return np.asarray(np.polyval((*factors[::-1], 1.0), points.real**2 + points.imag**2))


def _inverse(function: Callable[[_Points], _Points], seen: _Points) -> _Points:
    """Newton's method. Where a fitted polynomial has turned back on itself, a root is no ray of the lens."""
    guess = seen
    with np.errstate(all="ignore"):
        for _ in range(_STEPS):
            here = function(guess)
            along_x, along_y = ((function(guess + step) - here) / _NUDGE for step in (_NUDGE, 1j * _NUDGE))
            miss, area = seen - here, (along_x.conj() * along_y).imag
            if not (np.abs(miss) > _TOLERANCE).any():
                break
            guess = guess + ((miss.conj() * along_y).imag + 1j * (along_x.conj() * miss).imag) / area
        return np.where((np.abs(miss) <= _TOLERANCE) & (area > 0) & (along_x.real > 0), guess, np.nan)
