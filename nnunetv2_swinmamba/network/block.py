"""The residual blocks of the encoder. They take and return (batch, C, H, W)."""

from torch import Tensor, nn

from nnunetv2_swinmamba.network.architecture import Architecture
from nnunetv2_swinmamba.network.bam import BAM, RasterBAM
from nnunetv2_swinmamba.network.sffu import SFFU
from nnunetv2_swinmamba.network.swtoken import SWToken
from nnunetv2_swinmamba.ops.patches import from_patches


def _output_norm(channels: int, architecture: Architecture) -> nn.Module:
    """A Mamba is of fifth degree in its input and the next stage ignores scale. Left alone, its output grows
    until it drowns the block's input."""
    if not architecture.output_norm:
        return nn.Identity()
    norm = nn.LayerNorm(channels)
    nn.init.constant_(norm.weight, 0.1)
    return norm


class SWinMambaBlock(nn.Module):
    """Fig. 2(a). M2 has the spatial domain alone, and M3 the frequency domain alone."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        variant, window = architecture.variant, architecture.window
        sizes = channels, architecture.expand * channels, architecture.states
        self.norm = nn.LayerNorm(channels)
        self.tokenizer = SWToken(channels, architecture.string_length, window, architecture.string_stride)
        self.domains = nn.ModuleDict()
        if variant != "m3":
            self.domains["spatial"] = BAM(*sizes, spectral=False)
        if variant != "m2":
            self.domains["frequency"] = BAM(*sizes, spectral=True)
        self.output_norms = nn.ModuleDict(
            {name: _output_norm(channels, architecture) for name in self.domains}
        )
        self.fusion = SFFU(channels, window) if variant == "full" else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        normalised = self.norm(features.movedim(1, -1))
        strings = self.tokenizer(normalised)
        outputs = (self.output_norms[name](bam(normalised, strings)) for name, bam in self.domains.items())
        patches = self.fusion(*outputs)
        return features + from_patches(patches, strings.window).movedim(-1, 1)


class RasterBlock(nn.Module):
    """Table 2's M1."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.bam = RasterBAM(channels, architecture.expand * channels, architecture.states)
        self.output_norm = _output_norm(channels, architecture)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.output_norm(self.bam(self.norm(features.movedim(1, -1)))).movedim(-1, 1)
