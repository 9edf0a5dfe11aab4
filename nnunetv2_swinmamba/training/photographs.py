"""Augmentation for what differs between cameras: colour and light.

The images are z-scored by now, so a change of white balance or exposure is already gone.
"""

from typing import Any

import torch
import torch.nn.functional as F
from batchgeneratorsv2.transforms.base.basic_transform import ImageOnlyTransform
from torch import Tensor


class ChangeColour(ImageOnlyTransform):
    """Another sensor mixes the channels differently, may clip one of them, or records only grey."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        channels, kind = len(img), torch.rand(()).item()
        if kind < 0.15:  # in RGB, the middle channel is the red-free photograph
            grey = img[channels // 2] if kind < 0.08 else img.mean(0)
            return grey.expand_as(img).clone()
        mixing = torch.eye(channels) + 0.5 * torch.rand(channels, channels) ** 3
        mixed = torch.einsum("oi,ihw->ohw", mixing / mixing.sum(1, keepdim=True), img)
        if kind < 0.35:  # red is the first to saturate
            mixed[0].clamp_(max=mixed[0].quantile(torch.empty(()).uniform_(0.2, 1)))
        return mixed * (0.25 * torch.randn(channels, 1, 1)).exp()


class ChangeLight(ImageOnlyTransform):
    """Shadows and haze that vary smoothly over the crop."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        knots = int(torch.randint(2, 6, ()))
        gain, haze = F.interpolate(torch.randn(1, 2, knots, knots), img.shape[1:], mode="bicubic")[0]
        black = img.amin((1, 2), keepdim=True)
        return black + (img - black) * (0.25 * gain).exp() + 0.15 * haze
