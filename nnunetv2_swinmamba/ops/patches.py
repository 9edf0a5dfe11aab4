from einops import rearrange
from torch import Tensor


def to_patches(features: Tensor, window: int) -> Tensor:
    """(batch, H, W, C) -> (batch, h, w, s², C), each patch row by row (Eq. 4)."""
    return rearrange(features, "batch (h m) (w n) C -> batch h w (m n) C", m=window, n=window)


def from_patches(patches: Tensor, window: int) -> Tensor:
    """(batch, h, w, s², C) -> (batch, H, W, C)."""
    return rearrange(patches, "batch h w (m n) C -> batch (h m) (w n) C", m=window)
