"""Augmentation for what differs between cameras and eyes: colour, light and spots.

The images are z-scored by now, so a change of white balance or exposure is already gone.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from batchgeneratorsv2.transforms.base.basic_transform import ImageOnlyTransform
from torch import Tensor

from nnunetv2_swinmamba.training.augmentation.draws import one_of, uniform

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
_LESION_SIZE, _LESION_SHARE = (3, 20), (0.005, 0.05)  # pixels, and share of the crop
_LESION_DEPTH = (1.0, 5.0)  # in usual departures from the background
_BACKGROUND_SIDE = 16  # pixels


class ChangeColour(ImageOnlyTransform):
    """Another sensor mixes the channels differently, may clip one of them, or records only grey."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        channels = len(img)
        draw = uniform(0, 1)
        if draw < _GREY:  # in RGB, the middle channel is the red-free photograph
            grey = img[channels // 2] if draw < _RED_FREE else img.mean(0)
            return grey.expand_as(img).clone()
        mixing = torch.eye(channels) + _MOST_CROSSTALK * torch.rand(channels, channels) ** 3  # mostly little
        mixed = torch.einsum("oi,ihw->ohw", mixing / mixing.sum(1, keepdim=True), img)
        if draw < _SATURATED:  # red is the first to saturate
            mixed[0].clamp_(max=mixed[0].quantile(uniform(_LEAST_UNSATURATED, 1)))
        return mixed * (_GAIN_SPREAD * torch.randn(channels, 1, 1)).exp()


class ChangeLight(ImageOnlyTransform):
    """Shadows and haze that vary smoothly over the crop."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        knots = one_of(_LIGHT_KNOTS)
        gain, haze = F.interpolate(torch.randn(1, 2, knots, knots), img.shape[1:], mode="bicubic")[0]
        black = img.amin((1, 2), keepdim=True)
        return black + (img - black) * (_GAIN_SPREAD * gain).exp() + _HAZE_SPREAD * haze


class AddSpots(ImageOnlyTransform):
    """Round patches that are no vessel: the fovea, lesions, dust. Most are dark."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        channels, height, width = img.shape
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        for _ in range(one_of(_SPOTS)):
            distance = torch.hypot(rows - uniform(0, height), columns - uniform(0, width))
            radius = math.exp(uniform(*map(math.log, _SPOT_RADIUS)))
            spot = (-((distance / radius) ** uniform(*_SPOT_SHARPNESS))).exp()
            sign = 1 if uniform(0, 1) < _BRIGHT_SPOTS else -1
            colour = torch.empty(channels, 1, 1).uniform_(*_SPOT_DEPTH_IN_A_CHANNEL)
            img = img + sign * uniform(*_SPOT_DEPTH) * colour * spot
        return img


class AddLesions(ImageOnlyTransform):
    """Scattered ragged specks, all dark like haemorrhages or all bright like exudates."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        def smooth_noise(grain: float) -> Tensor:
            coarse = torch.randn(1, 1, *(max(2, round(side / grain)) for side in img.shape[1:]))
            return F.interpolate(coarse, img.shape[1:], mode="bicubic")[0]

        size = uniform(*_LESION_SIZE)
        field = smooth_noise(size) + smooth_noise(size / 2) / 2 + smooth_noise(5 * size)
        specks = (field - field.quantile(1 - uniform(*_LESION_SHARE))).clamp(0, 0.5) * 2
        background = F.interpolate(F.avg_pool2d(img[None], _BACKGROUND_SIDE), img.shape[1:], mode="bilinear")
        usual_departure = (img - background[0]).abs().mean((1, 2), keepdim=True)
        sign = 1 if uniform(0, 1) < 0.5 else -1
        return img + sign * uniform(*_LESION_DEPTH) * usual_departure * specks
