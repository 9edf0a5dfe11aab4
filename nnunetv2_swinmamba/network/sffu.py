"""Section 2.3: the Spatial-Frequency Fusion Unit."""

import torch
from einops import rearrange
from torch import Tensor, nn

_CHANNEL_REDUCTION, _SPATIAL_KERNEL = 16, 7  # CBAM's own
_LEAST_HIDDEN_UNITS = 8  # with fewer, all can die behind the ReLU


class SFFU(nn.Module):
    """Eq. 6, with CBAM's channel and spatial attention computed within each patch."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.window = window
        hidden = max(channels // _CHANNEL_REDUCTION, _LEAST_HIDDEN_UNITS)
        self.channel_attention = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.spatial_attention = nn.Conv2d(2, 1, _SPATIAL_KERNEL, padding=_SPATIAL_KERNEL // 2, bias=False)

    def forward(self, spatial: Tensor, frequency: Tensor) -> Tensor:
        """Both inputs and the result: (batch, h, w, s², C)."""
        over_pixels = torch.stack([spatial.mean(-2, keepdim=True), spatial.max(-2, keepdim=True).values])
        over_channels = torch.stack([spatial.mean(-1), spatial.max(-1).values], -2)
        by_channel = self.channel_attention(over_pixels).sum(0).sigmoid()
        squares = rearrange(
            over_channels, "batch h w pooling (m n) -> (batch h w) pooling m n", m=self.window
        )
        by_pixel = self.spatial_attention(squares).sigmoid()
        attention = by_pixel.reshape(*spatial.shape[:-1], 1) * by_channel
        return frequency + attention * (spatial - frequency)  # = attn·F_spa + (1 − attn)·F_fre
