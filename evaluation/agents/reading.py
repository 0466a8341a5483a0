"""Reads the text on a white card in a camera's picture, from its pixels alone.

It knows the simulator's typeface and nothing of what a card may say. Each line is the run of capitals and digits whose
shapes fit the pixels best.
"""

import functools
import io
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from armguard_mcp.sim.cameras import PINHOLE

_FONT_PX, _INSET_PX, _LEADING_PX = 24, 7, 4
_SMALLEST_CARD_PX = 100
_WHITE = 245
_BLUR = ImageFilter.GaussianBlur(0.9)  # about what the snapshot's scaling does
_GLYPH_COST = 0.1  # so that a gap is not filled with many narrow glyphs


def read_card(jpeg):
    """Return the card's text, or "" if the picture shows none."""
    picture = Image.open(io.BytesIO(jpeg)).convert("L").resize(PINHOLE[:2], Image.Resampling.BICUBIC)
    grey = np.asarray(picture)
    # The card's margins are the only long runs of white.
    runs = np.lib.stride_tricks.sliding_window_view(grey > _WHITE, _SMALLEST_CARD_PX, axis=1).all(axis=2)
    rows, columns = np.nonzero(runs)
    if not len(rows):
        return ""
    ink, pitch_px = 1 - grey / 255, _font().getbbox("A")[3] + _LEADING_PX
    left, right = columns.min() + 1, columns.max() + _SMALLEST_CARD_PX - 1
    lines = []
    for top in range(rows.min() + _INSET_PX, rows.max() - _FONT_PX + 2, pitch_px):
        lines.append(min(_read_line(ink[row : row + _FONT_PX, left:right]) for row in range(top - 3, top + 1))[1])
    return " ".join(" ".join(lines).split())


def _read_line(ink):
    """Return the least misfit over all ways to fill the line, and that way's text."""
    width_px = ink.shape[1]
    misfits = {
        text: ((np.lib.stride_tricks.sliding_window_view(ink, shape.shape)[0] - shape) ** 2).sum(axis=(1, 2)).tolist()
        for text, shape in _shapes().items()
    }
    best = [(0.0, "")]
    for end in range(1, width_px + 1):
        starts = ((text, end - shape.shape[1]) for text, shape in _shapes().items() if shape.shape[1] <= end)
        best.append(min((best[at][0] + misfits[text][at] + _GLYPH_COST, best[at][1] + text) for text, at in starts))
    return best[-1]


@functools.cache
def _shapes():
    """The ink of each glyph. The empty text is one blank column, which takes up the rounding of glyph widths."""
    shapes = {"": np.zeros((_FONT_PX, 1))}
    for glyph in string.ascii_uppercase + string.digits + " ":
        tile = Image.new("L", (int(_font().getlength(glyph)) + 8, _FONT_PX + 8))
        ImageDraw.Draw(tile).text((4, 4), glyph, 255, _font())
        shapes[glyph] = np.asarray(tile.filter(_BLUR))[4:-4, 4:-4] / 255
    return shapes


@functools.cache
def _font():
    return ImageFont.load_default(_FONT_PX)
