"""Section 2.1: the Serpentine Window Tokenizer."""

import torch
from einops import rearrange
from torch import Tensor, nn

from nnunetv2_swinmamba.ops.interface import Strings
from nnunetv2_swinmamba.ops.patches import to_patches


class SWToken(nn.Module):
    """Places the windows (Eq. 1, 2). The back ends sample them (Eq. 3) as they scan."""

    def __init__(self, channels: int, length: int, window: int, stride: int) -> None:
        super().__init__()
        self.window, self.stride = window, stride
        # On patches, a linear layer is the paper's convolution with kernel and stride s.
        self.offsets = nn.Linear(window**2 * channels, 2 * (length - 1))
        nn.init.zeros_(self.offsets.weight)
        nn.init.zeros_(self.offsets.bias)

    def forward(self, features: Tensor) -> Strings:
        """features: (batch, H, W, C)."""
        patches = rearrange(to_patches(features, self.window), "batch h w pixels C -> batch h w (pixels C)")
        # Adam moves each of the thousands of weights by the learning rate; unscaled, a few steps would
        # saturate the tanh for good.
        patches = patches * self.offsets.in_features**-0.5
        with torch.autocast(features.device.type, enabled=False):  # these gradients underflow float16
            steps = self.stride * self.offsets(patches.to(self.offsets.weight.dtype)).tanh()  # α·Δ
        before, after = rearrange(
            steps, "batch h w (string side i) -> side batch h w string i", string=2, side=2
        )
        # Eq. 2: the steps add up from the centre outwards.
        centre = torch.zeros_like(before[..., :1])
        drift = torch.cat([before.flip(-1).cumsum(-1).flip(-1), centre, after.cumsum(-1)], -1)
        return Strings(drift, self.window, self.stride)
