"""Section 2.3: the Spatial-Frequency Fusion Unit."""

import torch
from torch import Tensor, nn


class SFFU(nn.Module):
    """Eq. 6, with CBAM's channel and spatial attention computed within each patch."""

    def __init__(self, channels: int, window: int) -> None:
        super().__init__()
        self.window = window
        hidden = max(channels // 16, 8)  # with fewer units, all can die behind the ReLU
        self.channel_attention = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.spatial_attention = nn.Conv2d(2, 1, kernel_size=7, padding=3, bias=False)

    def forward(self, spatial: Tensor, frequency: Tensor) -> Tensor:
        """Both inputs and the result: (batch, h, w, s², C)."""
        over_pixels = torch.stack([spatial.mean(-2, keepdim=True), spatial.max(-2, keepdim=True).values])
        over_channels = torch.stack([spatial.mean(-1), spatial.max(-1).values], -2)
        by_channel = self.channel_attention(over_pixels).sum(0).sigmoid()
        by_pixel = self.spatial_attention(over_channels.reshape(-1, 2, self.window, self.window)).sigmoid()
        attention = by_pixel.reshape(*spatial.shape[:-1], 1) * by_channel
        return frequency + attention * (spatial - frequency)
