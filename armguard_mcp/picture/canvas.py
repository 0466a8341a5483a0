"""One view of a drawing: shaded solids that hide each other, then lines and labels on top."""

import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.picture.raster import rasterise
from armguard_mcp.picture.solids import moved, normals_of

Colour = tuple[int, int, int]

PAPER: Colour = (250, 251, 252)

_BORDER_PX = 30
_FONT_PX = 13
_LIGHT = np.array([-0.35, 0.55, 0.76])
_EYE_DISTANCE = 3.0  # in diameters of what is shown


@functools.cache
def font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size_px)


class Canvas:
    """One view, which looks at `shown_m` from the side `toward_eye` and fits it in. All points are (..., xyz)."""

    def __init__(self, size_px: tuple[int, int], shown_m: Array, toward_eye: Vector, up: Vector, *, flat: bool) -> None:
        back = np.divide(toward_eye, np.linalg.norm(toward_eye))
        right = np.cross(up, back) / np.linalg.norm(np.cross(up, back))
        axes = np.array([right, np.cross(back, right), back])
        self._base_in_view = np.column_stack((axes, -axes @ (shown_m.min(axis=0) + shown_m.max(axis=0)) / 2))
        self._eye_m = float(np.linalg.norm(np.ptp(shown_m, axis=0))) * (1e3 if flat else _EYE_DISTANCE)
        self._size = np.array(size_px)
        self._scale, self._shift = 1.0, np.zeros(2)
        seen = self._project(shown_m)[:, :2]
        self._scale = float(((self._size - 2 * _BORDER_PX) / np.ptp(seen, axis=0).clip(1e-3)).min())
        self._shift = self._size / 2 - self._scale * (seen.min(axis=0) + seen.max(axis=0)) / 2
        self._image = Image.new("RGB", size_px, PAPER)
        self._nearness = np.zeros(self._size[::-1])
        self._pen = ImageDraw.Draw(self._image)
        self._font = font(_FONT_PX)
        self._labelled: list[Array] = []

    def fill(self, triangles: Array, colour: Colour, *, opacity: float = 1.0) -> None:
        """Draw the nearest of some surfaces. Those that are not opaque hide nothing, so draw them after the others."""
        raster = rasterise(self._project(triangles), self._image.size)
        if not raster.keys.size:
            return
        behind = self._nearness[raster.window]
        numbers = raster.numbers * (raster.nearness > behind)
        if opacity == 1:
            np.maximum(behind, raster.nearness, out=behind)
        seen = moved(triangles, self._base_in_view)
        normals = normals_of(seen)
        facing = np.sign(np.einsum("ij,ij->i", normals, (0, 0, self._eye_m) - seen[:, 0]))
        light = 0.5 + 0.5 * np.maximum(facing * (normals @ _LIGHT) / np.linalg.norm(normals, axis=1).clip(1e-30), 0)
        shades = np.zeros((len(light) + 1, 4), np.uint8)
        shades[1:, :3], shades[1:, 3] = light[:, None] * colour, 255 * opacity
        layer = Image.frombuffer("RGBA", numbers.shape[::-1], shades.view(np.uint32).take(numbers).tobytes())
        self._image.paste(layer, (raster.left, raster.top), layer)

    def sheet(self, corners_m: Array, colour: Colour) -> None:
        """Draw a flat polygon behind whatever is drawn later."""
        self._pen.polygon(self._project(corners_m)[:, :2].ravel().tolist(), colour)

    def lines(self, lines_m: Array, colour: Colour, width_px: int = 1) -> None:
        """Draw lines of two or more points each."""
        for line in self._project(lines_m)[..., :2]:
            self._pen.line(line.ravel().tolist(), colour, width_px)

    def dot(self, point_m: Array, colour: Colour) -> None:
        centre, radius = self._project(point_m)[:2], 4
        self._pen.ellipse([*(centre - radius), *(centre + radius)], colour, PAPER)

    def label(self, point_m: Array, text: str, colour: Colour, *, below: bool = False) -> None:
        """Write beside a point, in the nearest row that no other label has taken, with a line to it."""
        anchor = self._project(point_m)[:2].clip(0, self._size)
        size = np.array([self._pen.textlength(text, self._font) + 8, 1.35 * _FONT_PX])
        for row in (-1.5, 0.8, -2.6, 1.9, -3.7, 3.0, -4.8, 4.1, -5.9, 5.2)[below:]:
            low = np.clip(anchor + size * (-0.5, row), 0, self._size - size)
            if not any((low < taken[1]).all() and (low + size > taken[0]).all() for taken in self._labelled):
                break
        self._labelled.append(np.array([low, low + size]))
        self._pen.line([*anchor, *anchor.clip(low, low + size)], colour)
        self._pen.rounded_rectangle([*low, *(low + size)], 3, PAPER, colour, 1)
        self._pen.text(tuple(low + size / 2), text, colour, self._font, "mm")

    def text(self, point_m: Array, text: str, colour: Colour, offset_px: Sequence[float] = (0, 0)) -> None:
        centre = self._project(point_m)[:2] + offset_px
        self._pen.text(tuple(centre), text, colour, self._font, "mm")

    def image(self) -> Image.Image:
        return self._image

    def _project(self, points_m: Array) -> Array:
        """Pixel column, pixel row, and a nearness that is linear across the image of a plane."""
        seen = moved(points_m, self._base_in_view)
        nearness = self._eye_m / (self._eye_m - seen[..., 2:]).clip(self._eye_m / 10)
        return np.concatenate((seen[..., :2] * nearness * (1, -1) * self._scale + self._shift, nearness), axis=-1)
