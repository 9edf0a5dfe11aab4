"""The layers of the lean body. They take no statistics of the tile, so an image needs only one pass."""

import torch.nn.functional as F
from torch import Tensor, nn

from nnunetv2_swinmamba.network.block import RasterBlock, SWinMambaBlock
from nnunetv2_swinmamba.ops.interface import Strings

# No norm holds the features down. Below this, the next convolution stays within float16's range.
LARGEST_FEATURE = 64.0


def activated_convolution(
    input_channels: int, channels: int, stride: int = 1, kernel: int = 3
) -> tuple[nn.Module, nn.Module]:
    convolution = nn.Conv2d(input_channels, channels, kernel, stride, padding=1)
    nn.init.kaiming_normal_(convolution.weight)  # torch's default would let the signal fade with depth
    assert convolution.bias is not None
    nn.init.zeros_(convolution.bias)
    return convolution, nn.Hardtanh(0, LARGEST_FEATURE, inplace=True)


class LeanStage(nn.Sequential):
    """Two convolutions on the way down. The encoder may append a block."""

    def __init__(self, input_channels: int, channels: int, stride: int, kernel: int) -> None:
        super().__init__(
            *activated_convolution(input_channels, channels, stride, kernel),
            *activated_convolution(channels, channels),
        )

    def forward(self, features: Tensor) -> tuple[Tensor, Strings | None]:
        strings = None
        for layer in self:
            if isinstance(layer, SWinMambaBlock | RasterBlock):
                features, strings = layer(features)
            else:
                features = layer(features)
        return features, strings


class LeanMerge(nn.Module):
    """One step up: the coarse features are enlarged, added to the skip, and convolved once."""

    def __init__(self, coarse_channels: int, channels: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse_channels, channels, 1, bias=False)
        self.blend = nn.Sequential(*activated_convolution(channels, channels))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.blend(F.interpolate(self.narrow(coarse), scale_factor=2).add_(skip))
