"""Showing an image to a model as it was trained to see them, and the way back."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from nnunetv2_swinmamba.files.polygons import polygon_mask
from nnunetv2_swinmamba.inference.field_of_view import Field, find_field, find_round_field, whole_frame
from nnunetv2_swinmamba.inference.frame import find_frame
from nnunetv2_swinmamba.models.manifest import Manifest
from nnunetv2_swinmamba.vessels.skeleton import thinned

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

    def shares_to_model(self, mask: np.ndarray) -> np.ndarray:
        """Soft labels: how much of each pixel of `to_model`'s picture the mask covers."""
        return mask.astype(np.float32)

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
        pixels = resize_image(image[self.box], self.size)
        outside = ~self.inside(self.size)
        for plane in np.moveaxis(np.atleast_3d(pixels), -1, 0):  # faster than all at once
            np.putmask(plane, outside, 0)
        return pixels

    def labels_to_model(self, labels: np.ndarray) -> np.ndarray:
        cropped, classes = labels[self.box], range(1, max(1, int(labels.max())) + 1)
        shares = np.stack([_resize(cropped == number, self.size) for number in classes])
        is_vessel = shares.sum(0) >= (_SHARE_OF_A_SHRUNK_PIXEL if self.zoom < _STRONG_SHRINKING else 0.5)
        return ((shares.argmax(0) + 1) * is_vessel * self.inside(self.size)).astype(np.uint8)

    def shares_to_model(self, mask: np.ndarray) -> np.ndarray:
        return _resize(mask[self.box] > 0, self.size).clip(0, 1) * self.inside(self.size)

    def to_image(self, probabilities: np.ndarray) -> np.ndarray:
        size = self.stop - self.start
        result = np.zeros(self.shape, np.float32)
        np.clip(_resize(probabilities, size), 0, 1, out=result[self.box])
        result[self.box] *= self.inside(size, self.field.rim)
        return result

    def mask_to_image(self, mask: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Enlarges a mask that was connected at the model's scale. Its edges follow the probabilities.

        Also returns the pixels that only keep it connected: thin lines where those are too low.
        """
        size = self.stop - self.start
        beside = np.pad(mask, 1)
        beside = beside[:-2] | beside[1:-1] | beside[2:]
        beside = beside[:, :-2] | beside[:, 1:-1] | beside[:, 2:]
        enlarged = self.region_in_image(probabilities * beside)
        added = np.zeros(self.shape, bool)
        line = tuple((self.start[::-1] + _enlarged_centre_line(mask, (size / self.size)[::-1])).T)
        added[line] = ~enlarged[line]
        enlarged[line] = True
        inside = self.inside(size, self.field.rim)
        enlarged[self.box] &= inside
        added[self.box] &= inside
        return enlarged, added

    def labels_to_image(self, labels: np.ndarray) -> np.ndarray:
        """Class numbers at the model's scale, laid over the image."""
        result = np.zeros(self.shape, np.uint8)
        size = tuple(self.stop - self.start)
        result[self.box] = np.asarray(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))
        return result

    def region_in_image(self, probabilities: np.ndarray) -> np.ndarray:
        """The image's pixels where they are over a half. They may cover the model's picture at any scale."""
        region = np.zeros(self.shape, bool)
        levels = np.rint(probabilities * np.float32(255)).astype(np.uint8)
        region[self.box] = _resize(levels, self.stop - self.start) > 255 // 2
        return region

    def positions_in_image(self, positions: np.ndarray) -> np.ndarray:
        return self.start[::-1] + positions / self.zoom

    def inside(self, size: np.ndarray, rim: float = 0) -> np.ndarray:
        """The field's pixels, when its box has this width and height."""
        return polygon_mask(
            (self.field.outline - self.start) * size / (self.stop - self.start), tuple(size[::-1]), rim
        )


def _enlarged_centre_line(mask: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    """(pixels, 2): rows and columns along straight lines between the skeleton's neighbouring pixels."""
    points = thinned(mask)
    is_line = np.zeros(np.add(mask.shape, 2), bool)
    is_line[tuple(points.T + 1)] = True
    along = np.linspace(0, 1, math.ceil(zoom.max()) + 1)[:, None, None]
    lines = [points]
    for step in ((0, 1), (1, -1), (1, 0), (1, 1)):
        starts = points[is_line[tuple((points + step).T + 1)]]
        lines.append((starts + along * step).reshape(-1, 2))
    return ((np.concatenate(lines) + 0.5) * zoom).astype(int)


def resize_image(image: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A canonical image at that width and height, in the same type."""
    pixels = _resize(image, size)
    if image.dtype == np.uint8:
        return pixels
    return np.rint(pixels).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def _resize(pixels: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Bicubic, to that width and height. Uint8 stays uint8, which is fastest; all else becomes float32."""
    values = np.array(pixels, np.uint8 if pixels.dtype == np.uint8 else np.float32, order="C")
    planes = torch.from_numpy(np.atleast_3d(values))[None].movedim(-1, 1)
    resized = (
        F.interpolate(planes, size[::-1].tolist(), mode="bicubic", antialias=True)[0].movedim(0, -1).numpy()
    )
    return resized if pixels.ndim == 3 else resized[..., 0]
