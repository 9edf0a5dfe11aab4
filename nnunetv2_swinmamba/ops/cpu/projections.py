"""From a block's inputs to what the scan reads: u, the step size, B and C. And the way back.

`x` starts K - 1 rows before the block's first token, for the causal convolution.
"""

from numpy import ndarray

from nnunetv2_swinmamba.ops.cpu.arithmetic import multiply, sigmoid, softplus
from nnunetv2_swinmamba.ops.cpu.layout import Mamba, Rows, Workspace
from nnunetv2_swinmamba.ops.cpu.simd import LANES, add_to, inlined, load, routine, splat, store, sum_lanes


@inlined
def _projections_used(weights: Rows, kept: bool) -> int:
    return len(weights.x_proj) if kept else len(weights.x_proj) - len(weights.A)  # C only shapes outputs


@routine
def project(x: ndarray, tokens: int, kept: bool, with_slopes: bool, mamba: Mamba, work: Workspace) -> None:
    weights, inner = mamba.weights, work.u.shape[1]
    for t in range(tokens):
        for d in range(0, inner, LANES):
            convolved = load(weights.conv_bias, 0, d)
            for k in range(len(weights.conv_weight)):
                convolved += load(weights.conv_weight, k, d) * load(x, t + k, d)
            store(work.u, t, d, convolved)
    for t in range(tokens):
        for d in range(0, inner, LANES):
            convolved = load(work.u, t, d)
            gate = sigmoid(convolved)
            u = convolved * gate
            store(work.u, t, d, u)
            if with_slopes:
                store(work.u_slope, t, d, gate + u * (1.0 - gate))
    used = _projections_used(weights, kept)
    multiply(work.u, mamba.x_proj_columns, work.projected, tokens, inner, used, False)
    multiply(work.projected, weights.dt_proj, work.step, tokens, len(weights.dt_proj), inner, False)
    for t in range(tokens):
        for d in range(0, inner, LANES):
            raw_step = load(work.step, t, d) + load(weights.dt_bias, 0, d)
            if with_slopes:
                store(work.step_slope, t, d, sigmoid(raw_step))
            store(work.step, t, d, softplus(raw_step))


@routine
def project_backward(
    x: ndarray, d_x: ndarray, tokens: int, kept: bool, mamba: Mamba, d_weights: Rows, work: Workspace
) -> None:
    """Carries d_u, d_step, d_B and d_C from the workspace into d_x and d_weights, which it adds to."""
    weights, inner = mamba.weights, work.u.shape[1]
    rank, used = len(weights.dt_proj), _projections_used(weights, kept)
    _through_activation(work.d_step, work.step_slope, d_weights.dt_bias, tokens)
    for t in range(tokens):
        for r in range(rank):
            total = splat(0.0)
            for d in range(0, inner, LANES):
                total += load(work.d_step, t, d) * load(weights.dt_proj, r, d)
            work.d_projected[t, r] = sum_lanes(total)
    multiply(work.projected.T, work.d_step, d_weights.dt_proj, rank, tokens, inner, True)
    multiply(work.d_projected.T, work.u, d_weights.x_proj, used, tokens, inner, True)
    multiply(work.d_projected, weights.x_proj, work.d_u, tokens, used, inner, True)
    _through_activation(work.d_u, work.u_slope, d_weights.conv_bias, tokens)
    for d in range(0, inner, LANES):
        for k in range(len(weights.conv_weight)):
            tap, d_tap = load(weights.conv_weight, k, d), splat(0.0)
            for t in range(tokens):
                d_convolved = load(work.d_u, t, d)
                d_tap += d_convolved * load(x, t + k, d)
                add_to(d_x, t + k, d, d_convolved * tap)
            add_to(d_weights.conv_weight, k, d, d_tap)


@routine
def _through_activation(gradient: ndarray, slope: ndarray, d_bias: ndarray, tokens: int) -> None:
    for d in range(0, gradient.shape[1], LANES):
        total = splat(0.0)
        for t in range(tokens):
            before = load(gradient, t, d) * load(slope, t, d)
            store(gradient, t, d, before)
            total += before
        add_to(d_bias, 0, d, total)
