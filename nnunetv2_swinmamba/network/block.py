"""The residual blocks of the encoder. They take and return (batch, C, H, W)."""

from einops import rearrange
from torch import Tensor, nn

from nnunetv2_swinmamba.network.architecture import Architecture
from nnunetv2_swinmamba.network.bam import BAM, RasterBAM
from nnunetv2_swinmamba.network.sffu import SFFU
from nnunetv2_swinmamba.network.swtoken import SWToken
from nnunetv2_swinmamba.ops.interface import Strings
from nnunetv2_swinmamba.ops.patches import from_patches

_FIRST_GAIN = 0.1  # an untrained block changes its input only a little


def _output_norm(channels: int, architecture: Architecture) -> nn.Module:
    """A Mamba multiplies five terms that each grow with its input, and the next stage ignores scale.

    Left alone, its output therefore grows until it drowns the block's input. Before the norm it can still
    exceed float16's range, so that part is float32 under autocast.
    """
    if not architecture.output_norm:
        return nn.Identity()
    norm = nn.LayerNorm(channels)
    nn.init.constant_(norm.weight, _FIRST_GAIN)
    return norm


def _channels_last(features: Tensor) -> Tensor:
    return rearrange(features, "batch C H W -> batch H W C")


def _channels_first(features: Tensor) -> Tensor:
    return rearrange(features, "batch H W C -> batch C H W")


class SWinMambaBlock(nn.Module):
    """Fig. 2(a). M2 has the spatial domain alone, and M3 the frequency domain alone."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        variant, window = architecture.variant, architecture.window
        sizes = channels, architecture.inner_width(channels), architecture.states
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

    def forward(self, features: Tensor) -> tuple[Tensor, Strings]:
        """The new features, and where the windows lay."""
        normalised = self.norm(_channels_last(features))
        strings = self.tokenizer(normalised)
        outputs = (self.output_norms[name](bam(normalised, strings)) for name, bam in self.domains.items())
        patches = self.fusion(*outputs)
        return features + _channels_first(from_patches(patches, strings.window)), strings


class RasterBlock(nn.Module):
    """Table 2's M1."""

    def __init__(self, channels: int, architecture: Architecture) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.bam = RasterBAM(channels, architecture.inner_width(channels), architecture.states)
        self.output_norm = _output_norm(channels, architecture)

    def forward(self, features: Tensor) -> tuple[Tensor, None]:
        """The new features. It has no windows."""
        scanned = self.bam(self.norm(_channels_last(features)))
        return features + _channels_first(self.output_norm(scanned)), None
