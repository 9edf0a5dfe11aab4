"""Input steps that take uneven light out of an image, one for each body. They have no weights."""

import torch
import torch.nn.functional as F
from torch import Tensor

from nnunetv2_swinmamba.network.architecture import CONTRAST_CELL
from nnunetv2_swinmamba.ops.median import median_filter

LEAST_SIDE = 32
# Medians are taken over a square of cells: (side of a cell in pixels, side of the square in cells).
_BACKGROUND, _NEIGHBOURHOOD = (4, 11), (8, 7)
# A floor under the usual departure keeps flat parts from becoming noise.
_RELATIVE_FLOOR, _ABSOLUTE_FLOOR = 0.3, 1e-3
_LINEAR_RANGE = 3  # usual departures; beyond that the result grows like a logarithm
_LEAN_FLOOR = 0.02  # z-scored, a third of a photograph's usual departure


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


def lean_contrast(images: Tensor) -> Tensor:
    """As `local_contrast`, but far cheaper, and from nothing but each pixel's surroundings.

    All channels share the usual departure of the middle one, which is green, so vessels keep their colour.
    The sides are multiples of CONTRAST_CELL.
    """
    detail = _over_the_pixels(-_medians_of_cells(images)).add_(images)
    green = detail[:, detail.shape[1] // 2, None]
    usual = F.avg_pool2d(F.pad(_medians_of_cells(green.abs()), (2,) * 4, mode="replicate"), 5, stride=1)
    contrast = detail * _over_the_pixels(1 / (_LINEAR_RANGE * (usual + _LEAN_FLOOR)))
    # Like asinh, in a tenth of its time: beyond the linear range, it grows like a root.
    return contrast * contrast.abs().add_(1).rsqrt_()


def _medians_of_cells(images: Tensor) -> Tensor:
    return median_of_five(median_of_five(F.avg_pool2d(images, CONTRAST_CELL)).mT).mT


def _over_the_pixels(cells: Tensor) -> Tensor:
    return F.interpolate(cells.contiguous(), scale_factor=CONTRAST_CELL, mode="bilinear")


def median_of_five(maps: Tensor) -> Tensor:
    """Along the rows of (batch, C, H, W), whose ends are repeated."""
    padded = F.pad(maps, (2, 2, 0, 0), mode="replicate")
    a, b, c, d = (padded[..., start : start + maps.shape[3]] for start in (0, 1, 3, 4))
    # The two middle ones of the four neighbours, in either order.
    one = a.minimum(b).maximum(c.minimum(d))
    other = a.maximum(b).minimum(c.maximum(d))
    return maps.maximum(one.minimum(other)).minimum(one.maximum(other))
