from torch import Tensor


def to_patches(features: Tensor, window: int) -> Tensor:
    """(batch, H, W, C) -> (batch, h, w, s², C), each patch row by row (Eq. 4)."""
    return features.unflatten(2, (-1, window)).unflatten(1, (-1, window)).transpose(2, 3).flatten(3, 4)


def from_patches(patches: Tensor, window: int) -> Tensor:
    """(batch, h, w, s², C) -> (batch, H, W, C)."""
    return patches.unflatten(3, (window, window)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
