"""Showing a photograph's field to a model at the size it was trained on."""

import numpy as np
from PIL import Image, ImageDraw

from nnunetv2_swinmamba.inference.field_of_view import Field, planes_of


class View:
    """The field alone, on black, scaled to a diameter; and the way back to the photograph."""

    def __init__(self, field: Field, shape: tuple[int, ...], diameter: float) -> None:
        self.field, self.shape, self.zoom = field, shape[:2], diameter / field.diameter
        self.start = np.floor(field.outline.min(0)).astype(int).clip(0)
        self.stop = np.minimum(np.ceil(field.outline.max(0)).astype(int), shape[1::-1])
        self.size = np.rint((self.stop - self.start) * self.zoom).astype(int).clip(1)
        self._box = slice(self.start[1], self.stop[1]), slice(self.start[0], self.stop[0])

    def of(self, image: np.ndarray) -> np.ndarray:
        """A canonical image's view, as (H, W, channels) of its own type."""
        planes = [
            _resize(plane[self._box], self.size, Image.Resampling.LANCZOS) for plane in planes_of(image)
        ]
        pixels = np.rint(np.dstack(planes)).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)
        return pixels * self._inside(self.size, rim=0)[..., None]

    def back(self, probabilities: np.ndarray) -> np.ndarray:
        """From the view to the photograph, where all but the field within its rim is 0."""
        size = self.stop - self.start
        result = np.zeros(self.shape, np.float32)
        result[self._box] = _resize(probabilities, size, Image.Resampling.BICUBIC).clip(0, 1)
        result[self._box] *= self._inside(size, self.field.rim)
        return result

    def to_photograph(self, positions: np.ndarray) -> np.ndarray:
        """Rows and columns (..., 2) of the view, as those of the photograph."""
        return self.start[::-1] + positions / self.zoom

    def _inside(self, size: np.ndarray, rim: float) -> np.ndarray:
        outline = (self.field.outline - self.start) * size / (self.stop - self.start) - 0.5
        points = [tuple(point) for point in np.rint(outline)]
        picture = Image.new("1", tuple(size))
        pen = ImageDraw.Draw(picture)
        pen.polygon(points, fill=1)
        if rim:
            pen.line([*points, *points[:2]], fill=0, width=2 * round(rim) + 1, joint="curve")
        return np.asarray(picture)


def _resize(plane: np.ndarray, size: np.ndarray, method: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize(tuple(size), method))
