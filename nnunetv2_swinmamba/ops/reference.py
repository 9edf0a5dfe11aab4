"""The ops in plain PyTorch, written as the paper states them. Runs on any device, and in float64.

Memory stays bounded because strings go through in chunks, long sequences in spans, and both are
recomputed in the backward pass.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange, reduce
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from nnunetv2_swinmamba.ops.interface import Backend, MambaWeights, Strings, scan_weights

STATES_PER_CHUNK = 2**25  # strings × tokens × D × N
TOKENS_PER_SPAN = 512

MambaFunction = Callable[..., Tensor]  # called like `mamba` below


def _recomputed(function: Callable[..., Any], *arguments: Any) -> Any:
    if torch.is_grad_enabled():
        return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)
    return function(*arguments)


def _at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _scan_span(
    state: Tensor, u: Tensor, step: Tensor, A: Tensor, B: Tensor, C: Tensor
) -> tuple[Tensor, Tensor]:
    outputs = []
    for u_t, step_t, B_t, C_t in zip(*(part.unbind(1) for part in (u, step, B, C)), strict=True):
        state = torch.exp(step_t[..., None] * A) * state + (step_t * u_t)[..., None] * B_t[:, None]
        outputs.append((state * C_t[:, None]).sum(-1))
    return state, torch.stack(outputs, 1)


def selective_scan(u: Tensor, step: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """u, step and the result: (batch, T, D); B, C: (batch, T, N)."""
    state = u.new_zeros(len(u), *A.shape)
    if u.shape[1] <= TOKENS_PER_SPAN:
        return _scan_span(state, u, step, A, B, C)[1]
    outputs = []
    spans = (part.split(TOKENS_PER_SPAN, 1) for part in (u, step, B, C))
    for u_span, step_span, B_span, C_span in zip(*spans, strict=True):
        state, output = _recomputed(_scan_span, state, u_span, step_span, A, B_span, C_span)
        outputs.append(output)
    return torch.cat(outputs, 1)


def mamba(tokens: Tensor, weights: MambaWeights) -> Tensor:
    """One Mamba-1 layer over (batch, T, C)."""
    (inner, taps), states, rank = weights.conv_weight.shape, weights.A.shape[1], weights.dt_proj.shape[1]
    x, gate = F.linear(tokens, weights.in_proj).chunk(2, -1)
    # Under autocast only the input projection is half precision: the state sums thousands of terms, and
    # a trained layer's output can be far beyond float16's range.
    with torch.autocast(tokens.device.type, enabled=False):
        conv_weight, conv_bias, x_proj, dt_proj, dt_bias, A, D = map(_at_least_float32, scan_weights(weights))
        history = F.pad(_at_least_float32(x).mT, (taps - 1, 0))
        u = F.silu(F.conv1d(history, conv_weight[:, None], conv_bias, groups=inner)).mT
        low_rank_step, B, C = F.linear(u, x_proj).split([rank, states, states], -1)
        step = F.softplus(F.linear(low_rank_step, dt_proj, dt_bias))
        y = (selective_scan(u, step, A, B, C) + D * u) * F.silu(_at_least_float32(gate))
        return F.linear(y.to(weights.out_proj.dtype), weights.out_proj)


def bidirectional_mamba(
    tokens: Tensor, forward: MambaWeights, backward: MambaWeights, layer: MambaFunction = mamba
) -> Tensor:
    """Both directions over (batch, T, C), every output kept, as in Vim."""
    return layer(tokens, forward) + layer(tokens.flip(1), backward).flip(1)


def sample_windows(features: Tensor, strings: Strings, patches: Tensor) -> Tensor:
    """Eq. 1, 3, 4: tokens (patches, axis, L, s², C) for the given indices into (batch, h, w) flattened."""
    _, height, width, _ = features.shape
    _, h, w, _, length = strings.drift.shape
    image, patch_row, patch_column = patches // (h * w), patches // w % h, patches % w
    top, left = patch_row * strings.window, patch_column * strings.window  # Eq. 1
    drift = rearrange(strings.drift, "batch h w string L -> (batch h w) string L")[patches]
    along = strings.stride * (torch.arange(length, device=features.device) - length // 2)
    within = torch.arange(strings.window, device=features.device)

    def windows_at(row_offset: Tensor, column_offset: Tensor) -> Tensor:
        rows = (top[:, None] + row_offset)[..., None, None] + within[:, None]
        columns = (left[:, None] + column_offset)[..., None, None] + within
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        values = features[image[:, None, None, None], rows.clamp(0, height - 1), columns.clamp(0, width - 1)]
        return rearrange(values * inside[..., None], "patch L m n C -> patch L (m n) C")

    # Positions along the axis are whole, so bilinear sampling blends two windows. Taking the floor gives
    # the right-hand derivative at whole pixels.
    whole = drift.detach().floor()
    across, fraction = whole.long(), (drift - whole)[..., None, None]
    near = torch.stack([windows_at(along, across[:, 0]), windows_at(across[:, 1], along)], 1)
    far = torch.stack([windows_at(along, across[:, 0] + 1), windows_at(across[:, 1] + 1, along)], 1)
    return (near * (1 - fraction) + far * fraction).to(features.dtype)


def to_spectrum(windows: Tensor, window: int) -> Tensor:
    """(..., s², C) -> (..., s², 2C): the real parts, then the imaginary parts."""
    square = rearrange(_at_least_float32(windows), "... (m n) C -> ... m n C", m=window)
    spectrum = torch.fft.fft2(square, dim=(-3, -2), norm="ortho")
    parts = torch.stack([spectrum.real, spectrum.imag])
    return rearrange(parts, "part ... m n C -> ... (m n) (part C)").to(windows.dtype)


def from_spectrum(spectra: Tensor, window: int) -> Tensor:
    """(..., s², 2C) -> (..., s², C): the real part of the inverse."""
    parts = rearrange(_at_least_float32(spectra), "... (m n) (part C) -> part ... m n C", m=window, part=2)
    square = torch.fft.ifft2(torch.complex(*parts), dim=(-3, -2), norm="ortho").real
    return rearrange(square, "... m n C -> ... (m n) C").to(spectra.dtype)


def aggregate_bidirectionally(T: Tensor, mamba_f: Callable, mamba_b: Callable) -> Tensor:
    """Eq. 5, in the paper's symbols: windows T (string, L, s², C) -> S_out (string, s², C)."""
    _, L, s_squared, _ = T.shape
    c = L // 2

    def φ(sequence: Tensor) -> Tensor:
        """Reverses it."""
        return sequence.flip(1)

    def ψ(sequence: Tensor) -> Tensor:
        """Keeps its last s² elements."""
        return sequence[:, -s_squared:]

    S_f = rearrange(T[:, : c + 1], "string window pixel C -> string (window pixel) C")  # T_0, ..., T_c
    S_b = rearrange(T[:, c:], "string window pixel C -> string (window pixel) C")  # T_c, ..., T_(L-1)
    return ψ(mamba_f(S_f)) + φ(ψ(mamba_b(φ(S_b))))


