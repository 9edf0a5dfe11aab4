"""An input step that takes uneven light out of a tile. It has no weights."""

import torch
import torch.nn.functional as F
from torch import Tensor


def _local_median(images: Tensor, cell: int, cells: int) -> Tensor:
    """The median of cells² means of cell² pixels. Unlike a blur, it keeps a field's rim sharp."""
    means = F.pad(F.avg_pool2d(images, cell), (cells // 2,) * 4, mode="reflect")
    medians = means.unfold(2, cells, 1).unfold(3, cells, 1).flatten(4).median(4).values
    return F.interpolate(medians, images.shape[2:], mode="bilinear")


def local_contrast(images: Tensor) -> Tensor:
    """Each channel's departure from its background, over the usual departure nearby.

    (batch, C, H, W), z-scored, with sides of at least 32. What is wider than about 20 pixels is background.
    """
    detail = images - _local_median(images, 4, 11)
    usual = _local_median(detail.abs(), 8, 7)
    floor = 0.3 * usual.mean((2, 3), keepdim=True) + 1e-3  # keeps flat parts from becoming noise
    return torch.asinh(detail / (3 * (usual + floor)))
