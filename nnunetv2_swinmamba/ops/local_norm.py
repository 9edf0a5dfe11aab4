"""Instance normalisation for images that are larger than the training crops, in plain PyTorch.

In training, each crop is normalised by its own mean and variance. A whole image has other statistics, so
here each pixel gets those of a neighbourhood around it. They are taken on a coarse grid of cells and
interpolated, which is cheap and leaves no seams.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-5
LEAKY_SLOPE = 0.01
_CELLS_IN_A_CROP = 8  # along each side
# The standard deviation of a neighbourhood's Gaussian weights, in cells. A box would not do: it amplifies
# some ripples a little, and the network's many norms in a row would make that a lot.
_SPREAD = 3.0


class Neighbourhoods(NamedTuple):
    """A grid over the image, which is the same for its feature maps at every resolution."""

    rows: int
    columns: int

    @classmethod
    def for_crops(cls, image_size: tuple[int, ...], crop_size: tuple[int, ...]) -> "Neighbourhoods":
        sides = zip(image_size, crop_size, strict=True)
        return cls(*(math.ceil(_CELLS_IN_A_CROP * side / crop) for side, crop in sides))

    def around_corners(self, cell_means: Tensor) -> Tensor:
        """(..., rows, columns) -> the mean around each corner of a cell, (..., rows + 1, columns + 1)."""
        down, across = (_weights(cells).to(cell_means) for cells in self)
        with torch.autocast(cell_means.device.type, enabled=False):
            return down @ cell_means @ across.T

    def means(self, values: Tensor) -> Tensor:
        """(batch, C, H, W) -> the mean around each corner."""
        return self.around_corners(F.adaptive_avg_pool2d(values, (self.rows, self.columns)))


def _weights(cells: int) -> Tensor:
    """(corners, cells) along one side. Each row adds up to one."""
    distance = torch.arange(cells + 1.0)[:, None] - (torch.arange(cells) + 0.5)
    return (-0.5 * (distance / _SPREAD) ** 2).softmax(1)


def at_each_pixel(corner_values: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(corner_values, like.shape[2:], mode="bilinear", align_corners=True)


def scale_and_shift(mean: Tensor, mean_square: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    variance = (mean_square - mean.square()).clamp_min(0)
    scale = weight[:, None, None] * (variance + EPSILON).rsqrt()
    return scale, bias[:, None, None] - mean * scale


def normalise_and_activate(features: Tensor, weight: Tensor, bias: Tensor, grid: Neighbourhoods) -> Tensor:
    """The local norm of (batch, C, H, W), and then a leaky ReLU. Fast back ends may overwrite `features`."""
    precise = features.to(torch.promote_types(features.dtype, torch.float32))
    scale, shift = scale_and_shift(grid.means(precise), grid.means(precise.square()), weight, bias)
    normalised = torch.addcmul(at_each_pixel(shift, precise), at_each_pixel(scale, precise), precise)
    return F.leaky_relu(normalised, LEAKY_SLOPE).to(features.dtype)
