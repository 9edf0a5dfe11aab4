"""nnU-Net's preprocessing of one picture, and the way back.

Its `DefaultPreprocessor` gives the same values, but takes over a second to import. Pictures state no
spacing, so they are taken at the model's, and nothing is resampled.
"""

from typing import NamedTuple

import numpy as np
import torch
from nnunetv2.preprocessing.normalization import default_normalization_schemes
from torch import Tensor

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import to_channels
from nnunetv2_swinmamba.models.manifest import SCALE_FREE_NORMALISATIONS, Description


class Preprocessed(NamedTuple):
    data: Tensor  # (channels, h, w): the network's input
    box: tuple[slice, slice]  # where it lies in `shape`; beyond it, the picture is black
    shape: tuple[int, ...]
    is_transposed: bool  # `box` and `shape` then have the picture's columns first

    def laid_over_picture(self, probabilities: np.ndarray) -> np.ndarray:
        """(classes, h, w) -> (classes, H, W)."""
        whole = probabilities
        if probabilities.shape[1:] != self.shape:
            whole = np.zeros((len(probabilities), *self.shape), np.float32)
            whole[:, *self.box] = probabilities
        return whole.swapaxes(1, 2) if self.is_transposed else whole


def preprocess(image: np.ndarray, description: Description) -> Preprocessed:
    """`image` is canonical."""
    planned, channels = description.planned, to_channels(image, description.channels)
    if channels.dtype != np.uint8 and set(planned.normalization_schemes) - SCALE_FREE_NORMALISATIONS:
        raise InputError(
            "the model needs absolute intensities, and the image is not 8-bit. Use nnUNetv2_predict"
        )
    is_transposed = description.plans["transpose_forward"][1] == 2
    if is_transposed:
        channels = channels.swapaxes(1, 2)
    lit = channels.max(0) > 0
    box = _extent(lit.max(1)), _extent(lit.max(0))
    data = channels.astype(np.float32)[:, *box]
    outside_is_negative = lit[box].astype(np.int8) - 1
    intensities = description.plans["foreground_intensity_properties_per_channel"]
    for index, scheme in enumerate(planned.normalization_schemes):
        normaliser = getattr(default_normalization_schemes, scheme)(
            planned.use_mask_for_norm[index], intensities[str(index)]
        )
        data[index] = normaliser.run(data[index], outside_is_negative)
    return Preprocessed(torch.from_numpy(data), box, lit.shape, is_transposed)


def _extent(lit: np.ndarray) -> slice:
    """From the first true value to the last; everything if there is none."""
    return slice(int(lit.argmax()), len(lit) - int(lit[::-1].argmax()))
