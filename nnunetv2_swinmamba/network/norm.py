import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nnunetv2_swinmamba.ops.norm import EPSILON, instance_norm


class InstanceNorm(nn.Module):
    """Instance normalisation of (batch, C, H, W) that keeps the channels last.

    torch's own will not do on the CPU. InstanceNorm2d gives wrong gradients for a batch of one whose
    gradient is channels last (torch 2.14), and GroupNorm with one channel a group is slow and imprecise.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        if features.device.type != "cpu":
            return instance_norm(features, self.weight, self.bias)

        def normalise(pixels: Tensor) -> Tensor:
            return F.batch_norm(pixels, None, None, self.weight, self.bias, training=True, eps=EPSILON)

        batch, channels, height, width = features.shape
        pixels = features.movedim(1, -1).reshape(-1, channels)
        images = normalise(pixels) if batch == 1 else torch.cat([*map(normalise, pixels.chunk(batch))])
        return images.reshape(batch, height, width, channels).movedim(-1, 1)
