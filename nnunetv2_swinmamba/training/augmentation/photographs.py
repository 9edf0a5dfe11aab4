"""Augmentation for what differs between cameras and eyes: colour, light and spots.

The images are z-scored by now, so a change of white balance or exposure is already gone.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from batchgeneratorsv2.transforms.base.basic_transform import ImageOnlyTransform
from torch import Tensor

# Shares of the crops whose colour is changed. One draw decides, so they are cumulative.
_RED_FREE, _GREY, _SATURATED = 0.08, 0.15, 0.35
_MOST_CROSSTALK = 0.5
_LEAST_UNSATURATED = 0.2  # share of the pixels
_GAIN_SPREAD = 0.25  # standard deviation of the logarithm
_HAZE_SPREAD = 0.15
_LIGHT_KNOTS = range(2, 6)  # along each side
_SPOTS = range(1, 6)
_SPOT_RADIUS, _SPOT_DEPTH, _SPOT_SHARPNESS = (5, 50), (0.15, 1.0), (1.5, 4.5)
_SPOT_DEPTH_IN_A_CHANNEL = (0.3, 1.0)
_BRIGHT_SPOTS = 0.25  # share


def _uniform(low: float, high: float) -> float:
    return torch.empty(()).uniform_(low, high).item()


def _one_of(numbers: range) -> int:
    return int(torch.randint(numbers.start, numbers.stop, ()))


class ChangeColour(ImageOnlyTransform):
    """Another sensor mixes the channels differently, may clip one of them, or records only grey."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        channels, kind = len(img), _uniform(0, 1)
        if kind < _GREY:  # in RGB, the middle channel is the red-free photograph
            grey = img[channels // 2] if kind < _RED_FREE else img.mean(0)
            return grey.expand_as(img).clone()
        mixing = torch.eye(channels) + _MOST_CROSSTALK * torch.rand(channels, channels) ** 3  # mostly little
        mixed = torch.einsum("oi,ihw->ohw", mixing / mixing.sum(1, keepdim=True), img)
        if kind < _SATURATED:  # red is the first to saturate
            mixed[0].clamp_(max=mixed[0].quantile(_uniform(_LEAST_UNSATURATED, 1)))
        return mixed * (_GAIN_SPREAD * torch.randn(channels, 1, 1)).exp()


class ChangeLight(ImageOnlyTransform):
    """Shadows and haze that vary smoothly over the crop."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        knots = _one_of(_LIGHT_KNOTS)
        gain, haze = F.interpolate(torch.randn(1, 2, knots, knots), img.shape[1:], mode="bicubic")[0]
        black = img.amin((1, 2), keepdim=True)
        return black + (img - black) * (_GAIN_SPREAD * gain).exp() + _HAZE_SPREAD * haze


class AddSpots(ImageOnlyTransform):
    """Round patches that are no vessel: the fovea, lesions, dust. Most are dark."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        channels, height, width = img.shape
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        for _ in range(_one_of(_SPOTS)):
            distance = torch.hypot(rows - _uniform(0, height), columns - _uniform(0, width))
            radius = math.exp(_uniform(*map(math.log, _SPOT_RADIUS)))
            spot = (-((distance / radius) ** _uniform(*_SPOT_SHARPNESS))).exp()
            sign = 1 if _uniform(0, 1) < _BRIGHT_SPOTS else -1
            colour = torch.empty(channels, 1, 1).uniform_(*_SPOT_DEPTH_IN_A_CHANNEL)
            img = img + sign * _uniform(*_SPOT_DEPTH) * colour * spot
        return img
