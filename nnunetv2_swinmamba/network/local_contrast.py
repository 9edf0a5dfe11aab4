"""An input step that takes uneven light out of a tile. It has no weights."""

import torch
import torch.nn.functional as F
from torch import Tensor

from nnunetv2_swinmamba.ops.median import median_filter

LEAST_SIDE = 32
# Medians are taken over a square of cells: (side of a cell in pixels, side of the square in cells).
_BACKGROUND, _NEIGHBOURHOOD = (4, 11), (8, 7)
# A floor under the usual departure keeps flat parts from becoming noise.
_RELATIVE_FLOOR, _ABSOLUTE_FLOOR = 0.3, 1e-3
_LINEAR_RANGE = 3  # usual departures; beyond that the result grows like a logarithm


def _local_median(images: Tensor, cell: int, cells: int) -> Tensor:
    """The median of cells² means of cell² pixels. Unlike a blur, it keeps a field's rim sharp."""
    means = F.pad(F.avg_pool2d(images, cell), (cells // 2,) * 4, mode="reflect")
    return F.interpolate(median_filter(means, cells), images.shape[2:], mode="bilinear")


def local_contrast(images: Tensor) -> Tensor:
    """Each channel's departure from its background, over the usual departure nearby.

    (batch, C, H, W), z-scored, with sides of at least LEAST_SIDE.
    What is wider than about 20 pixels is background.
    """
    detail = images - _local_median(images, *_BACKGROUND)
    usual = _local_median(detail.abs(), *_NEIGHBOURHOOD)
    floor = _RELATIVE_FLOOR * usual.mean((2, 3), keepdim=True) + _ABSOLUTE_FLOOR
    return torch.asinh(detail / (_LINEAR_RANGE * (usual + floor)))
