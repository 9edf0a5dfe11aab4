"""`ops/norm.py` for prediction: one pass over the features for the statistics, and one in place."""

import numpy as np
import torch
from einops import rearrange
from numpy import ndarray
from torch import Tensor

from nnunetv2_swinmamba.ops import norm as reference
from nnunetv2_swinmamba.ops.cpu.layout import as_array, zeros
from nnunetv2_swinmamba.ops.cpu.simd import LANES, if_less, kernel, load, splat, store
from nnunetv2_swinmamba.ops.cpu.threads import run_spans
from nnunetv2_swinmamba.ops.norm import EPSILON, LEAKY_SLOPE

_LEAST_PIXELS = 1024  # for fewer, starting the threads takes longer than torch does


@kernel
def _row_moments(first: int, last: int, image: ndarray, means: ndarray, variances: ndarray) -> None:
    """image: (H, W, C). Fills the rows first to last of the other two: (H, C)."""
    _, width, channels = image.shape
    for y in range(first, last):
        line = image[y]
        for channel in range(0, channels, LANES):
            # Around a value of the row, so that a large mean does not swallow the variance.
            origin, total, squares = load(line, width // 2, channel), splat(0.0), splat(0.0)
            for x in range(width):
                departure = load(line, x, channel) - origin
                total += departure
                squares += departure * departure
            mean = total * (1 / width)
            store(means, y, channel, origin + mean)
            store(variances, y, channel, squares * (1 / width) - mean * mean)


@kernel
def _apply(first: int, last: int, image: ndarray, scale_and_shift: ndarray) -> None:
    """Changes the image's rows first to last. scale_and_shift: (2, C)."""
    _, width, channels = image.shape
    for y in range(first, last):
        line = image[y]
        for x in range(width):
            for channel in range(0, channels, LANES):
                scaled = load(line, x, channel) * load(scale_and_shift, 0, channel)
                value = scaled + load(scale_and_shift, 1, channel)
                store(line, x, channel, if_less(value, 0.0, value * LEAKY_SLOPE, value))


def normalise_and_activate(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    _, channels, height, width = features.shape
    has_kernel = channels % LANES == 0 and features.dtype in (torch.float32, torch.bfloat16)
    if not has_kernel or torch.compiler.is_compiling() or height * width < _LEAST_PIXELS:
        return reference.normalise_and_activate(features, weight, bias)
    images = rearrange(features, "batch C H W -> batch H W C").contiguous()
    for image in as_array(images):
        _normalise_image(image, weight.detach().numpy(), bias.detach().numpy())
    return rearrange(images, "batch H W C -> batch C H W")


def _normalise_image(image: ndarray, weight: ndarray, bias: ndarray) -> None:
    means, variances = zeros(2, len(image), image.shape[2])
    run_spans(lambda first, last: _row_moments(first, last, image, means, variances), len(image))
    variance = variances.mean(0, float) + means.var(0, float)
    scale = weight / np.sqrt(variance.clip(0) + EPSILON)
    scale_and_shift = np.array([scale, bias - means.mean(0, float) * scale], np.float32)
    run_spans(lambda first, last: _apply(first, last, image, scale_and_shift), len(image))
