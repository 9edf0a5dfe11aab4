"""u = silu(causal convolution of x), and its gradients.

x is (batch, T, direction, D). u is (direction, batch, T, D) in scan order, so direction 1 is reversed here
and the scan knows only one direction.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from nnunetv2_swinmamba.ops.gpu.tuning import tuned

TOKENS_TO_TRY, CHANNELS_IN_A_TILE = (32, 64), 32


@triton.jit
def _locate(
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor, TOKENS: tl.constexpr, CHANNELS: tl.constexpr
) -> tuple:
    """This program's times in scan order, its offsets into x, u and the weights, and x's stride in time."""
    tiles = (tokens + TOKENS - 1) // TOKENS
    item, direction = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(2)
    t = tl.program_id(0) % tiles * TOKENS + tl.arange(0, TOKENS)[:, None]
    d = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    in_x = ((item * tokens + tl.where(direction == 0, t, tokens - 1 - t)) * 2 + direction) * inner + d
    in_u = ((direction * batch + item) * tokens + t) * inner + d
    return t, in_x, in_u, direction * inner + d, (2 - 4 * direction) * inner, d < inner


@triton.jit
def _convolve(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, t: tl.tensor, x_stride: tl.tensor,
    live: tl.tensor, has_channel: tl.tensor, TAPS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    total = tl.load(bias, has_channel, 0.0)
    for lag in tl.static_range(TAPS):
        earlier = tl.load(x - lag * x_stride, live & (t >= lag), 0.0).to(tl.float32)
        total = total + earlier * tl.load(weight + (TAPS - 1 - lag), has_channel, 0.0)
    return total


@tuned("TOKENS", TOKENS_TO_TRY)
@triton.jit
def _convolve_and_activate(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, u: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor,
    TAPS: tl.constexpr, TOKENS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    t, in_x, in_u, channel, x_stride, has_channel = _locate(batch, tokens, inner, TOKENS, CHANNELS)
    live = (t < tokens) & has_channel
    total = _convolve(x + in_x, weight + channel * TAPS, bias + channel, t, x_stride, live, has_channel, TAPS)
    tl.store(u + in_u, total / (1 + tl.exp(-total)), live)


@tuned("TOKENS", TOKENS_TO_TRY, restore=["grad_parameters"])
@triton.jit
def _activation_backward(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, grad_u: tl.tensor,
    grad_total: tl.tensor, grad_parameters: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor,
    TAPS: tl.constexpr, TOKENS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    t, in_x, in_u, channel, x_stride, has_channel = _locate(batch, tokens, inner, TOKENS, CHANNELS)
    live = (t < tokens) & has_channel
    total = _convolve(x + in_x, weight + channel * TAPS, bias + channel, t, x_stride, live, has_channel, TAPS)
    sigmoid = 1 / (1 + tl.exp(-total))
    grad = tl.load(grad_u + in_u, live, 0.0) * sigmoid * (1 + total * (1 - sigmoid))
    tl.store(grad_total + in_u, grad, live)

    share = grad_parameters + tl.program_id(0).to(tl.int64) * (TAPS + 1) * 2 * inner + channel
    tl.store(share + TAPS * 2 * inner, tl.sum(grad, 0, keep_dims=True), has_channel)
    for lag in tl.static_range(TAPS):
        earlier = tl.load(x + in_x - lag * x_stride, live & (t >= lag), 0.0).to(tl.float32)
        tl.store(share + (TAPS - 1 - lag) * 2 * inner, tl.sum(grad * earlier, 0, keep_dims=True), has_channel)


@tuned("TOKENS", TOKENS_TO_TRY)
@triton.jit
def _convolution_backward(
    weight: tl.tensor, grad_total: tl.tensor, grad_x: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor,
    TAPS: tl.constexpr, TOKENS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    t, in_x, in_u, channel, _, has_channel = _locate(batch, tokens, inner, TOKENS, CHANNELS)
    grad = tl.full((TOKENS, CHANNELS), 0.0, tl.float32)
    for lag in tl.static_range(TAPS):
        later = tl.load(grad_total + in_u + lag * inner, (t + lag < tokens) & has_channel, 0.0)
        grad += later * tl.load(weight + channel * TAPS + (TAPS - 1 - lag), has_channel, 0.0)
    tl.store(grad_x + in_x, grad, (t < tokens) & has_channel)


def _token_tiles(x: Tensor, tokens_in_a_tile: int) -> int:
    return len(x) * triton.cdiv(x.shape[1], tokens_in_a_tile)


def _launch(kernel: Any, x: Tensor, taps: int, *tensors: Tensor) -> None:
    batch, tokens, _, inner = x.shape

    def grid(tile: dict[str, int]) -> tuple[int, ...]:
        return _token_tiles(x, tile["TOKENS"]), triton.cdiv(inner, CHANNELS_IN_A_TILE), 2

    kernel[grid](*tensors, batch=batch, tokens=tokens, inner=inner, TAPS=taps, CHANNELS=CHANNELS_IN_A_TILE)


def convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    u = weight.new_empty(x.movedim(2, 0).shape)
    _launch(_convolve_and_activate, x, weight.shape[-1], x, weight, bias, u)
    return u


def convolve_backward(x: Tensor, weight: Tensor, bias: Tensor, grad_u: Tensor) -> tuple[Tensor, ...]:
    """The gradients of x, the weight and the bias."""
    taps = weight.shape[-1]
    grad_total, grad_x = torch.empty_like(grad_u), torch.empty_like(x)
    # Each tile's share: the taps, then the bias. Larger tiles leave some rows at zero.
    shares = weight.new_zeros(_token_tiles(x, min(TOKENS_TO_TRY)), taps + 1, *bias.shape)
    _launch(_activation_backward, x, taps, x, weight, bias, grad_u, grad_total, shares)
    _launch(_convolution_backward, x, taps, weight, grad_total, grad_x)
    return grad_x, shares[:, :taps].sum(0).movedim(0, -1), shares[:, taps].sum(0)
