"""Section 2.2: the Bidirectional Aggregation Module."""

from einops import rearrange
from torch import Tensor, nn

from nnunetv2_swinmamba.network.mamba import MambaParameters
from nnunetv2_swinmamba.ops.backends import backend_for
from nnunetv2_swinmamba.ops.interface import Strings


class BAM(nn.Module):
    """Eq. 5 on the windows or, if `spectral`, on their spectra. Both axes share the two Mambas."""

    def __init__(self, channels: int, inner: int, states: int, spectral: bool) -> None:
        super().__init__()
        self.spectral = spectral
        token_channels = 2 * channels if spectral else channels
        self.forward_mamba = MambaParameters(token_channels, inner, states)
        self.backward_mamba = MambaParameters(token_channels, inner, states)

    def forward(self, features: Tensor, strings: Strings) -> Tensor:
        """(batch, H, W, C) -> (batch, h, w, s², C)."""
        return backend_for(features.device).aggregate_strings(
            features, strings, self.forward_mamba.weights(), self.backward_mamba.weights(), self.spectral
        )


class RasterBAM(nn.Module):
    """Table 2's M1: the whole map as one sequence, row by row."""

    def __init__(self, channels: int, inner: int, states: int) -> None:
        super().__init__()
        self.forward_mamba = MambaParameters(channels, inner, states)
        self.backward_mamba = MambaParameters(channels, inner, states)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, H, W, C) -> the same shape."""
        tokens = rearrange(features, "batch H W C -> batch (H W) C")
        scanned = backend_for(features.device).bidirectional_mamba(
            tokens, self.forward_mamba.weights(), self.backward_mamba.weights()
        )
        return scanned.reshape(features.shape)
