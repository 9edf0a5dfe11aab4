"""Augmentation for what differs between cameras and eyes: colour, light and spots.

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


class AddSpots(ImageOnlyTransform):
    """Round patches that are no vessel: the fovea, lesions, dust. Most are dark."""

    def _apply_to_image(self, img: Tensor, **params: Any) -> Tensor:
        rows, columns = torch.meshgrid(*map(torch.arange, img.shape[1:]), indexing="ij")
        for row, column, size, sharpness, depth, sign in torch.rand(int(torch.randint(1, 6, ())), 6):
            distance = torch.hypot(rows - row * img.shape[1], columns - column * img.shape[2])
            spot = (-((distance / (5 * 10**size)) ** (1.5 + 3 * sharpness))).exp()  # 5 to 50 pixels in radius
            colour = torch.empty(len(img), 1, 1).uniform_(0.3, 1)
            img = img + (1 if sign < 0.25 else -1) * (0.15 + 0.85 * depth) * colour * spot
        return img
