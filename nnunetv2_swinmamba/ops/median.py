"""The median filter behind `local_contrast`."""

import numpy as np
import torch
from torch import Tensor


def plain_median_filter(maps: Tensor, side: int) -> Tensor:
    """The median of every whole side × side window of (batch, C, H, W). `side` is odd."""
    return maps.unfold(2, side, 1).unfold(3, side, 1).flatten(4).median(4).values


def median_filter(maps: Tensor, side: int) -> Tensor:
    """The same. On a CPU, NumPy selects with vector instructions, many times faster than torch."""
    if torch.compiler.is_compiling() and torch.onnx.is_in_onnx_export():
        return _exportable_median_filter(maps, side)
    if (
        maps.device.type != "cpu"
        or maps.dtype != torch.float32
        or maps.requires_grad
        or torch.compiler.is_compiling()
    ):
        return plain_median_filter(maps, side)
    windows = np.lib.stride_tricks.sliding_window_view(maps.contiguous().numpy(), (side, side), axis=(2, 3))
    middle, medians = side**2 // 2, np.empty(windows.shape[:4], np.float32)
    for row in np.ndindex(windows.shape[:3]):  # one at a time, so that the copies stay in the cache
        values = windows[row].copy().reshape(-1, side**2)
        values.partition(middle)
        medians[row] = values[:, middle]
    return torch.from_numpy(medians)


def _exportable_median_filter(maps: Tensor, side: int) -> Tensor:
    """ONNX has no median, but it has the largest few."""
    rows, columns = (
        torch.arange(length - side + 1)[:, None] + torch.arange(side) for length in maps.shape[2:]
    )
    windows = maps[:, :, rows][..., columns].transpose(3, 4).flatten(4)
    return windows.topk(side**2 // 2 + 1, sorted=False).values.amin(4)
