"""Showing an image to a model as it was trained to see them, and the way back."""

import numpy as np
from PIL import Image

from nnunetv2_swinmamba.files.mask_notes import polygon_mask
from nnunetv2_swinmamba.inference.field_of_view import Field, find_field, find_round_field, whole_frame
from nnunetv2_swinmamba.inference.frame import find_frame
from nnunetv2_swinmamba.models.manifest import Manifest

_NOT_WORTH_RESAMPLING = 0.1  # a zoom this near 1
# A label that is shrunk keeps the pixels that are this much vessel. At a half, its fine vessels would break.
_STRONG_SHRINKING, _SHARE_OF_A_SHRUNK_PIXEL = 0.75, 0.4


class View:
    """The whole image, at its own size."""

    zoom = 1.0  # the model's pixels for one of the image's
    field: Field | None = None

    def to_model(self, image: np.ndarray) -> np.ndarray:
        """What the model is shown of a canonical image, in the same type."""
        return image

    def labels_to_model(self, labels: np.ndarray) -> np.ndarray:
        """Class numbers (H, W), as they lie over `to_model`'s picture."""
        return labels

    def to_image(self, probabilities: np.ndarray) -> np.ndarray:
        """The model's answer for one class, laid over the image."""
        return probabilities

    def positions_in_image(self, positions: np.ndarray) -> np.ndarray:
        """The model's rows and columns (..., 2), as the image's."""
        return positions


def first_view(image: np.ndarray, manifest: Manifest, known_diameter: float | None = None) -> View:
    """The view that the image's outline suggests. `known_diameter` is the field's, for a crop from it."""
    diameter, modality = manifest.field_diameter, manifest.modality
    if diameter and known_diameter is not None:
        return FieldView(whole_frame(image, known_diameter), image.shape, diameter)
    if modality is None:
        return FieldView(find_field(image), image.shape, diameter) if diameter else View()
    if diameter and (field := find_round_field(image)):
        return FieldView(field, image.shape, diameter)
    field = Field.filling(find_frame(image))
    is_near = abs(modality.side / field.diameter - 1) < _NOT_WORTH_RESAMPLING
    return FieldView(field, image.shape, field.diameter if is_near else modality.side)


class FieldView(View):
    """The field alone, on black, scaled to a diameter. Nothing is marked beyond its rim."""

    field: Field

    def __init__(self, field: Field, shape: tuple[int, ...], diameter: float) -> None:
        self.field, self.shape, self.zoom = field, shape[:2], diameter / field.diameter
        self.start = np.floor(field.outline.min(0)).astype(int).clip(0)
        self.stop = np.minimum(np.ceil(field.outline.max(0)).astype(int), shape[1::-1])
        self.size = np.rint((self.stop - self.start) * self.zoom).astype(int).clip(1)
        self.box = slice(self.start[1], self.stop[1]), slice(self.start[0], self.stop[0])

    def to_model(self, image: np.ndarray) -> np.ndarray:
        cropped, lanczos = image[self.box], Image.Resampling.LANCZOS
        if image.dtype == np.uint8:  # several times faster
            pixels = np.atleast_3d(np.asarray(Image.fromarray(cropped).resize(tuple(self.size), lanczos)))
        else:
            planes = [
                _resize(plane, self.size, lanczos) for plane in np.moveaxis(np.atleast_3d(cropped), -1, 0)
            ]
            pixels = np.rint(np.dstack(planes)).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)
        pixels = pixels * self.inside(self.size)[..., None]
        return pixels if image.ndim == 3 else pixels[..., 0]

    def labels_to_model(self, labels: np.ndarray) -> np.ndarray:
        cropped, classes = labels[self.box], range(1, max(1, int(labels.max())) + 1)
        shares = np.stack([_resize(cropped == number, self.size) for number in classes])
        is_vessel = shares.sum(0) >= (_SHARE_OF_A_SHRUNK_PIXEL if self.zoom < _STRONG_SHRINKING else 0.5)
        return ((shares.argmax(0) + 1) * is_vessel * self.inside(self.size)).astype(np.uint8)

    def to_image(self, probabilities: np.ndarray) -> np.ndarray:
        size = self.stop - self.start
        result = np.zeros(self.shape, np.float32)
        np.clip(_resize(probabilities, size), 0, 1, out=result[self.box])
        result[self.box] *= self.inside(size, self.field.rim)
        return result

    def positions_in_image(self, positions: np.ndarray) -> np.ndarray:
        return self.start[::-1] + positions / self.zoom

    def inside(self, size: np.ndarray, rim: float = 0) -> np.ndarray:
        """The field's pixels, when its box has this width and height."""
        return polygon_mask(
            (self.field.outline - self.start) * size / (self.stop - self.start), tuple(size[::-1]), rim
        )


def _resize(
    plane: np.ndarray, size: np.ndarray, method: Image.Resampling = Image.Resampling.BICUBIC
) -> np.ndarray:
    return np.asarray(Image.fromarray(plane.astype(np.float32, copy=False)).resize(tuple(size), method))
