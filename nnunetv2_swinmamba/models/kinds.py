"""A small classifier that tells the shipped models' kinds of picture from one another and from all else."""

import functools
from itertools import pairwise
from typing import get_args

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn

from nnunetv2_swinmamba.files.images import to_display
from nnunetv2_swinmamba.models.loading import SHIPPED_MODELS
from nnunetv2_swinmamba.models.manifest import Kind

OTHER = "other"
KINDS: tuple[str, ...] = (*get_args(Kind), OTHER)
SIDE = 128
WEIGHTS = SHIPPED_MODELS / "kinds.safetensors"
_WIDTHS = (3, 16, 32, 64, 96)


class KindClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for incoming, width in pairwise(_WIDTHS):
            for channels, stride in ((incoming, 2), (width, 1)):
                layers += [
                    nn.Conv2d(channels, width, 3, stride, 1, bias=False),
                    nn.BatchNorm2d(width),
                    nn.ReLU(),
                ]
        self.features, self.head = nn.Sequential(*layers), nn.Linear(_WIDTHS[-1], len(KINDS))

    def forward(self, thumbnails: Tensor) -> Tensor:
        """(batch, SIDE, SIDE, 3) pixel values -> logits (batch, KINDS)."""
        pixels = thumbnails.float().movedim(-1, 1)
        spread, mean = torch.std_mean(pixels, (1, 2, 3), keepdim=True)
        return self.head(self.features((pixels - mean) / (spread + 1)).mean((2, 3)))


def thumbnail(image: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(to_display(image)).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


@functools.cache
def _shipped_classifier() -> KindClassifier:
    with torch.random.fork_rng(devices=[]):
        classifier = KindClassifier().eval()
    safetensors.torch.load_model(classifier, WEIGHTS)
    return classifier


@torch.inference_mode()
def kind_probabilities(image: np.ndarray) -> dict[str, float]:
    """For a canonical image, averaged over its four mirror images."""
    small = torch.from_numpy(thumbnail(image))
    mirrored = torch.stack([small, small.flip(0), small.flip(1), small.flip(0, 1)])
    return dict(zip(KINDS, _shipped_classifier()(mirrored).softmax(1).mean(0).tolist(), strict=True))
