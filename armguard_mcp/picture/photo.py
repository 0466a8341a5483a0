"""What a pinhole camera sees of coloured surfaces, and how far away each pixel is."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from armguard_mcp.model.rotations import Array, inverse_pose
from armguard_mcp.picture.canvas import font
from armguard_mcp.picture.raster import in_front, rasterise
from armguard_mcp.picture.solids import moved, normals_of
from armguard_mcp.text import one_line

_NEAREST_M = 0.02
_BACKGROUND = (70, 78, 90)
_OUTLINE = (30, 30, 30)
_CARD = (255, 255, 255)
_FACE_SHADES = np.array([0.7, 0.85, 1.0])  # of faces that look along x, y and z
# Large enough to be read in a picture that has been scaled down by half.
_LABEL_PX, _LABEL_COLUMNS, _LABEL_GAP_PX = 24, 34, 36


class Pinhole(NamedTuple):
    """The point (x, y, z) of the optical frame is seen at column cx + f x / z and row cy + f y / z."""

    width_px: int
    height_px: int
    focal_px: float
    cx_px: float
    cy_px: float


class Surface(NamedTuple):
    """Triangles in the base frame. While any of them is in view, the label is shown on a card."""

    triangles: Array
    colour: tuple[int, ...]
    label: str = ""


class Photo:
    """One exposure, by a camera whose optical frame has this pose."""

    def __init__(self, pinhole: Pinhole, pose: Array, surfaces: Sequence[Surface]) -> None:
        self._surfaces = surfaces
        self._size_px = pinhole.width_px, pinhole.height_px
        self._triangles = np.concatenate([surface.triangles for surface in surfaces])
        seen, self._originals = in_front(moved(self._triangles, inverse_pose(pose)), _NEAREST_M)
        nearness = 1 / seen[..., 2:]
        pixels = seen[..., :2] * nearness * pinhole.focal_px + (pinhole.cx_px, pinhole.cy_px)
        self._raster = rasterise(np.concatenate((pixels, nearness), axis=2), self._size_px)

    def depth_m(self) -> Array:
        """Each pixel's distance along the optical axis, or 0 where nothing is seen."""
        depth_m, raster = np.zeros(self._size_px[::-1]), self._raster
        np.divide(1, raster.nearness, out=depth_m[raster.window], where=raster.keys > 0)
        return depth_m

    def colour(self) -> Image.Image:
        surfaces, raster, numbers = self._surfaces, self._raster, self._raster.numbers
        owners = np.repeat(np.arange(len(surfaces)), [len(each.triangles) for each in surfaces])[self._originals]
        squares = normals_of(self._triangles[self._originals]) ** 2
        light = squares @ _FACE_SHADES / squares.sum(axis=1).clip(1e-30)
        shades = np.zeros((len(owners) + 1, 4), np.uint8)
        shades[0, :3] = _BACKGROUND
        shades[1:, :3] = light[:, None] * np.array([each.colour[:3] for each in surfaces])[owners] + 0.5
        image, pixels = Image.new("RGB", self._size_px, _BACKGROUND), shades.view(np.uint32).take(numbers).tobytes()
        image.paste(Image.frombytes("RGB", numbers.shape[::-1], pixels, "raw", "RGBX"), (raster.left, raster.top))
        cards: list[Array] = []
        for index, surface in enumerate(surfaces):
            if surface.label and (anchor := _middle(np.append(False, owners == index)[numbers])) is not None:
                _write_card(image, surface.label, anchor + np.array([raster.left, raster.top]), cards)
        return image


def _middle(pixels: NDArray[np.bool_]) -> Array | None:
    rows, columns = np.nonzero(pixels)
    return np.array([columns.mean(), rows.mean()]) if len(rows) else None


def _write_card(image: Image.Image, label: str, anchor: Array, cards: list[Array]) -> None:
    """Draw a card that faces the camera, clear of the other `cards`, with a line to a pixel."""
    pen, text = ImageDraw.Draw(image), textwrap.fill(one_line(label), _LABEL_COLUMNS)
    size = np.add(pen.multiline_textbbox((0, 0), text, font(_LABEL_PX))[2:], 16)
    room = np.subtract(image.size, size).clip(0)
    above = anchor - (size[0] / 2, size[1] + _LABEL_GAP_PX)
    shifts = sorted(range(-image.height, image.height, 12), key=abs)
    spots = [np.clip(above + np.array([0, shift]), 0, room) for shift in shifts]
    free = (spot for spot in spots if not any((spot < high).all() and (spot + size > low).all() for low, high in cards))
    corner = next(free, spots[0])
    cards.append(np.array([corner, corner + size]))
    pen.line([*anchor, *anchor.clip(corner, corner + size)], _OUTLINE, 2)
    pen.rectangle([*corner, *(corner + size)], _CARD, _OUTLINE)
    pen.multiline_text(tuple(corner + 7), text, (0, 0, 0), font(_LABEL_PX))
