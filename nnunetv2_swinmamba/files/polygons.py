"""From an outline to its pixels."""

import numpy as np
from PIL import Image, ImageDraw


def polygon_mask(outline: np.ndarray, shape: tuple[int, ...], rim: float = 0) -> np.ndarray:
    """The pixels within a polygon of (x, y), less a rim."""
    points = [tuple(point) for point in np.floor(outline)]
    picture = Image.new("L", (shape[1], shape[0]))
    pen = ImageDraw.Draw(picture)
    pen.polygon(points, fill=1)
    if rim:
        pen.line([*points, *points[:2]], fill=0, width=2 * round(rim) + 1, joint="curve")
    return np.asarray(picture).view(bool)
