import torch
from einops import rearrange
from torch import Tensor

from nnunetv2_swinmamba.ops.interface import Strings


def to_patches(features: Tensor, window: int) -> Tensor:
    """(batch, H, W, C) -> (batch, h, w, s², C), each patch row by row (Eq. 4)."""
    return rearrange(features, "batch (h m) (w n) C -> batch h w (m n) C", m=window, n=window)


def from_patches(patches: Tensor, window: int) -> Tensor:
    """(batch, h, w, s², C) -> (batch, H, W, C)."""
    return rearrange(patches, "batch h w (m n) C -> batch (h m) (w n) C", m=window)


def window_corners(strings: Strings) -> Tensor:
    """Each window's top-left row and column in its feature map, (batch, h, w, axis, L, 2)."""
    drift = strings.drift
    _, rows, columns, _, length = drift.shape
    down, across = drift.unbind(3)
    along = (
        (strings.stride * (torch.arange(length, device=drift.device) - length // 2)).to(down).expand_as(down)
    )
    offsets = torch.stack([torch.stack([along, down], -1), torch.stack([across, along], -1)], 3)
    patches = torch.meshgrid(
        *(torch.arange(side, device=drift.device) for side in (rows, columns)), indexing="ij"
    )
    return strings.window * torch.stack(patches, -1)[:, :, None, None] + offsets
