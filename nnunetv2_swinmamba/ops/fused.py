"""The part that the fused back ends share: everything linear, moved out of the strings.

Sampling, the Fourier transform and the input projection are linear, so the projection runs once per
pixel instead of once per token. Only the centre window's outputs are kept, so the gate and the output
projection need no sampling. What is left for a kernel is sampling, convolution, step size and scan.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from nnunetv2_swinmamba.ops.interface import Backend, MambaWeights, ScanWeights, Strings, scan_weights
from nnunetv2_swinmamba.ops.patches import to_patches

# A kernel takes the scanned branch x and returns y = scan(u) + D·u, where u = silu(conv(x)).
# Its weights are those of both Mambas, behind a first axis of two directions.
# Direction 1 runs from the last token to the first; its outputs stay with their tokens.
#
# x (batch, T, direction, D) -> y of the same shape
SequenceKernel = Callable[[Tensor, ScanWeights], Tensor]
# x (batch, H, W, direction, part, D) -> y (batch, h, w, s², direction, D), summed over the two axes.
# With one part, the sampled windows are the tokens. With two parts p and q, the tokens are
# Re(FFT(p)) + Im(FFT(q)) of the sampled windows.
StringKernel = Callable[[Tensor, Strings, ScanWeights], Tensor]


def _scan_weights(forward: MambaWeights, backward: MambaWeights) -> ScanWeights:
    pairs = zip(scan_weights(forward), scan_weights(backward), strict=True)
    return ScanWeights(*(torch.stack(pair).float() for pair in pairs))


def _input_projections(forward: MambaWeights, backward: MambaWeights) -> tuple[Tensor, ...]:
    """The scanned branch's and the gate's weights, each (direction, D, C)."""
    return torch.stack([forward.in_proj, backward.in_proj]).chunk(2, 1)


def _gate_and_project(
    y: Tensor, tokens: Tensor, gate_proj: Tensor, forward: MambaWeights, backward: MambaWeights
) -> Tensor:
    gate = F.linear(tokens, rearrange(gate_proj, "direction D C -> (direction D) C"))
    y = rearrange(y, "... direction D -> ... (direction D)")
    out_proj = torch.cat([forward.out_proj, backward.out_proj], 1)
    precision = _wide_range(gate.dtype)
    with torch.autocast(y.device.type, enabled=False):
        return F.linear(y.to(precision) * F.silu(gate), out_proj.to(precision))


def _wide_range(precision: torch.dtype) -> torch.dtype:
    """A trained layer's output can overflow float16. Bfloat16 has float32's range."""
    return torch.float32 if precision == torch.float16 else precision


def fourier_matrix(window: int, device: torch.device) -> Tensor:
    """The orthonormal 2D FFT as a real (2s², s²) matrix, whose rows are real and imaginary in turn.
    Its transpose gives the real part of the inverse."""
    index = torch.arange(window**2, device=device)
    row, column = index // window, index % window
    angle = (row[:, None] * row + column[:, None] * column) % window * (2 * math.pi / window)
    return torch.stack([angle.cos(), -angle.sin()], 1).flatten(0, 1) / window


def _transform(matrix: Tensor, patches: Tensor) -> Tensor:
    # `matrix @ patches` would transpose and copy the patches to make one large product.
    flat = rearrange(patches, "batch h w pixels C -> (batch h w) pixels C")
    return torch.bmm(matrix.expand(flat.shape[0], -1, -1), flat).unflatten(0, patches.shape[:3])


def fused_backend(name: str, scan_sequences: SequenceKernel, scan_strings: StringKernel) -> Backend:
    def bidirectional_mamba(tokens: Tensor, forward: MambaWeights, backward: MambaWeights) -> Tensor:
        x_proj, gate_proj = _input_projections(forward, backward)
        x = F.linear(tokens, rearrange(x_proj, "direction D C -> (direction D) C"))
        x = rearrange(x, "batch T (direction D) -> batch T direction D", direction=2)
        y = scan_sequences(x, _scan_weights(forward, backward))
        return _gate_and_project(y, tokens, gate_proj, forward, backward)

    def aggregate_strings(
        features: Tensor, strings: Strings, forward: MambaWeights, backward: MambaWeights, spectral: bool
    ) -> Tensor:
        parts = 2 if spectral else 1
        if torch.is_autocast_enabled(features.device.type):  # once, instead of in each product
            features = features.to(torch.get_autocast_dtype(features.device.type))
        x_proj, gate_proj = _input_projections(forward, backward)
        x = F.linear(features, rearrange(x_proj, "direction D (part C) -> (direction part D) C", part=parts))
        x = rearrange(x, "... (direction part D) -> ... direction part D", direction=2, part=parts)
        y = scan_strings(x, strings, _scan_weights(forward, backward))
        patches = to_patches(features, strings.window)
        if not spectral:
            return _gate_and_project(y, patches, gate_proj, forward, backward)
        fourier = fourier_matrix(strings.window, features.device)
        spectra = _transform(fourier.to(features.dtype), patches)
        spectra = rearrange(spectra, "... (frequency part) C -> ... frequency (part C)", part=2)
        result = _gate_and_project(y, spectra, gate_proj, forward, backward)
        result = rearrange(result, "... frequency (part C) -> ... (frequency part) C", part=2)
        with torch.autocast(features.device.type, enabled=False):
            return _transform(fourier.T.to(result.dtype), result)

    return Backend(name, bidirectional_mamba, aggregate_strings, traceable=True)
