"""The ops in a form that exports to standard ONNX operators. It can be exported, but not run.

The recurrence becomes ONNX's Scan. Sequences lie along the last axis, where ONNX Runtime broadcasts fastest.
"""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from nnunetv2_swinmamba.ops.fused import fourier_matrix, fused_backend
from nnunetv2_swinmamba.ops.interface import ScanWeights, Strings
from nnunetv2_swinmamba.ops.norm import EPSILON, LEAKY_SLOPE
from nnunetv2_swinmamba.ops.patches import window_corners

PLACEHOLDER_DOMAIN = "swinmamba"
_STEP = """
    exponent = Mul(step, A)
    decay = Exp(exponent)
    kept = Mul(decay, state)
    gained = Mul(B, input)
    next_state = Add(kept, gained)
    same_A = Identity(A)
"""
# The body of the Scan that replaces each placeholder, as ONNX text. The first two inputs are carried.
SCAN_BODIES = {
    "ScanState": f"body (state, A, step, input, B) => (next_state, same_A) {{ {_STEP} }}",
    "ScanOutputs": f"""body (state, A, step, input, B, C) => (next_state, same_A, y) {{ {_STEP}
        read = Mul(next_state, C)
        first_axis = Constant <value_ints = [0]> ()
        y = ReduceSum <keepdims = 0> (read, first_axis)
    }}""",
}


def _scan(name: str, state: Tensor, A: Tensor, *tokens: Tensor) -> list[Tensor]:
    shapes = [state.shape, A.shape, *([tokens[0].shape] if name == "ScanOutputs" else [])]
    return list(
        torch.onnx.ops.symbolic_multi_out(
            f"{PLACEHOLDER_DOMAIN}::{name}",
            (state, A, *tokens),
            dtypes=[state.dtype] * len(shapes),
            shapes=shapes,
            version=1,
        )
    )


def _mamba_core(x: Tensor, weights: ScanWeights, direction: int, kept: int | None) -> Tensor:
    """(T, D, sequences) -> the outputs of the last `kept` tokens, or of all."""
    conv_weight, conv_bias, x_proj, dt_proj, dt_bias, A, D = (weight[direction] for weight in weights)
    (inner, taps), states, rank = conv_weight.shape, A.shape[1], dt_proj.shape[1]
    history, tokens = F.pad(x, (0, 0, 0, 0, taps - 1, 0)), x.shape[0]
    u = F.silu(
        sum(
            (history[tap : tap + tokens] * conv_weight[:, tap, None] for tap in range(taps)),
            conv_bias[:, None],
        )
    )
    low_rank_step, B, C = (x_proj @ u).split([rank, states, states], 1)
    step = F.softplus(dt_proj @ low_rank_step + dt_bias[:, None])
    state, A, parts = (
        x.new_zeros(states, inner, x.shape[2]),
        A.T[:, :, None],
        (step, step * u, B[:, :, None], C[:, :, None]),
    )
    if kept:
        state, _ = _scan("ScanState", state, A, *(part[:-kept] for part in parts[:3]))
        u, parts = u[-kept:], tuple(part[-kept:] for part in parts)  # type: ignore[assignment]
    return _scan("ScanOutputs", state, A, *parts)[2] + D[:, None] * u


def _scan_sequences(x: Tensor, weights: ScanWeights) -> Tensor:
    forward, backward = rearrange(x, "batch T direction D -> direction T D batch")
    y = _mamba_core(forward, weights, 0, None), _mamba_core(backward.flip(0), weights, 1, None).flip(0)
    return rearrange(torch.stack(y), "direction T D batch -> batch T direction D")


def _sample(x: Tensor, corners: Tensor, window: int) -> Tensor:
    """A map (H, W, C) and corners (patches, axis, windows, 2) -> (windows, s², patches, axis, C)."""
    height, width, _ = x.shape
    pixels = F.pad(x, (0, 0, 1, 1, 1, 1)).flatten(0, 1)  # with zeros around it
    corners = rearrange(corners, "patch string L coordinate -> coordinate L 1 patch string")
    whole, within = corners.floor(), torch.arange(window**2)[:, None, None]
    rows, columns = whole[0].long() + within // window + 1, whole[1].long() + within % window + 1

    def at(rows: Tensor, columns: Tensor) -> Tensor:
        return F.embedding(rows.clamp(0, height + 1) * (width + 2) + columns.clamp(0, width + 1), pixels)

    # A string down the rows drifts across the columns, and the other way round.
    near, far = at(rows, columns), at(rows + torch.arange(2), columns + 1 - torch.arange(2))
    return near + (far - near) * (corners - whole).sum(0)[..., None]


def _scan_strings(x: Tensor, strings: Strings, weights: ScanWeights) -> Tensor:
    (_, h, w, _, length), window, parts = strings.drift.shape, strings.window, x.shape[4]
    corners, outputs = window_corners(strings)[0].flatten(0, 1), []
    for direction, windows in enumerate((slice(length // 2 + 1), slice(length // 2, None))):
        sampled = _sample(x[0, :, :, direction].flatten(2), corners[:, :, windows], window)
        tokens = sampled.flatten(2, 3).mT.unflatten(2, (parts, -1))  # (windows, s², part, D, sequences)
        if parts == 2:
            tokens = (
                fourier_matrix(window, x.device).view(window**2, 2, -1).mT.flatten(1)
                @ tokens.flatten(3).flatten(1, 2)
            ).unflatten(2, tokens.shape[3:])
        tokens = tokens.reshape(-1, *tokens.shape[-2:])
        y = _mamba_core(tokens.flip(0) if direction else tokens, weights, direction, window**2)
        outputs.append((y.flip(0) if direction else y).unflatten(2, (h, w, 2)).sum(-1))
    return rearrange(torch.stack(outputs), "direction pixel D h w -> 1 h w pixel direction D")


def _normalise_and_activate(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = features - mean_over_pixels(features)
    scale = weight[:, None, None] * (mean_over_pixels(centred.square()) + EPSILON).rsqrt()
    return F.leaky_relu(centred * scale + bias[:, None, None], LEAKY_SLOPE)


def mean_over_pixels(maps: Tensor) -> Tensor:
    """Row by row. ONNX Runtime's own instance norm takes one float32 sum over all, and loses digits."""
    return maps.mean(3, keepdim=True).mean(2, keepdim=True)


BACKEND = fused_backend("onnx", _scan_sequences, _scan_strings)._replace(
    normalise_and_activate=_normalise_and_activate
)
