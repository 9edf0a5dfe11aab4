"""`ops/local_norm.py` for prediction: one pass over the features for the statistics, and one in place."""

import torch
from einops import rearrange
from numpy import ndarray
from torch import Tensor

from nnunetv2_swinmamba.ops import local_norm as reference
from nnunetv2_swinmamba.ops.cpu.layout import as_array, zeros
from nnunetv2_swinmamba.ops.cpu.simd import LANES, if_less, inlined, kernel, load, splat, store
from nnunetv2_swinmamba.ops.cpu.threads import run_spans
from nnunetv2_swinmamba.ops.local_norm import LEAKY_SLOPE, Neighbourhoods


@inlined
def _span_of_cell(cell: int, cells: int, pixels: int) -> tuple[int, int]:
    """As in torch's adaptive pooling."""
    return cell * pixels // cells, ((cell + 1) * pixels + cells - 1) // cells


@kernel
def _cell_moments(first: int, last: int, image: ndarray, means: ndarray, mean_squares: ndarray) -> None:
    """image: (H, W, C). Fills the rows first to last of the other two: (rows, columns, C)."""
    height, width, channels = image.shape
    rows, columns, _ = means.shape
    for row in range(first, last):
        top, bottom = _span_of_cell(row, rows, height)
        for column in range(columns):
            left, right = _span_of_cell(column, columns, width)
            share = 1 / ((bottom - top) * (right - left))
            for channel in range(0, channels, LANES):
                total, squares = splat(0.0), splat(0.0)
                for y in range(top, bottom):
                    for x in range(left, right):
                        value = load(image[y], x, channel)
                        total += value
                        squares += value * value
                store(means[row], column, channel, total * share)
                store(mean_squares[row], column, channel, squares * share)


@inlined
def _between_corners(pixel: int, corners_per_pixel: float, corners: int) -> tuple[int, float]:
    """The corner before the pixel, and how far it is on the way to the next."""
    position = pixel * corners_per_pixel
    before = min(int(position), corners - 2)
    return before, position - before


@kernel
def _apply(first: int, last: int, image: ndarray, at_corners: ndarray, along_row: ndarray) -> None:
    """Changes the image's rows first to last. at_corners: (rows + 1, columns + 1, scales and then shifts)."""
    height, width, channels = image.shape
    rows, columns, _ = at_corners.shape
    rows_per_pixel, columns_per_pixel = (rows - 1) / max(height - 1, 1), (columns - 1) / max(width - 1, 1)
    for y in range(first, last):
        row, down = _between_corners(y, rows_per_pixel, rows)
        for column in range(columns):
            for channel in range(0, 2 * channels, LANES):
                above, below = (
                    load(at_corners[row], column, channel),
                    load(at_corners[row + 1], column, channel),
                )
                store(along_row, column, channel, above + (below - above) * down)
        line = image[y]
        for x in range(width):
            column, across = _between_corners(x, columns_per_pixel, columns)
            for channel in range(0, channels, LANES):
                scale, shift = load(along_row, column, channel), load(along_row, column, channels + channel)
                scale += (load(along_row, column + 1, channel) - scale) * across
                shift += (load(along_row, column + 1, channels + channel) - shift) * across
                value = load(line, x, channel) * scale + shift
                store(line, x, channel, if_less(value, 0.0, value * LEAKY_SLOPE, value))


def normalise_and_activate(features: Tensor, weight: Tensor, bias: Tensor, grid: Neighbourhoods) -> Tensor:
    suits_the_kernels = features.shape[1] % LANES == 0 and features.dtype in (torch.float32, torch.bfloat16)
    if not suits_the_kernels or torch.is_grad_enabled() or torch.compiler.is_compiling():
        return reference.normalise_and_activate(features, weight, bias, grid)
    images = rearrange(features, "batch C H W -> batch H W C").contiguous()
    for image in as_array(images):
        _normalise_image(image, weight, bias, grid)
    return rearrange(images, "batch H W C -> batch C H W")


def _normalise_image(image: ndarray, weight: Tensor, bias: Tensor, grid: Neighbourhoods) -> None:
    moments = zeros(2, grid.rows, grid.columns, image.shape[2])
    run_spans(lambda first, last: _cell_moments(first, last, image, *moments), grid.rows)
    by_cell = rearrange(torch.from_numpy(moments), "moment row column C -> moment C row column")
    mean, mean_square = grid.around_corners(by_cell)
    factors = torch.cat(reference.scale_and_shift(mean, mean_square, weight, bias))
    at_corners = rearrange(factors, "factor row column -> row column factor").contiguous().numpy()
    run_spans(
        lambda first, last: _apply(first, last, image, at_corners, zeros(*at_corners.shape[1:])), len(image)
    )
