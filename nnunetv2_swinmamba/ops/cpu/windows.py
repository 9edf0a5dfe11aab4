"""Eq. 3 and the Fourier transform, for one window at a time. And the way back."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from nnunetv2_swinmamba.ops.cpu.arithmetic import multiply
from nnunetv2_swinmamba.ops.cpu.layout import zeros
from nnunetv2_swinmamba.ops.cpu.simd import (
    LANES,
    Vector,
    add_to,
    inlined,
    load,
    routine,
    splat,
    store,
    sum_lanes,
)


class Grid(NamedTuple):
    height: int
    width: int
    window: int
    stride: int
    reverse: bool  # the backward Mamba reads windows, and tokens within them, last to first
    spectral: bool


class Placement(NamedTuple):
    image: int
    top: int
    left: int
    axis: int
    fraction: float  # of the way to the window one pixel further across the axis


class Spectral(NamedTuple):
    cas: ndarray  # (s, s): cos + sin
    sampled: ndarray  # (s², 2D)
    folded: ndarray  # (s², D)
    halfway: ndarray  # (s², D)


def new_spectral(grid: Grid, inner: int) -> Spectral:
    side = grid.window
    angle = np.outer(np.arange(side), np.arange(side)) * (2 * np.pi / side)
    # Each of the two passes takes its share of the orthonormal scale and of the folding's 1/2.
    cas = ((np.cos(angle) + np.sin(angle)) / math.sqrt(2 * side))[:: -1 if grid.reverse else 1]
    buffers = zeros(side**2, 2 * inner), zeros(side**2, inner), zeros(side**2, inner)
    return Spectral(np.ascontiguousarray(cas, np.float32), *buffers)


@inlined
def place(grid: Grid, drift: ndarray, patch: int, axis: int, index: int) -> Placement:
    """drift: (patches, axis, L)."""
    rows, columns = grid.height // grid.window, grid.width // grid.window
    top, left = patch // columns % rows * grid.window, patch % columns * grid.window
    along, shift = grid.stride * (index - drift.shape[2] // 2), drift[patch, axis, index]
    whole, beyond = np.floor(shift), grid.height + grid.width
    across = int(whole) if abs(whole) < beyond else beyond  # also for NaN, which the fraction passes on
    down, right = (along, across) if axis == 0 else (across, along)
    return Placement(patch // (rows * columns), top + down, left + right, axis, shift - whole)


@inlined
def _pixel(grid: Grid, image: int, row: int, column: int) -> int:
    inside = 0 <= row < grid.height and 0 <= column < grid.width
    return (image * grid.height + row) * grid.width + column if inside else -1


@inlined
def _blended_pixels(grid: Grid, at: Placement, i: int, j: int) -> tuple[int, int]:
    row, column = at.top + i, at.left + j
    return _pixel(grid, at.image, row, column), _pixel(grid, at.image, row + at.axis, column + 1 - at.axis)


@inlined
def _load_pixel(pixels: ndarray, pixel: int, d: int) -> Vector:
    return load(pixels, pixel, d) if pixel >= 0 else splat(0.0)


@inlined
def _token(grid: Grid, i: int, j: int) -> int:
    token = i * grid.window + j
    # Spectra are reversed by the transform.
    return grid.window**2 - 1 - token if grid.reverse and not grid.spectral else token


@routine
def sample(pixels: ndarray, grid: Grid, at: Placement, tokens: ndarray) -> None:
    """pixels: (batch · H · W, channels)."""
    fraction = splat(at.fraction)
    for i in range(grid.window):
        for j in range(grid.window):
            (near, far), token = _blended_pixels(grid, at, i, j), _token(grid, i, j)
            for d in range(0, pixels.shape[1], LANES):
                value = _load_pixel(pixels, near, d)
                store(tokens, token, d, value + fraction * (_load_pixel(pixels, far, d) - value))


@routine
def sample_backward(
    pixels: ndarray, grid: Grid, at: Placement, d_tokens: ndarray, d_band: ndarray, band_start: int
) -> float:
    """Adds to d_band, the gradient of the pixels from band_start on. Returns the drift's gradient."""
    fraction, d_fraction = splat(at.fraction), splat(0.0)
    for i in range(grid.window):
        for j in range(grid.window):
            (near, far), token = _blended_pixels(grid, at, i, j), _token(grid, i, j)
            for d in range(0, pixels.shape[1], LANES):
                d_value = load(d_tokens, token, d)
                d_fraction += d_value * (_load_pixel(pixels, far, d) - _load_pixel(pixels, near, d))
                if near >= 0:
                    add_to(d_band, near - band_start, d, d_value - d_value * fraction)
                if far >= 0:
                    add_to(d_band, far - band_start, d, d_value * fraction)
    return sum_lanes(d_fraction)


@inlined
def _mirrored_tokens(side: int, i: int, j: int) -> tuple[int, int, int, int]:
    """(i, j), (i, -j), (-i, j) and (-i, -j), counted cyclically."""
    minus_i, minus_j = side - i if i else 0, side - j if j else 0
    return i * side + j, i * side + minus_j, minus_i * side + j, minus_i * side + minus_j


@inlined
def _along_both_axes(matrix: ndarray, source: ndarray, halfway: ndarray, result: ndarray) -> None:
    side, inner = len(matrix), halfway.shape[1]
    for j in range(side):
        multiply(matrix, source[j::side], halfway[j::side], side, side, inner, False)
    for i in range(side):
        multiply(matrix, halfway[i * side :], result[i * side :], side, side, inner, False)


@routine
def transform(spectral: Spectral, tokens: ndarray) -> None:
    """tokens = Re(FFT(p)) + Im(FFT(q)), where p and q stand side by side in `sampled`.

    The first term needs only p's even part and the second only q's odd part. Folded into one window,
    they take one real transform, because cas(a) · cas(b) = cos(a - b) + sin(a + b).
    """
    side, inner, sampled = len(spectral.cas), tokens.shape[1], spectral.sampled
    for i in range(side):
        for j in range(side):
            token, left_right, up_down, both = _mirrored_tokens(side, i, j)
            for d in range(0, inner, LANES):
                even = load(sampled, left_right, d) + load(sampled, up_down, d)
                odd = load(sampled, token, inner + d) - load(sampled, both, inner + d)
                store(spectral.folded, token, d, even - odd)
    _along_both_axes(spectral.cas, spectral.folded, spectral.halfway, tokens)


@routine
def transform_backward(spectral: Spectral, d_tokens: ndarray) -> None:
    """Leaves the gradients of p and q in `sampled`."""
    side, inner, d_folded = len(spectral.cas), d_tokens.shape[1], spectral.folded
    _along_both_axes(spectral.cas.T, d_tokens, spectral.halfway, d_folded)
    for i in range(side):
        for j in range(side):
            token, left_right, up_down, both = _mirrored_tokens(side, i, j)
            for d in range(0, inner, LANES):
                store(spectral.sampled, token, d, load(d_folded, left_right, d) + load(d_folded, up_down, d))
                store(spectral.sampled, token, inner + d, load(d_folded, both, d) - load(d_folded, token, d))
