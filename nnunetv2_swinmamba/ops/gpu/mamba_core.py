"""Convolution, step size and scan over x (batch, T, direction, D), for each direction's last `kept` tokens.

The backward pass starts again from x, so nothing as large as the tokens lives between the two passes.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from nnunetv2_swinmamba.ops.gpu.chunk_states import entering_states, entering_states_backward
from nnunetv2_swinmamba.ops.gpu.convolution import convolve, convolve_backward
from nnunetv2_swinmamba.ops.gpu.scan import scan, scan_backward
from nnunetv2_swinmamba.ops.gpu.scan_inputs import CHUNK, ScanInputs
from nnunetv2_swinmamba.ops.interface import ScanWeights

PRODUCT_DEPTH = 512


def _split(projected: Tensor, weights: ScanWeights) -> tuple[Tensor, ...]:
    """The low-rank step, B and C."""
    states = weights.A.shape[-1]
    return projected.split([weights.dt_proj.shape[-1], states, states], -1)


def _scan_inputs(x: Tensor, weights: ScanWeights) -> tuple[ScanInputs, Tensor]:
    u = convolve(x, weights.conv_weight, weights.conv_bias)
    projected = torch.bmm(u.flatten(1, 2), weights.x_proj.mT).unflatten(1, u.shape[1:3])
    low_rank_step, B, C = _split(projected, weights)
    raw_step = torch.baddbmm(weights.dt_bias[:, None], low_rank_step.flatten(1, 2), weights.dt_proj.mT)
    return ScanInputs(u, raw_step.view_as(u), B, C, weights.A), low_rank_step


def _weight_gradient(grad_outputs: Tensor, inputs: Tensor) -> Tensor:
    # Many shallow products: a single one, tiny but millions of tokens deep, has little parallelism.
    depth = math.gcd(inputs.shape[1] * inputs.shape[2], PRODUCT_DEPTH)
    if depth >= CHUNK.value:  # else whole sequences, since the shares would outgrow the tokens
        grad_outputs, inputs = (
            part.flatten(1, 2).unflatten(1, (-1, depth)) for part in (grad_outputs, inputs)
        )
    return (grad_outputs.mT @ inputs).sum(1)


def forward(x: Tensor, weights: ScanWeights, kept: int) -> Tensor:
    """y (batch, kept, direction, D), in the order of x."""
    inputs, _ = _scan_inputs(x, weights)
    entering, _ = entering_states(inputs)
    y = scan(inputs, weights.D, entering, (x.shape[1] - kept) // CHUNK.value)[:, :, -kept:]
    return torch.stack([y[0], y[1].flip(1)], 2)


def backward(x: Tensor, weights: ScanWeights, grad_y: Tensor) -> tuple[Tensor, ScanWeights]:
    kept = grad_y.shape[1]
    first_kept, lead_in = divmod(x.shape[1] - kept, CHUNK.value)
    grad_y = torch.stack([grad_y[:, :, 0], grad_y[:, :, 1].flip(1)])
    grad_scanned = F.pad(grad_y, (0, 0, lead_in, 0)).contiguous()

    inputs, low_rank_step = _scan_inputs(x, weights)
    u = inputs.u
    entering, step_sums = entering_states(inputs)
    grad_projected = u.new_zeros(*u.shape[:3], weights.x_proj.shape[1])
    grad_low_rank_step, grad_B, grad_C = _split(grad_projected, weights)
    grads = ScanInputs(torch.empty_like(u), torch.empty_like(u), grad_B, grad_C, torch.zeros_like(entering))
    grad_entering = scan_backward(inputs, weights.D, entering, first_kept, grad_scanned, grads)
    entering_states_backward(inputs, entering, step_sums, first_kept, grad_entering, grads)

    grad_low_rank_step.flatten(1, 2).copy_(torch.bmm(grads.raw_step.flatten(1, 2), weights.dt_proj))
    grads.u.flatten(1, 2).baddbmm_(grad_projected.flatten(1, 2), weights.x_proj)
    grad_x, grad_conv_weight, grad_conv_bias = convolve_backward(
        x, weights.conv_weight, weights.conv_bias, grads.u
    )
    return grad_x, ScanWeights(
        conv_weight=grad_conv_weight,
        conv_bias=grad_conv_bias,
        x_proj=_weight_gradient(grad_projected, u),
        dt_proj=_weight_gradient(grads.raw_step, low_rank_step),
        dt_bias=grads.raw_step.sum((1, 2)),
        A=grads.A.sum((1, 2)),
        D=(grad_y * u[:, :, -kept:]).sum((1, 2)),
    )
