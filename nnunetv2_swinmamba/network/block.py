"""The residual blocks of the encoder. They take and return (batch, C, H, W)."""

from torch import Tensor, nn

from nnunetv2_swinmamba.network.architecture import Architecture
from nnunetv2_swinmamba.network.bam import BAM, RasterBAM
from nnunetv2_swinmamba.network.sffu import SFFU
from nnunetv2_swinmamba.network.swtoken import SWToken
from nnunetv2_swinmamba.ops.patches import from_patches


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
        self.fusion = SFFU(channels, window) if variant == "full" else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        normalised = self.norm(features.movedim(1, -1))
        strings = self.tokenizer(normalised)
        patches = self.fusion(*(bam(normalised, strings) for bam in self.domains.values()))
        return features + from_patches(patches, strings.window).movedim(-1, 1)


class RasterBlock(nn.Module):
    """Table 2's M1."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.bam = RasterBAM(channels, architecture.expand * channels, architecture.states)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.bam(self.norm(features.movedim(1, -1))).movedim(-1, 1)
