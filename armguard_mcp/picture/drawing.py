"""A labelled picture of the cell: in perspective, from above and from the side."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from armguard_mcp.model.rotations import Array, Vector
from armguard_mcp.model.trajectory import Trajectory
from armguard_mcp.picture.canvas import PAPER, Canvas, Colour, font
from armguard_mcp.picture.figure import Figure
from armguard_mcp.picture.solids import Compound, Solid, simplified
from armguard_mcp.policy import Policy
from armguard_mcp.text import one_line

ARM: Colour = (236, 239, 243)
GOAL: Colour = (60, 140, 255)
PATH: Colour = (16, 78, 190)
ZONE: Colour = (205, 45, 45)
PEOPLE: Colour = (170, 40, 170)
SLOW: Colour = (0, 150, 165)
OBJECT: Colour = (186, 120, 30)
WORKSPACE: Colour = (22, 128, 84)
FLOOR: Colour = (226, 222, 212)

_INK: Colour = (40, 46, 56)
_FAINT: Colour = (112, 120, 132)
_GRID: Colour = (205, 208, 212)
_BAR_PX = 30
_PATH_POINTS = 200
_NAME_LENGTH = 28
_MOST_TRIANGLES = 10_000  # of one object
_CORNERWARD = np.array(list(itertools.product((-1.0, 0.0, 1.0), repeat=3)))


def draw_cell(
    policy: Policy,
    figure: Figure,
    q: Vector,
    *,
    opening_m: float | None = None,
    trajectory: Trajectory | None = None,
    boxes: Sequence[Solid] = (),
    other_joints: Mapping[str, float] | None = None,
    title: str = "",
    size_px: tuple[int, int] = (1280, 860),
) -> Image.Image:
    """Draw the arm at `q` among the policy's zones, workspace box and floor.

    Args:
        trajectory: Adds its TCP path, and the arm at its end. Pass its start as `q`.
        boxes: More solids to draw and name, such as the objects on a table.
        other_joints: The measured positions of joints that are not the arm's, such as a door's.
        size_px: Width and height, from 640 by 480 up.
    """
    cell = _Cell(
        policy, figure, q, opening_m, trajectory, boxes, {**(other_joints or {}), **policy.robot.parked_joints}
    )
    width, height = size_px[0], size_px[1] - 2 * _BAR_PX
    split, half = width * 11 // 20, height // 2
    views = [
        ("Perspective", (0, 0), cell.perspective((split, height))),
        ("From above: x to the right, y up [m]", (split, 0), cell.plan_view((width - split, half), 1)),
        ("From the side: x to the right, z up [m]", (split, half), cell.plan_view((width - split, height - half), 2)),
    ]
    image = Image.new("RGB", size_px, PAPER)
    pen, small = ImageDraw.Draw(image), font(13)
    for caption, (left, top), view in views:
        image.paste(view, (left, top + _BAR_PX))
        pen.rectangle((left - 1, top + _BAR_PX, left + view.width, top + _BAR_PX + view.height), outline=_GRID)
        pen.text((left + 8, top + _BAR_PX + 4), caption, _FAINT, small)
    pen.text((8, _BAR_PX / 2), one_line(title, 150), _INK, font(16), "lm")
    x, y = 8.0, size_px[1] - _BAR_PX / 2
    for colour, meaning in cell.legend():
        pen.rectangle((x, y - 6, x + 12, y + 6), colour, _FAINT)
        pen.text((x + 17, y), meaning, _INK, small, "lm")
        x += 31 + pen.textlength(meaning, small)
    return image


class _Cell:
    def __init__(
        self,
        policy: Policy,
        figure: Figure,
        q: Vector,
        opening_m: float | None,
        trajectory: Trajectory | None,
        boxes: Sequence[Solid],
        other_joints: Mapping[str, float],
    ) -> None:
        self._floor_z_m = policy.workspace.floor_z_m
        self._workspace = Solid.of_workspace(policy)
        self._zones = [(Solid.of_zone(zone), PEOPLE if zone.people else ZONE) for zone in policy.workspace.keep_out]
        self._zones += [(Solid.of_zone(zone), SLOW) for zone in policy.workspace.slow_zones]
        self._boxes = boxes
        start = figure.sketches_at(q, opening_m, other_joints)
        end = figure.sketches_at(trajectory.positions_rad[-1], opening_m, other_joints) if trajectory else []
        self._goal = [triangles for part, triangles in end if part.link.body]
        # A compound may enclose the arm, so it is fainter.
        self._layers = [
            ([triangles for part, triangles in start if not part.swept], ARM, 1.0),
            ([triangles for part, triangles in start if part.swept], ARM, 0.6),
            ([box.triangles() for box in boxes if not isinstance(box, Compound)], OBJECT, 0.7),
            *(
                ([simplified(box.triangles(), _MOST_TRIANGLES)], OBJECT, 0.3)
                for box in boxes
                if isinstance(box, Compound)
            ),
            *(([zone.triangles()], colour, 0.12 if colour == SLOW else 0.22) for zone, colour in self._zones),
            (self._goal, GOAL, 0.5),
        ]
        self._outlines = [(box.outline(), OBJECT) for box in boxes] + [
            (zone.outline(), tint) for zone, tint in self._zones
        ]
        postures = trajectory.sample(np.linspace(0, trajectory.duration_s, _PATH_POINTS))[0] if trajectory else [q]
        self._path_m = figure.arm.tcp_pose(np.array(postures))[:, :3, 3]

        surfaces = [self._workspace.triangles(), *(each for layer, _, _ in self._layers for each in layer if len(each))]
        points_m = np.concatenate([self._path_m, *(_outermost(surface.reshape(-1, 3)) for surface in surfaces)])
        # A wall or a generous box may run far beyond the arm, which would shrink to a dot.
        points_m = points_m.clip(-1.2 * figure.arm.reach_m, 1.2 * figure.arm.reach_m)
        self._ground_m = float(np.clip(self._floor_z_m or 0.0, -2 * figure.arm.reach_m, None))
        self._step_m = _round_step(float(np.ptp(points_m, axis=0).max()) / 8)
        low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
        low_m[2] = min(low_m[2], self._ground_m)
        steps = zip(np.floor(low_m / self._step_m + 1e-6), np.ceil(high_m / self._step_m - 1e-6), strict=True)
        self._ticks_m = [np.arange(first, last + 1) * self._step_m for first, last in steps]
        self._points_m = points_m

    def legend(self) -> list[tuple[Colour, str]]:
        tints = {colour for _, colour in self._zones}
        entries = [
            (True, ARM, "arm at the start" if self._goal else "arm"),
            (self._goal, GOAL, "at the end"),
            (self._goal, PATH, "TCP path"),
            (True, WORKSPACE, "TCP workspace"),
            (ZONE in tints, ZONE, "keep-out"),
            (PEOPLE in tints, PEOPLE, "people"),
            (SLOW in tints, SLOW, "slow"),
            (self._boxes, OBJECT, "object"),
            (self._floor_z_m is not None, FLOOR, f"floor, z = {self._floor_z_m or 0:g} m"),
        ]
        return [(colour, meaning) for present, colour, meaning in entries if present]

    def perspective(self, size_px: tuple[int, int]) -> Image.Image:
        origin_m = np.array([0.0, 0.0, self._ground_m])
        ends_m = origin_m + np.diag([ticks_m[-1] for ticks_m in self._ticks_m])[:2]
        canvas = Canvas(size_px, np.concatenate((self._points_m, ends_m)), (0.75, -1.0, 0.62), (0, 0, 1), flat=False)
        if self._floor_z_m is not None:
            canvas.sheet(self._rectangle(1, self._ground_m), FLOOR)
        canvas.lines(self._grid(1, self._ground_m), _GRID)
        for end_m, name in zip(ends_m, ("+x", "+y"), strict=True):
            canvas.lines(np.array([[origin_m, end_m]]), _FAINT)
            canvas.text(end_m, name, _INK, (12, 4))
        self._draw(canvas, named=True)
        return canvas.image()

    def plan_view(self, size_px: tuple[int, int], upward: int) -> Image.Image:
        """A view without perspective, with x to the right and this axis up."""
        frame_m = self._rectangle(upward, 0.0)
        shown_m = np.concatenate((frame_m, self._points_m))
        canvas = Canvas(size_px, shown_m, np.cross((1, 0, 0), np.eye(3)[upward]), np.eye(3)[upward], flat=True)
        if self._floor_z_m is not None:
            canvas.sheet(frame_m if upward == 1 else frame_m.clip(None, (np.inf, np.inf, self._ground_m)), FLOOR)
        canvas.lines(self._grid(upward, 0.0), _GRID)
        if self._floor_z_m is not None and upward == 2:
            canvas.lines(frame_m[None, :2] * (1, 1, 0) + (0, 0, self._ground_m), _FAINT, 2)
        self._draw(canvas, named=False)
        for axis, offset_px in ((0, (0, 11)), (upward, (-17, 0))):
            ticks_m = self._ticks_m[axis]
            for value_m in ticks_m if min(size_px) > 300 else ticks_m[np.round(ticks_m / self._step_m) % 2 == 0]:
                point_m = np.where(np.arange(3) == axis, value_m, frame_m[0])
                canvas.text(point_m, f"{round(value_m, 6) + 0.0:g}", _FAINT, offset_px)
        return canvas.image()

    def _draw(self, canvas: Canvas, *, named: bool) -> None:
        for surfaces, colour, opacity in self._layers:
            if surfaces:
                canvas.fill(np.concatenate(surfaces), colour, opacity=opacity)
        for lines_m, colour in self._outlines:
            canvas.lines(lines_m, colour)
        canvas.lines(self._workspace.outline(), WORKSPACE)
        canvas.lines(self._path_m[None], PATH, 3)
        canvas.dot(self._path_m[0], _INK)
        if self._goal:
            canvas.dot(self._path_m[-1], PATH)
        # A zone's number tells it apart even where the font lacks the letters of its name.
        for number, (zone, colour) in enumerate(self._zones, 1):
            name = f"{number} {one_line(zone.name, _NAME_LENGTH)}" if named else str(number)
            canvas.label(zone.top_m(), name, colour)
        if named:
            for box in self._boxes:
                canvas.label(box.top_m(), one_line(box.name, _NAME_LENGTH), OBJECT)
            canvas.label(self._path_m[0], "start" if self._goal else "TCP", _INK, below=True)
            if self._goal:
                canvas.label(self._path_m[-1], "end", PATH, below=True)

    def _rectangle(self, second_axis: int, level_m: float) -> Array:
        """The corners of the grid that spans x and a second axis, at a level on the third."""
        corners_m = np.full((4, 3), level_m)
        corners_m[:, 0] = self._ticks_m[0][[0, -1, -1, 0]]
        corners_m[:, second_axis] = self._ticks_m[second_axis][[0, 0, -1, -1]]
        return corners_m

    def _grid(self, second_axis: int, level_m: float) -> Array:
        lines_m = []
        for across, along in itertools.permutations((0, second_axis)):
            ends_m = np.full((len(self._ticks_m[across]), 2, 3), level_m)
            ends_m[..., across] = self._ticks_m[across][:, None]
            ends_m[..., along] = self._ticks_m[along][[0, -1]]
            lines_m.append(ends_m)
        return np.concatenate(lines_m)


def _outermost(points_m: Array) -> Array:
    """The few of some points that frame them all."""
    outermost: Array = points_m[(_CORNERWARD @ points_m.T).argmax(axis=1)]
    return outermost


def _round_step(least_m: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least_m))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least_m)
