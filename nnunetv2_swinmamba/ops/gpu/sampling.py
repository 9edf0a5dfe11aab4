"""Eq. 3 and its gradients, one window to a program.

x is (batch, H, W, direction, part, D). The windows are (strings, L // 2 + 1, s², part, direction, D):
direction 0 has windows 0 to L // 2 of each string, and direction 1 has windows L // 2 to L - 1.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from nnunetv2_swinmamba.ops.gpu.tuning import tuned
from nnunetv2_swinmamba.ops.interface import Strings

PIXELS_TO_TRY, MOST_CHANNELS_IN_A_TILE = (16, 32), 64
FAR_OUTSIDE = tl.constexpr(2.0**30)


@triton.jit
def _locate(
    drift: tl.tensor, height: tl.tensor, width: tl.tensor, inner: tl.tensor, stride: tl.tensor,
    LENGTH: tl.constexpr, WINDOW: tl.constexpr, PARTS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
) -> tuple:  # fmt: skip
    """Offsets and masks of this program's tokens and of the two pixels that each blends."""
    program = tl.program_id(0).to(tl.int64)
    direction, slot = program % 2, program // 2
    string = slot // (LENGTH // 2 + 1)
    position = slot % (LENGTH // 2 + 1) + direction * (LENGTH // 2)
    axis, patch = string % 2, string // 2
    h, w = height // WINDOW, width // WINDOW

    anchor = string * LENGTH + position
    offset = tl.load(drift + anchor)
    whole = tl.floor(offset)
    # A huge or NaN drift has no integer value.
    across = tl.where(tl.abs(whole) < FAR_OUTSIDE, whole, FAR_OUTSIDE).to(tl.int64)
    along = stride * (position - LENGTH // 2)

    pixel = tl.program_id(1) * PIXELS + tl.arange(0, PIXELS)[:, None]
    channel = tl.program_id(2) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    part, d = channel // inner, channel % inner
    live = (pixel < WINDOW * WINDOW) & (part < PARTS)
    token = (((slot * (WINDOW * WINDOW) + pixel) * PARTS + part) * 2 + direction) * inner + d

    row = patch // w % h * WINDOW + pixel // WINDOW + tl.where(axis == 0, along, across)
    column = patch % w * WINDOW + pixel % WINDOW + tl.where(axis == 0, across, along)
    far_row, far_column = row + axis, column + 1 - axis
    image = patch // (h * w)
    near = (((image * height + row) * width + column) * 2 + direction) * PARTS * inner + channel
    far = (((image * height + far_row) * width + far_column) * 2 + direction) * PARTS * inner + channel
    has_near = live & (row >= 0) & (row < height) & (column >= 0) & (column < width)
    has_far = live & (far_row >= 0) & (far_row < height) & (far_column >= 0) & (far_column < width)
    return token, live, near, has_near, far, has_far, anchor, offset - whole


@tuned("PIXELS", PIXELS_TO_TRY, key=["inner", "WINDOW", "PARTS"])
@triton.jit
def _sample(
    x: tl.tensor, drift: tl.tensor, windows: tl.tensor,
    height: tl.tensor, width: tl.tensor, inner: tl.tensor, stride: tl.tensor,
    LENGTH: tl.constexpr, WINDOW: tl.constexpr, PARTS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    token, live, near, has_near, far, has_far, _, fraction = _locate(
        drift, height, width, inner, stride, LENGTH, WINDOW, PARTS, PIXELS, CHANNELS
    )
    x_near = tl.load(x + near, has_near, 0.0).to(tl.float32)
    x_far = tl.load(x + far, has_far, 0.0).to(tl.float32)
    tl.store(windows + token, x_near * (1 - fraction) + x_far * fraction, live)


@tuned("PIXELS", PIXELS_TO_TRY, key=["inner", "WINDOW", "PARTS"], restore=["grad_x", "grad_drift"])
@triton.jit
def _sample_backward(
    x: tl.tensor, drift: tl.tensor, grad_windows: tl.tensor, grad_x: tl.tensor, grad_drift: tl.tensor,
    height: tl.tensor, width: tl.tensor, inner: tl.tensor, stride: tl.tensor,
    LENGTH: tl.constexpr, WINDOW: tl.constexpr, PARTS: tl.constexpr,
    PIXELS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    token, live, near, has_near, far, has_far, anchor, fraction = _locate(
        drift, height, width, inner, stride, LENGTH, WINDOW, PARTS, PIXELS, CHANNELS
    )
    grad = tl.load(grad_windows + token, live, 0.0).to(tl.float32)
    slope = tl.load(x + far, has_far, 0.0).to(tl.float32) - tl.load(x + near, has_near, 0.0).to(tl.float32)
    tl.atomic_add(grad_x + near, grad * (1 - fraction), has_near, sem="relaxed")
    tl.atomic_add(grad_x + far, grad * fraction, has_far, sem="relaxed")
    tl.atomic_add(grad_drift + anchor, tl.sum(grad * slope), sem="relaxed")


def _launch(kernel: Any, x: Tensor, strings: Strings, *buffers: Tensor) -> None:
    _, height, width, _, parts, inner = x.shape
    length, area = strings.drift.shape[-1], strings.window**2
    channels = min(triton.next_power_of_2(parts * inner), MOST_CHANNELS_IN_A_TILE)
    windows = strings.drift.shape[:-1].numel() * (length // 2 + 1) * 2

    def grid(tile: dict[str, int]) -> tuple[int, ...]:
        return windows, triton.cdiv(area, tile["PIXELS"]), triton.cdiv(parts * inner, channels)

    kernel[grid](
        x, strings.drift, *buffers, height=height, width=width, inner=inner, stride=strings.stride,
        LENGTH=length, WINDOW=strings.window, PARTS=parts, CHANNELS=channels,
    )  # fmt: skip


def sample(x: Tensor, strings: Strings) -> Tensor:
    (*grid, length), (parts, inner) = strings.drift.shape, x.shape[-2:]
    windows = x.new_empty(*grid, length // 2 + 1, strings.window**2, parts, 2, inner).flatten(0, 3)
    _launch(_sample, x, strings, windows)
    return windows


def sample_backward(x: Tensor, strings: Strings, grad_windows: Tensor) -> tuple[Tensor, Tensor]:
    grad_x, grad_drift = torch.zeros_like(x, dtype=torch.float32), torch.zeros_like(strings.drift)
    _launch(_sample_backward, x, strings, grad_windows, grad_x, grad_drift)
    return grad_x.to(x.dtype), grad_drift
