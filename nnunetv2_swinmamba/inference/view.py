"""Showing an image to a model as it was trained to see them, and the way back."""

import numpy as np
from PIL import Image, ImageDraw

from nnunetv2_swinmamba.inference.field_of_view import Field, find_field, planes_of, whole_frame
from nnunetv2_swinmamba.models.manifest import Manifest


class View:
    """The whole image, at its own size."""

    zoom = 1.0  # the model's pixels for one of the image's

    def to_model(self, image: np.ndarray) -> np.ndarray:
        """What the model is shown of a canonical image, in the same type."""
        return image

    def to_image(self, probabilities: np.ndarray) -> np.ndarray:
        """The model's answer, laid over the image."""
        return probabilities

    def positions_in_image(self, positions: np.ndarray) -> np.ndarray:
        """The model's rows and columns (..., 2), as the image's."""
        return positions


def view_of(image: np.ndarray, manifest: Manifest, known_diameter: float | None) -> View:
    """`known_diameter` is the field's, for a crop that does not show it."""
    if manifest.field_diameter is None:
        return View()
    field = find_field(image) if known_diameter is None else whole_frame(image, known_diameter)
    return FieldView(field, image.shape, manifest.field_diameter)


class FieldView(View):
    """A photograph's field alone, on black, scaled to a diameter. Nothing is marked beyond its rim."""

    def __init__(self, field: Field, shape: tuple[int, ...], diameter: float) -> None:
        self.field, self.shape, self.zoom = field, shape[:2], diameter / field.diameter
        self.start = np.floor(field.outline.min(0)).astype(int).clip(0)
        self.stop = np.minimum(np.ceil(field.outline.max(0)).astype(int), shape[1::-1])
        self.size = np.rint((self.stop - self.start) * self.zoom).astype(int).clip(1)
        self._box = slice(self.start[1], self.stop[1]), slice(self.start[0], self.stop[0])

    def to_model(self, image: np.ndarray) -> np.ndarray:
        planes = [
            _resize(plane[self._box], self.size, Image.Resampling.LANCZOS) for plane in planes_of(image)
        ]
        pixels = np.rint(np.dstack(planes)).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)
        return pixels * self._inside(self.size, rim=0)[..., None]

    def labels_to_model(self, labels: np.ndarray) -> np.ndarray:
        """Class numbers (H, W), as they lie over `to_model`'s picture."""
        cropped, classes = labels[self._box], range(1, max(1, int(labels.max())) + 1)
        shares = np.stack(
            [_resize(cropped == number, self.size, Image.Resampling.BICUBIC) for number in classes]
        )
        is_vessel = shares.sum(0) >= (0.5 if self.zoom >= 0.75 else 0.4)
        return ((shares.argmax(0) + 1) * is_vessel * self._inside(self.size, rim=0)).astype(np.uint8)

    def to_image(self, probabilities: np.ndarray) -> np.ndarray:
        size = self.stop - self.start
        result = np.zeros(self.shape, np.float32)
        result[self._box] = _resize(probabilities, size, Image.Resampling.BICUBIC).clip(0, 1)
        result[self._box] *= self._inside(size, self.field.rim)
        return result

    def positions_in_image(self, positions: np.ndarray) -> np.ndarray:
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