def aggregate_strings(
    features: Tensor,
    strings: Strings,
    forward: MambaWeights,
    backward: MambaWeights,
    spectral: bool,
    layer: MambaFunction = mamba,
    states_per_chunk: int = STATES_PER_CHUNK,
) -> Tensor:
    """Eq. 5 for every string, summed over the two axes: (batch, H, W, C) -> (batch, h, w, s², C)."""
    mamba_f, mamba_b = (partial(layer, weights=weights) for weights in (forward, backward))

    def aggregate(patches: Tensor) -> Tensor:
        windows = sample_windows(features, strings, patches)
        windows = rearrange(windows, "patch string L pixel C -> (patch string) L pixel C")
        if spectral:
            spectra = aggregate_bidirectionally(to_spectrum(windows, strings.window), mamba_f, mamba_b)
            result = from_spectrum(spectra, strings.window)
        else:
            result = aggregate_bidirectionally(windows, mamba_f, mamba_b)
        return reduce(result, "(patch string) pixel C -> patch pixel C", "sum", string=2)

    batch, h, w, axes, length = strings.drift.shape
    tokens_per_patch = axes * (length + 1) * strings.window**2  # both Mambas read the centre window
    patches_per_chunk = max(1, states_per_chunk // (tokens_per_patch * forward.A.numel()))
    chunks = torch.arange(batch * h * w, device=features.device).split(patches_per_chunk)
    results = torch.cat([_recomputed(aggregate, patches) for patches in chunks])
    return rearrange(results, "(batch h w) pixel C -> batch h w pixel C", h=h, w=w)


BACKEND = Backend("reference", bidirectional_mamba, aggregate_strings)
